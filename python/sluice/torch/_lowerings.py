"""ATen's ops as graph ops. An op that PyTorch defines by others is here only if it is one of ours.

A lowering takes what its result must be, then all of the op's arguments in the order of its schema.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch._ops import OpOverload
from torch.fx import Node

from .. import _functions
from .._graph import formulas, reductions, shapes
from .._graph.elementwise import Formula, apply, cast, full, generate
from .._graph.graph import Graph, Value
from .._graph.scalars import Scalar
from .._graph.sizes import Shape, Size
from .._native import Error
from .._tracing import tracer_of
from .._types import BOOL, I64, DType, dtype_named, promote_tensors, whole, wholes
from ._signatures import SIGNATURES
from ._steps import aten, named_arguments


class Wanted(NamedTuple):
    graph: Graph
    dtype: DType
    shape: Shape
    node: Node
    operand: Callable[[Any], Any]
    """Translates an argument of an earlier node."""


Lowering = Callable[..., Value]
LOWERINGS: dict[OpOverload, Lowering] = {}
"""Of an op with several results, the lowering gives the first."""
ROW_OPS: set[OpOverload] = set()
"""Sluice's own ops. Each is worth a region by itself."""
FACTORIES: set[OpOverload] = set()
"""These read no operand."""


def _lowers(names: str, kind: set[OpOverload] | None = None) -> Callable[[Lowering], Lowering]:
    """Each of `names` is an op and its overload, unless that is the default one."""

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            op = operator.attrgetter(name if "." in name else f"{name}.default")(aten)
            LOWERINGS[op] = lowering
            if kind is not None:
                kind.add(op)
        return lowering

    return register


def _write(name: str, *args: Any, **kwargs: Any) -> Value:
    """Adds what the package's function of this name does."""
    result: Value = tracer_of(getattr(_functions, name)).write(*args, **kwargs)
    return result


def _add_custom_op(name: str) -> None:
    op = getattr(torch.ops.sluice, name).default

    def lower(wanted: Wanted, *args: Any) -> Value:
        if name == "block_diag":
            return _write(name, *args[0])
        return _write(name, **named_arguments(op, args, {}))

    LOWERINGS[op] = lower
    ROW_OPS.add(op)


def _add_namesake(name: str, names: str, count: int) -> None:
    """For ops whose first `count` arguments are those of the function `name`."""
    _lowers(names, ROW_OPS)(lambda wanted, *args: _write(name, *args[:count]))


# The functions on many tables stay calls of their own.
for _name in SIGNATURES.keys() & vars(_functions):
    _add_custom_op(_name)
_add_namesake("group_norm", "group_norm", 5)
_add_namesake("layer_norm", "layer_norm", 5)
_add_namesake("pad", "pad", 4)
_add_namesake("rms_norm", "rms_norm", 4)
_add_namesake("tril", "tril", 2)
_add_namesake("triu", "triu", 2)

_TABLES = {
    aten.embedding.default: 0,
    aten.embedding_bag.padding_idx: 0,
    torch.ops.sluice.embedding.default: 1,
    torch.ops.sluice.embedding_bag.default: 1,
}


def table_of(op: Node) -> Node | None:
    """None unless it is a lookup."""
    return op.args[_TABLES[op.target]] if op.target in _TABLES else None


@_lowers("embedding", ROW_OPS)
def _embedding(
    wanted: Wanted, weight: Value, ids: Value, padding_idx: int, by_freq: bool, sparse: bool
) -> Value:
    padding = padding_idx if padding_idx >= 0 else None
    return _write("embedding", ids, weight, padding, scale_grad_by_freq=by_freq, sparse=sparse)


def _even_width(wanted: Wanted, offsets: Node) -> Any:
    """For ids of rank 2, PyTorch makes the offsets `arange(0, count, width)`. None for others."""
    while offsets.target is aten.alias.default:
        offsets = offsets.args[0]
    is_even = offsets.target is aten.arange.start_step and offsets.args[0] == 0
    return wanted.operand(offsets.args[2]) if is_even else None


@_lowers("embedding_bag.padding_idx", ROW_OPS)
def _embedding_bag(
    wanted: Wanted,
    weight: Value,
    ids: Value,
    offsets: Value | None,
    by_freq: bool,
    mode: int,
    sparse: bool,
    weights: Value | None,
    include_last_offset: bool,
    padding_idx: int | None,
) -> Value:
    bags, width = wanted.shape[0], _even_width(wanted, wanted.node.args[2])
    if width and bags and not include_last_offset and ids.shape == (bags * width,):
        ids, offsets = shapes.reshape(ids, [bags, width]), None
        weights = weights and shapes.reshape(weights, ids.shape)
    return _write(
        "embedding_bag",
        ids,
        weight,
        offsets,
        scale_grad_by_freq=by_freq,
        mode=("sum", "mean", "max")[mode],
        sparse=sparse,
        per_sample_weights=weights,
        include_last_offset=include_last_offset,
        padding_idx=padding_idx,
    )


@_lowers("instance_norm", ROW_OPS)
def _instance_norm(
    wanted: Wanted, input: Value, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any
) -> Value:
    return _write("instance_norm", input, mean, variance, weight, bias, *rest[:3])


