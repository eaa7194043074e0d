"""Many tables in one module. They are parameters, or its backward pass steps them."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, Self

import torch
from torch import Tensor, nn

from .._compiler import BAD_ID_POLICIES
from .._native import Error
from .._table_functions import update_tables
from .._tracing import tracer_of
from .._types import one_of
from ._backward_step import FusedOptimizer, Trained, pool_and_step
from ._batches import Batch, Features, join_samples, read_batch, repeat_samples
from ._functions import embedding_bag_collection
from ._misuse import refuse_other_gradient, refuse_replicas
from ._pooling import pool_parameters, pool_tables
from ._precision import HALVES, pooled_type
from ._tables import NamedTables, ParameterTable, Table, TableConfig
from ._updates import as_scalar, at_least_zero, rounding_seeds

_STEP_DEFAULTS = {"lr": 0.01, "eps": 1e-8, "weight_decay": 0.0}
_PROGRESS = ("lr", "steps")


def _check_configs(tables: Sequence[TableConfig]) -> list[TableConfig]:
    configs = list(tables) if isinstance(tables, Sequence) else []
    if not configs or not all(isinstance(each, TableConfig) for each in configs):
        raise Error("'tables' must be a list of one TableConfig or more")
    name, count = Counter(each.name for each in configs).most_common(1)[0]
    if count > 1:
        raise Error(f"the table '{name}' is named twice")
    return configs


class Collection(nn.Module):
    """What the collection on one process and the sharded one share."""

    _half_type: torch.dtype | None = None
    """That of the result, once `half()` or the like has converted the module."""

    def __init__(self, tables: Sequence[TableConfig], is_weighted: bool, bad_ids: str) -> None:
        super().__init__()
        self.configs = _check_configs(tables)
        self.feature_names = [name for each in self.configs for name in each.features]
        self.feature_widths = [each.embedding_dim for each in self.configs for _ in each.features]
        self.is_weighted, self.bad_ids = is_weighted, one_of("bad_ids", bad_ids, BAD_ID_POLICIES)
        self.embedding_bags = NamedTables()
        self.anchor: Any
        self.register_parameter("anchor", None)

    def _choose_step(
        self, optimizer: str | None, decoupled: bool, stochastic_rounding: bool, **numbers: Any
    ) -> None:
        self.optimizer = optimizer
        given = {name: value for name, value in numbers.items() if value is not None}
        if optimizer is not None:
            one_of("optimizer", optimizer, ("sgd", "adagrad", "rowwise_adagrad"))
        elif given:
            raise Error(f"'{next(iter(given))}' needs an 'optimizer', such as 'sgd'")
        if given.get("weight_decay") and optimizer != "rowwise_adagrad":
            raise Error(
                f"only rowwise_adagrad has a weight decay, but the optimiser is {optimizer}"
            )
        self._first_lr, self.eps, self.weight_decay = (
            at_least_zero(name, value) for name, value in (_STEP_DEFAULTS | given).items()
        )
        self.decoupled, self.stochastic_rounding = decoupled, stochastic_rounding

    def _add_anchor(self, device: Any) -> None:
        """An empty parameter stands for the tables in autograd, and so in `requires_grad_`."""
        self.anchor = nn.Parameter(torch.empty(0, dtype=pooled_type(self.configs), device=device))
        self._non_persistent_buffers_set.add("anchor")
        self.fused_optimizer = FusedOptimizer(self.anchor, self._first_lr)

    def _hold(self, configs: Sequence[TableConfig], modes: Sequence[str]) -> None:
        """Names the tables that this process looks up, and how it pools each."""
        self._held = [each.name for each in configs]
        self._feature_tables = [k for k, each in enumerate(configs) for _ in each.features]
        self._modes = [modes[number] for number in self._feature_tables]

    def _held_tables(self) -> list[Any]:
        return [self.embedding_bags[name] for name in self._held]

    @property
    def lr(self) -> Any:
        return self.fused_optimizer.param_groups[0]["lr"]

    @lr.setter
    def lr(self, value: Any) -> None:
        if self.optimizer is None:
            raise Error("the collection has no 'optimizer', and so no 'lr'")
        self.fused_optimizer.param_groups[0]["lr"] = value

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        dtype = fn(torch.empty(0, dtype=self._half_type or torch.float32, device="cpu")).dtype
        self._half_type = dtype if dtype in HALVES else None
        super()._apply(fn, recurse)
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "lr" in state:
            # Release 0.1 pickled it.
            self._first_lr, self.is_weighted = self.__dict__.pop("lr"), False
            self.stochastic_rounding = True
            self._add_anchor(self.anchor.device)
            self._held = [
                table.requires_grad_().config.name for table in self.__dict__.pop("_tables")
            ]

    def _save_to_state_dict(self, destination: Any, prefix: str, keep_vars: bool) -> None:
        """The anchor has nothing to save. A key for the progress would be missed by
        `torch.distributed.checkpoint` in any checkpoint without it, such as TorchRec's."""
        if self.optimizer is not None and hasattr(destination, "_metadata"):
            destination._metadata[prefix[:-1]]["progress"] = self.fused_optimizer.param_groups[0]

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        if self.anchor is None:
            super()._load_from_state_dict(state_dict, prefix, metadata, *rest)
            return
        if self.anchor.is_meta and metadata.get("assign_to_params_buffers"):
            devices = (each.device for key, each in state_dict.items() if key.startswith(prefix))
            anchor = torch.empty_like(self.anchor, device=next(devices, "cpu"))
            self._parameters["anchor"] = nn.Parameter(anchor, self.anchor.requires_grad)
        (group,) = self.fused_optimizer.param_groups
        group["params"] = [self.anchor]
        if "progress" in metadata:
            group |= {name: metadata["progress"][name] for name in _PROGRESS}
        with_anchor = {**state_dict, f"{prefix}anchor": self.anchor.detach()}
        super()._load_from_state_dict(with_anchor, prefix, {}, *rest)

    def _finish(self, pooled: Tensor, sources: Tensor | None) -> Tensor:
        pooled = repeat_samples(pooled, self.feature_widths, sources)
        return pooled if self._half_type is None else pooled.to(self._half_type)

    def _settings(self) -> dict[str, Any]:
        return {
            "mode": self._modes,
            "feature_tables": self._feature_tables,
            "bad_ids": self.bad_ids,
        }

    def _look_up_and_step(self, batch: Batch, processes: int) -> Tensor:
        if not torch.is_grad_enabled():
            return self.pool(batch)
        tables = self._held_tables()
        if batch.weights is not None and batch.weights.is_floating_point():
            dtype = pooled_type([each.weight for each in tables])
            batch = batch._replace(weights=batch.weights.to(dtype))
        are_trained = (each.training and each.weight.requires_grad for each in tables)
        trained = tuple(number for number, is_trained in enumerate(are_trained) if is_trained)
        if trained and self.anchor.requires_grad:
            refuse_replicas(self, processes)
        return pool_and_step(self, trained, batch)

    def pool(self, batch: Batch) -> Tensor:
        # TorchScript's tracer would refuse a constant that needs a gradient.
        weights = (each.weight for each in self._held_tables())
        tables = [each.data if torch.jit.is_tracing() else each.detach() for each in weights]
        return pool_tables(batch, tables, self._held, **self._settings())

    def weights_gradient(self, batch: Batch, grad: Tensor) -> Tensor:
        operands = batch.ids, [each.weight for each in self._held_tables()], batch.offsets
        settings = {"per_sample_weights": batch.weights, **self._settings()}
        # They are the call's last tensor, after the ids, the tables and the offsets.
        wanted, tracer = [len(self._held) + 2], tracer_of(embedding_bag_collection)
        gradient: Tensor = tracer.gradients(wanted, grad, operands, settings)[0]
        return gradient

    def _join_calls(
        self, features: Sequence[int], calls: list[tuple[Batch, Tensor]]
    ) -> tuple[Batch, Tensor]:
        """One batch of these features, and its gradient."""
        count = len(self._modes)
        if len(calls) == 1 and len(features) == count:
            return calls[0]
        batch = join_samples([Features.of(each, count).pick(features) for each, _ in calls])
        grad = torch.cat([each for _, each in calls])
        if len(features) == count:
            return batch, grad
        tables = self._held_tables()
        parts = grad.split([tables[k].weight.shape[1] for k in self._feature_tables], 1)
        return batch, torch.cat([parts[number] for number in features], 1)

    def step(self, trained: Trained, calls: list[tuple[Batch, Tensor]]) -> None:
        if self.optimizer is None:
            raise Error(
                "sharded tables are no parameters. To train them, name an 'optimizer', such as "
                "'sgd'; to leave them as they are, call requires_grad_(False)"
            )
        held = self._held_tables()
        tables, places = [held[k] for k in trained], {k: at for at, k in enumerate(trained)}
        for table in tables:
            refuse_other_gradient(table)
        features = [number for number, k in enumerate(self._feature_tables) if k in places]
        batch, grad = self._join_calls(features, calls)
        # It is NaN if any gradient is not finite, which calls the step off without a wait.
        rate = as_scalar(at_least_zero("lr", self.lr), grad) + 0 * grad.sum()
        if batch.weights is not None:
            rate += 0 * batch.weights.sum()
        (group,) = self.fused_optimizer.param_groups
        update_tables(
            batch.ids,
            [table.weight for table in tables],
            batch.offsets,
            grad,
            rate,
            self.optimizer,
            [table.state for table in tables if table.state is not None],
            mode=[self._modes[number] for number in features],
            per_sample_weights=batch.weights,
            feature_tables=[places[self._feature_tables[number]] for number in features],
            eps=self.eps,
            weight_decay=self.weight_decay,
            decoupled=self.decoupled,
            seeds=self._seeds(tables, group["steps"]),
            bad_ids=self.bad_ids,
        )
        group["steps"] += 1
        # A scheduler expects this call.
        self.fused_optimizer.step()

    def _seeds(self, tables: Sequence[Table], step: int) -> Tensor | None:
        if not (self.stochastic_rounding and any(x.weight.dtype in HALVES for x in tables)):
            return None
        numbers = {each.name: number for number, each in enumerate(self.configs)}
        parts = [(numbers[each.config.name], each.first_row) for each in tables]
        return rounding_seeds(step, parts, tables[0].weight)

    def extra_repr(self) -> str:
        return "" if self.optimizer is None else f"optimizer={self.optimizer}, lr={self.lr}"


