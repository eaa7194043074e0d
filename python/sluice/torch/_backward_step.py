"""How a backward pass comes to end with a step on the tables of a collection."""

import threading
from collections.abc import Callable
from typing import Any, Protocol
from weakref import WeakKeyDictionary, WeakValueDictionary

import torch
from torch import Tensor

from ._batches import Batch
from ._misuse import refuse_loss_scaling

Trained = tuple[int, ...]
"""The numbers of the tables that a call is to step."""


class Stepped(Protocol):
    anchor: Any

    def pool(self, batch: Batch) -> Tensor: ...
    def weights_gradient(self, batch: Batch, grad: Tensor) -> Tensor: ...
    def step(self, trained: Trained, calls: list[tuple[Batch, Tensor]]) -> None: ...


class FusedOptimizer(torch.optim.Optimizer):
    """Holds a collection's `lr` and its count of `steps`, for schedulers and checkpoints."""

    param_groups: list[dict[str, Any]]

    def __init__(self, anchor: Tensor, lr: float) -> None:
        super().__init__([anchor], {"lr": lr, "steps": 0})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """The backward pass has taken it already."""
        return None if closure is None else closure()

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        # A `state_dict` of the collection refers to the group, as it does to the tables.
        (group,) = self.param_groups
        super().load_state_dict(state_dict)
        group |= self.param_groups[0]
        self.param_groups = [group]


class _Pass:
    """The calls of one collection that one backward pass has gone through."""

    def __init__(self, module: Stepped, trained: Trained) -> None:
        self.module, self.trained, self.is_over = module, trained, False
        self.calls: list[tuple[Batch, Tensor]] = []

    @torch.compiler.disable
    @torch.no_grad()
    def finish(self) -> None:
        calls, self.calls, self.is_over = self.calls, [], True
        if calls:
            with _locks.setdefault(self.module, threading.Lock()):
                self.module.step(self.trained, calls)


# Only autograd's callback keeps a pass alive, so one that fails leaves nothing behind.
_passes: WeakValueDictionary[tuple[int, int, Trained], _Pass] = WeakValueDictionary()
# Two steps at once could lose one.
_locks: WeakKeyDictionary[Stepped, threading.Lock] = WeakKeyDictionary()


def _running_pass(module: Stepped, trained: Trained) -> _Pass | None:
    """It takes one step for all its calls when it ends, and nothing needs the old rows."""
    task = torch._C._current_graph_task_id()
    if task < 0:
        return None
    if (own := _passes.get(key := (task, id(module), trained))) is None:
        own = _passes[key] = _Pass(module, trained)
        torch.autograd.Variable._execution_engine.queue_callback(own.finish)
    return own


def _accumulates(node: Any) -> bool:
    try:
        return bool(torch._C._will_engine_execute_node(node))
    except RuntimeError:
        # It is `torch.autograd.grad`, which changes no parameter.
        return False


class _Step(torch.autograd.Function):
    """A node of its own, so that a pass that only asks for other gradients leaves it out."""

    @staticmethod
    def forward(
        ctx: Any, module: Stepped, trained: Trained, found: dict[int, Any], anchor: Tensor
    ) -> Tensor:
        ctx.module, ctx.trained, ctx.found, ctx.steps_tables = module, trained, found, bool(trained)
        # A reentrant checkpoint calls this within a backward pass, and then starts one of its own.
        ctx.outer_pass = _running_pass(module, trained)
        return anchor.clone()

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        call = ctx.found.pop(torch._C._current_graph_task_id())
        if ctx.trained and _accumulates(ctx.next_functions[0][0]):
            outer = ctx.outer_pass if ctx.outer_pass and not ctx.outer_pass.is_over else None
            own: Any = outer or _running_pass(ctx.module, ctx.trained)
            own.calls.append(call)
        return None, None, None, grad


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, module: Stepped, found: dict[int, Any], token: Tensor, *batch: Any
    ) -> Tensor:
        ctx.module, ctx.found, ctx.nothing = module, found, token.detach()
        ctx.save_for_backward(*batch)
        return module.pool(Batch(*batch))

    @staticmethod
    @torch.compiler.disable
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        batch = Batch(*ctx.saved_tensors)
        ctx.found[torch._C._current_graph_task_id()] = batch, grad
        of_weights = ctx.module.weights_gradient(batch, grad) if ctx.needs_input_grad[-1] else None
        return None, None, ctx.nothing, None, None, of_weights


def pool_and_step(module: Stepped, trained: Trained, batch: Batch) -> Tensor:
    refuse_loss_scaling()
    found: dict[int, Any] = {}
    token = _Step.apply(module, trained, found, module.anchor)
    pooled: Tensor = _Pool.apply(module, found, token, *batch)
    return pooled
