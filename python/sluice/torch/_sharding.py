"""Tables spread over the processes of `torch.distributed`."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from .._native import Error
from ._assembly import Assemble, Assembly
from ._backward_step import Trained
from ._batches import Batch, read_batch
from ._collection import Collection
from ._misuse import refuse_loss_scaling
from ._precision import wide_type
from ._processes import Processes
from ._routing import Router
from ._shards import OwnedTable, RowShard
from ._tables import TableConfig

Sharding = str | int | Mapping[str, str | int]


def plan_owners(
    configs: Sequence[TableConfig], sharding: Sharding, processes: int
) -> list[int | None]:
    """None for a table that is cut by rows. The largest tables go first, each to the emptiest."""
    names = [each.name for each in configs]
    given = sharding if isinstance(sharding, Mapping) else dict.fromkeys(names, sharding)
    for name, way in given.items():
        if name not in names:
            raise Error(f"'sharding' names '{name}', which is no table")
        if way not in ("table", "row", *range(processes)):
            raise Error(
                f"the sharding of '{name}' must be 'table', 'row' or a process below {processes}, "
                f"but is {way!r:.60}"
            )
    size = {c.name: c.num_embeddings * c.embedding_dim * c.dtype.itemsize for c in configs}
    owners = {name: int(way) for name, way in given.items() if not isinstance(way, str)}
    loads = [sum(size[n] for n, own in owners.items() if own == rank) for rank in range(processes)]
    for name in sorted(names, key=lambda name: -size[name]):
        if given.get(name, "table") == "table":
            owners[name] = loads.index(min(loads))
            loads[owners[name]] += size[name]
    return [owners.get(name) for name in names]


class ShardedEmbeddingBagCollection(Collection):
    """`EmbeddingBagCollection` over a process group. Each process passes its own samples, and gets
    their pooled features. All must make each call, forward and backward.

    Its tables are no parameters, so training needs an `optimizer`. `sharding` is `table`, `row` or
    the rank of an owner, for all tables or by name. With `average_gradients`, a step takes the mean
    over the processes, as the dense layers do.
    """

    def __init__(
        self,
        tables: Sequence[TableConfig],
        optimizer: str | None = None,
        lr: float | None = None,
        *,
        sharding: Sharding = "table",
        process_group: Any = None,
        average_gradients: bool = True,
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
        self._add_anchor(device)
        self.average_gradients = average_gradients
        self._processes = processes = Processes(process_group)
        owners = plan_owners(self.configs, sharding, processes.size)
        self.owners = {each.name: owner for each, owner in zip(self.configs, owners, strict=True)}
        self._router = Router(self.configs, owners, processes)
        self._assembly = Assembly(self.feature_widths, self._router.held, processes)
        self._are_means = [c.pooling == "mean" for c in self.configs for _ in c.features]
        for config, owner in zip(self.configs, owners, strict=True):
            self.embedding_bags.add_module(
                config.name,
                RowShard(config, optimizer, processes)
                if owner is None
                else OwnedTable(config, optimizer, processes, owner),
            )
        if not self.anchor.is_meta:
            generator = processes.own_generator(self.anchor.device)
            for table in self.embedding_bags.children():
                table.to_empty(device=self.anchor.device).reset_parameters(generator)
        held = [c for c in self.configs if self.owners[c.name] in (None, processes.rank)]
        # The mean of a table that is cut by rows is taken once the parts of its bag have come back.
        self._hold(held, ["sum" if self.owners[c.name] is None else c.pooling for c in held])

    def step(self, trained: Trained, calls: list[tuple[Batch, Tensor]]) -> None:
        # Each gradient has just arrived from the other processes, so nothing else reads it.
        for _, grad in calls if self.average_gradients else ():
            grad.div_(self._processes.size)
        super().step(trained, calls)

    def _pool_own(self, batch: Batch, dtype: torch.dtype) -> Tensor:
        """Flat. With no table it is empty, but still leads autograd back to the weights."""
        if not self._held:
            return self.anchor.detach().to(dtype) if batch.weights is None else batch.weights
        return self._look_up_and_step(batch, self._processes.size).to(dtype).flatten()

    def _finish_means(self, pooled: Tensor, members: Tensor | None) -> Tensor:
        means = [at for at, number in enumerate(self._router.cut) if self._are_means[number]]
        if members is None or not means:
            return pooled
        divisors = members.new_ones(len(self.feature_widths), len(pooled))
        divisors[[self._router.cut[at] for at in means]] = members[means].clamp(min=1)
        return pooled / divisors.T.repeat_interleave(members.new_tensor(self.feature_widths), dim=1)

    @torch.compiler.disable
    def forward(
        self, ids: Any, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        dtype, sources = wide_type(self.anchor.dtype), None

        def read() -> Batch:
            nonlocal sources
            inputs = ids, offsets, per_sample_weights
            batch, sources = read_batch(self.feature_names, self.is_weighted, *inputs)
            if batch.weights is None or not batch.weights.is_floating_point():
                return batch
            if any(self._are_means):
                raise Error("expects mode sum with 'per_sample_weights', but got mean")
            return batch._replace(weights=batch.weights.to(dtype))

        routed = self._router.route(read, self.bad_ids == "skip", self.anchor.device)
        own = self._pool_own(routed.local, dtype)
        pooled = Assemble.apply(own, self._assembly, routed.samples, self.anchor)
        if pooled.grad_fn is not None:
            # A process without tables must refuse a scaled loss as the others do.
            refuse_loss_scaling()
            pooled.grad_fn.steps_tables = self.training and self.anchor.requires_grad
        return self._finish(self._finish_means(pooled, routed.members), sources)
