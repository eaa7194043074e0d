"""Sluice for Paddle's dynamic mode, with Paddle's names and defaults, and autograd."""

from .._functions import is_same_shape
from ._functions import (
    block_diag,
    embedding_bag,
    hsigmoid_loss,
    layer_norm,
    matrix_rank,
    pad,
    tril,
    triu,
)
from ._layers import EmbeddingBag, ZeroPad1D, ZeroPad2D, ZeroPad3D

__all__ = [
    "EmbeddingBag",
    "ZeroPad1D",
    "ZeroPad2D",
    "ZeroPad3D",
    "block_diag",
    "embedding_bag",
    "hsigmoid_loss",
    "is_same_shape",
    "layer_norm",
    "matrix_rank",
    "pad",
    "tril",
    "triu",
]
