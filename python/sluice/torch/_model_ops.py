"""The ops that only whole models need. `torch.compile` leaves them to PyTorch, where they are views
or cost little."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload

from .._graph import Extent, Given, Value
from .._native import Error
from .._table_functions import embedding_bag_collection
from .._tracing import tracer_of
from .._types import BOOL, I64
from ._lowerings import LOWERINGS, Wanted, compute, lowers, write
from ._steps import aten, named_arguments

MODEL_LOWERINGS = dict(LOWERINGS)
_lowers = functools.partial(lowers, table=MODEL_LOWERINGS)


def _collection(wanted: Wanted, *args: Any) -> Value:
    given = named_arguments(torch.ops.sluice.embedding_bag_collection.default, args, {})
    pooled: Value = tracer_of(embedding_bag_collection).write(**given)
    return pooled


MODEL_LOWERINGS[torch.ops.sluice.embedding_bag_collection.default] = _collection
_lowers("detach lift_fresh_copy")(lambda _, input: input)
for _name in "acos asin atan ceil cosh expm1 floor log2 log10 sinh tan".split():
    _lowers(_name)(lambda wanted, input, name=_name: compute(wanted, name, input))
_lowers("round")(lambda wanted, input: compute(wanted, "roundeven", input))
_lowers("pow.Tensor_Tensor pow.Scalar")(lambda wanted, *operands: compute(wanted, "pow", *operands))


@_lowers("slice.Tensor")
def _slice(wanted: Wanted, input: Value, dim: int, start: Any, end: Any, step: int) -> Value:
    return wanted.graph.add(
        "slice", input, dim, start or 0, 2**63 - 1 if end is None else end, step
    )


@_lowers("select.int")
def _select(wanted: Wanted, input: Given, dim: int, index: Extent) -> Value:
    if isinstance(index, int) and index < 0:
        index = wanted.graph.add("add_extents", input.shape[dim], index)
    return wanted.graph.add(
        "reshape", wanted.graph.add("range", input, dim, index, 1), wanted.shape
    )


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


@_lowers("cumsum")
def _cumsum(wanted: Wanted, input: Value, dim: int, dtype: Any) -> Value:
    return wanted.graph.add("running_sum", wanted.graph.add("convert", input, wanted.dtype), dim)


@_lowers("any any.dim any.dims")
def _any(wanted: Wanted, input: Given, dim: Any = None, keepdim: bool = False) -> Value:
    truths = Given(wanted.graph.add("ne", BOOL, input, 0), "", BOOL, input.shape)
    count = write("sum", truths, dim, keepdim, dtype=I64.name)
    return wanted.graph.add("gt", wanted.dtype, count, 0)


def _split(input: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    ends = [sum(sizes[: count + 1]) for count in range(len(sizes))]
    return [aten.slice(input, dim, end - size, end) for end, size in zip(ends, sizes, strict=True)]


def _batch_norm(
    x: Tensor, weight: Any, bias: Any, mean: Tensor, variance: Tensor, momentum: float, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The factor depends on weights alone, and so is worked out when the model is opened."""
    wide, shape = torch.promote_types(x.dtype, torch.float32), [-1] + [1] * (x.dim() - 2)
    factor = (variance.to(wide) + eps).rsqrt()
    y = (x - mean.to(wide).view(shape)) * (factor if weight is None else factor * weight).view(
        shape
    )
    return (y if bias is None else y + bias.view(shape)).to(x.dtype), mean[:0], mean[:0]


def _variance(
    x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False
) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    centred = wide - wide.mean(dim, keepdim=True)
    biased = (centred * centred).mean(dim, keepdim=keepdim)
    count, less = x.numel() // biased.numel(), 1 if correction is None else correction
    if less:
        biased = biased * count / (count - less)
    return biased.to(x.dtype)


def _extremes(find: Callable[..., Tensor], locate: Callable[..., Tensor]) -> Callable[..., Any]:
    return lambda x, dim, keepdim=False: (find(x, dim, keepdim), locate(x, dim, keepdim))


def _log_softmax(x: Tensor, dim: int, half_to_float: bool) -> Tensor:
    wide = x.to(torch.promote_types(x.dtype, torch.float32))
    shifted = wide - wide.amax(dim, keepdim=True)
    found = shifted - shifted.exp().sum(dim, keepdim=True).log()
    return found if half_to_float else found.to(x.dtype)


def _repeat(x: Tensor, counts: Sequence[int]) -> Tensor:
    shape = [1] * (len(counts) - x.dim()) + list(x.shape)
    pairs = list(zip(counts, shape, strict=True))
    spread = x.reshape([n for _, own in pairs for n in (1, own)]).expand(
        [n for pair in pairs for n in pair]
    )
    return spread.reshape([count * own for count, own in pairs])


def _sign(x: Tensor) -> Tensor:
    return (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


_DECOMPOSITIONS: dict[OpOverload, Callable[..., Any]] = {
    aten._log_softmax.default: _log_softmax,
    aten._native_batch_norm_legit_no_training.default: _batch_norm,
    aten.clamp.Tensor: torch._refs.clamp,
    aten.elu.default: torch._refs.nn.functional.elu,
    aten.hardtanh.default: lambda x, low=-1, high=1: x.clamp(low, high),
    aten.isnan.default: lambda x: x != x,
    aten.max.dim: _extremes(torch.amax, torch.argmax),
    aten.min.dim: _extremes(torch.amin, torch.argmin),
    aten.repeat.default: _repeat,
    aten.sign.default: _sign,
    aten.split_with_sizes.default: _split,
    aten.var.correction: _variance,
}


def decompositions() -> Any:
    """For `run_decompositions`: PyTorch's own, but for the ops that have a lowering."""
    table = torch.export.default_decompositions()
    for op in MODEL_LOWERINGS:
        if op in table:
            del table[op]
    table.update(_DECOMPOSITIONS)
    return table
