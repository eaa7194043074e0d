"""Sums and softmaxes along any axes, made of ones along rows."""

from collections.abc import Callable, Sequence

from .._types import F64
from . import ops
from .elementwise import apply, cast, full, generic
from .graph import Value
from .shapes import move_axes, reshape, transpose
from .sizes import product


def as_rows(value: Value, axes: Sequence[int]) -> Value:
    """Joins the rising `axes` into a last one."""
    moved = move_axes(value, axes, value.rank - len(axes))
    kept = moved.shape[: value.rank - len(axes)]
    return reshape(moved, [*kept, product(value.shape[axis] for axis in axes)])


def along_rows(value: Value, axes: Sequence[int], change: Callable[[Value], Value]) -> Value:
    """Applies `change`, which keeps the shape, to `as_rows`."""
    order = [*(axis for axis in range(value.rank) if axis not in axes), *axes]
    changed = reshape(change(as_rows(value, axes)), [value.shape[axis] for axis in order])
    return transpose(changed, [order.index(axis) for axis in range(value.rank)])


def total(value: Value, axes: Sequence[int], keepdim: bool, *, is_mean: bool = False) -> Value:
    """The sum or the mean over rising `axes`."""
    dtype = F64 if is_mean and not value.dtype.is_float else value.dtype.accumulator
    rows = cast(as_rows(value, axes), dtype)
    if not dtype.is_float:
        value.graph.slow_parts.append("a sum of integers")
    start = full(value.graph, 0, dtype, rows.shape[:-1]), range(rows.rank - 1)
    inputs = [(rows, range(rows.rank))]
    sums = generic(value.graph, inputs, lambda _, x: x[0] + x[1], dtype, rows.shape, start)
    if keepdim:
        sums = reshape(sums, [1 if axis in axes else n for axis, n in enumerate(value.shape)])
    if not is_mean:
        return cast(sums, value.dtype)
    return apply(lambda x, count: x / count, sums, rows.shape[-1], dtype=value.dtype)


def softmax(value: Value, axes: Sequence[int]) -> Value:
    def unmasked(rows: Value) -> Value:
        matrix = rows if rows.rank > 1 else reshape(rows, [1, *rows.shape])
        return reshape(ops.mask("causal_softmax", matrix, rows.shape[-1]), rows.shape)

    return along_rows(value, axes, unmasked)
