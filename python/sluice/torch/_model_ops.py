"""The ops that only whole models need. `torch.compile` leaves them to PyTorch, where they are views
or cost little."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from .._graph import Given, Value
from .._native import Error
from .._types import BOOL, I64
from ._lowerings import LOWERINGS, Wanted, compute, lowers, write
from ._steps import example_of, named_arguments

MODEL_LOWERINGS = dict(LOWERINGS)
_lowers = functools.partial(lowers, table=MODEL_LOWERINGS)


def _collection(wanted: Wanted, *args: Any) -> Value:
    given = named_arguments(torch.ops.sluice.embedding_bag_collection.default, args, {})
    return write("embedding_bag_collection", **given)


MODEL_LOWERINGS[torch.ops.sluice.embedding_bag_collection.default] = _collection
_lowers("detach lift_fresh_copy")(lambda _, input: input)
for _name in "acos asin atan ceil cosh floor sinh".split():
    _lowers(_name)(lambda wanted, input, name=_name: compute(wanted, name, input))
_lowers("round")(lambda wanted, input: compute(wanted, "roundeven", input))


@_lowers("index.Tensor")
def _index(wanted: Wanted, input: Value, indices: Sequence[Given | None]) -> Value:
    if any(each and each.dtype == BOOL for each in indices):
        raise Error("the size of its result depends on a mask")
    return wanted.graph.add("index", input, indices)


@_lowers("index_select")
def _index_select(wanted: Wanted, input: Given, dim: int, index: Value) -> Value:
    picked = _index(wanted, input, [*[None] * (dim % input.rank), index])
    return wanted.graph.add("reshape", picked, wanted.shape)


@_lowers("gather")
def _gather(wanted: Wanted, input: Value, dim: int, index: Value, sparse: bool) -> Value:
    return wanted.graph.add("gather_along", input, dim, index)


@_lowers("flip")
def _flip(wanted: Wanted, input: Value, dims: Sequence[int]) -> Value:
    return functools.reduce(lambda x, dim: wanted.graph.add("reverse", x, dim), dims, input)


@_lowers("einsum")
def _einsum(wanted: Wanted, equation: str, tensors: Sequence[Value], path: Any) -> Value:
    return wanted.graph.add("einsum", equation, tensors)


@_lowers("cumsum")
def _cumsum(wanted: Wanted, input: Value, dim: int, dtype: Any) -> Value:
    return wanted.graph.add("running_sum", wanted.graph.add("convert", input, wanted.dtype), dim)


@_lowers("_jagged_to_padded_dense_forward")
def _to_padded(wanted: Wanted, *args: Any) -> Value:
    return write("jagged_to_padded_dense", *args)


@_lowers("_padded_dense_to_jagged_forward")
def _to_jagged(wanted: Wanted, dense: Value, offsets: Sequence[Value], total: Any) -> Value:
    return write("dense_to_jagged_forward", dense, offsets, wanted.shape[0])


def _to_offsets(wanted: Wanted, lengths: Value) -> Value:
    return wanted.graph.add("pad", _cumsum(wanted, lengths, 0, None), "constant", [1], [0], None)


def add_fbgemm_lowerings() -> None:
    """Its ops exist only once it is imported."""
    own = {
        "asynchronous_complete_cumsum": _to_offsets,
        "dense_to_jagged_forward": _to_jagged,
        "jagged_to_padded_dense_forward": _to_padded,
    }
    for name, lowering in own.items():
        if hasattr(torch.ops.fbgemm, name):
            MODEL_LOWERINGS[getattr(torch.ops.fbgemm, name).default] = lowering


@_lowers("segment_reduce")
def _segment_reduce(
    wanted: Wanted, data: Given, mode: str, lengths: Any, indices: Any, offsets: Any, *rest: Any
) -> Value:
    axis, _, initial = rest
    if offsets is None or axis != 0 or initial is not None:
        raise Error("it is covered only with 'offsets', along axis 0, and without 'initial'")
    pooled, add = write("pool_segments", data, offsets, mode), wanted.graph.add
    if mode == "sum":
        return pooled
    begins, ends = (add("range", offsets, 0, first, wanted.shape[0]) for first in (0, 1))
    is_empty = add("reshape", add("eq", BOOL, begins, ends), [-1] + [1] * (data.rank - 1))
    return add("where", wanted.dtype, is_empty, math.nan if mode == "mean" else -math.inf, pooled)


@_lowers("any any.dim any.dims")
def _any(wanted: Wanted, input: Given, dim: Any = None, keepdim: bool = False) -> Value:
    truths = Given(wanted.graph.add("ne", BOOL, input, 0), "", BOOL, input.shape)
    count = write("sum", truths, dim, keepdim, dtype=I64.name)
    return wanted.graph.add("gt", wanted.dtype, count, 0)


@_lowers("div.Tensor_mode div.Scalar_mode")
def _rounded_quotient(wanted: Wanted, input: Given, other: Any, rounding: str | None) -> Value:
    if rounding is None:
        return compute(wanted, "div", input, other)
    return _divide(wanted, input, other, rounding)[0]


@_lowers("floor_divide")
def _floor_divide(wanted: Wanted, input: Given, other: Any) -> Value:
    return _divide(wanted, input, other, "floor")[0]


for _names, _rounding in {"remainder": "floor", "fmod": "trunc"}.items():
    _lowers(f"{_names}.Tensor {_names}.Scalar")(
        lambda wanted, input, other, rounding=_rounding: _divide(wanted, input, other, rounding)[1]
    )


def _divide(wanted: Wanted, input: Given, other: Any, rounding: str) -> tuple[Value, Value]:
    """The quotient and the remainder."""
    if example_of(wanted.node).is_floating_point():
        raise Error("it is covered only for integers")
    add, dtype = wanted.graph.add, wanted.dtype
    x, y = (
        add("convert", each, dtype) if isinstance(each, Given) else add("full", dtype, [], each)
        for each in (input, other)
    )
    quotient = add("div", dtype, x, y)
    rest = add("sub", dtype, x, add("mul", dtype, quotient, y))
    if rounding == "trunc":
        return quotient, rest
    signs_differ = add("xor", BOOL, add("lt", BOOL, rest, 0), add("lt", BOOL, y, 0))
    excess = add("convert", add("and", BOOL, signs_differ, add("ne", BOOL, rest, 0)), dtype)
    return add("sub", dtype, quotient, excess), add(
        "add", dtype, rest, add("mul", dtype, excess, y)
    )
