"""Jobs of one plain op: a move, a reduction or a function."""

from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor

from workloads import Workload, any_batch, function, type_of

REDUCTIONS: dict[str, Callable[..., Tensor]] = {
    "sum": torch.sum,
    "mean": torch.mean,
    "max": torch.amax,
    "min": torch.amin,
}


def _on_one(x: Tensor, body: str, result: str, peer: Callable[[Tensor], Tensor]) -> Workload:
    """In `body`, `$x` is the type of `%x`, and `$y` that of the result `%y`."""
    kind = any_batch(x.shape, x.dtype)
    body = body.replace("$x", kind).replace("$y", result)
    return Workload(function({"x": kind}, body, {"y": result}), peer, [[x]], x.nbytes)


def _extents(axes: Sequence[int]) -> str:
    return "\n".join(
        f"%{axis} = arith.constant {axis} : index\n%n{axis} = tensor.dim %x, %{axis} : $x"
        for axis in axes
    )


def transpose(shape: Sequence[int], order: Sequence[int]) -> Workload:
    loose = type_of("?" * len(shape))
    result = type_of([shape[axis] if axis else "?" for axis in order])
    body = f"""{_extents(order)}
        %empty = tensor.empty({", ".join(f"%n{axis}" for axis in order)}) : {loose}
        %any = tensor.cast %x : $x to {loose}
        %moved = linalg.transpose ins(%any : {loose}) outs(%empty : {loose})
            permutation = {list(order)}
        %y = tensor.cast %moved : {loose} to $y"""

    def peer(x: Tensor) -> Tensor:
        return x.permute(*order).clone(memory_format=torch.contiguous_format)

    return _on_one(torch.randn(*shape), body, result, peer)


def strided_slice(rows: int, width: int, step: int) -> Workload:
    """Its result has this width."""
    body = f"""{_extents([0, 1])}
        %step = arith.constant {step} : index
        %count = arith.ceildivsi %n1, %step : index
        %part = tensor.extract_slice %x[0, 0] [%n0, %count] [1, {step}] : $x to tensor<?x?xf32>
        %y = tensor.cast %part : tensor<?x?xf32> to $y"""
    x = torch.randn(rows, width * step)
    return _on_one(x, body, type_of(["?", width]), lambda x: x[:, ::step].clone())


def reduce(
    kind: str, shape: Sequence[int], axes: Sequence[int], dtype: torch.dtype = torch.float32
) -> Workload:
    extents: list[int | str] = ["?", *shape[1:]]
    kept = [extent for axis, extent in enumerate(extents) if axis not in axes]
    listed = ", ".join(map(str, axes))
    body = f"%y = sluice.reduce {kind} %x {{axes = array<i64: {listed}>}} : $x -> $y"
    x = (100 * torch.randn(*shape)).to(dtype)
    return _on_one(x, body, type_of(kept, dtype), partial(REDUCTIONS[kind], dim=tuple(axes)))


def softmax(shape: Sequence[int], axis: int) -> Workload:
    body = f"%y = sluice.softmax %x {{axis = {axis}}} : $x"
    return _on_one(torch.randn(*shape), body, any_batch(shape), partial(torch.softmax, dim=axis))


def elementary(name: str, rows: int, width: int) -> Workload:
    x = 10 * torch.rand(rows, width) + 0.01
    if name == "pow":
        return _on_one(x, "%y = math.powf %x, %x : $x", any_batch(x.shape), lambda x: x**x)
    return _on_one(x, f"%y = math.{name} %x : $x", any_batch(x.shape), getattr(torch, name))
