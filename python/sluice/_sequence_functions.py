"""Attention, and the functions for ragged data. As in `_functions.py`, a body runs on graph values.

Ragged data is the rows of all sequences in one tensor, and `offsets`: where each sequence starts,
and then where the last one ends.
"""

# mypy: disable-error-code="attr-defined, no-any-return, return-value"

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from ._functions import Tensor, TensorT, as_extent
from ._graph import Given, Value
from ._native import Error
from ._tracing import traced
from ._types import one_of, real

__all__ = [
    "dense_to_jagged",
    "dense_to_jagged_forward",
    "jagged_to_padded_dense",
    "pool_segments",
    "scaled_dot_product_attention",
]


def _with_rank(tensor: Given, rank: int) -> Value:
    """Adds axes of extent 1 in front."""
    if tensor.rank >= rank:
        return tensor
    own = [tensor.graph.add("extent", tensor, axis) for axis in range(tensor.rank)]
    return tensor.graph.add("reshape", tensor, [1] * (rank - tensor.rank) + own)


@traced
def scaled_dot_product_attention(
    query: TensorT,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    offsets: Tensor | None = None,
    out: Tensor | None = None,
) -> TensorT:
    """Attention of `[..., tokens, width]` tensors, without dropout. `offsets` cut the tokens into
    sequences that each attend to themselves. `attn_mask` then has one more axis, the first, for
    the sequence, and counts tokens from its start."""
    if real("dropout_p", dropout_p) != 0:
        raise Error(f"there is no dropout, but 'dropout_p' is {dropout_p}")
    operands = [_with_rank(each.fix_width(), query.rank) for each in (query, key, value)]
    # With offsets, a shorter mask could lack the axis of the sequences or that of the heads.
    mask = _with_rank(attn_mask, query.rank) if attn_mask and not offsets else attn_mask
    return query.graph.op(
        "attention",
        [*operands, mask, offsets],
        scale=None if scale is None else real("scale", scale),
        causal=bool(is_causal),
        grouped_heads=bool(enable_gqa),
    )


@traced
def jagged_to_padded_dense(
    values: TensorT,
    offsets: Sequence[Tensor],
    max_lengths: Sequence[int],
    padding_value: float = 0.0,
    *,
    out: Tensor | None = None,
) -> TensorT:
    """Pads or cuts each sequence to one length, as FBGEMM does. With several `offsets`, each cuts
    the sequences of the next, and has one of the `max_lengths`."""
    if not isinstance(max_lengths, list | tuple) or not 0 < len(max_lengths) == len(offsets):
        raise Error("'max_lengths' must be a list, with a length for each of the 'offsets'")
    graph, padded = values.graph, values.fix_width()
    fill = graph.number("padding_value", padding_value, values.dtype)
    for level in reversed(range(len(offsets))):
        length = graph.amount("max_length", as_extent("max_lengths", max_lengths[level]))
        padded = graph.op("jagged_to_padded_dense", [padded, offsets[level], length, fill])
    return padded


@traced
def dense_to_jagged_forward(
    dense: TensorT, x_offsets: Sequence[Tensor], total_L: int, *, out: Tensor | None = None
) -> TensorT:
    """The values of `dense_to_jagged` alone."""
    if not x_offsets:
        raise Error("'x_offsets' is an empty list")
    graph, values = dense.graph, dense
    dense.fix_last(int(dense.rank > len(x_offsets) + 1))
    totals = [graph.add("add_extents", graph.add("extent", each, 0), -1) for each in x_offsets[1:]]
    totals.append(graph.amount("total_L", as_extent("total_L", total_L)))
    for offsets, total in zip(x_offsets, totals, strict=True):
        values = graph.op("dense_to_jagged", [values, offsets, total])
    return values


def count_jagged_rows(offsets: Sequence[Any], given: int | None) -> int:
    if given is not None:
        return given
    try:
        return int(offsets[-1][-1])
    except (IndexError, TypeError):
        raise Error("dense_to_jagged: 'x_offsets' must be a list of offsets") from None


def dense_to_jagged(
    dense: TensorT, x_offsets: Sequence[Tensor], total_L: int | None = None
) -> tuple[TensorT, Sequence[Tensor]]:
    """Drops the padding, and gives the values and the offsets, as FBGEMM does. `total_L` is the
    last offset; a model that is to be compiled must give it."""
    total = count_jagged_rows(x_offsets, total_L)
    return dense_to_jagged_forward(dense, x_offsets, total), x_offsets


@traced
def pool_segments(
    input: TensorT, offsets: Tensor, mode: str = "mean", *, out: Tensor | None = None
) -> TensorT:
    """The `sum`, `mean` or `max` of the rows of each sequence. An empty one gives zeros."""
    chosen = {"bag_mode": one_of("mode", mode, ("sum", "mean", "max"))}
    return input.graph.op("pool_segments", [input.fix_width(), offsets], mode=chosen)
