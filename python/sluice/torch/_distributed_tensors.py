"""Shards as `DTensor`s, which PyTorch's checkpoints can gather and cut anew."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor
from torch.distributed.tensor import DeviceMesh, DTensor, Replicate, Shard

from ._processes import Processes


def _spread(own: Tensor, shape: Sequence[int], mesh: DeviceMesh, placement: Any) -> DTensor:
    whole = torch.empty(shape, device="meta")
    return DTensor.from_local(own, mesh, [placement], shape=whole.shape, stride=whole.stride())


def _mesh_of(processes: Processes, device: torch.device) -> DeviceMesh:
    return DeviceMesh.from_group(processes.group or dist.group.WORLD, device.type)


def cut_by_rows(own: Tensor, shape: Sequence[int], processes: Processes) -> Tensor:
    return _spread(own, shape, _mesh_of(processes, own.device), Shard(0))


class OwnedTensor(DTensor):
    """Its mesh is one process. A plain `DTensor` of that kind would be gathered only there."""

    _processes: Processes
    _owner: int

    @classmethod
    def of(cls, own: Tensor, shape: Sequence[int], processes: Processes, owner: int) -> Self:
        rank = dist.get_global_rank(processes.group or dist.group.WORLD, owner)
        mesh = DeviceMesh(own.device.type, [rank], _init_backend=False)
        made = cls(own, _spread(own, shape, mesh, Replicate())._spec, requires_grad=False)
        made._processes, made._owner = processes, owner
        return made

    def redistribute(self, device_mesh: Any = None, placements: Any = None, **options: Any) -> Any:
        """All processes of the collection must call it, and get the tensor from its owner."""
        processes, own = self._processes, self.to_local()
        whole = own if processes.rank == self._owner else own.new_empty(self.shape)
        dist.broadcast(whole, group=processes.group, group_src=self._owner)
        everywhere = _spread(whole, self.shape, _mesh_of(processes, own.device), Replicate())
        return everywhere.redistribute(placements=placements, **options)

    def __deepcopy__(self, memo: Any) -> Self:
        return self.of(self.to_local().clone(), self.shape, self._processes, self._owner)

    def __reduce_ex__(self, protocol: Any) -> Any:
        """A file that one process saves has what that process holds."""
        return self.to_local().__reduce_ex__(protocol)
