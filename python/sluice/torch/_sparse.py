from collections.abc import Sequence
from typing import Any

import torch


def to_gradients(found: Sequence[Any], tensors: Sequence[Any]) -> list[torch.Tensor | None]:
    """Makes a sparse tensor of each pair of rows and values."""

    def assemble(rows: torch.Tensor, values: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
        return torch.sparse_coo_tensor(
            rows[None], values, table.shape, is_coalesced=True, check_invariants=False
        )

    return [
        assemble(each[0], each[1], tensor) if isinstance(each, tuple) else each
        for each, tensor in zip(found, tensors, strict=True)
    ]
