"""PyTorch's functions and methods as graph ops.

A lowering takes the type and shape that its result must have, then the function's own arguments.
"""

import inspect
import math
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch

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


class Wanted(NamedTuple):
    graph: Graph
    dtype: DType
    shape: Shape


Lowering = Callable[..., Value]
LOWERINGS: dict[str, Lowering] = {}
ROW_OPS: set[str] = set()
"""Sluice's own ops. Each is worth a region by itself."""


def _lowers(*names: str) -> Callable[[Lowering], Lowering]:
    def register(lowering: Lowering) -> Lowering:
        LOWERINGS.update(dict.fromkeys(names, lowering))
        return lowering

    return register


def _add_row_op(name: str) -> None:
    write = tracer_of(getattr(_functions, name)).write
    signature = inspect.signature(write)

    def lower(wanted: Wanted, *args: Any, **kwargs: Any) -> Value:
        if signature.bind(*args, **kwargs).arguments.get("max_norm") is not None:
            raise Error("max_norm changes the table in place")
        result: Value = write(*args, **kwargs)
        return result

    def lower_custom_op(wanted: Wanted, *args: Any, **kwargs: Any) -> Value:
        if name == "block_diag":
            return lower(wanted, *(args[0] if args else kwargs["tensors"]))
        result: Value = write(**dict(zip(signature.parameters, args, strict=False)), **kwargs)
        return result

    first = inspect.Parameter("wanted", inspect.Parameter.POSITIONAL_ONLY)
    vars(lower)["__signature__"] = vars(lower_custom_op)["__signature__"] = inspect.Signature(
        [first, *signature.parameters.values()]
    )
    LOWERINGS.update({name: lower, f"sluice.{name}": lower_custom_op})
    ROW_OPS.update({name, f"sluice.{name}"})


# The functions on many tables stay calls of their own.
for _name in SIGNATURES.keys() & vars(_functions):
    _add_row_op(_name)
# PyTorch's goes through LAPACK, and may count otherwise at the tolerance or for a NaN.
del LOWERINGS["matrix_rank"]

UNLIKE_THEIR_NAMESAKES = (torch.embedding, torch.embedding_bag, torch.instance_norm)


def _converted(graph: Graph, dtype: DType, operand: Any) -> Any:
    """A scalar beside half tensors keeps the precision that they are computed in."""
    if isinstance(operand, Size):
        index = graph.index(operand)
        return generate(graph, lambda at: at.from_index(index), dtype.accumulator, ())
    if isinstance(operand, Value):
        return cast(operand, dtype if operand.rank else dtype.accumulator)
    return operand


def _compute(wanted: Wanted, formula: Formula, *operands: Any) -> Value:
    """In the type of the result, or for an op in place in the one that holds its operands."""
    tensors = [(each.dtype, each.rank) for each in operands if isinstance(each, Value)]
    dtype = promote_tensors([(wanted.dtype, len(wanted.shape)), *tensors])
    converted = [_converted(wanted.graph, dtype, each) for each in operands]
    return apply(formula, *converted, dtype=wanted.dtype)


def _add_logical(formula: Formula, name: str) -> None:
    @_lowers(name)
    def lower(wanted: Wanted, *operands: Value) -> Value:
        return apply(formula, *(cast(each, BOOL) for each in operands), dtype=wanted.dtype)


def _add_unary(formula: Formula, *names: str) -> None:
    @_lowers(*names)
    def lower(wanted: Wanted, input: Value, inplace: bool = False) -> Value:
        return _compute(wanted, formula, input)


def _add_binary(formula: Formula, *names: str) -> None:
    @_lowers(*names)
    def lower(wanted: Wanted, input: Any, other: Any) -> Value:
        return _compute(wanted, formula, input, other)


def _add_comparison(name: str) -> None:
    @_lowers(name)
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


for _name in ("cos", "erf", "exp", "log", "log1p", "rsqrt", "sin", "sqrt", "tanh"):
    _add_unary(_math(_name), _name)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_comparison(_name)
_add_unary(abs, "abs")
_add_unary(operator.neg, "neg", "negative")
_add_unary(operator.invert, "invert", "bitwise_not")
_add_unary(lambda x: 1 / x, "reciprocal")
_add_unary(lambda x: x * x, "square")
_add_unary(formulas.relu, "relu")
_add_unary(formulas.sigmoid, "sigmoid")
_add_unary(lambda x: x * formulas.sigmoid(x), "silu")
_add_binary(operator.mul, "mul", "multiply")
_add_binary(operator.truediv, "truediv", "div", "divide", "true_divide")
_add_binary(operator.and_, "and", "bitwise_and")
_add_binary(operator.or_, "or", "bitwise_or")
_add_binary(operator.xor, "xor", "bitwise_xor")
_add_logical(operator.invert, "logical_not")
_add_logical(operator.and_, "logical_and")
_add_logical(operator.or_, "logical_or")
_add_logical(operator.xor, "logical_xor")
_add_binary(Scalar.maximum, "maximum")
_add_binary(Scalar.minimum, "minimum")


@_lowers("add")
def _add(wanted: Wanted, input: Any, other: Any, *, alpha: float = 1) -> Value:
    return _compute(wanted, lambda x, y: x + (y if alpha == 1 else y * alpha), input, other)


@_lowers("sub", "subtract")
def _sub(wanted: Wanted, input: Any, other: Any, *, alpha: float = 1) -> Value:
    return _compute(wanted, lambda x, y: x - (y if alpha == 1 else y * alpha), input, other)


