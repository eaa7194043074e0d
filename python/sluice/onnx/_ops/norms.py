"""Normalisations, and the reductions that older exporters spell them with."""

import functools
import operator
from collections.abc import Callable, Sequence

from ..._graph import ops, reductions, shapes
from ..._graph.elementwise import apply, cast
from ..._graph.graph import Value
from ..._graph.scalars import Scalar
from ..._native import Error
from ..._types import F64
from .._model import to_dtype
from .._node import Node, translates


def _epsilon(node: Node) -> float:
    return float(node.attribute("epsilon", 1e-5))


def _suits_rows(parameter: Value | None, x: Value, axis: int) -> bool:
    """ONNX also allows any shape that broadcasts, which then takes an op of its own."""
    if parameter is None:
        return True
    row = x.shape[axis:]
    return (
        parameter.dtype == x.dtype
        and parameter.rank == len(row)
        and all(own == n or own != 1 for own, n in zip(parameter.shape, row, strict=True))
    )


def _with_row_extents(x: Value, axis: int, scale: Value) -> Value:
    """A model often leaves the width open where its weights fix it."""
    row = [
        own if isinstance(own, int) else n
        for own, n in zip(scale.shape, x.shape[axis:], strict=True)
    ]
    return shapes.with_shape(x, [*x.shape[:axis], *row])


@translates("LayerNormalization")
def _layer_norm(node: Node) -> list[Value]:
    x, scale, bias = node[0], node[1], node.optional(2)
    axis = shapes.axis_of(node.attribute("axis", -1), x.rank)
    settings = {"eps": _epsilon(node), "statistics": node.num_outputs > 1}
    if _suits_rows(scale, x, axis) and _suits_rows(bias, x, axis):
        x = _with_row_extents(x, axis, scale)
        y, *statistics = ops.row_norm("layer_norm", x, axis, scale, bias, settings)
    else:
        y, *statistics = ops.row_norm("layer_norm", x, axis, None, None, settings)
        y = apply(lambda v, s, b: v * s + b, y, scale, bias or 0)
    kept, stash = (
        [*x.shape[:axis], *[1] * (x.rank - axis)],
        to_dtype(node.attribute("stash_type", 1)),
    )
    return [y, *(shapes.reshape(cast(each, stash), kept) for each in statistics)]


@translates("RMSNormalization")
def _rms_norm(node: Node) -> Value:
    x, scale = node[0], node[1]
    axis = shapes.axis_of(node.attribute("axis", -1), x.rank)
    settings = {"eps": _epsilon(node), "cast_before_scale": True}
    if _suits_rows(scale, x, axis):
        x = _with_row_extents(x, axis, scale)
        return ops.row_norm("rms_norm", x, axis, scale, None, settings)[0]
    (unit,) = ops.row_norm("rms_norm", x, axis, None, None, settings)
    return apply(operator.mul, cast(unit, scale.dtype), scale)


