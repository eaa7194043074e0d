"""Many tables in one module, whose backward pass is also their optimiser's step."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from .._compiler import BAD_ID_POLICIES
from .._native import Error
from .._table_functions import OPTIMIZERS, update_tables
from .._tracing import tracer_of
from .._types import one_of, real
from ._batches import Batch, join_batches, read_batch
from ._functions import embedding_bag_collection
from ._tables import NamedTables, Table, TableConfig


class _Step(torch.autograd.Function):
    """A node of its own, so that a pass that only asks for other gradients leaves it out."""

    @staticmethod
    def forward(ctx: Any, module: "FusedTables", found: list[Any], anchor: Tensor) -> Tensor:
        ctx.module, ctx.found = module, found
        return anchor.clone()

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        ctx.module.step_later(*ctx.found)
        ctx.found.clear()
        return None, None, grad


class _Pool(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, module: "FusedTables", found: list[Any], token: Tensor, *batch: Any
    ) -> Tensor:
        ctx.module, ctx.found, ctx.nothing = module, found, token.detach()
        ctx.save_for_backward(*batch)
        return module.pool(Batch(*batch))

    @staticmethod
    @torch.compiler.disable
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        batch = Batch(*ctx.saved_tensors)
        ctx.found[:] = batch, grad
        of_weights = ctx.module.weights_gradient(batch, grad) if ctx.needs_input_grad[-1] else None
        return None, None, ctx.nothing, None, None, of_weights


def _at_least_zero(name: str, value: Any) -> float:
    if not real(name, value) >= 0:
        raise Error(f"'{name}' must be 0 or more, but is {value}")
    return float(value)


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
        device: torch.device | str | None,
    ) -> None:
        super().__init__()
        self.configs = list(tables) if isinstance(tables, Sequence) else []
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
        if weight_decay and optimizer != "rowwise_adagrad":
            raise Error(
                f"only rowwise_adagrad has a weight decay, but the optimiser is {optimizer}"
            )
        self.lr, self.eps = _at_least_zero("lr", lr), _at_least_zero("eps", eps)
        self.weight_decay, self.decoupled = _at_least_zero("weight_decay", weight_decay), decoupled
        self.embedding_bags = NamedTables()
        # It stands for the tables in autograd, and so also in `requires_grad_` and `to`.
        has_doubles = any(each.dtype == torch.float64 for each in self.configs)
        dtype = torch.float64 if has_doubles else torch.float32
        self.anchor = nn.Parameter(torch.empty(0, dtype=dtype, device=device))
        self._pending: tuple[int, list[tuple[Batch, Tensor]]] = -1, []

    def hold(self, tables: Sequence[Table], modes: Sequence[str]) -> None:
        """Takes this process's tables, and how it pools each."""
        self._tables = list(tables)
        for table in tables:
            self.embedding_bags.add_module(table.config.name, table)
        self._feature_tables = [k for k, table in enumerate(tables) for _ in table.config.features]
        self._modes = [modes[number] for number in self._feature_tables]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """The anchor has nothing to save."""

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        anchor = self.anchor.detach()
        if anchor.is_meta and metadata.get("assign_to_params_buffers"):
            devices = (each.device for key, each in state_dict.items() if key.startswith(prefix))
            anchor = torch.empty_like(anchor, device=next(devices, "cpu"))
        elif not anchor.is_meta:
            metadata = {}
        super()._load_from_state_dict(
            {**state_dict, f"{prefix}anchor": anchor}, prefix, metadata, *rest
        )

    def look_up(self, batch: Batch) -> Tensor:
        if batch.weights is not None and batch.weights.is_floating_point():
            has_doubles = any(table.weight.dtype == torch.float64 for table in self._tables)
            dtype = torch.float64 if has_doubles else torch.float32
            batch = batch._replace(weights=batch.weights.to(dtype))
        if not torch.is_grad_enabled():
            return self.pool(batch)
        found: list[Any] = []
        pooled: Tensor = _Pool.apply(self, found, _Step.apply(self, found, self.anchor), *batch)
        return pooled

    def _arguments(self, batch: Batch) -> tuple[tuple[Any, Any, Any], dict[str, Any]]:
        operands = batch.ids, [table.weight for table in self._tables], batch.offsets
        return operands, {
            "per_sample_weights": batch.weights,
            "mode": self._modes,
            "feature_tables": self._feature_tables,
            "bad_ids": self.bad_ids,
        }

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

    def step_later(self, batch: Batch, grad: Tensor) -> None:
        """One step for all calls, when the backward pass ends and nothing needs the old rows."""
        task = torch._C._current_graph_task_id()
        # A pass that failed has left its calls behind.
        if self._pending[0] != task or not self._pending[1]:
            found: list[tuple[Batch, Tensor]] = []
            self._pending = task, found
            torch.autograd.Variable._execution_engine.queue_callback(lambda: self._step_for(found))
        self._pending[1].append((batch, grad))

    @torch.compiler.disable
    @torch.no_grad()
    def _step_for(self, found: list[tuple[Batch, Tensor]]) -> None:
        batches, grads = zip(*found, strict=True)
        found.clear()
        joined = join_batches(batches, len(self._modes))
        self.step(joined, grads[0] if len(grads) == 1 else torch.cat(grads))

    def step(self, batch: Batch, grad: Tensor) -> None:
        operands, settings = self._arguments(batch)
        update_tables(
            *operands,
            grad,
            grad.new_full((), _at_least_zero("lr", self.lr), dtype=torch.float64),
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

    Each backward pass ends with a step on the rows that were read, so the tables are no parameters
    and have no gradient. `lr` may be set between steps. `state_dict` has
    `embedding_bags.NAME.weight`, and the optimiser's `embedding_bags.NAME.state`.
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
        super().__init__(tables, optimizer, lr, eps, weight_decay, decoupled, bad_ids, device)
        own = [Table(each, optimizer, device) for each in self.configs]
        self.hold(own, [each.pooling for each in self.configs])

    @torch.compiler.disable
    def forward(
        self, ids: Any, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Takes feature-major ids and offsets, or TorchRec's `KeyedJaggedTensor`."""
        return self.look_up(read_batch(self.feature_names, ids, offsets, per_sample_weights))
