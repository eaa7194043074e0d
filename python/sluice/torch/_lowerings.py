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

from .. import _table_functions
from .._graph import Extent, Given, Graph, Value
from .._native import Error
from .._tracing import tracer_of
from .._types import BOOL, DType, dtype_named
from ._functions import OPS
from ._steps import aten, example_of, named_arguments


class Wanted(NamedTuple):
    graph: Graph
    dtype: DType
    shape: Sequence[Extent]
    node: Node


Lowering = Callable[..., Value]
LOWERINGS: dict[OpOverload, Lowering] = {}
"""Of an op with several results, the lowering gives the first."""
ROW_OPS: set[OpOverload] = set()
"""Sluice's own ops. Each is worth a region by itself."""
PRODUCTS: set[OpOverload] = set()
"""Matrix products, and what is made of them."""
REDUCTIONS: set[OpOverload] = set()
"""A large one is worth a region by itself."""
FACTORIES: set[OpOverload] = set()
"""These read no operand."""


def lowers(
    names: str, kind: set[OpOverload] | None = None, table: dict[OpOverload, Lowering] = LOWERINGS
) -> Callable[[Lowering], Lowering]:
    """Each of `names` is an op and its overload, unless that is the default one."""

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            op = operator.attrgetter(name if "." in name else f"{name}.default")(aten)
            table[op] = lowering
            if kind is not None:
                kind.add(op)
        return lowering

    return register


def write(name: str, *args: Any, **kwargs: Any) -> Value:
    """Adds what the package's function of this name does."""
    result: Value = tracer_of(OPS[name]).write(*args, **kwargs)
    return result


def _add_custom_op(name: str) -> None:
    op = getattr(torch.ops.sluice, name).default

    def lower(wanted: Wanted, *args: Any) -> Value:
        if name == "block_diag":
            return write(name, *args[0])
        return write(name, **named_arguments(op, args, {}))

    LOWERINGS[op] = lower
    ROW_OPS.add(op)


def _add_namesake(names: str, count: int, kind: set[OpOverload] = ROW_OPS) -> None:
    """For ops whose first `count` arguments are those of the function of their name."""
    for name in names.split():
        function = name.partition(".")[0]
        lowers(name, kind)(lambda _, *args, function=function: write(function, *args[:count]))


# The functions on many tables stay calls of their own.
for _name in OPS.keys() - _table_functions.__all__:
    _add_custom_op(_name)
_add_namesake("group_norm layer_norm", 5)
_add_namesake("pad rms_norm", 4)
_add_namesake("tril triu", 2)
_add_namesake("amax amin", 3, REDUCTIONS)

_TABLES = {
    aten.embedding.default: 0,
    aten.embedding_bag.padding_idx: 0,
    torch.ops.sluice.embedding.default: 1,
    torch.ops.sluice.embedding_bag.default: 1,
}


def table_of(op: Node) -> Node | None:
    """None unless it is a lookup."""
    return op.args[_TABLES[op.target]] if op.target in _TABLES else None


@lowers("embedding", ROW_OPS)
def _embedding(
    wanted: Wanted, weight: Value, ids: Value, padding_idx: int, by_freq: bool, sparse: bool
) -> Value:
    padding = padding_idx if padding_idx >= 0 else None
    return write("embedding", ids, weight, padding, scale_grad_by_freq=by_freq, sparse=sparse)


