"""Ops that only move elements."""

import itertools
from collections.abc import Sequence

from .._native import Error
from .elementwise import broadcast_loops, full, generic
from .graph import Value, listed
from .sizes import Extent, Size, larger, product, smaller


def axis_of(axis: int, rank: int) -> int:
    """Counted from the front."""
    if not -rank <= axis < rank:
        raise Error(f"the axis {axis} is not in [{-rank}, {rank})")
    return axis % rank


def with_shape(value: Value, shape: Sequence[Extent | None]) -> Value:
    """The same tensor, with other extents. Numbers are checked at launch, and sizes trusted."""
    known = Value(value.graph, value.name, value.dtype, shape)
    if known.type == value.type:
        return known
    return value.graph.op(f"tensor.cast {value} : {value.type} to $type", value.dtype, shape)


def _groups(runs: Sequence[Sequence[Extent]]) -> str:
    axes = itertools.count()
    return str([[next(axes) for _ in run] for run in runs])


def _match_runs(old: Sequence[Extent], new: Sequence[Extent]) -> list[tuple[int, int]]:
    """Cuts both shapes into the shortest runs of axes whose products are known to be equal."""
    if min(len(old), len(new)) > 1 and old[-1] == new[-1] != 0:
        return [*_match_runs(old[:-1], new[:-1]), (1, 1)]
    for length in range(2, len(old) + len(new) - 1):
        for left in range(max(1, length - len(new) + 1), min(length, len(old))):
            right = length - left
            if product(old[:left]) == product(new[:right]) != 0:
                return [(left, right), *_match_runs(old[left:], new[right:])]
    return [(len(old), len(new))]


def _complete(value: Value, shape: list[Extent]) -> list[Extent]:
    total = product(value.shape)
    if -1 in shape:
        rest = product(extent for extent in shape if extent != -1)
        if shape.count(-1) > 1 or rest == 0:
            raise Error("the extent -1 of a reshape is ambiguous")
        shape[shape.index(-1)] = total // rest
    wanted = product(shape)
    if any(isinstance(each, int) and each < 0 for each in shape) or (
        all_known([total, wanted]) and total != wanted
    ):
        raise Error(f"{value.type} cannot be reshaped to {shape}")
    return shape


def reshape(value: Value, shape: Sequence[Extent]) -> Value:
    """Joins and splits as few axes as it can, so that rows stay rows. One extent may be -1."""
    graph, dtype, shape = value.graph, value.dtype, _complete(value, list(shape))
    if not value.shape or not shape:
        value = with_shape(value, [1] * value.rank)
    old, new = list(value.shape), list(shape)
    sources, parts = [], []
    for left, right in _match_runs(old, new) if old and new else ():
        source, part, old, new = old[:left], new[:right], old[left:], new[right:]
        # Only a split checks one open extent against another.
        is_unproven = right == 1 and not all_known(part) and product(source) != part[0]
        sources.append(source)
        parts.append([1, *part] if is_unproven else part)

    def joined(runs: list[list[Extent]]) -> list[Extent | None]:
        return [product(run) if all_known(run) else None for run in runs]

    if len(sources) < value.rank:
        text = f"tensor.collapse_shape {value} {_groups(sources)} : {value.type} into $type"
        value = graph.op(text, dtype, joined(sources))
    split = [extent for part in parts for extent in part] or shape
    if len(split) == len(parts):
        return with_shape(value, shape)
    value = with_shape(value, joined(parts))
    text = f"tensor.expand_shape {value} {_groups(parts)} output_shape {graph.mixed(split)}"
    value = graph.op(f"{text} : {value.type} into $type", dtype, split)
    return value if split == shape else reshape(value, shape)


def all_known(shape: Sequence[Extent]) -> bool:
    return not any(isinstance(extent, Size) for extent in shape)


