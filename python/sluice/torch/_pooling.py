"""Looks a batch up in the tables of a module."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from ._batches import Batch
from ._functions import embedding_bag_collection
from ._precision import pooled_type


def pool_tables(batch: Batch, tables: Sequence[Tensor], **settings: Any) -> Tensor:
    """Takes weights of any float type."""
    weights = batch.weights
    if weights is not None and weights.is_floating_point():
        weights = weights.to(pooled_type(tables))
    pooled: Tensor = embedding_bag_collection(
        batch.ids, tables, batch.offsets, per_sample_weights=weights, **settings
    )
    return pooled


def pool_parameters(batch: Batch, bags: Sequence[nn.EmbeddingBag], **settings: Any) -> Tensor:
    """Each table gets the kind of gradient that its module asks for."""
    if any(each.sparse for each in bags) and torch.is_grad_enabled():
        return _pool_with_sparse_gradients(batch, bags, settings)
    return pool_tables(batch, [each.weight for each in bags], **settings)


@torch.compiler.disable
def _pool_with_sparse_gradients(
    batch: Batch, bags: Sequence[nn.EmbeddingBag], settings: dict[str, Any]
) -> Tensor:
    tables = [each.weight if each.sparse else _Dense.apply(each.weight) for each in bags]
    return pool_tables(batch, tables, sparse=True, **settings)


class _Dense(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor) -> Tensor:
        return table.view_as(table)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return grad.to_dense()
