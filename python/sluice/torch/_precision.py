"""The float types in which sums are kept."""

from collections.abc import Iterable
from typing import Any

import torch

HALVES = (torch.float16, torch.bfloat16)


def wide_type(dtype: torch.dtype) -> torch.dtype:
    return torch.promote_types(dtype, torch.float32)


def pooled_type(tables: Iterable[Any]) -> torch.dtype:
    return torch.float64 if any(each.dtype == torch.float64 for each in tables) else torch.float32
