"""The results of the custom ops, for tensors without data. A test holds them to the compiler's.

A fake gets all of its op's arguments by name. An op that keeps the shape of `input` needs none.
"""

from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import torch
from torch import Tensor

from ._precision import pooled_type

Fake = Callable[..., Any]
FAKES: dict[str, Fake] = {}


def _fake_of(*names: str) -> Callable[[Fake], Fake]:
    def register(fake: Fake) -> Fake:
        FAKES.update(dict.fromkeys(names, fake))
        return fake

    return register


def same_shape(input: Tensor, dtype: torch.dtype | None = None, **_: Any) -> Tensor:
    return input.new_empty(input.shape, dtype=dtype)


@_fake_of("embedding")
def _embedding(input: Tensor, weight: Tensor, bits: int | None = None, **_: Any) -> Tensor:
    weight = _dequantize(weight, bits) if bits else weight
    return weight.new_empty((*input.shape, weight.shape[-1]))


@_fake_of("quantize")
def _quantize(weight: Tensor, bits: int) -> Tensor:
    shape = weight.shape[0], weight.shape[1] * bits // 8 + bits
    return weight.new_empty(shape, dtype=torch.uint8)


@_fake_of("dequantize")
def _dequantize(weight: Tensor, bits: int) -> Tensor:
    shape = weight.shape[0], (weight.shape[1] - bits) * (8 // bits)
    return weight.new_empty(shape, dtype=torch.float32)


@_fake_of("embedding_bag")
def _embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None,
    include_last_offset: bool,
    bits: int | None,
    **_: Any,
) -> Tensor:
    bags = input.shape[0] if offsets is None else offsets.shape[0] - int(include_last_offset)
    return _embedding(input.new_empty(bags), weight, bits)


@_fake_of("embedding_bag_collection")
def _embedding_bag_collection(
    tables: Sequence[Tensor],
    offsets: Tensor,
    feature_tables: Sequence[int] | None,
    bits: Sequence[int] | None,
    **_: Any,
) -> Tensor:
    if bits:
        tables = [
            table if table.is_floating_point() else _dequantize(table, number)
            for table, number in zip(tables, cycle(bits))
        ]
    widths = [tables[number].shape[1] for number in feature_tables or range(len(tables))]
    shape = (offsets.shape[0] - 1) // len(widths), sum(widths)
    return tables[0].new_empty(shape, dtype=pooled_type(tables))


@_fake_of("scaled_embedding")
def _scaled_embedding(i1: Tensor, table1: Tensor, **_: Any) -> Tensor:
    return _embedding(i1, table1)


@_fake_of("scaled_dot_product_attention")
def _attention(query: Tensor, value: Tensor, **_: Any) -> Tensor:
    return query.new_empty((*query.shape[:-1], value.shape[-1]))


@_fake_of("jagged_to_padded_dense")
def _to_padded(
    values: Tensor, offsets: Sequence[Tensor], max_lengths: Sequence[int], **_: Any
) -> Tensor:
    return values.new_empty((offsets[0].shape[0] - 1, *max_lengths, *values.shape[1:]))


@_fake_of("dense_to_jagged_forward")
def _to_jagged(dense: Tensor, x_offsets: Sequence[Tensor], total_L: int) -> Tensor:
    return dense.new_empty((total_L, *dense.shape[len(x_offsets) + 1 :]))


@_fake_of("pool_segments")
def _pool_segments(input: Tensor, offsets: Tensor, mode: str) -> Tensor:
    return input.new_empty((offsets.shape[0] - 1, *input.shape[1:]))


@_fake_of("pad")
def _pad(input: Tensor, pad: Sequence[int], **_: Any) -> Tensor:
    shape = list(input.shape)
    for number, amount in enumerate(pad):
        shape[-1 - number // 2] += amount
    return input.new_empty(shape)


@_fake_of("zero_pad1d", "zero_pad2d", "zero_pad3d")
def _zero_pad(input: Tensor, padding: Sequence[int], data_format: str) -> Tensor:
    amounts = list(padding) * (2 * len(data_format) - 4 if len(padding) == 1 else 1)
    return _pad(input, [0, 0] * data_format.endswith("C") + amounts)


@_fake_of("block_diag")
def _block_diag(tensors: Sequence[Tensor]) -> Tensor:
    return torch.block_diag(*(each.new_empty(each.shape) for each in tensors))


@_fake_of("sum", "prod")
def _total(input: Tensor, dim: Sequence[int] | None, keepdim: bool, dtype: Any) -> Tensor:
    return input.new_empty(input.shape).sum(dim or None, keepdim, dtype=dtype)


@_fake_of("amax", "amin", "mean")
def _statistic(input: Tensor, dim: Any, keepdim: bool, dtype: Any = None) -> Tensor:
    return _total(input, dim, keepdim, dtype or input.dtype)


@_fake_of("vector_norm")
def _vector_norm(x: Tensor, ord: float, **settings: Any) -> Tensor:
    return _statistic(x, **settings)


@_fake_of("hsigmoid_loss")
def _hsigmoid_loss(
    input: Tensor, num_classes: int, path_table: Tensor | None, return_pre_out: bool, **_: Any
) -> list[Tensor]:
    depth = (num_classes - 1).bit_length() if path_table is None else path_table.shape[1]
    return [input.new_empty((input.shape[0], width)) for width in (1, depth)[: 1 + return_pre_out]]


@_fake_of("matrix_rank")
def _matrix_rank(input: Tensor, hermitian: bool, **tolerances: Tensor | None) -> Tensor:
    shapes = [each.shape for each in tolerances.values() if each is not None]
    return input.new_empty(torch.broadcast_shapes(input.shape[:-2], *shapes), dtype=torch.int64)
