"""Brings the pooled features of each process's samples back to it."""

import functools
from collections.abc import Sequence
from itertools import groupby
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ._processes import Processes


class Span(NamedTuple):
    """Neighbouring features that the same processes hold."""

    columns: slice
    holders: dict[int, slice]
    """Its columns among those that each has pooled."""


class Assembly:
    def __init__(
        self, widths: Sequence[int], held: Sequence[Sequence[int]], processes: Processes
    ) -> None:
        """`held` lists the features of each process."""
        self._processes, self._widths = processes, [0] * processes.size
        self._spans: list[Span] = []
        sets, start = [set(each) for each in held], 0
        holders = [[r for r, own in enumerate(sets) if k in own] for k in range(len(widths))]
        for ranks, features in groupby(range(len(widths)), holders.__getitem__):
            width = sum(widths[number] for number in features)
            places = {r: slice(self._widths[r], self._widths[r] + width) for r in ranks}
            self._spans.append(Span(slice(start, start := start + width), places))
            for rank in ranks:
                self._widths[rank] += width

    def _sizes(self, samples: Sequence[int]) -> tuple[list[int], list[int]]:
        """What this process has pooled for each, and what each has pooled for it."""
        rank = self._processes.rank
        return [n * self._widths[rank] for n in samples], [samples[rank] * w for w in self._widths]

    def _parts(self, flat: Tensor, samples: Sequence[int]) -> list[Tensor]:
        own, parts = samples[self._processes.rank], flat.split(self._sizes(samples)[1])
        return [part.view(own, width) for part, width in zip(parts, self._widths, strict=True)]

    def gather(self, own: Tensor, samples: Sequence[int]) -> Tensor:
        """The parts of a bag are added in the order of their ranks."""
        parts = self._parts(self._processes.exchange(own, *self._sizes(samples)), samples)
        pieces = [[parts[r][:, at] for r, at in span.holders.items()] for span in self._spans]
        return torch.cat([functools.reduce(torch.add, each) for each in pieces], 1)

    def scatter(self, grad: Tensor, samples: Sequence[int]) -> Tensor:
        received, sent = self._sizes(samples)
        flat = grad.new_empty(sum(sent))
        # A gradient that is not finite must call the step off on every process.
        warning = 0 * grad.sum()
        for rank, part in enumerate(self._parts(flat, samples)):
            if part.numel():
                own = [grad[:, span.columns] for span in self._spans if rank in span.holders]
                torch.cat(own, 1, out=part)[0].add_(warning)
        return self._processes.exchange(flat, sent, received)


class Assemble(torch.autograd.Function):
    """`anchor` makes each process take part in the backward pass."""

    @staticmethod
    def forward(
        ctx: Any, own: Tensor, assembly: Assembly, samples: list[int], anchor: Tensor
    ) -> Tensor:
        ctx.assembly, ctx.samples, ctx.nothing = assembly, samples, anchor.detach()
        return assembly.gather(own, samples)

    @staticmethod
    @torch.compiler.disable
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return ctx.assembly.scatter(grad, ctx.samples), None, None, ctx.nothing