@_lowers("constant_pad_nd", ROW_OPS)
def _constant_pad(wanted: Wanted, input: Value, amounts: Any, value: Any) -> Value:
    return _write("pad", input, amounts, value=value)


@_lowers("block_diag", ROW_OPS)
def _block_diag(wanted: Wanted, tensors: Sequence[Value]) -> Value:
    return _write("block_diag", *tensors)


@_lowers("linalg_vector_norm", ROW_OPS)
def _vector_norm(wanted: Wanted, x: Value, ord: float, dim: Any, keepdim: bool, dtype: Any) -> Value:
    return _write("vector_norm", x, ord, dim, keepdim, dtype=dtype)


def _converted(graph: Graph, dtype: DType, operand: Any) -> Any:
    """A scalar beside half tensors keeps the precision that they are computed in."""
    if isinstance(operand, Size):
        index = graph.index(operand)
        return generate(graph, lambda at: at.from_index(index), dtype.accumulator, ())
    if isinstance(operand, Value):
        return cast(operand, dtype if operand.rank else dtype.accumulator)
    return operand


def _compute(wanted: Wanted, formula: Formula, *operands: Any) -> Value:
    converted = [_converted(wanted.graph, wanted.dtype, each) for each in operands]
    return apply(formula, *converted, dtype=wanted.dtype)


def _add_logical(formula: Formula, name: str) -> None:
    @_lowers(name)
    def lower(wanted: Wanted, *operands: Value) -> Value:
        return apply(formula, *(cast(each, BOOL) for each in operands), dtype=wanted.dtype)


def _add_elementwise(formula: Formula, names: str) -> None:
    _lowers(names)(lambda wanted, *operands: _compute(wanted, formula, *operands))


def _add_comparison(name: str) -> None:
    @_lowers(f"{name}.Tensor {name}.Scalar")
    def lower(wanted: Wanted, input: Any, other: Any) -> Value:
        operands = input, other
        tensors = [(each.dtype, each.rank) for each in operands if isinstance(each, Value)]
        dtype = promote_tensors(tensors)
        if not dtype.is_float and any(isinstance(each, float) for each in operands):
            dtype = dtype_named(torch.get_default_dtype())
        elif dtype == BOOL and any(type(each) in (int, Size) for each in operands):
            dtype = I64

        def compare(x: Any, y: Any) -> Any:
            body = (x if isinstance(x, Scalar) else y).body
            x, y = (
                each if isinstance(each, Scalar) else body.constant(each, dtype) for each in (x, y)
            )
            return getattr(operator, name)(x.to(dtype.accumulator), y.to(dtype.accumulator))

        converted = [
            cast(each, dtype) if isinstance(each, Value) else _converted(wanted.graph, dtype, each)
            for each in operands
        ]
        return apply(compare, *converted, dtype=BOOL)


def _math(function: str) -> Formula:
    return lambda x: x.call(function)


def _times(x: Any, alpha: Any) -> Any:
    return x if isinstance(alpha, int | float) and alpha == 1 else x * alpha


for _name in ("cos", "erf", "exp", "log", "log1p", "rsqrt", "sin", "sqrt", "tanh"):
    _add_elementwise(_math(_name), _name)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_comparison(_name)
_add_elementwise(abs, "abs")
_add_elementwise(operator.neg, "neg")
_add_elementwise(operator.invert, "bitwise_not")
_add_elementwise(lambda x: 1 / x, "reciprocal")
_add_elementwise(formulas.relu, "relu")
_add_elementwise(formulas.leaky_relu, "leaky_relu")
_add_elementwise(formulas.gelu, "gelu")
_add_elementwise(formulas.sigmoid, "sigmoid")
_add_elementwise(lambda x: x * formulas.sigmoid(x), "silu")
_add_elementwise(lambda x, y, alpha: x + _times(y, alpha), "add.Tensor add.Scalar")
_add_elementwise(lambda x, y, alpha: x - _times(y, alpha), "sub.Tensor sub.Scalar")
_add_elementwise(lambda x, y, alpha: y - _times(x, alpha), "rsub.Tensor rsub.Scalar")
_add_elementwise(operator.mul, "mul.Tensor mul.Scalar")
_add_elementwise(operator.truediv, "div.Tensor div.Scalar")
_add_elementwise(operator.and_, "bitwise_and.Tensor bitwise_and.Scalar")
_add_elementwise(operator.or_, "bitwise_or.Tensor bitwise_or.Scalar")
_add_elementwise(operator.xor, "bitwise_xor.Tensor bitwise_xor.Scalar")
_add_elementwise(Scalar.maximum, "maximum")
_add_elementwise(Scalar.minimum, "minimum")
_add_logical(operator.invert, "logical_not")
_add_logical(operator.and_, "logical_and")
_add_logical(operator.or_, "logical_or")
_add_logical(operator.xor, "logical_xor")


