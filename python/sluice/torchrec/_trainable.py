"""TorchRec's float collections. Only their `forward` differs."""

from collections.abc import Callable, Sequence
from typing import Any

import torchrec
from torch import Tensor, nn
from torchrec.sparse.tensor_dict import maybe_td_to_kjt

from .._native import Error
from ..torch._batches import read_batch, repeat_samples
from ..torch._functions import embedding
from ..torch._pooling import pool_parameters


def look_up_sequences(
    module: Any, keyed: Any, look_up: Callable[[int, Tensor], Tensor]
) -> dict[str, Any]:
    """`look_up` takes the number of a table, and ids."""
    jagged, found = maybe_td_to_kjt(keyed).to_dict(), {}
    tables = zip(module.embedding_configs(), module.embedding_names_by_table(), strict=True)
    for number, (config, names) in enumerate(tables):
        for feature, name in zip(config.feature_names, names, strict=True):
            if feature not in jagged:
                raise Error(f"the input lacks the feature '{feature}'")
            ids, lengths = jagged[feature].values(), jagged[feature].lengths()
            found[name] = torchrec.JaggedTensor(
                look_up(number, ids), ids if module.need_indices() else None, lengths
            )
    return found


def pool_features(
    module: Any, keyed: Any, configs: Sequence[Any], pool: Callable[..., Tensor]
) -> Any:
    """`pool` takes a batch and settings. `configs` are in the order of its tables."""
    numbers = [number for number, each in enumerate(configs) for _ in each.feature_names]
    features = [name for each in configs for name in each.feature_names]
    widths = [configs[number].embedding_dim for number in numbers]
    batch, sources = read_batch(features, module.is_weighted(), maybe_td_to_kjt(keyed))
    modes = [configs[number].pooling.value.lower() for number in numbers]
    pooled = repeat_samples(pool(batch, mode=modes, feature_tables=numbers), widths, sources)
    return torchrec.KeyedTensor(module._embedding_names, widths, pooled)


class EmbeddingBagCollection(torchrec.EmbeddingBagCollection):
    def tables(self) -> list[nn.EmbeddingBag]:
        return list(self.embedding_bags.values())

    def forward(self, features: Any) -> Any:
        def pool(batch: Any, **settings: Any) -> Tensor:
            return pool_parameters(batch, self.tables(), **settings).float()

        return pool_features(self, features, self.embedding_bag_configs(), pool)


class EmbeddingCollection(torchrec.EmbeddingCollection):
    def tables(self) -> list[nn.Embedding]:
        return list(self.embeddings.values())

    def forward(self, features: Any) -> dict[str, Any]:
        tables = self.tables()

        def look_up(number: int, ids: Tensor) -> Tensor:
            table = tables[number]
            return embedding(ids, table.weight, table.padding_idx, sparse=table.sparse).float()

        return look_up_sequences(self, features, look_up)


KINDS: dict[type, type] = {
    torchrec.EmbeddingBagCollection: EmbeddingBagCollection,
    torchrec.EmbeddingCollection: EmbeddingCollection,
}
