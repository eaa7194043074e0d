"""Which process holds the row of each id, and the exchange that takes the ids there."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .._native import Error, OutOfRangeError
from ._batches import Batch, Features, join_samples, offsets_of
from ._processes import Exchange, Processes
from ._shards import rows_in_shard
from ._tables import TableConfig


class Routed(NamedTuple):
    local: Batch
    """For this process's features, with the samples of all processes in turn."""
    samples: list[int]
    """Of each process."""
    members: Tensor | None
    """`[features cut by rows, own samples]`: the ids of each bag that are in their table."""


class Router:
    def __init__(
        self, configs: Sequence[TableConfig], owners: Sequence[int | None], processes: Processes
    ) -> None:
        """A table without an owner is cut by rows."""
        self._processes = processes
        features = [(c, o) for c, o in zip(configs, owners, strict=True) for _ in c.features]
        self._configs = [config for config, _ in features]
        self.cut = [number for number, (_, owner) in enumerate(features) if owner is None]
        self.held = [
            [number for number, (_, owner) in enumerate(features) if owner in (None, rank)]
            for rank in range(processes.size)
        ]
        """For each process, the features of which it has rows."""
        # Half as many bytes to send.
        are_short = all(each.num_embeddings < 2**31 for each in configs)
        self._id_type = torch.int32 if are_short else torch.int64

    def _check_layout(self, batch: Batch) -> None:
        ids, offsets, weights = batch
        for name, each in (("ids", ids), ("offsets", offsets)):
            if each.dim() != 1 or each.dtype not in (torch.int32, torch.int64):
                raise Error(f"'{name}' must be a vector of int32 or int64")
        if weights is not None and (weights.shape != ids.shape or not weights.is_floating_point()):
            raise Error("'per_sample_weights' must be floats, in the shape of 'ids'")
        if len(offsets) == 0 or (len(offsets) - 1) % len(self._configs):
            raise Error(
                f"'offsets' has {len(offsets)} entries, but needs {len(self._configs)} for each "
                "sample and the last offset"
            )
        if offsets[0] != 0 or offsets[-1] != len(ids) or (offsets[1:] < offsets[:-1]).any():
            raise OutOfRangeError(
                f"'offsets' must rise from 0 to the size of 'ids', which is {len(ids)}"
            )

    def _check_ids(self, features: Features, skips: bool) -> Features:
        """A bad id that is skipped becomes -1."""
        filled = [number for number, ids in enumerate(features.ids) if len(ids)]
        ends = [end for number in filled for end in features.ids[number].aminmax()]
        found = torch.stack(ends).view(-1, 2).tolist() if ends else []
        checked = list(features.ids)
        for number, (least, most) in zip(filled, found, strict=True):
            config, ids = self._configs[number], checked[number]
            if least >= 0 and most < config.num_embeddings:
                continue
            is_bad = (ids < 0) | (ids.long() >= config.num_embeddings)
            if not skips:
                at, before = int(is_bad.nonzero()[0]), sum(map(len, checked[:number]))
                raise OutOfRangeError(
                    f"ids[{before + at}] is {int(ids[at])}, but '{config.name}' has "
                    f"{config.num_embeddings} rows"
                )
            checked[number] = ids.masked_fill(is_bad, -1)
        return features._replace(ids=checked)

    def _cut_by_rows(self, features: Features) -> tuple[list[Features], Tensor]:
        """What each process gets of the features in `cut`, and the `members`."""
        size, own = self._processes.size, features.pick(self.cut)
        shard_rows = [rows_in_shard(self._configs[k].num_embeddings, size) for k in self.cut]
        # A bad id goes to the first process, which skips and counts it.
        parts = [
            (ids, ids.div(most, rounding_mode="trunc").clamp_(min=0), most)
            for ids, most in zip((x.to(self._id_type) for x in own.ids), shard_rows, strict=True)
        ]
        rows = torch.cat([ids.sub(shards, alpha=most) for ids, shards, most in parts])
        targets = torch.cat([shards for _, shards, _ in parts])
        offsets = offsets_of(own.lengths)
        weights = torch.cat(list(own.weights)) if own.weights else None

        def select(is_kept: Tensor) -> Batch:
            places = is_kept.nonzero()[:, 0]
            kept = None if weights is None else weights.index_select(0, places)
            return Batch(rows.index_select(0, places), torch.searchsorted(places, offsets), kept)

        dealt = [Features.of(select(targets == rank), len(self.cut)) for rank in range(size)]
        skipped = torch.searchsorted((rows < 0).nonzero()[:, 0], offsets).diff()
        return dealt, own.lengths - skipped.view_as(own.lengths)

    def _deal(self, batch: Batch, skips: bool) -> tuple[list[Features], Tensor | None]:
        """What each process gets of the features that it holds, and the `members`."""
        self._check_layout(batch)
        features = self._check_ids(Features.of(batch, len(self._configs)), skips)
        if not self.cut:
            return [features.pick(held) for held in self.held], None
        parts, members = self._cut_by_rows(features)
        places = {number: len(self._configs) + at for at, number in enumerate(self.cut)}
        return [
            features.followed_by(part).pick([places.get(number, number) for number in held])
            for part, held in zip(parts, self.held, strict=True)
        ], members

    def _exchange_headers(self, headers: list[list[int]], device: torch.device) -> list[list[int]]:
        """Sends each process a few numbers, and one for each feature that it holds."""
        sent = torch.tensor([number for each in headers for number in each], device=device)
        own = len(headers[self._processes.rank])
        sizes = [len(each) for each in headers], [own] * len(headers)
        received: list[list[int]] = self._processes.exchange(sent, *sizes).view(-1, own).tolist()
        return received

    def route(self, read: Callable[[], Batch], skips: bool, device: torch.device) -> Routed:
        """If `read` or a check fails, every process raises, or the others would wait for ever."""
        processes = self._processes
        try:
            batch = read()
            dealt, members = self._deal(batch, skips)
        except Exception as error:
            self._exchange_headers([[-1] * (2 + len(held)) for held in self.held], device)
            raise processes.share_failure(error) from error
        kind = 0 if batch.weights is None else 1 + _needs_gradient(batch.weights)
        headers = self._exchange_headers(
            [[each.lengths.shape[1], kind, *map(len, each.ids)] for each in dealt], device
        )
        samples = [each[0] for each in headers]
        if min(samples) < 0:
            raise processes.share_failure(None)
        if any(each[1] != kind for each in headers):
            raise Error("all processes must give weights, or none; and the same for their gradient")
        return Routed(self._send(dealt, samples, [x[2:] for x in headers], batch), samples, members)

    def _send(
        self, dealt: Sequence[Features], samples: list[int], counts: list[list[int]], batch: Batch
    ) -> Batch:
        """`counts` are the ids that each process has for each feature of this one."""
        processes, held = self._processes, len(counts[0])
        sent_ids, received_ids = [sum(map(len, x.ids)) for x in dealt], list(map(sum, counts))
        sent = [each.lengths.numel() + ids for each, ids in zip(dealt, sent_ids, strict=True)]
        received = [held * n + ids for n, ids in zip(samples, received_ids, strict=True)]
        pieces = [
            x.to(self._id_type) for each in dealt for x in (each.lengths.flatten(), *each.ids)
        ]
        numbers = processes.exchange(torch.cat(pieces), sent, received)
        weights = None
        if batch.weights is not None:
            own = torch.cat([x for each in dealt for x in each.weights or ()])
            weights = Exchange.apply(own, processes, sent_ids, received_ids)
        if not held:
            return Batch(numbers, numbers, weights)
        parts = []
        for rank, message in enumerate(numbers.split(received)):
            lengths, *ids = message.split([held * samples[rank], *counts[rank]])
            of_rank = None if weights is None else weights.split(received_ids)[rank]
            own_weights = None if of_rank is None else of_rank.split(counts[rank])
            parts.append(Features(lengths.view(held, samples[rank]), ids, own_weights))
        return join_samples(parts)


def _needs_gradient(tensor: Tensor) -> bool:
    return bool(tensor.requires_grad and torch.is_grad_enabled())
