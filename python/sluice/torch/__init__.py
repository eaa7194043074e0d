"""Sluice for PyTorch: functions with autograd, drop-in modules, and a `torch.compile` backend."""

from .._functions import is_same_shape
from ._backend import backend, explain
from ._functions import block_diag, causal_softmax, embedding, embedding_bag, group_norm, hsigmoid_loss, instance_norm, layer_norm, matrix_rank, normalize, pad, rms_norm, scaled_embedding, tril, triu, vector_norm, zero_pad1d, zero_pad2d, zero_pad3d
from ._modules import Embedding, EmbeddingBag, GroupNorm, HSigmoidLoss, LayerNorm, RMSNorm, ZeroPad1d, ZeroPad2d, ZeroPad3d
from ._report import Report

__all__ = ['Embedding', 'EmbeddingBag', 'GroupNorm', 'HSigmoidLoss', 'LayerNorm', 'RMSNorm', 'Report', 'ZeroPad1d', 'ZeroPad2d', 'ZeroPad3d', 'backend', 'block_diag', 'causal_softmax', 'embedding', 'embedding_bag', 'explain', 'group_norm', 'hsigmoid_loss', 'instance_norm', 'is_same_shape', 'layer_norm', 'matrix_rank', 'normalize', 'pad', 'rms_norm', 'scaled_embedding', 'tril', 'triu', 'vector_norm', 'zero_pad1d', 'zero_pad2d', 'zero_pad3d']
