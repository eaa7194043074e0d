"""Ways to train in which a step inside the backward pass would do harm."""

import gc
import sys
import traceback
from typing import Any

import torch
from torch.nn.parallel import DistributedDataParallel
from torch.utils._pytree import tree_leaves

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


def _running_losses() -> list[Any]:
    """Only the call of `backward` knows them, and on a GPU another thread has made it."""
    frames = (x for top in sys._current_frames().values() for x, _ in traceback.walk_stack(top))
    calls = (each for each in frames if each.f_code is torch.autograd.backward.__code__)
    return [loss for each in calls for loss in tree_leaves(each.f_locals["tensors"])]


def refuse_loss_scaling() -> None:
    """For a backward pass. A `GradScaler` leaves no trace in it but a product at its root."""
    roots = (getattr(each, "grad_fn", None) for each in _running_losses())
    if not any(each is not None and each.name() == "MulBackward0" for each in roots):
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
