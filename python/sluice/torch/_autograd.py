"""Chooses how a call runs: straight to its kernel, with autograd, or as a custom op."""

import functools
from collections.abc import Callable
from typing import Any, NoReturn, ParamSpec, TypeVar

import torch

from .._gradients import Invocation, tensors_of
from .._native import Error
from .._tracing import tracer_of
from ._custom_ops import CustomOp
from ._modes import has_tangent, is_transformed, save_tensors
from ._sparse import find_gradients

P = ParamSpec("P")
R = TypeVar("R")

_is_compiling = torch.compiler.is_compiling
_count_dispatch_modes = torch._C._len_torch_dispatch_stack
_is_jit_tracing = torch._C._is_tracing
_has_torch_function = torch.overrides.has_torch_function


class _Eager(torch.autograd.Function):
    """It costs a fraction of what a custom op does."""

    @staticmethod
    def forward(ctx: Any, invocation: Invocation, *tensors: torch.Tensor) -> Any:
        result = invocation.run(tensors)
        ctx.invocation = invocation
        save_tensors(
            ctx, tensors, invocation.needs_values([x.is_floating_point() for x in tensors])
        )
        if isinstance(result, tuple):
            ctx.mark_non_differentiable(*result[1:])
        return result

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: torch.Tensor, *unused: torch.Tensor) -> tuple[Any, ...]:
        def compute(grad: torch.Tensor, *tensors: torch.Tensor) -> tuple[Any, ...]:
            return tuple(find_gradients(ctx.invocation, tensors, ctx.needs_input_grad[1:], grad))

        if torch.is_grad_enabled():
            return None, *_Final.apply(compute, grad, *ctx.saved_tensors)
        return None, *compute(grad, *ctx.saved_tensors)


class _Final(torch.autograd.Function):
    """`once_differentiable` would miss a second derivative by the inputs, and give zeros."""

    @staticmethod
    def forward(ctx: Any, compute: Callable[..., Any], *tensors: torch.Tensor) -> Any:
        return compute(*tensors)

    @staticmethod
    def backward(ctx: Any, *grads: torch.Tensor) -> NoReturn:
        raise Error("Sluice's functions have no second derivatives")


def _needs_dispatch(tensor: Any) -> bool:
    """It has no memory to read, or a subclass wants to see the call."""
    if not isinstance(tensor, torch.Tensor):
        return False
    return tensor.is_meta or tensor.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__


def with_autograd(function: Callable[P, R]) -> Callable[P, R]:
    tracer = tracer_of(function)
    forward, op = tracer.forward, CustomOp(function)

    def run_eagerly(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        try:
            result = forward(args, kwargs)
        except Error:
            if not any(map(_needs_dispatch, tensors_of([*args, *kwargs.values()]))):
                raise
            result = NotImplemented
        if result is not NotImplemented:
            return result
        tensors = tensors_of([*args, *kwargs.values()])
        if any(map(_needs_dispatch, tensors)):
            return op.call(args, kwargs)
        if not all(isinstance(each, torch.Tensor) for each in tensors):
            raise Error(f"{tracer.name}: with a gradient, every tensor must be PyTorch's")
        return _Eager.apply(Invocation(tracer, args, kwargs), *tensors)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if _is_compiling():
            # PyTorch's compiler cannot trace a sparse gradient.
            is_sparse = op.has_sparse_gradient(args, kwargs)
            return (torch.compiler.disable(run_eagerly) if is_sparse else op.call)(args, kwargs)
        if _count_dispatch_modes() or _is_jit_tracing() or _has_torch_function(args):
            return op.call(args, kwargs)
        if is_transformed():
            if any(map(has_tangent, tensors_of([*args, *kwargs.values()]))):
                raise Error(f"{tracer.name}: there are no forward-mode gradients")
            return op.call(args, kwargs)
        return run_eagerly(args, kwargs)

    call.__module__ = "sluice.torch"
    return call
