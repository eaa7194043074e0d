"""Fused kernels for the tensor ops that BLAS does not cover.

The functions take any DLPack tensors, and give the same kind back. `sluice.torch` and
`sluice.paddle` add gradients and layers, and `sluice.onnx` runs and converts models.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from ._functions import (
    block_diag,
    causal_softmax,
    embedding,
    embedding_bag,
    group_norm,
    hsigmoid_loss,
    instance_norm,
    is_same_shape,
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
from ._library import Argument, Function, Library, compile, load
from ._native import Error
from ._runtime import get_num_threads, set_num_threads, synchronize, take_bad_id_count
from ._table_functions import dequantize, embedding_bag_collection, quantize, update_tables

__version__ = "0.1.0"
__all__ = [
    "Argument",
    "Error",
    "Function",
    "Library",
    "block_diag",
    "causal_softmax",
    "compile",
    "dequantize",
    "embedding",
    "embedding_bag",
    "embedding_bag_collection",
    "get_num_threads",
    "group_norm",
    "hsigmoid_loss",
    "instance_norm",
    "is_same_shape",
    "layer_norm",
    "load",
    "matrix_rank",
    "normalize",
    "pad",
    "quantize",
    "rms_norm",
    "scaled_embedding",
    "set_num_threads",
    "synchronize",
    "take_bad_id_count",
    "tril",
    "triu",
    "update_tables",
    "vector_norm",
    "zero_pad1d",
    "zero_pad2d",
    "zero_pad3d",
]

if TYPE_CHECKING:
    from . import onnx as onnx
    from . import paddle as paddle
    from . import torch as torch
else:

    def __getattr__(name: str) -> object:
        if name in ("onnx", "paddle", "torch"):
            return import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
