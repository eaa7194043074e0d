"""Sluice for PyTorch: functions with autograd, drop-in modules, and a `torch.compile` backend."""

from . import _functions, optim
from ._backend import backend, explain
from ._collection import EmbeddingBagCollection
from ._export import export
from ._fbgemm import import_fbgemm_tables
from ._functions import *  # noqa: F403
from ._modules import (
    Embedding,
    EmbeddingBag,
    GroupNorm,
    HSigmoidLoss,
    LayerNorm,
    RMSNorm,
    ZeroPad1d,
    ZeroPad2d,
    ZeroPad3d,
)
from ._report import Report
from ._sharding import ShardedEmbeddingBagCollection
from ._tables import TableConfig

__all__ = [
    "Embedding",
    "EmbeddingBag",
    "EmbeddingBagCollection",
    "GroupNorm",
    "HSigmoidLoss",
    "LayerNorm",
    "RMSNorm",
    "Report",
    "ShardedEmbeddingBagCollection",
    "TableConfig",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
    "backend",
    "explain",
    "export",
    "import_fbgemm_tables",
    "optim",
]
__all__ += _functions.FUNCTIONS
