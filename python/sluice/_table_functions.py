"""The functions for recommenders. As in `_functions.py`, a body runs on graph values."""

# mypy: disable-error-code="return-value"

from __future__ import annotations

from collections.abc import Sequence

from ._compiler import BAD_ID_POLICIES
from ._functions import Tensor, TensorT
from ._graph import tables as table_ops
from ._graph.graph import Value
from ._native import Error
from ._tracing import traced
from ._types import F64, one_of, real


@traced
def quantize(weight: TensorT, bits: int = 8, *, out: Tensor | None = None) -> TensorT:
    """Packs each row into 8 or 4 bits, with a scale and a bias, as PyTorch does. It gives uint8."""
    return table_ops.quantize(weight, bits)


@traced
def dequantize(weight: TensorT, bits: int, *, out: Tensor | None = None) -> TensorT:
    """The float32 table that packed rows stand for. The bytes do not tell their `bits`."""
    return table_ops.dequantize(weight, bits)


def _set_policy(ids: Value, bad_ids: str) -> None:
    ids.graph.skips_bad_ids = one_of("bad_ids", bad_ids, BAD_ID_POLICIES) == "skip"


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
    _set_policy(ids, bad_ids)
    unpacked = table_ops.unpack_all(tables, bits)
    features = table_ops.Collection(
        unpacked, ids, offsets, per_sample_weights, mode, feature_tables
    )
    return features.pool(bool(sparse))


def _scalar_of(rate: Value) -> Value:
    if rate.rank != 0 or not rate.dtype.is_float:
        raise Error("'lr' must be a number, or a float tensor of rank 0")
    scalar = rate.graph.op(f"tensor.extract {rate}[] : {rate.type}", rate.dtype, ())
    scalar.is_scalar = True
    return scalar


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
    bad_ids: str = "error",
) -> None:
    """Takes a step in place, for the gradient `grad` of `embedding_bag_collection`.

    The optimiser is `sgd`, `adagrad` with a state of each table's shape, or `rowwise_adagrad` with
    one of its height. An `lr` that changes at every step is fastest as a tensor of rank 0.
    """
    _set_policy(ids, bad_ids)
    rate = _scalar_of(lr) if isinstance(lr, Value) else ids.graph.number("lr", lr, F64)
    settings = {
        "eps": real("eps", eps),
        "weight_decay": real("weight_decay", weight_decay),
        "decoupled": bool(decoupled),
    }
    features = table_ops.Collection(tables, ids, offsets, per_sample_weights, mode, feature_tables)
    return tuple(features.update(optimizer, states, grad, rate, settings))
