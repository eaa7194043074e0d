"""The ids of many features, in FBGEMM's and TorchRec's layout."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .._native import Error


class Batch(NamedTuple):
    """Feature-major, as `embedding_bag_collection` takes it."""

    ids: Tensor
    offsets: Tensor
    weights: Tensor | None


def read_batch(features: Sequence[str], ids: Any, offsets: Any, weights: Any) -> Batch:
    if isinstance(ids, Tensor) and isinstance(offsets, Tensor):
        if weights is not None and not isinstance(weights, Tensor):
            raise Error(f"'per_sample_weights' must be a tensor, but is a {type(weights).__name__}")
        return Batch(ids, offsets, weights)
    if offsets is not None or weights is not None or not hasattr(ids, "weights_or_none"):
        raise Error("expects tensors of ids and offsets, or a KeyedJaggedTensor alone")
    keys = list(ids.keys())
    if missing := [name for name in features if name not in keys]:
        raise Error(f"the input lacks the feature '{missing[0]}'")
    if keys != features:
        ids = ids.permute([keys.index(name) for name in features])
    return Batch(ids.values(), ids.offsets(), ids.weights_or_none())


def join_samples(lengths: Sequence[Tensor], ids: Tensor, weights: Tensor | None) -> Batch:
    """One batch of several whose ids lie end to end. Each has `[features, samples]` lengths."""
    features = torch.arange(len(lengths[0]), device=ids.device).repeat(len(lengths))
    counts = torch.cat([each.sum(1) for each in lengths])
    order = features.repeat_interleave(counts, output_size=len(ids)).argsort(stable=True)
    offsets = torch.cat([counts.new_zeros(1), torch.cat(list(lengths), 1).flatten().cumsum(0)])
    return Batch(ids[order], offsets, None if weights is None else weights[order])


def join_batches(batches: Sequence[Batch], num_features: int) -> Batch:
    if len(batches) == 1:
        return batches[0]
    lengths = [each.offsets.long().diff().unflatten(0, (num_features, -1)) for each in batches]
    weights = None
    if given := [each.weights for each in batches if each.weights is not None]:
        weights = torch.cat(
            [given[0].new_ones(len(x.ids)) if x.weights is None else x.weights for x in batches]
        )
    return join_samples(lengths, torch.cat([each.ids for each in batches]), weights)
