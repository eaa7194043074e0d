from collections.abc import Callable
from typing import Any

import paddle

from .._gradients import Invocation, tensors_of
from .._native import Error
from .._tracing import tracer_of


def _selected_rows(rows: paddle.Tensor, values: paddle.Tensor, table: paddle.Tensor) -> Any:
    """Python can make Paddle's sparse gradient only as that of a lookup."""
    # Its SGD divides by the number of rows.
    if rows.size == 0:
        rows, values = rows.new_zeros([1]), values.new_zeros([1, table.shape[1]])
    with paddle.enable_grad():
        twin = table.detach()
        twin.stop_gradient = False
        paddle.nn.functional.embedding(rows, twin, sparse=True).backward(values)
    return twin.grad


class _WithGradients(paddle.autograd.PyLayer):
    @staticmethod
    def forward(ctx: Any, invocation: Invocation, *tensors: paddle.Tensor) -> Any:
        ctx.invocation = invocation
        # Paddle lets an integer tensor ask for a gradient.
        ctx.wanted = [each.is_floating_point() and not each.stop_gradient for each in tensors]
        matter = invocation.needs_values([each.is_floating_point() for each in tensors])
        ctx.versions = {n: each.inplace_version for n, each in enumerate(tensors) if matter[n]}
        ctx.save_for_backward(*tensors)
        return invocation.run(tensors)

    @staticmethod
    def backward(ctx: Any, grad: paddle.Tensor) -> tuple[Any, ...]:
        tensors = ctx.saved_tensor()
        if any(tensors[n].inplace_version != version for n, version in ctx.versions.items()):
            raise Error("a tensor that a gradient needs has since been changed in place")
        if paddle.is_grad_enabled():
            raise Error("Sluice has no second derivatives, so 'create_graph' must be off")
        found = ctx.invocation.gradients(tensors, ctx.wanted, grad)
        return tuple(
            _selected_rows(each[0], each[1], tensor) if isinstance(each, tuple) else each
            for each, tensor in zip(found, tensors, strict=True)
        )


def run(function: Callable[..., Any], *args: Any, **kwargs: Any) -> paddle.Tensor:
    """Calls one of the package's functions, and records it if a tensor needs a gradient."""
    tracer = tracer_of(function)
    if not paddle.in_dynamic_mode():
        raise Error(f"{tracer.name}: Sluice runs in Paddle's dynamic mode only")
    result = tracer.forward(args, kwargs)
    if result is not NotImplemented:
        return result
    tensors = tensors_of([*args, *kwargs.values()])
    if not all(isinstance(each, paddle.Tensor) for each in tensors):
        raise Error(f"{tracer.name}: with a gradient, every tensor must be Paddle's")
    invocation = Invocation(tracer, args, kwargs)
    if any(each.is_floating_point() and not each.stop_gradient for each in tensors):
        return _WithGradients.apply(invocation, *tensors)
    with paddle.no_grad():
        return invocation.run(tensors)