class EmbeddingBagCollection(Collection):
    """Pools many features into `[samples, sum(feature_widths)]`, in the order of `feature_names`.

    The tables are parameters, `embedding_bags.NAME.weight`, with dense or `sparse` gradients. If an
    `optimizer` is named, they are not: each backward pass ends with a step on the rows that were
    read, whose `lr` is 0.01 unless given, and `state_dict` also has `embedding_bags.NAME.state`.
    """

    def __init__(
        self,
        tables: Sequence[TableConfig],
        optimizer: str | None = None,
        lr: float | None = None,
        *,
        sparse: bool = False,
        is_weighted: bool = False,
        eps: float | None = None,
        weight_decay: float | None = None,
        decoupled: bool = False,
        stochastic_rounding: bool = True,
        bad_ids: str = "error",
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__(tables, is_weighted, bad_ids)
        self._choose_step(
            optimizer, decoupled, stochastic_rounding, lr=lr, eps=eps, weight_decay=weight_decay
        )
        if optimizer is not None:
            if sparse:
                raise Error("with an 'optimizer' the tables have no gradient to make 'sparse'")
            self._add_anchor(device)
        for each in self.configs:
            own = (
                Table(each, optimizer, device)
                if optimizer
                else ParameterTable(each, sparse, device)
            )
            self.embedding_bags.add_module(each.name, own)
        self._hold(self.configs, [each.pooling for each in self.configs])

    def forward(
        self, ids: Any, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        """Takes feature-major ids and offsets, or TorchRec's `KeyedJaggedTensor`."""
        inputs = ids, offsets, per_sample_weights
        batch, sources = read_batch(self.feature_names, self.is_weighted, *inputs)
        if self.optimizer is not None:
            look_up = (
                self.pool
                if torch.compiler.is_exporting() and not self.training
                else self._look_up_alone
            )
            return self._finish(look_up(batch), sources)
        return self._finish(
            pool_parameters(batch, self._held_tables(), names=self._held, **self._settings()),
            sources,
        )

    @torch.compiler.disable
    def _look_up_alone(self, batch: Batch) -> Tensor:
        return self._look_up_and_step(batch, processes=1)
