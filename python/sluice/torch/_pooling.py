"""Looks a batch up in the tables of a module."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._native import OutOfRangeError
from ._batches import Batch
from ._functions import embedding_bag_collection
from ._precision import pooled_type


def pool_tables(
    batch: Batch, tables: Sequence[Tensor], names: Sequence[str], **settings: Any
) -> Tensor:
    """Takes weights of any float type. An error calls the tables by their `names`."""
    weights = batch.weights
    if weights is not None and weights.is_floating_point():
        weights = weights.to(pooled_type(tables))
    try:
        pooled: Tensor = embedding_bag_collection(
            batch.ids, tables, batch.offsets, per_sample_weights=weights, **settings
        )
    except OutOfRangeError as error:
        message = re.sub(r"'tables(\d+)'", lambda found: f"'{names[int(found[1])]}'", str(error))
        raise OutOfRangeError(message) from None
    return pooled


def pool_parameters(batch: Batch, bags: Sequence[nn.EmbeddingBag], **settings: Any) -> Tensor:
    """Each table gets the kind of gradient that its module asks for."""
    is_trained = torch.is_grad_enabled() and not torch.compiler.is_exporting()
    if is_trained and any(each.sparse for each in bags):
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
