"""The functions for recommenders. As in `_functions.py`, a body runs on graph values."""

# mypy: disable-error-code="attr-defined, no-any-return, return-value"

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

from ._compiler import BAD_ID_POLICIES
from ._functions import Tensor, TensorT, unpacked
from ._graph import Given, Value
from ._native import Error
from ._tracing import P, examine, items_of, traced
from ._types import BF16, F16, F64, I64, U8, one_of, packing_bits, real, whole, wholes

__all__ = ["dequantize", "embedding_bag_collection", "quantize", "update_tables"]

OPTIMIZERS = ("sgd", "adagrad", "rowwise_adagrad", "adam")


@traced
def quantize(weight: TensorT, bits: int = 8, *, out: Tensor | None = None) -> TensorT:
    """Packs each row into 8 or 4 bits, with a scale and a bias, as PyTorch does. It gives uint8."""
    return weight.graph.op("quantize", [weight.fix_width()], bits=packing_bits(bits))


@traced
def dequantize(weight: TensorT, bits: int, *, out: Tensor | None = None) -> TensorT:
    """The float32 table that packed rows stand for. The bytes do not tell their `bits`."""
    return unpacked(weight, packing_bits(bits))


def _unpack_all(tables: Sequence[Given], bits: int | Sequence[int] | None) -> list[Value]:
    """`bits` is for every uint8 table, or has a number for each table."""
    each = list(bits) if isinstance(bits, Sequence) else [bits or 0]
    each *= len(tables) if len(each) == 1 else 1
    if len(each) != len(tables):
        raise Error(f"there are {len(tables)} tables, but 'bits' has {len(each)} numbers")
    if bits is None and (packed := [table for table in tables if table.dtype == U8]):
        raise Error(f"'{packed[0].name}' is uint8, so 'bits' must say how it is packed")
    return [unpacked(t, n if t.dtype == U8 else None) for t, n in zip(tables, each, strict=True)]


def _features(ids: Value, mode: Any, feature_tables: Any, bad_ids: str) -> dict[str, Any]:
    """The attributes that all ops on a collection have."""
    ids.graph.skips_bad_ids = one_of("bad_ids", bad_ids, BAD_ID_POLICIES) == "skip"
    modes = mode.split(",") if isinstance(mode, str) else mode
    if not isinstance(modes, Sequence) or not modes:
        raise Error(f"'mode' must be a name or a list of them, but is {mode!r:.60}")
    return {
        "modes": [{"bag_mode": one_of("mode", each, ("sum", "mean"))} for each in modes],
        "feature_tables": None
        if feature_tables is None
        else wholes("feature_tables", feature_tables),
    }


@traced
def embedding_bag_collection(
    ids: TensorT,
    tables: Sequence[Tensor],
    offsets: Tensor,
    mode: str | Sequence[str] = "sum",
    per_sample_weights: Tensor | None = None,
    feature_tables: Sequence[int] | None = None,
    *,
    bits: int | Sequence[int] | None = None,
    sparse: bool = False,
    bad_ids: str = "error",
    out: Tensor | None = None,
) -> TensorT:
    """Pools many features into `[samples, sum of their widths]`, in float32 or float64.

    The bag of feature `t` and sample `b` runs from `offsets[t * samples + b]` to the next offset,
    as in FBGEMM and TorchRec. Feature `t` reads table `feature_tables[t]`, by default table `t`.
    `mode` is `sum` or `mean`, for all features or for each. `bits` is for all uint8 tables, or for
    each table.
    """
    operands = _unpack_all(tables, bits), ids, offsets, per_sample_weights
    settings = _features(ids, mode, feature_tables, bad_ids)
    return ids.graph.op("embedding_bag_collection", operands, sparse=bool(sparse), **settings)


