"""The states of PyTorch in which a tensor is more than its memory."""

import torch
from torch.autograd import forward_ad

is_batched = torch._C._functorch.is_legacy_batchedtensor
_is_in_functorch = torch._C._are_functorch_transforms_active


def has_tangent(tensor: torch.Tensor) -> bool:
    return forward_ad.unpack_dual(tensor).tangent is not None


def is_transformed() -> bool:
    return bool(forward_ad._current_level >= 0 or _is_in_functorch())