@_lowers("pow.Tensor_Scalar")
def _pow(wanted: Wanted, input: Value, exponent: float) -> Value:
    if not isinstance(exponent, int | float) or exponent == 0:
        raise Error("only a constant exponent other than 0 is covered")
    if not wanted.dtype.is_float and exponent not in (1, 2, 3, 4):
        raise Error("it is a high power of integers")
    return _compute(wanted, formulas.power, input, exponent)


@_lowers("clamp clamp_min")
def _clamp(wanted: Wanted, input: Value, min: Any, max: Any = None) -> Value:
    if not all(
        each is None or (isinstance(each, int | float) and not math.isnan(each))
        for each in (min, max)
    ):
        raise Error("only bounds that are numbers are covered")
    return _compute(wanted, formulas.clamp, input, min, max)


@_lowers("clamp_max")
def _clamp_max(wanted: Wanted, input: Value, max: Any) -> Value:
    return _clamp(wanted, input, None, max)


@_lowers("where.self")
def _where(wanted: Wanted, condition: Value, input: Any, other: Value) -> Value:
    sides = [_converted(wanted.graph, wanted.dtype, each) for each in (input, other)]

    def choose(test: Scalar, if_true: Any, if_false: Scalar) -> Scalar:
        return test.choose(if_true, if_false)

    return apply(choose, cast(condition, BOOL), *sides, dtype=wanted.dtype)


@_lowers("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(wanted: Wanted, input: Value, mask: Value, value: Any) -> Value:
    return _where(wanted, mask, value, input)


@_lowers("_to_copy alias clone")
def _convert(wanted: Wanted, input: Value, *options: Any) -> Value:
    return cast(input, wanted.dtype)


@_lowers("_reshape_alias _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze view")
def _reshape(wanted: Wanted, input: Value, *layout: Any) -> Value:
    return shapes.reshape(input, wanted.shape)


@_lowers("expand")
def _expand(wanted: Wanted, input: Value, *layout: Any) -> Value:
    return shapes.broadcast_to(input, wanted.shape)


@_lowers("permute")
def _permute(wanted: Wanted, input: Value, order: Any) -> Value:
    return shapes.transpose(input, wholes("dims", order))


@_lowers("transpose.int")
def _transpose(wanted: Wanted, input: Value, dim0: int, dim1: int) -> Value:
    order = list(range(input.rank))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return shapes.transpose(input, order)


@_lowers("cat")
def _cat(wanted: Wanted, tensors: Sequence[Value], dim: int) -> Value:
    # PyTorch skips an empty 1-D tensor, whatever the rank of the others.
    parts = [cast(each, wanted.dtype) for each in tensors if each.shape != (0,)]
    return shapes.concat(parts, shapes.axis_of(dim, parts[0].rank))


def _filled(wanted: Wanted, number: Any) -> Value:
    if not isinstance(number, Size):
        return full(wanted.graph, number, wanted.dtype, wanted.shape)
    scalar = cast(_converted(wanted.graph, wanted.dtype, number), wanted.dtype)
    return shapes.broadcast_to(scalar, wanted.shape)


_lowers("scalar_tensor", FACTORIES)(lambda wanted, number, *_: _filled(wanted, number))
_lowers("full full_like", FACTORIES)(lambda wanted, like, number, *_: _filled(wanted, number))
_lowers("ones ones_like new_ones", FACTORIES)(lambda wanted, *_: _filled(wanted, 1))
_lowers("zeros zeros_like new_zeros", FACTORIES)(lambda wanted, *_: _filled(wanted, 0))


@_lowers("arange.start_step", FACTORIES)
def _arange(wanted: Wanted, start: Any, end: Any, step: Any, *options: Any) -> Value:
    first, stride = (
        wanted.graph.index(each if isinstance(each, Size) else whole("a bound", each))
        for each in (start, step)
    )

    def formula(at: Any) -> Any:
        return at.position(0) * at.from_index(stride) + at.from_index(first)

    return generate(wanted.graph, formula, wanted.dtype, wanted.shape)


_lowers("arange", FACTORIES)(lambda wanted, end, *_: _arange(wanted, 0, end, 1))
_lowers("arange.start", FACTORIES)(lambda wanted, start, end, *_: _arange(wanted, start, end, 1))


def _last_axis(input: Value, dim: Any) -> list[int]:
    if dim is None or [shapes.axis_of(axis, input.rank) for axis in wholes("dim", dim)] != [
        input.rank - 1
    ]:
        raise Error("only the last axis is covered")
    return [input.rank - 1]


@_lowers("sum.dim_IntList")
def _sum(wanted: Wanted, input: Value, dim: Any, keepdim: bool, dtype: Any) -> Value:
    return reductions.total(cast(input, wanted.dtype), _last_axis(input, dim), keepdim)


@_lowers("mean.dim")
def _mean(wanted: Wanted, input: Value, dim: Any, keepdim: bool, dtype: Any) -> Value:
    values = cast(input, wanted.dtype)
    return reductions.total(values, _last_axis(input, dim), keepdim, is_mean=True)


@_lowers("_softmax")
def _softmax(wanted: Wanted, input: Value, dim: int, half_to_float: bool) -> Value:
    return reductions.softmax(cast(input, wanted.dtype), _last_axis(input, dim))
