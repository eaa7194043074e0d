"""Ways to train in which a step inside the backward pass would do harm."""

import functools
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


def _steps_tables(losses: Any) -> bool:
    waiting: list[Any] = [getattr(each, "grad_fn", None) for each in tree_leaves(losses)]
    seen = {None}
    while waiting:
        if (node := waiting.pop()) not in seen:
            if getattr(node, "steps_tables", False):
                return True
            seen.add(node)
            waiting += [each for each, _ in node.next_functions]
    return False


@functools.cache
def refuse_loss_scaling() -> None:
    """From now on. A `GradScaler` has no hook, and leaves no trace in a backward pass."""
    scale = torch.amp.GradScaler.scale

    @functools.wraps(scale)
    def scale_unless_stepping(scaler: Any, outputs: Any) -> Any:
        if scaler.is_enabled() and _steps_tables(outputs) and scaler.get_scale() != 1:
            raise Error(f"a GradScaler's scale would multiply the step of the tables. {_ADVICE}")
        return scale(scaler, outputs)

    torch.amp.GradScaler.scale = scale_unless_stepping


def refuse_other_gradient(table: Any) -> None:
    if table.weight.grad is not None:
        raise Error(
            f"the table '{table.config.name}' is also used outside its collection, and the step "
            f"would miss that gradient. {_ADVICE}"
        )