@lowers("embedding_bag.padding_idx", ROW_OPS)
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
    return write(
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


@lowers("instance_norm", ROW_OPS)
def _instance_norm(
    wanted: Wanted, input: Value, weight: Any, bias: Any, mean: Any, variance: Any, *rest: Any
) -> Value:
    return write("instance_norm", input, mean, variance, weight, bias, *rest[:3])


@lowers("constant_pad_nd", ROW_OPS)
def _constant_pad(wanted: Wanted, input: Value, amounts: Any, value: Any) -> Value:
    return write("pad", input, amounts, value=value)


@lowers("block_diag", ROW_OPS)
def _block_diag(wanted: Wanted, tensors: Sequence[Value]) -> Value:
    return write("block_diag", *tensors)


@lowers("linalg_vector_norm", ROW_OPS)
def _vector_norm(
    wanted: Wanted, x: Value, ord: float, dim: Any, keepdim: bool, dtype: Any
) -> Value:
    return write("vector_norm", x, ord, dim, keepdim, dtype=dtype)


def converted(operand: Any, dtype: DType) -> Any:
    """Beside half tensors, one of rank 0 keeps the precision that they are computed in."""
    if not isinstance(operand, Given):
        return operand
    return operand.graph.add("convert", operand, dtype if operand.rank else dtype.accumulator)


def compute(wanted: Wanted, formula: str, *operands: Any) -> Value:
    """One of the builder's formulas, in the type of the result."""
    return wanted.graph.add(formula, wanted.dtype, *(converted(x, wanted.dtype) for x in operands))


def _add_formula(formula: str, names: str) -> None:
    lowers(names)(lambda wanted, *operands: compute(wanted, formula, *operands))


def _add_logical(formula: str) -> None:
    @lowers(f"logical_{formula}")
    def lower(wanted: Wanted, *operands: Value) -> Value:
        return compute(wanted._replace(dtype=BOOL), formula, *operands)


def _add_comparison(formula: str) -> None:
    @lowers(f"{formula}.Tensor {formula}.Scalar")
    def lower(wanted: Wanted, input: Given, other: Any) -> Value:
        first, second = (example_of(x) if isinstance(x, Node) else x for x in wanted.node.args)
        graph, dtype = wanted.graph, dtype_named(torch.result_type(first, second))
        # A number is rounded to the type before it is compared.
        other = other if isinstance(other, Given) else graph.add("full", dtype, [], other)
        return graph.add(formula, BOOL, *(graph.add("convert", x, dtype) for x in (input, other)))


for _name in "abs cos erf exp leaky_relu log log1p neg reciprocal relu rsqrt".split():
    _add_formula(_name, _name)
for _name in "expm1 log2 log10 sigmoid silu sin sqrt tan tanh".split():
    _add_formula(_name, _name)
for _name in ("eq", "ne", "lt", "le", "gt", "ge"):
    _add_comparison(_name)
for _name in ("and", "or", "xor"):
    _add_formula(_name, f"bitwise_{_name}.Tensor bitwise_{_name}.Scalar")
    _add_logical(_name)
_add_logical("not")
_add_formula("not", "bitwise_not")
_add_formula("mul", "mul.Tensor mul.Scalar")
_add_formula("div", "div.Tensor div.Scalar")
_add_formula("max", "maximum")
_add_formula("min", "minimum")


def _add_scaled(wanted: Wanted, formula: str, x: Any, y: Any, alpha: Any) -> Value:
    if alpha == 1:
        return compute(wanted, formula, x, y)
    return compute(wanted, f"{formula}_scaled", x, y, alpha)


lowers("add.Tensor add.Scalar")(lambda wanted, *terms: _add_scaled(wanted, "add", *terms))
lowers("sub.Tensor sub.Scalar")(lambda wanted, *terms: _add_scaled(wanted, "sub", *terms))
lowers("rsub.Tensor rsub.Scalar")(lambda wanted, x, y, k: _add_scaled(wanted, "sub", y, x, k))


@lowers("gelu")
def _gelu(wanted: Wanted, input: Value, approximate: str) -> Value:
    return compute(wanted, "gelu_tanh" if approximate == "tanh" else "gelu", input)


@lowers("pow.Tensor_Scalar")
def _pow(wanted: Wanted, input: Value, exponent: float) -> Value:
    if not isinstance(exponent, int | float) or exponent == 0:
        raise Error("its exponent is 0, or an open size")
    if not wanted.dtype.is_float and exponent not in (1, 2, 3, 4):
        raise Error("it is a high power of integers")
    return compute(wanted, "pow", input, exponent)


@lowers("pow.Tensor_Tensor pow.Scalar")
def _pow_of_tensors(wanted: Wanted, base: Any, exponent: Value) -> Value:
    if not wanted.dtype.is_float:
        raise Error("it is a power of integers")
    return compute(wanted, "pow", base, exponent)


@lowers("clamp clamp_min")
def _clamp(wanted: Wanted, input: Value, min: Any, max: Any = None) -> Value:
    value: Value = converted(input, wanted.dtype)
    for formula, bound in (("at_least", min), ("at_most", max)):
        if isinstance(bound, float) and math.isnan(bound):
            raise Error("a bound is NaN")
        value = value if bound is None else wanted.graph.add(formula, wanted.dtype, value, bound)
    return value


@lowers("clamp_max")
def _clamp_max(wanted: Wanted, input: Value, max: Any) -> Value:
    return _clamp(wanted, input, None, max)


@lowers("where.self")
def _where(wanted: Wanted, condition: Value, *sides: Any) -> Value:
    choices = (converted(each, wanted.dtype) for each in sides)
    return wanted.graph.add("where", wanted.dtype, condition, *choices)


@lowers("masked_fill.Scalar masked_fill.Tensor")
def _masked_fill(wanted: Wanted, input: Value, mask: Value, value: Any) -> Value:
    return _where(wanted, mask, value, input)


@lowers("_to_copy alias clone")
def _convert(wanted: Wanted, input: Value, *options: Any) -> Value:
    return wanted.graph.add("convert", input, wanted.dtype)


@lowers("_reshape_alias _unsafe_view squeeze squeeze.dim squeeze.dims unsqueeze view")
def _reshape(wanted: Wanted, input: Value, *layout: Any) -> Value:
    return wanted.graph.add("reshape", input, wanted.shape)


@lowers("expand")
def _expand(wanted: Wanted, input: Value, *layout: Any) -> Value:
    return wanted.graph.add("broadcast", input, wanted.shape)


@lowers("permute")
def _permute(wanted: Wanted, input: Value, order: Sequence[int]) -> Value:
    return wanted.graph.add("transpose", input, order)


@lowers("transpose.int")
def _transpose(wanted: Wanted, input: Given, dim0: int, dim1: int) -> Value:
    order = list(range(input.rank))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(wanted, input, order)


@lowers("slice.Tensor")
def _slice(wanted: Wanted, input: Value, dim: int, start: Any, end: Any, step: int) -> Value:
    return wanted.graph.add(
        "slice", input, dim, start or 0, 2**63 - 1 if end is None else end, step
    )


@lowers("select.int")
def _select(wanted: Wanted, input: Given, dim: int, index: Extent) -> Value:
    if isinstance(index, int) and index < 0:
        index = wanted.graph.add("add_extents", input.shape[dim], index)
    return wanted.graph.add(
        "reshape", wanted.graph.add("range", input, dim, index, 1), wanted.shape
    )


@lowers("cat")
def _cat(wanted: Wanted, tensors: Sequence[Given], dim: int) -> Value:
    # PyTorch skips an empty 1-D tensor, whatever the rank of the others.
    parts = [_convert(wanted, each) for each in tensors if each.shape != [0]]
    return wanted.graph.add("concat", parts or tensors[:1], dim)


@lowers("stack")
def _stack(wanted: Wanted, tensors: Sequence[Given], dim: int) -> Value:
    shape = list(wanted.shape)
    shape[dim] = 1
    parts = [wanted.graph.add("reshape", _convert(wanted, each), shape) for each in tensors]
    return wanted.graph.add("concat", parts, dim)


def _filled(wanted: Wanted, number: Any) -> Value:
    return wanted.graph.add("full", wanted.dtype, wanted.shape, number)


lowers("scalar_tensor", FACTORIES)(lambda wanted, number, *_: _filled(wanted, number))
lowers("full full_like", FACTORIES)(lambda wanted, like, number, *_: _filled(wanted, number))
lowers("new_full", FACTORIES)(lambda wanted, like, size, number, *_: _filled(wanted, number))
lowers("ones ones_like new_ones", FACTORIES)(lambda wanted, *_: _filled(wanted, 1))
lowers("zeros zeros_like new_zeros", FACTORIES)(lambda wanted, *_: _filled(wanted, 0))


@lowers("arange.start_step", FACTORIES)
def _arange(wanted: Wanted, start: Any, end: Any, step: Any, *options: Any) -> Value:
    return wanted.graph.add("arange", wanted.dtype, wanted.shape[0], start, step)


lowers("arange", FACTORIES)(lambda wanted, end, *_: _arange(wanted, 0, end, 1))
lowers("arange.start", FACTORIES)(lambda wanted, start, end, *_: _arange(wanted, start, end, 1))


def _add_total(name: str, overload: str) -> None:
    lowers(name, REDUCTIONS)(lambda wanted, input, dtype: write(name, input, dtype=dtype))
    lowers(f"{name}.{overload}", REDUCTIONS)(lambda _, *args: write(name, *args[:3], dtype=args[3]))


_add_total("mean", "dim")
_add_total("prod", "dim_int")
_add_total("sum", "dim_IntList")


@lowers("_softmax", REDUCTIONS)
def _softmax(wanted: Wanted, input: Value, dim: int, half_to_float: bool) -> Value:
    return write("softmax", input, dim, wanted.dtype.name)


def _swap_last_axes(matrix: Given) -> Value:
    order = [*range(matrix.rank - 2), *reversed(range(matrix.rank)[-2:])]
    return matrix.graph.add("transpose", matrix, order)


@lowers("t")
def _t(wanted: Wanted, input: Given) -> Value:
    return _swap_last_axes(input)


@lowers("bmm dot matmul mm mv", PRODUCTS)
def _matmul(wanted: Wanted, input: Value, other: Value) -> Value:
    return wanted.graph.add("matmul", input, other)


@lowers("addmm baddbmm", PRODUCTS)
def _addmm(
    wanted: Wanted, input: Value | None, first: Value, second: Value, beta: Any, alpha: Any
) -> Value:
    graph, wide = wanted.graph, wanted.dtype.accumulator
    total = graph.add("matmul", *(graph.add("convert", each, wide) for each in (first, second)))
    total = total if alpha == 1 else graph.add("mul", wide, total, alpha)
    if input is None or beta == 0:
        return graph.add("convert", total, wanted.dtype)
    terms = total, graph.add("convert", input, wide)
    return (
        graph.add("add", wanted.dtype, *terms)
        if beta == 1
        else graph.add("add_scaled", wanted.dtype, *terms, beta)
    )


@lowers("linear", PRODUCTS)
def _linear(wanted: Wanted, input: Value, weight: Given, bias: Any) -> Value:
    return _addmm(wanted, bias, input, _swap_last_axes(weight), 1, 1)


@lowers("scaled_dot_product_attention", PRODUCTS)
def _attention(wanted: Wanted, query: Given, key: Given, value: Given, *settings: Any) -> Value:
    def spread(tensor: Given) -> Given:
        shape = [*wanted.shape[:-2], *tensor.shape[-2:]]
        return Given(wanted.graph.add("broadcast", tensor, shape), "", tensor.dtype, shape)

    # The op broadcasts keys and values only together, and no queries.
    examples = [example_of(each) for each in wanted.node.args[1:3]]
    if len({tuple(map(str, each.shape[:-2])) for each in examples}) > 1:
        if settings[-1]:
            raise Error("its keys and its values are grouped differently")
        key, value = spread(key), spread(value)
    return write("scaled_dot_product_attention", spread(query), key, value, *settings)
