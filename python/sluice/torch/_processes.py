"""A process group of `torch.distributed`, and the exchanges within it."""

from collections.abc import Sequence
from typing import Any, Self

import torch
import torch.distributed as dist
from torch import Tensor

from .._native import Error, OutOfRangeError


class Processes:
    """Copies of a module share it."""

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

    def own_generator(self, device: torch.device) -> torch.Generator:
        """Processes with one seed get different rows, and leave PyTorch's generator alike."""
        seed = int(torch.randint(2**62, (), device="cpu"))
        return torch.Generator(device).manual_seed(seed + self.rank)

    def exchange(self, values: Tensor, sent: Sequence[int], received: Sequence[int]) -> Tensor:
        """Of a flat tensor, in parts of these sizes for each process."""
        result = values.new_empty(sum(received))
        dist.all_to_all_single(result, values.contiguous(), list(received), list(sent), self.group)
        return result

    def share_failure(self, error: Exception | None) -> Error:
        """The error of the first process that has one. All must call it."""
        kind = OutOfRangeError if isinstance(error, OutOfRangeError) else Error
        problems: list[Any] = [None] * self.size
        dist.all_gather_object(problems, error and (kind, str(error)), self.group)
        rank = next(rank for rank, each in enumerate(problems) if each is not None)
        kind, message = problems[rank]
        shared: Error = kind(f"on process {rank}: {message}")
        return shared


class Exchange(torch.autograd.Function):
    """`Processes.exchange`, with a gradient."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, processes: Processes, sent: list[int], received: list[int]
    ) -> Tensor:
        ctx.way_back = processes, received, sent
        return processes.exchange(values, sent, received)

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return Exchange.apply(grad, *ctx.way_back), None, None, None
