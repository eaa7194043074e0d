"""Which process holds the row of each id, and the exchange that takes the ids there."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import torch
import torch.distributed as dist
from torch import Tensor

from .._native import Error, OutOfRangeError
from ._batches import Batch, join_samples
from ._tables import TableConfig


def rows_in_shard(height: int, processes: int) -> int:
    """As `DTensor` cuts. The last shards are shorter, or empty."""
    return -(-height // processes)


class Processes:
    """A process group, which copies of a module share."""

    def __init__(self, group: Any) -> None:
        if not dist.is_initialized():
            raise Error("call torch.distributed.init_process_group before sharding tables")
        self.group, self.size, self.rank = group, dist.get_world_size(group), dist.get_rank(group)
        if self.rank < 0:
            raise Error("this process is not in 'process_group'")

    def __deepcopy__(self, memo: Any) -> Self:
        return self

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(vars(Processes(state["group"])))
        if (self.rank, self.size) != (state["rank"], state["size"]):
            raise Error("a pickled module has one process's rows; use torch.distributed.checkpoint")


class AllToAll(torch.autograd.Function):
    """Of a flat tensor. `anchor` makes each process take part in the backward pass."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, sent: list[int], received: list[int], group: Any, anchor: Any
    ) -> Tensor:
        ctx.way_back = received, sent, group, None
        ctx.nothing = None if anchor is None else anchor.detach()
        result = values.new_empty(sum(received))
        dist.all_to_all_single(result, values.contiguous(), received, sent, group)
        return result

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return AllToAll.apply(grad, *ctx.way_back), None, None, None, ctx.nothing


class Routed(NamedTuple):
    local: Batch
    """For this process's features, with the samples of all processes in turn."""
    samples: list[int]
    """Of each process."""
    members: Tensor
    """`[features, own samples]`: the ids of each bag that are in their table."""


class Router:
    def __init__(
        self, configs: Sequence[TableConfig], owners: Sequence[int | None], processes: Processes
    ) -> None:
        """A table without an owner is cut by rows."""
        self.processes, self.size, self.rank = processes, processes.size, processes.rank
        features = [(c, o) for c, o in zip(configs, owners, strict=True) for _ in c.features]
        self._names = [config.name for config, _ in features]
        self.holds = [[owner in (None, rank) for _, owner in features] for rank in range(self.size)]
        # For each feature: its height, the rows of a shard, and the process with the first.
        self._layout = [
            (
                c.num_embeddings,
                rows_in_shard(c.num_embeddings, self.size if o is None else 1),
                o or 0,
            )
            for c, o in features
        ]

    def _exchange(self, values: Tensor, sent: list[int], received: list[int]) -> Tensor:
        result: Tensor = AllToAll.apply(values, sent, received, self.processes.group, None)
        return result

    def _check_layout(self, batch: Batch) -> None:
        ids, offsets, weights = batch
        for name, each in (("ids", ids), ("offsets", offsets)):
            if each.dim() != 1 or each.dtype not in (torch.int32, torch.int64):
                raise Error(f"'{name}' must be a vector of int32 or int64")
        if weights is not None and (weights.shape != ids.shape or not weights.is_floating_point()):
            raise Error("'per_sample_weights' must be floats, in the shape of 'ids'")
        if len(offsets) == 0 or (len(offsets) - 1) % len(self._names):
            raise Error(
                f"'offsets' has {len(offsets)} entries, but needs {len(self._names)} for each "
                "sample and the last offset"
            )
        if offsets[0] != 0 or offsets[-1] != len(ids) or (offsets[1:] < offsets[:-1]).any():
            raise OutOfRangeError(
                f"'offsets' must rise from 0 to the size of 'ids', which is {len(ids)}"
            )

    def _address(self, batch: Batch, skips: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The process and the row there of each id, then its bag and whether it is in its table."""
        ids, lengths = batch.ids.long(), batch.offsets.long().diff()
        bags = torch.repeat_interleave(lengths, output_size=len(ids))
        features = bags // max(len(lengths) // len(self._names), 1)
        heights, shard_rows, first_owners = ids.new_tensor(self._layout)[features].unbind(1)
        is_good = (ids >= 0) & (ids < heights)
        if not skips and not is_good.all():
            at = int((~is_good).nonzero()[0])
            raise OutOfRangeError(
                f"ids[{at}] is {int(ids[at])}, but '{self._names[int(features[at])]}' has "
                f"{int(heights[at])} rows"
            )
        # A bad id goes to the first process of its table, which skips and counts it.
        shards = torch.where(is_good, ids // shard_rows, 0)
        return first_owners + shards, torch.where(is_good, ids % shard_rows, -1), bags, is_good

    def _agree(self, mine: Sequence[Sequence[int]], device: torch.device) -> list[list[int]]:
        """Sends each process its own row of numbers. Gives each column of what arrives."""
        sent = torch.tensor(mine, device=device)
        counts = [sent.shape[1]] * self.size
        columns: list[list[int]] = (
            self._exchange(sent.flatten(), counts, counts).view_as(sent).T.tolist()
        )
        return columns

    def share_failure(self, error: Exception | None, device: torch.device) -> Error:
        """Every process must raise, or the others would wait for ever."""
        problem = None
        if error is not None:
            self._agree([[-1, 0, 0]] * self.size, device)
            problem = OutOfRangeError if isinstance(error, OutOfRangeError) else Error, str(error)
        problems: list[Any] = [None] * self.size
        dist.all_gather_object(problems, problem, self.processes.group)
        rank = next(rank for rank, each in enumerate(problems) if each is not None)
        kind, message = problems[rank]
        shared: Error = kind(f"on process {rank}: {message}")
        return shared

    def route(self, batch: Batch, dtype: torch.dtype, skips: bool, device: torch.device) -> Routed:
        try:
            self._check_layout(batch)
            targets, rows, bags, is_good = self._address(batch, skips)
        except Exception as error:
            raise self.share_failure(error, device) from error
        num_bags, num_features = len(batch.offsets) - 1, len(self._names)
        own_samples = num_bags // num_features
        lengths = torch.bincount(targets * num_bags + bags, minlength=self.size * num_bags)
        lengths = lengths.view(self.size, num_features, own_samples)
        sent = lengths.sum((1, 2)).tolist()
        kind = 0 if batch.weights is None else 1 + _needs_gradient(batch.weights)
        samples, received, kinds = self._agree([[own_samples, n, kind] for n in sent], device)
        if min(samples) < 0:
            raise self.share_failure(None, device)
        if len(set(kinds)) > 1:
            raise Error("all processes must give weights, or none; and the same for their gradient")

        held = [sum(each) for each in self.holds]
        sizes = [held[self.rank] * count for count in samples]
        lengths = lengths[torch.tensor(self.holds, device=device)].flatten()
        lengths = self._exchange(lengths, [count * own_samples for count in held], sizes)
        parts = [
            x.view(held[self.rank], n) for x, n in zip(lengths.split(sizes), samples, strict=True)
        ]
        by_target = targets.argsort(stable=True)

        def send(values: Tensor) -> Tensor:
            return self._exchange(values[by_target], sent, received)

        weights = None if batch.weights is None else send(batch.weights.to(dtype))
        local = join_samples(parts, send(rows), weights)
        members = torch.bincount(bags[is_good], minlength=num_bags)
        return Routed(local, samples, members.view(num_features, own_samples))


def _needs_gradient(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())
