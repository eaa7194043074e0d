"""Records a call for Paddle's autograd.

Paddle's own way to do that, a `PyLayer`, frees itself in the first `backward()` and crashes the
process in any later pass. So a call is recorded as a chain of Paddle's ops on single numbers, whose
hooks put Sluice's gradients in place of those ops' own:

    each tensor -> its inlet -> add_n -> multiply -> cast -> view -> the result
"""

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

from .._gradients import Invocation, tensors_of
from .._native import Error
from .._tracing import tracer_of


def _overwrite(tensor: paddle.Tensor, contents: paddle.Tensor) -> None:
    """Gives `tensor` another shape, type and memory, and leaves its place in the graph."""
    contents._share_underline_tensor_to(tensor)


@functools.cache
def _zero(dtype: paddle.dtype) -> paddle.Tensor:
    return paddle.zeros([], dtype)


class _Inlet:
    """Hands one tensor its gradient, through an op that reads the tensor without a copy."""

    def __init__(self, is_sparse: bool) -> None:
        # Python can make Paddle's sparse gradient only as that of a lookup.
        self._rows = paddle.zeros([0], "int64") if is_sparse else None
        self.gradient: Any = None

    def attach(self, tensor: paddle.Tensor) -> paddle.Tensor:
        # A hook cannot give an empty gradient.
        if 0 in tensor.shape:
            return paddle.cast(tensor, "float32").sum()
        if self._rows is None:
            number = tensor.view(tensor.shape)
        else:
            number = paddle.nn.functional.embedding(self._rows, tensor, sparse=True)
        _overwrite(number, _zero(paddle.float32))
        number._register_grad_hook(self._take)
        return number

    def _take(self, unused: paddle.Tensor) -> paddle.Tensor:
        gradient, self.gradient = self.gradient, None
        if self._rows is None:
            return gradient
        rows, values = gradient
        # Its SGD divides by the number of rows.
        if 0 in rows.shape:
            rows, values = rows.new_zeros([1]), values.new_zeros([1, values.shape[1]])
        self._rows.get_tensor()._share_data_with(rows.get_tensor())
        return values


class _Recording:
    def __init__(self, invocation: Invocation, tensors: Sequence[paddle.Tensor]) -> None:
        self._invocation = invocation
        # Paddle lets an integer tensor ask for a gradient.
        self._wanted = [each.is_floating_point() and not each.stop_gradient for each in tensors]
        matter = invocation.needs_values([each.is_floating_point() for each in tensors])
        self._versions = {n: each.inplace_version for n, each in enumerate(tensors) if matter[n]}
        self._tensors: Sequence[paddle.Tensor] | None = tensors
        self._inlets: dict[int, _Inlet] = {}
        self._grad: paddle.Tensor | None = None

    def attach(
        self, tensors: Sequence[paddle.Tensor], sparse: int | None, result: paddle.Tensor
    ) -> paddle.Tensor:
        """`sparse` is the number of the tensor whose gradient is."""
        self._inlets = {n: _Inlet(n == sparse) for n, wanted in enumerate(self._wanted) if wanted}
        joined = paddle.add_n([inlet.attach(tensors[n]) for n, inlet in self._inlets.items()])
        joined._register_grad_hook(self._differentiate)

        # Paddle keeps this for the backward pass of `multiply`, and then only in a retained graph.
        one = np.ones((), np.float32)
        self._retained = weakref.ref(one)
        factor = paddle.from_dlpack(one.__dlpack__())
        factor.stop_gradient = False
        recorded = paddle.cast(joined * factor, result.dtype)
        _overwrite(recorded, result)
        recorded._register_grad_hook(self._receive)
        # The user's own hooks must come before that one. Paddle has no view of an empty tensor.
        return paddle.assign(recorded) if 0 in result.shape else recorded.view(result.shape)

    def _receive(self, grad: paddle.Tensor) -> paddle.Tensor:
        if self._tensors is None:
            raise Error("the graph has been freed; pass retain_graph=True to the earlier pass")
        self._grad = grad.detach()
        return _zero(grad.dtype)

    def _differentiate(self, number: paddle.Tensor) -> paddle.Tensor:
        grad, tensors, self._grad = self._grad, self._tensors or (), None
        if self._retained() is None:
            self._tensors = None
        if any(tensors[n].inplace_version != version for n, version in self._versions.items()):
            raise Error("a tensor that a gradient needs has since been changed in place")
        # It is a product with `factor`, and so has a history if the pass is being recorded.
        if not number.is_leaf:
            raise Error("Sluice has no second derivatives, so 'create_graph' must be off")
        with paddle.no_grad():
            found = self._invocation.gradients(tensors, self._wanted, grad)
        for n, inlet in self._inlets.items():
            inlet.gradient = found[n]
        return number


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
    with paddle.no_grad():
        result = invocation.run(tensors)
    if not any(each.is_floating_point() and not each.stop_gradient for each in tensors):
        return result
    given = tracer.signature.bind(*args, **kwargs).arguments
    sparse = None
    if given.get("sparse") or given.get("is_sparse"):
        names = list(given)
        sparse = len(tensors_of(given[name] for name in names[: names.index("weight")]))
    return _Recording(invocation, tensors).attach(tensors, sparse, result)
