"""Tables spread over the processes of `torch.distributed`."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._native import Error
from ._batches import Batch, read_batch
from ._collection import FusedTables
from ._routing import AllToAll, Processes, Routed, Router, rows_in_shard
from ._tables import Table, TableConfig, wide_type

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


def own_generator(processes: Processes, device: torch.device) -> torch.Generator:
    """Processes with one seed get different rows, and leave PyTorch's generator in one state."""
    seed = int(torch.randint(2**62, (), device="cpu"))
    return torch.Generator(device).manual_seed(seed + processes.rank)


class RowShard(Table):
    """In a `state_dict` it is a `DTensor`, which the checkpoint library can cut anew."""

    def __init__(self, config: TableConfig, optimizer: str, processes: Processes) -> None:
        """It has no memory yet."""
        height = config.num_embeddings
        most = rows_in_shard(height, processes.size)
        self.first_row, self.processes = min(processes.rank * most, height), processes
        super().__init__(config, optimizer, "meta", min(most, height - self.first_row))

    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        if not self.weight.is_meta:
            super().reset_parameters(generator or own_generator(self.processes, self.weight.device))

    def as_saved(self, own: Tensor) -> Tensor:
        # It takes a second to import.
        from torch.distributed.tensor import DeviceMesh, DTensor, Shard

        group = dist.group.WORLD if self.processes.group is None else self.processes.group
        mesh = DeviceMesh.from_group(group, own.device.type)
        whole = torch.empty(self.config.num_embeddings, *own.shape[1:], device="meta")
        return DTensor.from_local(own, mesh, [Shard(0)], shape=whole.shape, stride=whole.stride())

    def own_part(self, saved: Any) -> Tensor:
        if hasattr(saved, "to_local"):
            local: Tensor = saved.to_local()
            return local
        # A view would keep the whole table alive.
        part: Tensor = saved[self.first_row : self.first_row + len(self.weight)].clone()
        return part


class ShardedEmbeddingBagCollection(FusedTables):
    """`EmbeddingBagCollection` over a process group. Each process passes its own samples, and gets
    their pooled features. All must make each call, forward and backward.

    `sharding` is `table`, `row` or the rank of an owner, for all tables or by name. With
    `average_gradients`, a step takes the mean over the processes, as the dense layers do.
    """

    def __init__(
        self,
        tables: Sequence[TableConfig],
        optimizer: str = "sgd",
        lr: float = 0.01,
        *,
        sharding: Sharding = "table",
        process_group: Any = None,
        average_gradients: bool = True,
        eps: float = 1e-8,
        weight_decay: float = 0.0,
        decoupled: bool = False,
        bad_ids: str = "error",
        device: torch.device | str | None = None,
    ) -> None:
        super().__init__(tables, optimizer, lr, eps, weight_decay, decoupled, bad_ids, device)
        self.average_gradients = average_gradients
        processes = Processes(process_group)
        owners = plan_owners(self.configs, sharding, processes.size)
        self.owners = {each.name: owner for each, owner in zip(self.configs, owners, strict=True)}
        self._router = Router(self.configs, owners, processes)
        self._are_means = [c.pooling == "mean" for c in self.configs for _ in c.features]
        own = [
            RowShard(each, optimizer, processes)
            if owner is None
            else Table(each, optimizer, "meta")
            for each, owner in zip(self.configs, owners, strict=True)
            if owner in (None, processes.rank)
        ]
        if not self.anchor.is_meta:
            generator = own_generator(processes, self.anchor.device)
            for table in own:
                table.to_empty(device=self.anchor.device).reset_parameters(generator)
        # A mean is taken once the parts of its bag have come back.
        self.hold(own, ["sum"] * len(own))

    def step(self, batch: Batch, grad: Tensor) -> None:
        super().step(batch, grad / self._router.size if self.average_gradients else grad)

    def _read_on_all(self, *inputs: Any) -> Batch:
        try:
            batch = read_batch(self.feature_names, *inputs)
            if batch.weights is not None and any(self._are_means):
                raise Error("expects mode sum with 'per_sample_weights', but got mean")
        except Exception as error:
            raise self._router.share_failure(error, self.anchor.device) from error
        return batch

    def _pool_own(self, routed: Routed, dtype: torch.dtype) -> Tensor:
        """Flat. With no table it is empty, but still leads autograd back to the weights."""
        batch = routed.local
        if not self._tables:
            return self.anchor.detach().to(dtype) if batch.weights is None else batch.weights
        return self.look_up(batch).to(dtype).flatten()

    def _assemble(self, parts: Sequence[Tensor], members: Tensor) -> Tensor:
        """Adds up what each process found of this one's samples, in the order of their ranks."""
        samples, widths = members.shape[1], members.new_tensor(self.feature_widths)
        pooled = parts[0].new_zeros(samples, sum(self.feature_widths))
        for part, holds in zip(parts, self._router.holds, strict=True):
            columns = widths.new_tensor(holds).repeat_interleave(widths).nonzero()[:, 0]
            pooled.index_add_(1, columns, part.view(samples, len(columns)))
        if not any(self._are_means):
            return pooled
        divisors = (members.T * members.new_tensor(self._are_means)).clamp(min=1)
        return pooled / divisors.repeat_interleave(widths, dim=1)

    @torch.compiler.disable
    def forward(
        self, ids: Any, offsets: Tensor | None = None, per_sample_weights: Tensor | None = None
    ) -> Tensor:
        router, dtype = self._router, wide_type(self.anchor.dtype)
        batch = self._read_on_all(ids, offsets, per_sample_weights)
        routed = router.route(batch, dtype, self.bad_ids == "skip", self.anchor.device)
        widths = [sum(compress(self.feature_widths, holds)) for holds in router.holds]
        sent = [count * widths[router.rank] for count in routed.samples]
        received = [routed.samples[router.rank] * width for width in widths]
        own = self._pool_own(routed, dtype)
        parts = AllToAll.apply(own, sent, received, router.processes.group, self.anchor)
        return self._assemble(parts.split(received), routed.members)
