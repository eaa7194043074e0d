"""Pads, masks, lookups and changes of shape."""

import math
from typing import Any

from ..._graph import ops, shapes
from ..._graph.elementwise import apply, broadcast_shape, cast, full, generate
from ..._graph.graph import Value
from ..._graph.sizes import Extent, Size, larger, product, smaller
from ..._native import Error
from ..._types import F32, I64, INDEX, dtype_named
from .._folding import NeedsFixedSizes
from .._node import Node, translates

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "edge": "replicate", "wrap": "circular"}


def _required(values: list[Any] | None, name: str) -> list[Any]:
    if values is None:
        raise Error(f"it lacks '{name}'")
    return values


def _axes(axes: list[int] | None, rank: int, default: int = 0) -> list[int]:
    """Counted from the front. By default they are the first few."""
    found = list(range(default)) if axes is None else [shapes.axis_of(x, rank) for x in axes]
    if len(set(found)) < len(found):
        raise Error(f"the axes {axes} are not distinct")
    return found


def _scalar(tensor: Value) -> Value:
    only = shapes.reshape(tensor, [])
    scalar = tensor.graph.op(f"tensor.extract {only}[] : {only.type}", only.dtype, ())
    scalar.is_scalar = True
    return scalar


@translates("Pad", structural=[1, 3])
def _pad(node: Node) -> Value:
    x, mode = node[0], node.attribute("mode", "constant")
    if mode not in _PAD_MODES:
        raise Error(f"the mode '{mode}' does not exist")
    amounts = _required(node.extents(1, "paddings" if node.opset == 1 else "pads"), "pads")
    axes = _axes(node.numbers(3), x.rank, default=x.rank)
    if len(amounts) != 2 * len(axes):
        raise Error(f"it has {len(amounts)} amounts for {len(axes)} axes")
    given = {axis: (amounts[k], amounts[k + len(axes)]) for k, axis in enumerate(axes)}
    fill = node.attribute("value", node.operand(2))
    fill = None if mode != "constant" else _scalar(fill) if isinstance(fill, Value) else fill
    sides = [given.get(axis, (0, 0)) for axis in range(x.rank)]
    if mode != "constant" or not any(isinstance(each, int) and each < 0 for each in amounts):
        return ops.pad(x, sides, _PAD_MODES[mode], fill)
    # A crop may reach into what the other side adds.
    grown = ops.pad(x, [(larger(low, 0), larger(high, 0)) for low, high in sides], mode, fill)
    return ops.pad(grown, [(smaller(low, 0), smaller(high, 0)) for low, high in sides], mode)


@translates("Trilu")
def _trilu(node: Node) -> Value:
    diagonal = node.operand(1)
    if isinstance(diagonal, Value):
        diagonal = node.graph.op(f"arith.index_cast {_scalar(diagonal)} : i64 to index", INDEX, ())
    return ops.mask("triu" if node.attribute("upper", 1) else "tril", node[0], diagonal)


@translates("Gather")
def _gather(node: Node) -> Value:
    data = node[0]
    axis = shapes.axis_of(node.attribute("axis", 0), data.rank)
    data = shapes.move_axes(data, [axis], 0)
    height, *row = data.shape
    ids = apply(lambda i, n: (i < 0).choose(i + n, i), cast(node[1], I64), height)
    table = shapes.reshape(data, [height, product(row)])
    rows = shapes.reshape(ops.embedding(ids, table, {}), [*ids.shape, *row])
    return shapes.move_axes(rows, range(ids.rank), axis)


@translates("Reshape", structural=[1])
def _reshape(node: Node) -> Value:
    x, shape = node[0], _required(node.extents(1, "shape"), "shape")
    if not node.attribute("allowzero"):
        shape = [x.shape[k] if n == 0 and k < x.rank else n for k, n in enumerate(shape)]
    return shapes.reshape(x, shape)


@translates("Flatten")
def _flatten(node: Node) -> Value:
    x, axis = node[0], node.attribute("axis", 1)
    return shapes.reshape(x, [product(x.shape[:axis]), product(x.shape[axis:])])


