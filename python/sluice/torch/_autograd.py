"""Chooses how a call runs: straight to its kernel, with autograd, or as a custom op."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

import torch

from .._gradients import Invocation, tensors_of
from .._tracing import tracer_of
from ._custom_ops import CustomOp
from ._sparse import to_gradients

P = ParamSpec("P")
R = TypeVar("R")

_is_compiling = torch.compiler.is_compiling
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing
_is_transforming = torch._C._are_functorch_transforms_active


class _Eager(torch.autograd.Function):
    """It costs a fraction of what a custom op does."""

    @staticmethod
    def forward(ctx: Any, invocation: Invocation, *tensors: torch.Tensor) -> Any:
        result = invocation.run(tensors)
        ctx.invocation = invocation
        ctx.save_for_backward(*tensors)
        if isinstance(result, tuple):
            ctx.mark_non_differentiable(*result[1:])
        return result

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: torch.Tensor, *unused: torch.Tensor) -> tuple[Any, ...]:
        tensors = ctx.saved_tensors
        found = ctx.invocation.gradients(tensors, ctx.needs_input_grad[1:], grad)
        return None, *to_gradients(found, tensors)


def _is_plain(tensor: Any) -> bool:
    return getattr(tensor, "__torch_dispatch__", None) is torch.Tensor.__torch_dispatch__


def with_autograd(function: Callable[P, R]) -> Callable[P, R]:
    tracer = tracer_of(function)
    forward, op = tracer.forward, CustomOp(function)

    def run_eagerly(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = forward(args, kwargs)
        if result is not NotImplemented:
            return result
        tensors = tensors_of([*args, *kwargs.values()])
        if all(_is_plain(each) or not isinstance(each, torch.Tensor) for each in tensors):
            return _Eager.apply(Invocation(tracer, args, kwargs), *tensors)
        return op.call(args, kwargs)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_compiling() and op.has_sparse_gradient(args, kwargs):
            # PyTorch's compiler cannot trace one.
            return torch.compiler.disable(run_eagerly)(args, kwargs)
        if _is_compiling() or _count_dispatch_modes() or _is_jit_tracing() or _is_transforming():
            return op.call(args, kwargs)
        return run_eagerly(args, kwargs)

    call.__module__ = "sluice.torch"
    return call
