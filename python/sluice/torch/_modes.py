"""The states of PyTorch in which a tensor is more than its memory."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

is_batched = torch._C._functorch.is_legacy_batchedtensor
_is_in_functorch = torch._C._are_functorch_transforms_active


def has_tangent(tensor: torch.Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def is_transformed() -> bool:
    return bool(forward_ad._current_level >= 0 or _is_in_functorch())


def has_saving_hooks() -> bool:
    """True within an activation checkpoint, for one."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def save_tensors(ctx: Any, tensors: Sequence[torch.Tensor], matter: Sequence[bool]) -> None:
    """As with PyTorch's own ops, a tensor whose values do not matter may change meanwhile."""
    ctx.save_for_backward(*(x if m else x.data for x, m in zip(tensors, matter, strict=True)))
