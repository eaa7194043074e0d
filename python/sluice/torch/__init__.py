"""Sluice for PyTorch: functions with autograd, drop-in modules, and a `torch.compile` backend."""

from .._functions import is_same_shape
from .._table_functions import quantize
from ._backend import backend, explain
from ._collection import EmbeddingBagCollection
from ._functions import (
    block_diag,
    causal_softmax,
    dequantize,
    embedding,
    embedding_bag,
    embedding_bag_collection,
    group_norm,
    hsigmoid_loss,
    instance_norm,
    layer_norm,
    matrix_rank,
    normalize,
    pad,
    rms_norm,
    scaled_embedding,
    tril,
    triu,
    vector_norm,
    zero_pad1d,
    zero_pad2d,
    zero_pad3d,
)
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
    "block_diag",
    "causal_softmax",
    "dequantize",
    "embedding",
    "embedding_bag",
    "embedding_bag_collection",
    "explain",
    "group_norm",
    "hsigmoid_loss",
    "instance_norm",
    "is_same_shape",
    "layer_norm",
    "matrix_rank",
    "normalize",
    "pad",
    "quantize",
    "rms_norm",
    "scaled_embedding",
    "tril",
    "triu",
    "vector_norm",
    "zero_pad1d",
    "zero_pad2d",
    "zero_pad3d",
]
