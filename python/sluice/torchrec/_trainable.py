"""TorchRec's float collections. Only their `forward` differs."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import torch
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
    keyed, order = maybe_td_to_kjt(keyed), list(range(len(features)))
    if torch.compiler.is_exporting() and sorted(keyed.keys()) == sorted(features):
        # To put the ids in order would take ops whose sizes depend on data. The results are moved
        # instead.
        order = [features.index(name) for name in keyed.keys()]  # noqa: SIM118
    batch, sources = read_batch([features[k] for k in order], module.is_weighted(), keyed)
    tables, own_widths = [numbers[k] for k in order], [widths[k] for k in order]
    modes = [configs[number].pooling.value.lower() for number in tables]
    pooled = pool(batch, names=[each.name for each in configs], mode=modes, feature_tables=tables)
    pooled = repeat_samples(pooled, own_widths, sources)
    if order != sorted(order):
        parts = dict(zip(order, pooled.split(own_widths, 1), strict=True))
        pooled = torch.cat([parts[k] for k in sorted(order)], 1)
    return torchrec.KeyedTensor(module._embedding_names, widths, pooled)


def _needs_own_forward(table: Any) -> bool:
    """The user has changed the table's module since TorchRec made it."""
    has_hooks = (
        table._forward_hooks
        or table._forward_pre_hooks
        or table._backward_hooks
        or table._backward_pre_hooks
    )
    has_options = (
        table.padding_idx is not None or table.max_norm is not None or table.scale_grad_by_freq
    )
    return bool(has_hooks or has_options) or type(table) not in (nn.Embedding, nn.EmbeddingBag)


def _keeps_torchrecs_forward(module: Any, features: Any) -> bool:
    return isinstance(features, torch.fx.Proxy) or any(map(_needs_own_forward, module.tables()))


def _as_torchrecs(module: nn.Module) -> nn.Module:
    """TorchScript cannot compile our `forward`."""
    original = copy.copy(module)
    original.__class__ = type(module).__base__
    return original


class EmbeddingBagCollection(torchrec.EmbeddingBagCollection):
    __prepare_scriptable__ = _as_torchrecs

    def tables(self) -> list[nn.EmbeddingBag]:
        return list(self.embedding_bags.values())

    def forward(self, features: Any) -> Any:
        if _keeps_torchrecs_forward(self, features):
            return super().forward(features)

        def pool(batch: Any, **settings: Any) -> Tensor:
            return pool_parameters(batch, self.tables(), **settings).float()

        return pool_features(self, features, self.embedding_bag_configs(), pool)


class EmbeddingCollection(torchrec.EmbeddingCollection):
    __prepare_scriptable__ = _as_torchrecs

    def tables(self) -> list[nn.Embedding]:
        return list(self.embeddings.values())

    def forward(self, features: Any) -> Any:
        if _keeps_torchrecs_forward(self, features):
            return super().forward(features)
        tables = self.tables()

        def look_up(number: int, ids: Tensor) -> Tensor:
            table = tables[number]
            return embedding(
                ids, table.weight, sparse=table.sparse and not torch.compiler.is_exporting()
            ).float()

        return look_up_sequences(self, features, look_up)


KINDS: dict[type, type] = {
    torchrec.EmbeddingBagCollection: EmbeddingBagCollection,
    torchrec.EmbeddingCollection: EmbeddingCollection,
}
