"""Many tables in one module, whose backward pass is also their optimiser's step."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from .._compiler import BAD_ID_POLICIES
from .._graph.tables import OPTIMIZERS
from .._native import Error
from .._table_functions import embedding_bag_collection, update_tables
from .._tracing import tracer_of
from .._types import one_of
from ._tables import NamedTables, Table, TableConfig


class Batch(NamedTuple):
    """Feature-major, as `embedding_bag_collection` takes it."""

    ids: Tensor
    offsets: Tensor
    weights: Tensor | None


class _PoolAndStep(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, module: "FusedTables", anchor: Tensor, *batch: Any) -> Tensor:
        ctx.module = module
        ctx.save_for_backward(*batch)
        return module.pool(Batch(*batch))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        batch = Batch(*ctx.saved_tensors)
        of_weights = ctx.module.weights_gradient(batch, grad) if ctx.needs_input_grad[-1] else None
        if ctx.needs_input_grad[1]:
            ctx.module.step(batch, grad)
        return None, None, None, None, of_weights


class FusedTables(nn.Module):
    """What the collection on one process and the sharded one share."""

    def __init__(
        self,
        tables: Sequence[TableConfig],
        optimizer: str,
        lr: float,
        eps: float,
        weight_decay: float,
        decoupled: bool,
        bad_ids: str,
    ) -> None:
        super().__init__()
        self.configs = list(tables)
        if not self.configs or not all(isinstance(each, TableConfig) for each in self.configs):
            raise Error("'tables' must be a list of one TableConfig or more")
        self.feature_names = [name for each in self.configs for name in each.features]
        self.feature_widths = [each.embedding_dim for each in self.configs for _ in each.features]
        names = [each.name for each in self.configs]
        for kind, all_names in (("table", names), ("feature", self.feature_names)):
            name, count = Counter(all_names).most_common(1)[0]
            if count > 1:
                raise Error(f"the {kind} '{name}' is named twice")
        self.optimizer = one_of("optimizer", optimizer, OPTIMIZERS)
        self.bad_ids = one_of("bad_ids", bad_ids, BAD_ID_POLICIES)
        if not (lr >= 0 and eps >= 0 and weight_decay >= 0):
            raise Error("'lr', 'eps' and 'weight_decay' must be 0 or more")
        if weight_decay and optimizer != "rowwise_adagrad":
            raise Error(
                f"only rowwise_adagrad has a weight decay, but the optimiser is {optimizer}"
            )
        self.lr, self.eps, self.weight_decay, self.decoupled = lr, eps, weight_decay, decoupled
        self.embedding_bags = NamedTables()
        self.is_frozen = False

    def hold(self, tables: Sequence[Table], modes: Sequence[str]) -> None:
        """Takes this process's tables, and how it pools each."""
        self._tables = list(tables)
        for table in tables:
            self.embedding_bags.add(table)
        numbers = [k for k, table in enumerate(tables) for _ in table.config.features]
        self._settings: dict[str, Any] = {
            "mode": [modes[number] for number in numbers],
            "feature_tables": numbers,
            "bad_ids": self.bad_ids,
        }

    def requires_grad_(self, requires_grad: bool = True) -> Any:
        """With False, a backward pass leaves the tables as they are."""
        self.is_frozen = not requires_grad
        return self

    def read_batch(self, ids: Any, offsets: Tensor | None, weights: Tensor | None) -> Batch:
        if isinstance(ids, Tensor) and isinstance(offsets, Tensor):
            return Batch(ids, offsets, weights)
        if offsets is not None or weights is not None or not hasattr(ids, "weights_or_none"):
            raise Error("expects tensors of ids and offsets, or a KeyedJaggedTensor alone")
        keys = list(ids.keys())
        if missing := [name for name in self.feature_names if name not in keys]:
            raise Error(f"the input lacks the feature '{missing[0]}'")
        if keys != self.feature_names:
            ids = ids.permute([keys.index(name) for name in self.feature_names])
        return Batch(ids.values(), ids.offsets(), ids.weights_or_none())

    def make_anchor(self) -> Tensor:
        """What makes autograd call back, since no table is a parameter."""
        return torch.empty(0, requires_grad=not self.is_frozen)

    def look_up(self, batch: Batch) -> Tensor:
        if not torch.is_grad_enabled():
            return self.pool(batch)
        pooled: Tensor = _PoolAndStep.apply(self, self.make_anchor(), *batch)
        return pooled

    def _arguments(self, batch: Batch) -> tuple[tuple[Any, Any, Any], dict[str, Any]]:
        operands = batch.ids, [table.weight for table in self._tables], batch.offsets
        return operands, {"per_sample_weights": batch.weights, **self._settings}

    def pool(self, batch: Batch) -> Tensor:
        operands, settings = self._arguments(batch)
        pooled: Tensor = embedding_bag_collection(*operands, **settings)
        return pooled

    def weights_gradient(self, batch: Batch, grad: Tensor) -> Tensor:
        # They are the call's last tensor, after the ids, the tables and the offsets.
        wanted = [len(self._tables) + 2]
        tracer = tracer_of(embedding_bag_collection)
        gradient: Tensor = tracer.gradients(wanted, grad, *self._arguments(batch))[0]
        return gradient

    def step(self, batch: Batch, grad: Tensor) -> None:
        operands, settings = self._arguments(batch)
        update_tables(
            *operands,
            grad,
            grad.new_full((), self.lr, dtype=torch.float64),
            self.optimizer,
            [table.state for table in self._tables if table.state is not None],
            eps=self.eps,
            weight_decay=self.weight_decay,
            decoupled=self.decoupled,
            **settings,
        )

    def extra_repr(self) -> str:
        return f"optimizer={self.optimizer}, lr={self.lr}"


class EmbeddingBagCollection(FusedTables):
    """Pools many features into `[samples, sum(feature_widths)]`, in the order of `feature_names`.

    The backward pass updates the rows that were read, so the tables are no parameters and have no
    gradient. `lr` may be set between steps. `state_dict` has `embedding_bags.NAME.weight`, and the
    optimiser's `embedding_bags.NAME.state`.
    """

    def __init__(
        self,
        tables: Sequence[TableConfig],
        optimizer: str = "sgd",
        lr: float = 0.01,
        *,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled: bool = False,
        bad_ids: str = "error",
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__(tables, optimizer, lr, eps, weight_decay, decoupled, bad_ids)
        own = [Table(each, optimizer, device) for each in self.configs]
        self.hold(own, [each.pooling for each in self.configs])

    @torch.compiler.disable
    def forward(
        self, ids: Any, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Takes feature-major ids and offsets, or TorchRec's `KeyedJaggedTensor`."""
        return self.look_up(self.read_batch(ids, offsets, per_sample_weights))
