"""TorchRec's quantised collections, with their rows in our layout.

FBGEMM's rows are not kept, which would double the memory. To save or load a `state_dict`,
TorchRec's own module is made again, for as long as those tensors are in use.
"""

import abc
from types import SimpleNamespace
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor, nn
from torchrec.quant import embedding_modules as theirs

from .._native import Error
from ..torch._fbgemm import fbgemm_rows, import_fbgemm_tables
from ..torch._functions import embedding
from ..torch._pooling import pool_tables
from ._trainable import look_up_sequences, pool_features

Tables = dict[str, tuple[Tensor, int]]
"""By name, each table with its bits."""


def import_tables(module: Any) -> Tables:
    if not module.output_dtype().is_floating_point:
        raise Error(f"cannot swap a collection whose result has the type {module.output_dtype()}")
    found: Tables = {}
    for batched in module._emb_modules:
        names = [spec[0] for spec in batched.embedding_specs]
        found |= zip(names, zip(*import_fbgemm_tables(batched), strict=True), strict=True)
    return found


def swap(module: Any, tables: Tables) -> None:
    keys = list(module.state_dict())
    module.__class__ = KINDS[type(module)]
    module._emb_modules, module._table_name_to_quantized_weights = [], None
    module._modules.clear()
    # `get_model_state_dict` follows each key through the attributes.
    for key in keys:
        place = module
        for name in key.split("."):
            place = vars(place).setdefault(name, SimpleNamespace())
    module.take(tables)


class _Loan:
    """The tensors of a `state_dict`, which a checkpoint may be loaded into in place."""

    def __init__(self, original: nn.Module) -> None:
        self.original, self._versions = original, self._find_versions(original)
        self.lent: WeakValueDictionary[int, Tensor] = WeakValueDictionary()

    @staticmethod
    def _find_versions(original: nn.Module) -> list[int]:
        return [getattr(each, "elem", each)._version for each in original.buffers()]

    def take_change(self) -> bool:
        before, self._versions = self._versions, self._find_versions(self.original)
        return before != self._versions

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy of the module has lent nothing."""
        return type(None), ()


class _Packed(abc.ABC, nn.Module):
    """Its bases are those of TorchRec's classes, or `__class__` could not be changed."""

    _loan: _Loan | None = None

    def _settle_loan(self) -> None:
        if self._loan is not None:
            if self._loan.take_change():
                self.take(import_tables(self._loan.original))
            if not self._loan.lent:
                self._loan = None

    def __getstate__(self) -> Any:
        self._settle_loan()
        return super().__getstate__()

    def take(self, tables: Tables) -> None:
        self._bits = {name: bits for name, (_, bits) in tables.items()}
        for name, (table, _) in tables.items():
            # As bytes, so that `half()` and its like leave a float table alone, as in TorchRec.
            self.register_buffer(f"rows_of_{name}", table.view(torch.uint8), persistent=False)
        self._types = {name: table.dtype for name, (table, _) in tables.items()}

    def _table(self, name: str) -> Tensor:
        rows: Tensor = getattr(self, f"rows_of_{name}")
        return rows if self._bits[name] else rows.view(self._types[name])

    @abc.abstractmethod
    def _make_original(self, **options: Any) -> nn.Module: ...

    # A tensor that is made in inference mode does not count its changes.
    @torch.inference_mode(False)
    def _original(self) -> nn.Module:
        self._settle_loan()
        if self._loan is not None:
            return self._loan.original
        rows = {name: fbgemm_rows(self._table(name), bits) for name, bits in self._bits.items()}
        return self._make_original(
            device=next(self.buffers()).device,
            output_dtype=self.output_dtype(),
            table_name_to_quantized_weights=rows,
            register_tbes=self.register_tbes,
            quant_state_dict_split_scale_bias=getattr(
                self, theirs.MODULE_ATTR_QUANT_STATE_DICT_SPLIT_SCALE_BIAS
            ),
            row_alignment=self.row_alignment,
        )

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        original = self._original()
        self._loan = self._loan or _Loan(original)
        for key, tensor in original.state_dict(prefix=prefix).items():
            destination[key] = self._loan.lent[id(tensor)] = tensor

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        original = self._original()
        own = {k.removeprefix(prefix): v for k, v in state_dict.items() if k.startswith(prefix)}
        missing, unexpected = original.load_state_dict(own, strict=False)
        missing_keys += [prefix + key for key in missing]
        unexpected_keys += [prefix + key for key in unexpected]
        self.take(import_tables(original))


class EmbeddingBagCollection(_Packed, theirs.EmbeddingBagCollection):
    def _make_original(self, **options: Any) -> nn.Module:
        configs = self.embedding_bag_configs()
        return theirs.EmbeddingBagCollection(configs, self.is_weighted(), **options)

    def forward(self, features: Any) -> Any:
        self._settle_loan()

        def pool(batch: Any, **settings: Any) -> Tensor:
            tables, bits = [self._table(name) for name in self._bits], list(self._bits.values())
            return pool_tables(batch, tables, bits=bits, **settings).to(self.output_dtype())

        # TorchRec has sorted the tables by their pooling.
        configs = {each.name: each for each in self.embedding_bag_configs()}
        return pool_features(self, features, [configs[name] for name in self._bits], pool)


class EmbeddingCollection(_Packed, theirs.EmbeddingCollection):
    def _make_original(self, **options: Any) -> nn.Module:
        configs = self.embedding_configs()
        return theirs.EmbeddingCollection(configs, need_indices=self.need_indices(), **options)

    def forward(self, features: Any) -> dict[str, Any]:
        self._settle_loan()

        def look_up(number: int, ids: Tensor) -> Tensor:
            name = self.embedding_configs()[number].name
            rows: Tensor = embedding(ids, self._table(name), bits=self._bits[name] or None)
            return rows.to(self.output_dtype())

        return look_up_sequences(self, features, look_up)


KINDS: dict[type, type] = {
    theirs.EmbeddingBagCollection: EmbeddingBagCollection,
    theirs.EmbeddingCollection: EmbeddingCollection,
}
