"""PyTorch's modules with Sluice's kernels. They keep the originals' arguments and `state_dict`."""

import math

import torch
from torch import Tensor, nn

from .._native import Error
from . import _functions as functions


def _renormalize(module: nn.Embedding | nn.EmbeddingBag, ids: Tensor) -> None:
    """The originals write the rows that `max_norm` scales back into the table."""
    if module.max_norm is not None:
        with torch.no_grad():
            module.weight[ids] = functions.embedding(
                ids, module.weight, max_norm=module.max_norm, norm_type=module.norm_type
            )


class Embedding(nn.Embedding):
    def forward(self, input: Tensor) -> Tensor:
        _renormalize(self, input)
        by_freq = self.scale_grad_by_freq
        return functions.embedding(
            input, self.weight, self.padding_idx, None, 2.0, by_freq, self.sparse
        )


class EmbeddingBag(nn.EmbeddingBag):
    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        _renormalize(self, input)
        # The gradient of a maximum reads the table, which the next call may scale again.
        is_read_again = self.mode == "max" and self.weight.requires_grad and torch.is_grad_enabled()
        return functions.embedding_bag(
            input,
            self.weight.clone() if is_read_again and self.max_norm is not None else self.weight,
            offsets,
            None,
            2.0,
            self.scale_grad_by_freq,
            self.mode,
            self.sparse,
            per_sample_weights,
            self.include_last_offset,
            self.padding_idx,
        )


class LayerNorm(nn.LayerNorm):
    def forward(self, input: Tensor) -> Tensor:
        return functions.layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(nn.RMSNorm):
    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight
        # The original takes a weight of any type.
        if weight is not None and weight.dtype not in (
            x.dtype,
            torch.promote_types(x.dtype, torch.float32),
        ):
            weight = weight.to(x.dtype)
        return functions.rms_norm(x, self.normalized_shape, weight, self.eps)


class GroupNorm(nn.GroupNorm):
    def forward(self, input: Tensor) -> Tensor:
        settings = self.num_groups, self.weight, self.bias, self.eps
        # A tensor in PyTorch's channels-last layout is neither copied nor given another layout.
        if input.dim() > 2 and not input.is_contiguous() and input.stride(1) == 1:
            moved = input.movedim(1, -1)
            return functions.group_norm(moved, *settings, channels_last=True).movedim(-1, 1)
        return functions.group_norm(input, *settings)


class ZeroPad1d(nn.ZeroPad1d):
    def forward(self, input: Tensor) -> Tensor:
        return functions.pad(input, self.padding)


class ZeroPad2d(nn.ZeroPad2d):
    def forward(self, input: Tensor) -> Tensor:
        return functions.pad(input, self.padding)


class ZeroPad3d(nn.ZeroPad3d):
    def forward(self, input: Tensor) -> Tensor:
        return functions.pad(input, self.padding)


class HSigmoidLoss(nn.Module):
    """Paddle's layer, with its parameters: `weight [nodes, feature_size]` and `bias [nodes, 1]`.

    The default tree has `num_classes - 1` nodes. With `is_custom`, `num_classes` is the number of
    nodes, and each call gives the paths.
    """

    def __init__(
        self,
        feature_size: int,
        num_classes: int,
        bias: bool = True,
        is_custom: bool = False,
        is_sparse: bool = False,
        *,
        exact_path: bool = False,
        device: torch.device | str | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        if num_classes < 2 and not is_custom:
            raise Error(f"the default tree needs 2 classes or more, but got {num_classes}")
        self.num_classes, self.is_custom = num_classes, is_custom
        self.is_sparse, self.exact_path = is_sparse, exact_path
        nodes = num_classes if is_custom else num_classes - 1
        self.weight = nn.Parameter(torch.empty(nodes, feature_size, device=device, dtype=dtype))
        self.bias = nn.Parameter(self.weight.new_empty(nodes, 1)) if bias else None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        bound = 1 / math.sqrt(max(self.weight.shape[1], 1))
        nn.init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            nn.init.zeros_(self.bias)

    def forward(
        self,
        input: Tensor,
        label: Tensor,
        path_table: Tensor | None = None,
        path_code: Tensor | None = None,
    ) -> Tensor:
        if self.is_custom and path_table is None:
            raise Error("a custom tree needs 'path_table' and 'path_code'")
        return functions.hsigmoid_loss(
            input,
            label,
            self.num_classes,
            self.weight,
            self.bias,
            path_table,
            path_code,
            self.is_sparse,
            exact_path=self.exact_path,
        )

    def extra_repr(self) -> str:
        return f"{self.weight.shape[1]}, {self.num_classes}, is_sparse={self.is_sparse}"
