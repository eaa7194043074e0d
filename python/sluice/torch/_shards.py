"""What one process holds of a sharded table, and how a checkpoint sees the whole."""

from typing import Any

import torch
from torch import Tensor

from ._processes import Processes
from ._tables import Table, TableConfig


def rows_in_shard(height: int, processes: int) -> int:
    """As `DTensor` cuts. The last shards are shorter, or empty."""
    return -(-height // processes)


class Shard(Table):
    """It starts with no memory. In a `state_dict` it is a `DTensor`."""

    def __init__(
        self, config: TableConfig, optimizer: str | None, processes: Processes, rows: range
    ) -> None:
        self.first_row, self.processes = rows.start, processes
        super().__init__(config, optimizer, "meta", len(rows))

    def reset_parameters(self, generator: torch.Generator | None = None) -> None:
        if not self.weight.is_meta:
            super().reset_parameters(generator or self.processes.own_generator(self.weight.device))

    def _whole_shape(self, own: Tensor) -> tuple[int, ...]:
        return self.config.num_embeddings, *own.shape[1:]

    def own_part(self, saved: Any) -> Tensor:
        if hasattr(saved, "to_local"):
            local: Tensor = saved.to_local()
            return local.view(-1, *saved.shape[1:])
        part: Tensor = saved[self.first_row : self.first_row + len(self.weight)]
        # A view would keep the whole table alive.
        return part if len(part) == len(saved) else part.clone()


class RowShard(Shard):
    def __init__(self, config: TableConfig, optimizer: str | None, processes: Processes) -> None:
        most = rows_in_shard(config.num_embeddings, processes.size)
        first = processes.rank * most
        super().__init__(config, optimizer, processes, range(config.num_embeddings)[first:][:most])

    def as_saved(self, own: Tensor) -> Tensor:
        # It takes a second to import.
        from ._distributed_tensors import cut_by_rows

        return cut_by_rows(own.detach(), self._whole_shape(own), self.processes)


class OwnedTable(Shard):
    """All of a table on its owner, and no rows on the other processes."""

    def __init__(
        self, config: TableConfig, optimizer: str | None, processes: Processes, owner: int
    ) -> None:
        self.owner = owner
        rows = range(config.num_embeddings if owner == processes.rank else 0)
        super().__init__(config, optimizer, processes, rows)

    def as_saved(self, own: Tensor) -> Tensor:
        from ._distributed_tensors import OwnedTensor

        return OwnedTensor.of(own.detach(), self._whole_shape(own), self.processes, self.owner)

    def _load_from_state_dict(
        self, state_dict: dict[str, Any], prefix: str, metadata: dict[str, Any], *rest: Any
    ) -> None:
        """The other processes need nothing, so each may load a file that it saved alone."""
        if self.owner == self.processes.rank:
            super()._load_from_state_dict(state_dict, prefix, metadata, *rest)
        elif metadata.get("assign_to_params_buffers") and f"{prefix}weight" in state_dict:
            self.to_empty(device=state_dict[f"{prefix}weight"].device)
