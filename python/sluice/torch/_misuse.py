"""Ways to train in which a step inside the backward pass would do harm."""

import gc
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel

from .._native import Error

_ADVICE = "Leave 'optimizer' out, and the tables are parameters like any other"


def refuse_replicas(module: Any, processes: int) -> None:
    """For the forward pass of a collection whose tables are spread over this many processes."""
    parallel = DistributedDataParallel._get_active_ddp_module()
    if (
        (parallel is not None and parallel.process_group.size() > processes)
        or getattr(module, "_is_replica", False)
        or (getattr(module, "_is_fsdp_managed_module", False) and _world_size() > processes)
    ):
        raise Error(
            "each replica of the collection would step its own tables, and they would drift apart. "
            f"{_ADVICE}; or use a ShardedEmbeddingBagCollection over all processes"
        )


def _world_size() -> int:
    return int(torch.distributed.get_world_size())


def refuse_loss_scaling() -> None:
    """For a backward pass. A `GradScaler` leaves no trace in it but a product at its root."""
    with torch.autograd.set_multithreading_enabled(False):
        root = torch._C._current_graph_task_execution_order()[0]
    if root.name() != "MulBackward0":
        return
    gc.collect()
    scalers = (each for each in gc.get_objects() if issubclass(type(each), torch.amp.GradScaler))
    if any(getattr(each, "_scale", None) is not None and each.get_scale() != 1 for each in scalers):
        raise Error(f"a GradScaler's scale would multiply the step of the tables. {_ADVICE}")


def refuse_other_gradient(table: Any) -> None:
    if table.weight.grad is not None:
        raise Error(
            f"the table '{table.config.name}' is also used outside its collection, and the step "
            f"would miss that gradient. {_ADVICE}"
        )