@translates("Squeeze", structural=[1])
def _squeeze(node: Node) -> Value:
    x = node[0]
    axes = _axes(node.numbers(1, "axes"), x.rank)
    if not axes and not shapes.all_known(x.shape):
        raise NeedsFixedSizes("it drops whichever extents are 1, and not all are fixed")
    if any(isinstance(x.shape[axis], int) and x.shape[axis] != 1 for axis in axes):
        raise Error(f"the axes {axes} of {x.type} are not all 1")
    x = shapes.with_shape(x, [1 if axis in axes else n for axis, n in enumerate(x.shape)])
    kept = [n for axis, n in enumerate(x.shape) if (axis not in axes if axes else n != 1)]
    return shapes.reshape(x, kept)


@translates("Unsqueeze", structural=[1])
def _unsqueeze(node: Node) -> Value:
    x, added = node[0], _required(node.numbers(1, "axes"), "axes")
    shape = list(x.shape)
    for axis in sorted(_axes(added, x.rank + len(added))):
        shape.insert(axis, 1)
    return shapes.reshape(x, shape)


@translates("Transpose")
def _transpose(node: Node) -> Value:
    x = node[0]
    return shapes.transpose(x, node.attribute("perm", range(x.rank)[::-1]))


@translates("Expand", structural=[1])
def _expand(node: Node) -> Value:
    x = node[0]
    return shapes.broadcast_to(x, broadcast_shape(_required(node.extents(1), "shape"), x.shape))


@translates("Tile", structural=[1, 2])
def _tile(node: Node) -> Value:
    x, times = node[0], _required(node.extents(1), "repeats")
    if node.opset < 6:
        (only,) = _axes([int(each) for each in _required(node.numbers(2), "axis")], x.rank)
        times = [int(times[0]) if axis == only else 1 for axis in range(x.rank)]
    if 0 in times:
        return full(node.graph, 0, x.dtype, [n * k for n, k in zip(x.shape, times, strict=True)])
    return ops.pad(x, [(0, n * (k - 1)) for n, k in zip(x.shape, times, strict=True)], "circular")


@translates("Concat")
def _concat(node: Node) -> Value:
    parts = [node[number] for number in range(node.num_inputs)]
    return shapes.concat(parts, shapes.axis_of(node.attribute("axis", 1), parts[0].rank))


@translates("Slice", structural=[1, 2, 3, 4])
def _slice(node: Node) -> Value:
    x, starts = node[0], _required(node.extents(1, "starts"), "starts")
    axes = _axes(node.numbers(3, "axes"), x.rank, default=len(starts))
    ends, steps = _required(node.extents(2, "ends"), "ends"), node.numbers(4) or [1] * len(starts)
    for bounds in zip(axes, starts, ends, steps, strict=True):
        x = shapes.slice_axis(x, *bounds)
    return x


@translates("Split", structural=[1])
def _split(node: Node) -> list[Value]:
    x = node[0]
    axis = shapes.axis_of(node.attribute("axis", 0), x.rank)
    extent, count = x.shape[axis], node.num_outputs
    most = (extent + (count - 1)) // count
    even = [larger(smaller(most, extent - most * number), 0) for number in range(count)]
    first: Extent = 0
    parts = []
    for length in node.extents(1, "split") or even:
        parts.append(shapes.take(x, axis, first, length))
        first += length
    return parts


@translates("ConstantOfShape", structural=[0])
def _constant_of_shape(node: Node) -> Value:
    value, shape = node.attribute("value"), _required(node.extents(0), "shape")
    if value is None:
        return full(node.graph, 0, F32, shape)
    return full(node.graph, value.item(), dtype_named(value.dtype), shape)


@translates("Range", structural=[0, 1, 2])
def _range(node: Node) -> Value:
    (start,), (step,) = (_required(node.numbers(number), "a bound") for number in (0, 2))
    (limit,), dtype = _required(node.extents(1), "limit"), node[2].dtype
    if dtype.is_float:
        count = max(math.ceil((limit - start) / step), 0)
    else:
        count = larger(-((start - limit) // step), 0)
    if isinstance(limit, Size) and (start, step) == (0, 1):
        count = larger(limit, 0)
    wide = dtype.accumulator
    return generate(node.graph, lambda at: at.position(0).to(wide) * step + start, dtype, [count])