@translates("GroupNormalization")
def _group_norm(node: Node) -> Value:
    x, groups, parameters = node[0], node.attribute("num_groups"), [node[1], node[2]]
    # Before opset 21 there is a scale and a bias for each group.
    if node.opset < 21:
        for number, each in enumerate(parameters):
            column = shapes.reshape(each, [groups, 1])
            spread = shapes.broadcast_to(column, [groups, x.shape[1] // groups])
            parameters[number] = shapes.reshape(spread, [-1])
    return ops.channel_norm(x, groups, parameters[0], parameters[1], {"eps": _epsilon(node)})


@translates("InstanceNormalization")
def _instance_norm(node: Node) -> Value:
    return ops.channel_norm(node[0], None, node[1], node[2], {"eps": _epsilon(node)})


@translates("LpNormalization")
def _lp_norm(node: Node) -> Value:
    return ops.normalize(node[0], float(node.attribute("p", 2)), node.attribute("axis", -1), 0.0)


def _moments(x: Value, axes: Sequence[int]) -> list[Value]:
    """The mean and the biased variance, without the reduced axes."""
    settings = {"statistics": True, "variance": True}
    return ops.row_norm("layer_norm", reductions.as_rows(x, axes), -1, None, None, settings)[1:]


@translates("BatchNormalization")
def _batch_norm(node: Node) -> list[Value]:
    x, scale, bias, *statistics = (node[number] for number in range(5))
    running: list[Value] = []
    if node.attribute("training_mode"):
        kept = node.attribute("momentum", 0.9)
        batch = _moments(x, [0, *range(2, x.rank)])
        running = [
            apply(lambda old, new: old * kept + new.to(old.dtype) * (1 - kept), *pair)
            for pair in zip(statistics, batch, strict=True)
        ]
        statistics = batch
    elif node.num_outputs > 1:
        raise Error("it trains in the manner of opsets before 14")
    wide, eps = x.dtype.accumulator, _epsilon(node)
    scale, bias, mean, variance = (cast(each, wide) for each in (scale, bias, *statistics))
    factor = apply(lambda s, v: s / (v + eps).call("sqrt"), scale, variance)
    columns = [
        shapes.reshape(each, [*each.shape, *[1] * (x.rank - 1 - each.rank)])
        for each in (mean, factor, bias)
    ]
    return [apply(lambda v, m, f, b: (v - m) * f + b, x, *columns), *running]


@translates("MeanVarianceNormalization")
def _mean_variance_norm(node: Node) -> Value:
    x = node[0]
    axes = sorted(shapes.axis_of(axis, x.rank) for axis in node.attribute("axes", [0, 2, 3]))
    kept = [1 if axis in axes else extent for axis, extent in enumerate(x.shape)]
    moments = [shapes.reshape(each, kept) for each in _moments(x, axes)]
    eps = node.attribute("epsilon", 1e-9)
    return apply(lambda v, mean, var: (v - mean) / (var.call("sqrt") + eps), x, *moments)


@translates("LRN")
def _local_response_norm(node: Node) -> Value:
    x, size = node[0], node.attribute("size")
    alpha, beta = float(node.attribute("alpha", 1e-4) / size), node.attribute("beta", 0.75)
    bias = float(node.attribute("bias", 1.0))
    sides = [((size - 1) // 2, size // 2) if axis == 1 else (0, 0) for axis in range(x.rank)]
    padded = ops.pad(x, sides, "constant")

    def formula(own: Scalar, *near: Scalar) -> Scalar:
        squares: Scalar = functools.reduce(operator.add, (each * each for each in near))
        return own / (bias + alpha * squares).call("powf", beta)

    return apply(formula, x, *(shapes.take(padded, 1, k, x.shape[1]) for k in range(size)))


@translates("Softmax")
def _softmax(node: Node) -> Value:
    x, is_flat = node[0], node.opset < 13
    axis = shapes.axis_of(node.attribute("axis", 1 if is_flat else -1), x.rank)
    return reductions.softmax(x, range(axis, x.rank) if is_flat else [axis])


def _add_reduction(op: str, reduce: Callable[[Value, list[int], bool], Value]) -> None:
    @translates(op, structural=[1])
    def translate(node: Node) -> Value:
        x = node[0]
        axes = sorted({shapes.axis_of(axis, x.rank) for axis in node.numbers(1, "axes") or ()})
        if not node.attribute("noop_with_empty_axes") and not axes:
            axes = list(range(x.rank))
        return reduce(x, axes, bool(node.attribute("keepdims", 1)))


def _norm(p: float) -> Callable[[Value, list[int], bool], Value]:
    def reduce(x: Value, axes: list[int], keepdim: bool) -> Value:
        floats = x if x.dtype.is_float else cast(x, F64)
        return cast(ops.vector_norm(floats, p, axes, keepdim), x.dtype) if axes else apply(abs, x)

    return reduce


def _sum_of_squares(x: Value, axes: list[int], keepdim: bool) -> Value:
    squares = apply(lambda each: each * each, x, dtype=x.dtype.accumulator)
    return cast(reductions.total(squares, axes, keepdim), x.dtype)


_add_reduction("ReduceL1", _norm(1.0))
_add_reduction("ReduceL2", _norm(2.0))
_add_reduction("ReduceMean", functools.partial(reductions.total, is_mean=True))
_add_reduction("ReduceSum", reductions.total)
_add_reduction("ReduceSumSquare", _sum_of_squares)