@_lowers("pow")
def _pow(wanted: Wanted, input: Value, exponent: float) -> Value:
    if not isinstance(input, Value) or not isinstance(exponent, int | float) or exponent == 0:
        raise Error("only a constant exponent other than 0 is covered")
    if not wanted.dtype.is_float and exponent not in (1, 2, 3, 4):
        raise Error("it is a high power of integers")
    return _compute(wanted, formulas.power, input, exponent)


@_lowers("gelu")
def _gelu(wanted: Wanted, input: Value, approximate: str = "none") -> Value:
    return apply(lambda x: formulas.gelu(x, approximate), input)


@_lowers("leaky_relu")
def _leaky_relu(
    wanted: Wanted, input: Value, negative_slope: float = 0.01, inplace: bool = False
) -> Value:
    return apply(formulas.leaky_relu, input, negative_slope)


@_lowers("clamp", "clip")
def _clamp(wanted: Wanted, input: Value, min: Any = None, max: Any = None) -> Value:
    if not all(
        each is None or (isinstance(each, int | float) and not math.isnan(each))
        for each in (min, max)
    ):
        raise Error("only bounds that are numbers are covered")
    return _compute(wanted, formulas.clamp, input, min, max)


@_lowers("where")
def _where(wanted: Wanted, condition: Value, input: Any, other: Any) -> Value:
    sides = [_converted(wanted.graph, wanted.dtype, each) for each in (input, other)]

    def choose(test: Scalar, if_true: Any, if_false: Any) -> Scalar:
        if not isinstance(if_true, Scalar):
            if_true = test.body.constant(if_true, wanted.dtype.accumulator)
        return test.choose(if_true, if_false)

    return apply(choose, cast(condition, BOOL), *sides, dtype=wanted.dtype)


@_lowers("masked_fill")
def _masked_fill(wanted: Wanted, input: Value, mask: Value, value: Any) -> Value:
    return _where(wanted, mask, value, input)


@_lowers(*"bfloat16 bool clone contiguous double float half int long to type type_as".split())
def _convert(wanted: Wanted, input: Value, *args: Any, **kwargs: Any) -> Value:
    return cast(input, wanted.dtype)


@_lowers("dropout")
def _dropout(
    wanted: Wanted, input: Value, p: float = 0.5, training: bool = True, inplace: bool = False
) -> Value:
    if training and p != 0:
        raise Error("it draws random numbers")
    return input


@_lowers(*"flatten reshape reshape_as squeeze unflatten unsqueeze view view_as".split())
def _reshape(wanted: Wanted, input: Value, *args: Any, **kwargs: Any) -> Value:
    return shapes.reshape(input, wanted.shape)


@_lowers("broadcast_to", "expand", "expand_as")
def _expand(wanted: Wanted, input: Value, *args: Any, **kwargs: Any) -> Value:
    return shapes.broadcast_to(input, wanted.shape)


@_lowers("permute")
def _permute(wanted: Wanted, input: Value, *order: Any, dims: Any = None) -> Value:
    return shapes.transpose(input, wholes("dims", dims or (order[0] if len(order) == 1 else order)))


@_lowers("transpose")
def _transpose(wanted: Wanted, input: Value, dim0: int, dim1: int) -> Value:
    order = list(range(input.rank))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return shapes.transpose(input, order)


@_lowers("cat", "concat")
def _cat(wanted: Wanted, tensors: Sequence[Value], dim: int = 0) -> Value:
    # PyTorch skips an empty 1-D tensor, whatever the rank of the others.
    parts = [cast(each, wanted.dtype) for each in tensors if each.shape != (0,)]
    return shapes.concat(parts, shapes.axis_of(dim, parts[0].rank))


def _check_factory_options(options: Mapping[str, Any]) -> None:
    if any(value for name, value in options.items() if name not in ("device", "dtype", "layout")):
        raise Error("these arguments are not covered")


@_lowers("full", "full_like")
def _full(wanted: Wanted, size: Any, fill_value: float, **kwargs: Any) -> Value:
    _check_factory_options(kwargs)
    return full(wanted.graph, fill_value, wanted.dtype, wanted.shape)


@_lowers("ones", "ones_like", "new_ones")
def _ones(wanted: Wanted, *args: Any, **kwargs: Any) -> Value:
    return _full(wanted, None, 1, **kwargs)


@_lowers("zeros", "zeros_like", "new_zeros")
def _zeros(wanted: Wanted, *args: Any, **kwargs: Any) -> Value:
    return _full(wanted, None, 0, **kwargs)


@_lowers("arange")
def _arange(wanted: Wanted, first: Any, end: Any = None, step: int = 1, **kwargs: Any) -> Value:
    _check_factory_options(kwargs)
    start = whole("start", 0 if end is None else first)
    step = whole("step", step)
    return generate(wanted.graph, lambda at: at.position(0) * step + start, *wanted[1:])


def _last_axis(input: Value, dim: Any) -> list[int]:
    if dim is None or [shapes.axis_of(axis, input.rank) for axis in wholes("dim", dim)] != [
        input.rank - 1
    ]:
        raise Error("only the last axis is covered")
    return [input.rank - 1]


@_lowers("sum")
def _sum(wanted: Wanted, input: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return reductions.total(cast(input, wanted.dtype), _last_axis(input, dim), keepdim)


@_lowers("mean")
def _mean(wanted: Wanted, input: Value, dim: Any = None, keepdim: bool = False) -> Value:
    return reductions.total(input, _last_axis(input, dim), keepdim, is_mean=True)


@_lowers("softmax")
def _softmax(wanted: Wanted, input: Value, dim: Any = None, *args: Any, **kwargs: Any) -> Value:
    return reductions.softmax(cast(input, wanted.dtype), _last_axis(input, dim))
