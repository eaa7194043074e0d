"""Imports the rows of FBGEMM's table-batched inference module.

Such a row starts with its scale and its bias, as float16, and is padded to a multiple of bytes.
Ours ends with them, and with 8 bits they are float32. The codes are the same.
"""

from typing import Any

import torch
from torch import Tensor

from .._native import Error

_BITS = {"int8": 8, "int4": 4}
_FLOATS = {"fp16": torch.float16, "fp32": torch.float32}
_FIELD_TYPES = {4: torch.float16, 8: torch.float32}
"""By the bytes of a scale and a bias together. For our rows, that is also by their bits."""


def _convert_fields(fields: Tensor, size: int) -> Tensor:
    given = fields.contiguous().view(_FIELD_TYPES[fields.shape[1]])
    return given.to(_FIELD_TYPES[size]).view(torch.uint8)


def import_fbgemm_tables(module: Any) -> tuple[list[Tensor], list[int]]:
    """Copies of the tables of an `IntNBitTableBatchedEmbeddingBagsCodegen`, and the `bits` of each,
    as `embedding_bag_collection` takes them. A float table has 0 bits. No value is rounded."""
    if type(module).__name__ != "IntNBitTableBatchedEmbeddingBagsCodegen":
        raise Error(f"cannot import the tables of a {type(module).__name__}")
    if module.index_remappings_array.numel() or module.index_remapping_hash_table_cpu is not None:
        raise Error("cannot import tables whose ids are remapped for pruning")
    tables, bits = [], []
    rows = module.split_embedding_weights()
    for (name, _, width, kind, _), (codes, fields) in zip(
        module.embedding_specs, rows, strict=True
    ):
        size = _BITS.get(kind.value, 0)
        if kind.value in _FLOATS:
            tables.append(
                codes.clone(memory_format=torch.contiguous_format).view(_FLOATS[kind.value])
            )
        elif size and fields.shape[1] <= size and codes.shape[1] * 8 == width * size:
            tables.append(torch.cat([codes, _convert_fields(fields, size)], 1))
        else:
            raise Error(f"cannot import the table '{name}', with {width} columns of {kind.value}")
        bits.append(size)
    return tables, bits


def fbgemm_rows(table: Tensor, bits: int) -> tuple[Tensor, Tensor | None]:
    """The way back: the codes of an imported table, and its scales and biases."""
    if not bits:
        return table.view(torch.uint8), None
    return table[:, :-bits], _convert_fields(table[:, -bits:], 4)
