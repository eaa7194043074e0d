"""The tables of a collection, and their places in a `state_dict`."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._native import Error
from .._types import one_of, whole
from ._modules import EmbeddingBag
from ._precision import wide_type


@dataclass(frozen=True)
class TableConfig:
    name: str
    num_embeddings: int
    embedding_dim: int
    feature_names: Sequence[str] = ()
    """The features that read it. By default there is one, with the table's name."""
    pooling: str = "sum"
    dtype: torch.dtype = torch.float32

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not self.name or "." in self.name:
            raise Error(f"a table's name must be a string without a dot, but is {self.name!r:.60}")
        if hasattr(nn.Module(), self.name):
            raise Error(f"'{self.name}' cannot name a table, as every PyTorch module has it")
        for field in ("num_embeddings", "embedding_dim"):
            if whole(field, getattr(self, field)) < 1:
                raise Error(f"table '{self.name}': '{field}' must be 1 or more")
        if isinstance(self.feature_names, str):
            raise Error(f"table '{self.name}': 'feature_names' must be a list of names")
        one_of("pooling", self.pooling, ("sum", "mean"))
        if self.dtype not in (torch.float16, torch.bfloat16, torch.float32, torch.float64):
            raise Error(f"table '{self.name}': {self.dtype} cannot be trained")

    @property
    def features(self) -> Sequence[str]:
        return self.feature_names or [self.name]


@torch.no_grad()
def _draw_rows(weight: Tensor, height: int, generator: torch.Generator | None = None) -> None:
    """As TorchRec does."""
    bound = math.sqrt(1 / height)
    weight.uniform_(-bound, bound, generator=generator)


class ParameterTable(EmbeddingBag):
    """`DistributedDataParallel` takes a sparse gradient only from an `nn.EmbeddingBag`."""

    def __init__(self, config: TableConfig, sparse: bool, device: Any) -> None:
        super().__init__(
            config.num_embeddings,
            config.embedding_dim,
            mode=config.pooling,
            sparse=sparse,
            include_last_offset=True,
            device=device,
            dtype=config.dtype,
        )

    def reset_parameters(self) -> None:
        _draw_rows(self.weight, self.num_embeddings)


class Table(nn.Module):
    """Holds the `weight` that a backward pass steps, and the optimiser's `state` if it has one.

    They are not registered as parameters or buffers, so no other optimiser steps them, and
    `DistributedDataParallel` does not copy one process's rows over another's.
    """

    first_row = 0
    """Of the whole table, if this is a part."""

    def __init__(
        self, config: TableConfig, optimizer: str | None, device: Any, height: int | None = None
    ) -> None:
        super().__init__()
        self.config = config
        shape = config.num_embeddings if height is None else height, config.embedding_dim
        self.weight = torch.empty(shape, dtype=config.dtype, device=device, requires_grad=True)
        self.state: Tensor | None = None
        if optimizer not in (None, "sgd"):
            state_shape = shape if optimizer == "adagrad" else shape[:1]
            self.state = self.weight.new_empty(state_shape, dtype=wide_type(config.dtype))
        self.reset_parameters()

    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        _draw_rows(self.weight, self.config.num_embeddings, generator)
        if self.state is not None:
            self.state.zero_()

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        self.weight.requires_grad_(requires_grad)
        return self

    def named_buffers(
        self, prefix: str = "", recurse: bool = True, remove_duplicate: bool = True
    ) -> Iterator[tuple[str, Tensor]]:
        """`set_model_state_dict` asks each module for the tensors to load. A parent's own walk, as
        `DistributedDataParallel` makes it, does not come here."""
        for name, tensor in self._tensors().items():
            yield f"{prefix}.{name}" if prefix else name, tensor

    def extra_repr(self) -> str:
        return f"{len(self.weight)}, {self.config.embedding_dim}, pooling={self.config.pooling}"

    def as_saved(self, own: Tensor) -> Tensor:
        return own.detach()

    def own_part(self, saved: Tensor) -> Tensor:
        if hasattr(saved, "to_local"):
            raise Error(f"'{self.config.name}' is whole here, but the state_dict has a DTensor")
        return saved

    def _tensors(self) -> dict[str, Tensor]:
        return {"weight": self.weight} | ({} if self.state is None else {"state": self.state})

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        self._assign("weight", fn(self.weight.detach()))
        if self.state is not None:
            # `half()` must not round the state.
            moved, dtype = fn(self.state), wide_type(self.weight.dtype)
            self.state = moved if moved.dtype == dtype else self.state.to(moved.device, dtype)
        return self

    def _assign(self, name: str, tensor: Tensor) -> None:
        if name == "state":
            self.state = tensor.to(wide_type(self.weight.dtype))
        else:
            self.weight = tensor.requires_grad_(self.weight.requires_grad)

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        for name, tensor in self._tensors().items():
            destination[prefix + name] = self.as_saved(tensor)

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
        tensors = {prefix + name: tensor for name, tensor in self._tensors().items()}
        unexpected_keys += [k for k in state_dict if k.startswith(prefix) and k not in tensors]
        for key, tensor in tensors.items():
            shape = (self.config.num_embeddings, *tensor.shape[1:])
            saved = state_dict.get(key)
            if saved is None and f"{prefix}weight" in state_dict:
                # A checkpoint of the rows alone, such as TorchRec's, starts the optimiser afresh.
                tensor.zero_()
            elif saved is None:
                missing_keys.append(key)
            elif saved is tensor:
                continue
            elif (found := tuple(saved.shape)) != shape:
                error_msgs.append(f"{key} has shape {found} in the checkpoint, but needs {shape}")
            elif local_metadata.get("assign_to_params_buffers"):
                self._assign(key.removeprefix(prefix), self.own_part(saved).detach())
            elif tensor.is_meta and not saved.is_meta:
                error_msgs.append(f"{key} has no memory to load into; pass assign=True")
            else:
                tensor.detach().copy_(self.own_part(saved).detach())
        if self.state is not None and self.state.is_meta and not self.weight.is_meta:
            self.state = torch.zeros_like(self.state, device=self.weight.device)


class NamedTables(nn.Module):
    """A `ModuleDict` could hold no table named `items`."""

    def __getitem__(self, name: str) -> Any:
        return self._modules[name]

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for table in self.children():
            table.requires_grad_(requires_grad)
        return self
