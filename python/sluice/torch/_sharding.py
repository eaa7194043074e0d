"""Tables spread over the processes of `torch.distributed`."""

from collections.abc import Mapping, Sequence
from itertools import compress
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor

from .._native import Error
from ._collection import Batch, FusedTables
from ._routing import AllToAll, Routed, Router, rows_in_shard
from ._tables import Table, TableConfig, wide_type

Sharding = str | Mapping[str, str | int]


def plan_owners(
    configs: Sequence[TableConfig], sharding: Sharding, processes: int
) -> list[int | None]:
    """None for a table that is cut by rows. The largest tables go first, each to the emptiest."""
    names = [each.name for each in configs]
    given: Mapping[str, str | int] = (
        dict.fromkeys(names, sharding) if isinstance(sharding, str) else sharding
    )
    for name, way in given.items():
        if name not in names:
            raise Error(f"'sharding' names '{name}', which is no table")
        if way not in ("table", "row", *range(processes)):
            raise Error(
                f"the sharding of '{name}' must be 'table', 'row' or a process below {processes}, "
                f"but is {way!r:.60}"
            )
    size = {c.name: c.num_embeddings * c.embedding_dim * c.dtype.itemsize for c in configs}
    owners: dict[str, int] = {name: way for name, way in given.items() if isinstance(way, int)}
    loads = [sum(size[n] for n, own in owners.items() if own == rank) for rank in range(processes)]
    for name in sorted(names, key=lambda name: -size[name]):
        if given.get(name, "table") == "table":
            owners[name] = loads.index(min(loads))
            loads[owners[name]] += size[name]
    return [owners.get(name) for name in names]


class RowShard(Table):
    """In a `state_dict` it is a `DTensor`, which the checkpoint library can cut anew."""

    def __init__(self, config: TableConfig, optimizer: str, device: Any, group: Any) -> None:
        height = config.num_embeddings
        most = rows_in_shard(height, dist.get_world_size(group))
        first = min(dist.get_rank(group) * most, height)
        super().__init__(config, optimizer, device, min(most, height - first))
        self.first_row, self.group = first, group

    def as_saved(self, own: Tensor) -> Tensor:
        # It takes a second to import.
        from torch.distributed.tensor import DeviceMesh, DTensor, Shard

        group = dist.group.WORLD if self.group is None else self.group
        mesh = DeviceMesh.from_group(group, own.device.type)
        whole = torch.empty(self.config.num_embeddings, *own.shape[1:], device="meta")
        return DTensor.from_local(own, mesh, [Shard(0)], shape=whole.shape, stride=whole.stride())

    def own_part(self, saved: Any) -> Tensor:
        if hasattr(saved, "to_local"):
            local: Tensor = saved.to_local()
            return local
        part: Tensor = saved[self.first_row : self.first_row + len(self.weight)]
        return part


class ShardedEmbeddingBagCollection(FusedTables):
    """`EmbeddingBagCollection` over a process group. Each process passes its own samples, and gets
    their pooled features. All must make each call, forward and backward.

    `sharding` is `table`, `row`, or for each name one of these or the rank of an owner. With
    `average_gradients`, a step takes the mean over the processes, as the dense layers do.
    """

    _like: Tensor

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
        super().__init__(tables, optimizer, lr, eps, weight_decay, decoupled, bad_ids)
        if not dist.is_initialized():
            raise Error("call torch.distributed.init_process_group before sharding tables")
        self.average_gradients = average_gradients
        owners = plan_owners(self.configs, sharding, dist.get_world_size(process_group))
        self.owners = {each.name: owner for each, owner in zip(self.configs, owners, strict=True)}
        self._router = router = Router(self.configs, owners, process_group)
        self._are_means = [c.pooling == "mean" for c in self.configs for _ in c.features]
        # It follows `to`, also on a process that has no table.
        has_doubles = any(each.dtype == torch.float64 for each in self.configs)
        dtype = torch.float64 if has_doubles else torch.float32
        self.register_buffer("_like", torch.empty(0, dtype=dtype, device=device), persistent=False)

        own = [
            RowShard(each, optimizer, "meta", process_group)
            if owner is None
            else Table(each, optimizer, "meta")
            for each, owner in zip(self.configs, owners, strict=True)
            if owner in (None, router.rank)
        ]
        # Processes with one seed get different rows, and leave PyTorch's generator in one state.
        seed = int(torch.randint(2**62, (), device="cpu")) + router.rank
        place = self._like.device
        generator = None if place.type == "meta" else torch.Generator(place).manual_seed(seed)
        for table in own:
            table.to_empty(device=place).reset_parameters(generator)
        # A mean is taken once the parts of its bag have come back.
        self.hold(own, ["sum"] * len(own))

    def step(self, batch: Batch, grad: Tensor) -> None:
        super().step(batch, grad / self._router.size if self.average_gradients else grad)

    def _read_on_all(self, *inputs: Any) -> Batch:
        try:
            batch = self.read_batch(*inputs)
            if batch.weights is not None and any(self._are_means):
                raise Error("expects mode sum with 'per_sample_weights', but got mean")
        except Error as error:
            raise self._router.share_failure(str(error), self._like.device) from None
        return batch

    def _pool_own(self, routed: Routed, dtype: torch.dtype) -> Tensor:
        """Flat. With no table it is empty, but still leads autograd back to the weights."""
        batch = routed.local
        if not self._tables:
            return self._like.to(dtype) if batch.weights is None else batch.weights
        if batch.weights is not None and all(t.weight.dtype != dtype for t in self._tables):
            batch = batch._replace(weights=batch.weights.float())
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
        router, dtype = self._router, wide_type(self._like.dtype)
        batch = self._read_on_all(ids, offsets, per_sample_weights)
        routed = router.route(batch, dtype, self.bad_ids == "skip", self._like.device)
        widths = [sum(compress(self.feature_widths, holds)) for holds in router.holds]
        sent = [count * widths[router.rank] for count in routed.samples]
        received = [routed.samples[router.rank] * width for width in widths]
        own = self._pool_own(routed, dtype)
        parts = AllToAll.apply(own, sent, received, router.group, self.make_anchor())
        return self._assemble(parts.split(received), routed.members)
