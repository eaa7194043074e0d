"""The ids of many features, in FBGEMM's and TorchRec's layout."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor, nn

from .._native import Error


class Batch(NamedTuple):
    """Feature-major, as `embedding_bag_collection` takes it."""

    ids: Tensor
    offsets: Tensor
    weights: Tensor | None


def offsets_of(lengths: Tensor) -> Tensor:
    return nn.functional.pad(lengths.flatten().cumsum(0), (1, 0))


def read_batch(
    features: Sequence[str], is_weighted: bool, ids: Any, offsets: Any = None, weights: Any = None
) -> tuple[Batch, Tensor | None]:
    """The second result is for `repeat_samples`."""
    if isinstance(ids, Tensor) and isinstance(offsets, Tensor):
        if weights is not None and not isinstance(weights, Tensor):
            raise Error(f"'per_sample_weights' must be a tensor, but is a {type(weights).__name__}")
        return Batch(ids, offsets, weights), None
    if offsets is not None or weights is not None or not hasattr(ids, "weights_or_none"):
        raise Error("expects tensors of ids and offsets, or a KeyedJaggedTensor alone")
    return _read_keyed(features, is_weighted, ids)


def find_features(features: Sequence[str], keys: Sequence[str], where: str) -> list[int]:
    places = {name: number for number, name in enumerate(keys)}
    if missing := [name for name in features if name not in places]:
        raise Error(f"{where} lacks the feature '{missing[0]}'")
    return [places[name] for name in features]


def _read_keyed(
    features: Sequence[str], is_weighted: bool, keyed: Any
) -> tuple[Batch, Tensor | None]:
    # Early releases of TorchRec have no `inverse_indices`.
    inverse = getattr(keyed, "inverse_indices_or_none", lambda: None)()
    if list(keyed.keys()) != list(features):
        keyed = keyed.permute(find_features(features, keyed.keys(), "the input"))
    weights = keyed.weights_or_none() if is_weighted else None
    if is_weighted and weights is None:
        raise Error("the collection is weighted, but the KeyedJaggedTensor has no weights")
    batch = Batch(keyed.values(), keyed.offsets(), weights)
    if inverse is None or not inverse[1].numel():
        if getattr(keyed, "variable_stride_per_key", bool)() and len({*keyed.stride_per_key()}) > 1:
            raise Error("the features differ in their samples, but there are no 'inverse_indices'")
        return batch, None

    sources = inverse[1][find_features(features, inverse[0], "'inverse_indices'")]
    samples = keyed.stride_per_key()
    if ((sources < 0) | (sources >= sources.new_tensor(samples)[:, None])).any():
        raise Error("'inverse_indices' names a sample that its feature does not have")
    # Empty bags give all features the same number of samples.
    lengths = nn.utils.rnn.pad_sequence(keyed.lengths().split(samples), batch_first=True)
    return batch._replace(offsets=offsets_of(lengths)), sources


def repeat_samples(pooled: Tensor, widths: Sequence[int], sources: Tensor | None) -> Tensor:
    """Sample `b` of feature `t` is row `sources[t, b]` of the pooled features."""
    if sources is None:
        return pooled
    parts = zip(pooled.split(list(widths), 1), sources, strict=True)
    return torch.cat([part.index_select(0, rows) for part, rows in parts], 1)


class Features(NamedTuple):
    """A batch that is cut into its features."""

    lengths: Tensor
    """`[features, samples]`."""
    ids: Sequence[Tensor]
    weights: Sequence[Tensor] | None

    @classmethod
    def of(cls, batch: Batch, count: int) -> Self:
        lengths = batch.offsets.diff().unflatten(0, (count, -1))
        sizes = lengths.sum(1).tolist()
        weights = None if batch.weights is None else batch.weights.split(sizes)
        return cls(lengths, batch.ids.split(sizes), weights)

    def followed_by(self, other: "Features") -> "Features":
        """The features of both, for the same samples."""
        weights = self.weights and [*self.weights, *(other.weights or ())]
        return Features(torch.cat([self.lengths, other.lengths]), [*self.ids, *other.ids], weights)

    def pick(self, numbers: Sequence[int]) -> "Features":
        weights = None if self.weights is None else [self.weights[k] for k in numbers]
        return Features(self.lengths[list(numbers)], [self.ids[k] for k in numbers], weights)


def join_samples(parts: Sequence[Features]) -> Batch:
    """One batch with the samples of all in turn. If any has weights, the others get ones."""

    def interleave(of_parts: Iterable[Sequence[Tensor]]) -> Tensor:
        return torch.cat([own for feature in zip(*of_parts, strict=True) for own in feature])

    weights = None
    if given := [each.weights[0] for each in parts if each.weights is not None]:
        weights = interleave(
            each.weights or [given[0].new_ones(len(ids)) for ids in each.ids] for each in parts
        )
    lengths = torch.cat([each.lengths for each in parts], 1)
    return Batch(interleave(each.ids for each in parts), offsets_of(lengths), weights)