def transpose(value: Value, order: Sequence[int]) -> Value:
    order = [axis_of(axis, value.rank) for axis in order]
    if sorted(order) != list(range(value.rank)):
        raise Error(f"{order} is no order of {value.rank} axes")
    if order == sorted(order):
        return value
    if order[-1] != value.rank - 1:
        value.graph.slow_parts.append("a transpose of the last axis")
    loops = [order.index(axis) for axis in range(value.rank)]
    shape = [value.shape[axis] for axis in order]
    return generic(value.graph, [(value, loops)], lambda _, x: x[0], value.dtype, shape)


def move_axes(value: Value, axes: Sequence[int], first: int) -> Value:
    """Puts `axes` side by side, from position `first` on."""
    rest = [axis for axis in range(value.rank) if axis not in axes]
    return transpose(value, [*rest[:first], *axes, *rest[first:]])


def broadcast_to(value: Value, shape: Sequence[Extent]) -> Value:
    if value.shape == tuple(shape):
        return value
    inputs = [(value, broadcast_loops(value, shape))]
    return generic(value.graph, inputs, lambda _, x: x[0], value.dtype, shape)


def take(value: Value, axis: int, first: Extent, count: Extent, step: int = 1) -> Value:
    if (first, count, step) == (0, value.shape[axis], 1):
        return value
    if axis == value.rank - 1 and step != 1:
        value.graph.slow_parts.append("a slice in steps along the last axis")
    firsts: list[Extent] = [0] * value.rank
    counts, steps = list(value.shape), [1] * value.rank
    firsts[axis], counts[axis], steps[axis] = first, count, step
    if 0 in counts:
        return full(value.graph, 0, value.dtype, counts)
    lists = " ".join(value.graph.mixed(each) for each in (firsts, counts, steps))
    text = f"tensor.extract_slice {value}{lists} : {value.type} to $type"
    return value.graph.op(text, value.dtype, counts)


def slice_axis(value: Value, axis: int, start: Extent, stop: Extent, step: int = 1) -> Value:
    """As Python slices a list, but that a start before the first element is that element."""
    if step == 0:
        raise Error("the step of a slice is 0")
    extent = value.shape[axis]
    # An open extent is taken not to be empty here, so that the result can be broadcast.
    is_last = start == -1 and isinstance(stop, int) and stop >= 2**31 - 1
    if (is_last or (start, stop) == (0, 1)) and step == 1 and isinstance(extent, Size):
        return take(value, axis, 0 if start == 0 else extent - 1, 1)
    low, high = (0, extent) if step > 0 else (-1, extent - 1)

    def place(bound: Extent) -> Extent:
        if isinstance(bound, Size):
            # A negative bound counts from the end.
            bound += extent * -larger(smaller(bound, 0), -1)
        elif abs(bound) >= 2**56:
            return high if bound > 0 else low
        elif bound == 0 and step > 0:
            return 0
        elif bound < 0:
            bound += extent
        return smaller(larger(bound, low), high)

    first, end = place(start), place(stop)
    if step < 0:
        first = smaller(larger(first, 0), high)
    if step == 1 and first == 0:
        return take(value, axis, 0, end)
    span = end - first if step > 0 else first - end
    step = max(min(step, 2**55), -(2**55))
    return take(value, axis, first, larger((span + (abs(step) - 1)) // abs(step), 0), step)


def concat(values: Sequence[Value], axis: int) -> Value:
    first = values[0]
    if any(each.rank != first.rank for each in values):
        raise Error("the parts of a concatenation differ in rank")
    shape = [
        next((extent for extent in extents if isinstance(extent, int)), extents[0])
        for extents in zip(*(each.shape for each in values), strict=True)
    ]
    shape[axis] = sum((each.shape[axis] for each in values), start=0)
    types = listed(each.type for each in values)
    text = f"tensor.concat dim({axis}) {listed(values)} : ({types}) -> $type"
    return first.graph.op(text, first.dtype, shape)