@traced
def table_gradients(
    ids: Tensor,
    tables: Sequence[Tensor],
    offsets: Tensor,
    grad: Tensor,
    mode: str | Sequence[str],
    per_sample_weights: Tensor | None,
    feature_tables: Sequence[int] | None,
    bits: int | Sequence[int] | None,
    bad_ids: str,
) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, values and bounds of `sluice.table_gradients`."""
    operands = _unpack_all(tables, bits), ids, offsets, per_sample_weights, grad
    found = ids.graph.op(
        "table_gradients", operands, **_features(ids, mode, feature_tables, bad_ids)
    )
    return found[0], found[1], found[2]


def _scalar(ids: Value, name: str, given: float | Given) -> Value:
    if not isinstance(given, Given):
        return ids.graph.number(name, given, F64)
    if given.rank != 0 or not given.dtype.is_float:
        raise Error(f"'{name}' must be a number, or a float tensor of rank 0")
    return ids.graph.add("only_element", given)


def seed_of_step(step: int) -> int:
    """The kernel adds each id to the seed, so those of two steps are far apart."""
    return step * 0x9E3779B97F4A7C15 % 2**62


def _with_new_seeds(update: Callable[P, None]) -> Callable[P, None]:
    """A trace is reused, so what must differ in each call is chosen outside it."""
    steps = itertools.count()

    @functools.wraps(update)
    def call(ids: Any, tables: Any, *args: Any, seeds: Any = "auto", **kwargs: Any) -> None:
        if isinstance(seeds, str):
            one_of("seeds", seeds, ("auto",))
            found = (examine("tables", each) for each in items_of([tables]))
            has_halves = any(each and each.dtype in (F16, BF16) for each in found)
            seeds = next(steps) if has_halves else None
        untyped: Callable[..., None] = update
        untyped(ids, tables, *args, seeds=seeds, **kwargs)

    return call


@_with_new_seeds
@traced
def update_tables(
    ids: Tensor,
    tables: Sequence[Tensor],
    offsets: Tensor,
    grad: Tensor,
    lr: float | Tensor,
    optimizer: str = "sgd",
    states: Sequence[Tensor] = (),
    *,
    mode: str | Sequence[str] = "sum",
    per_sample_weights: Tensor | None = None,
    feature_tables: Sequence[int] | None = None,
    eps: float = 1e-8,
    weight_decay: float = 0.0,
    decoupled: bool = False,
    betas: Sequence[float | Tensor] = (),
    seeds: Tensor | int | str | None = "auto",
    bad_ids: str = "error",
) -> None:
    """Takes a step in place, for the gradient `grad` of `embedding_bag_collection`.

    The optimiser is `sgd`, `adagrad` with a state of each table's shape, `rowwise_adagrad` with one
    of its height, or `adam` with `betas` and two of its shape. A number that changes at every step
    is fastest as a tensor of rank 0.

    Half-precision rows round at random, and so keep small steps. By default the seeds follow from
    the number of such calls in this process. `seeds` gives your own, which must be new at each
    step: its number, or an int64 tensor with one for each table. None rounds to nearest.
    """
    if not isinstance(betas, Sequence):
        raise Error("'betas' must be a pair of numbers")
    numbers = [_scalar(ids, "lr", lr), *(_scalar(ids, "beta", each) for each in betas)]
    if isinstance(seeds, Given):
        numbers.append(seeds)
    elif seeds is not None:
        first = ids.graph.amount("seeds", seed_of_step(whole("seeds", seeds)))
        # Each table's seed is further from the next than any id reaches.
        numbers.append(ids.graph.add("arange", I64, len(tables), first, 2**48))
    updated = [*tables, *states]
    for each in updated:
        each.fix_width().is_inout = True
    step = ids.graph.op(
        "update_tables",
        [tables, ids, offsets, per_sample_weights, states, grad, numbers],
        optimizer={"optimizer": one_of("optimizer", optimizer, OPTIMIZERS)},
        eps=real("eps", eps),
        weight_decay=real("weight_decay", weight_decay),
        decoupled=bool(decoupled),
        **_features(ids, mode, feature_tables, bad_ids),
    )
    return tuple(step[number] for number in range(len(updated)))
