from collections.abc import Sequence
from typing import Any

import paddle
from paddle import Tensor

from .._native import Error
from .._types import wholes
from ._functions import as_numbers, embedding_bag, pad_spatial_axes


class EmbeddingBag(paddle.nn.Layer):
    """A table for `embedding_bag`. It loads the `state_dict` of a `paddle.nn.Embedding`."""

    def __init__(
        self,
        num_embeddings: int,
        embedding_dim: int,
        mode: str = "mean",
        padding_idx: int | None = None,
        sparse: bool = False,
        include_last_offset: bool = False,
        weight_attr: Any = None,
        name: str | None = None,
    ) -> None:
        super().__init__()
        if min(num_embeddings, embedding_dim) <= 0:
            raise Error(f"a table of {num_embeddings} x {embedding_dim} has no elements")
        if padding_idx is not None and not -num_embeddings <= padding_idx < num_embeddings:
            raise Error(f"'padding_idx' is {padding_idx}, but the table has {num_embeddings} rows")
        self.mode, self.padding_idx, self.sparse = mode, padding_idx, sparse
        self.include_last_offset = include_last_offset
        self.weight = self.create_parameter(
            [num_embeddings, embedding_dim], weight_attr, paddle.get_default_dtype()
        )
        if padding_idx is not None:
            with paddle.no_grad():
                self.weight[padding_idx] = 0

    def forward(
        self, input: Tensor, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        settings = self.padding_idx, self.sparse, self.include_last_offset
        return embedding_bag(input, self.weight, offsets, self.mode, per_sample_weights, *settings)

    def extra_repr(self) -> str:
        rows, width = self.weight.shape
        return f"{rows}, {width}, mode={self.mode}, sparse={self.sparse}"


class _ZeroPad(paddle.nn.Layer):
    def __init__(self, padding: Any, data_format: str, axes: int) -> None:
        super().__init__()
        amounts = as_numbers(padding)
        self.padding = wholes("padding", amounts) * (1 if isinstance(amounts, list) else 2 * axes)
        self.data_format = data_format

    def forward(self, x: Tensor) -> Tensor:
        return pad_spatial_axes(x, self.padding, "constant", 0, self.data_format)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, data_format={self.data_format}"


class ZeroPad1D(_ZeroPad):
    """Zeros on each side, or `(left, right)`."""

    def __init__(
        self,
        padding: int | Sequence[int] | Tensor,
        data_format: str = "NCL",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, data_format, axes=1)


class ZeroPad2D(_ZeroPad):
    """Zeros on each side, or `(left, right, top, bottom)`."""

    def __init__(
        self,
        padding: int | Sequence[int] | Tensor,
        data_format: str = "NCHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, data_format, axes=2)


class ZeroPad3D(_ZeroPad):
    """Zeros on each side, or `(left, right, top, bottom, front, back)`."""

    def __init__(
        self,
        padding: int | Sequence[int] | Tensor,
        data_format: str = "NCDHW",
        name: str | None = None,
    ) -> None:
        super().__init__(padding, data_format, axes=3)
