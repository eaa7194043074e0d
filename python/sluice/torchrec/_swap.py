"""Swaps the collections of a model, and keeps TorchRec's other tools right about them."""

import warnings
from typing import Any, TypeVar

import torch
from torch import nn
from torchrec.distributed.model_parallel import DistributedModelParallel
from torchrec.inference.modules import DEFAULT_QUANT_MAPPING

from .._native import Error
from . import _quantized, _trainable

Model = TypeVar("Model", bound=nn.Module)

_OURS = (*_trainable.KINDS.values(), *_quantized.KINDS.values())


def swap(model: Model, *, sparse: bool | None = None) -> Model:
    """Gives each `EmbeddingBagCollection` and `EmbeddingCollection` Sluice's kernels, in place.

    Parameters, hooks and the `state_dict` stay as they are. `sparse` chooses the tables' gradients.
    Quantised collections are swapped too. A subclass is left alone, since it has its own `forward`.
    """
    swap_collections(model, sparse)
    if not any(isinstance(each, _OURS) for each in model.modules()):
        warnings.warn("the model has none of TorchRec's collections to swap", stacklevel=2)
    return model


def swap_collections(model: nn.Module, sparse: bool | None) -> None:
    modules = list(model.modules())
    if any(isinstance(each, DistributedModelParallel) for each in modules):
        raise Error("a model that DistributedModelParallel has sharded cannot be swapped")
    # What may be refused comes before the first change.
    imported = {x: _quantized.import_tables(x) for x in modules if type(x) in _quantized.KINDS}
    for module in modules:
        if module in imported:
            _quantized.swap(module, imported.pop(module))
        elif type(module) in _trainable.KINDS:
            module.__class__ = _trainable.KINDS[type(module)]
        if sparse is not None and type(module) in _trainable.KINDS.values():
            for table in module.tables():
                table.sparse = sparse


def _refuse_model_parallel(parent: nn.Module, name: str, child: Any) -> None:
    """It finds its sharders by exact type, and would quietly copy our tables to every process."""
    if not isinstance(parent, DistributedModelParallel) or child is None:
        return
    if any(isinstance(each, _OURS) for each in child.modules()):
        raise Error(
            "DistributedModelParallel cannot shard a swapped collection. Leave the swap out, or "
            "use DistributedDataParallel or sluice.torch.ShardedEmbeddingBagCollection"
        )


nn.modules.module.register_module_module_registration_hook(_refuse_model_parallel)
# `quantize_inference_model` finds the modules to quantise by the names of their types.
for _theirs, _ours in _trainable.KINDS.items():
    DEFAULT_QUANT_MAPPING[torch.typename(_ours)] = DEFAULT_QUANT_MAPPING[torch.typename(_theirs)]
