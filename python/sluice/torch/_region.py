"""Runs a translated region, forward and backward."""

from collections.abc import Collection, Sequence
from typing import Any

import torch

from .._gradients import spread_gradients, tensors_of, with_tensors, without_tensors
from .._graph.graph import Graph
from .._native import Kernel
from ._sparse import to_gradients


class Region:
    """A function of the graph's arguments that gives a tuple of its results."""

    __name__ = "sluice_region"

    def __init__(self, graph: Graph, target: str, has_gradients: bool) -> None:
        self.graph, self._target, self._has_gradients = graph, target, has_gradients
        self.kernel = graph.compile(target)[graph.name]
        self.overwritten: Collection[int] = ()
        """The inputs that the model changes later. The backward function needs copies of them."""
        self._scalars = [n for n, each in enumerate(graph.arguments) if each.is_scalar]
        self._backward: dict[tuple[bool, ...], tuple[Kernel, list[int]]] = {}

    def __call__(self, *inputs: Any) -> tuple[torch.Tensor, ...]:
        if self._scalars:
            inputs = tuple(each % 2**64 if isinstance(each, int) else each for each in inputs)
        if not torch.is_grad_enabled():
            return self.run(inputs)
        if self._has_gradients:
            results: tuple[torch.Tensor, ...] = _WithGradients.apply(self, *inputs)
            return results
        with torch.no_grad():
            return self.run(inputs)

    def run(self, inputs: tuple[Any, ...]) -> tuple[torch.Tensor, ...]:
        results = self.kernel.run(inputs)
        return results if isinstance(results, tuple) else (results,)

    def backward(self, needs: tuple[bool, ...]) -> tuple[Kernel, list[int]]:
        """The function for these inputs' gradients, and the results whose gradients it takes."""
        if needs not in self._backward:
            names = [each.name for each, n in zip(self.graph.arguments, needs, strict=True) if n]
            (kernel,) = self.graph.compile(self._target, names).values()
            incoming = {each[0] for each in kernel.arguments[len(needs) : kernel.num_inputs]}
            taken = [n for n, name in enumerate(self.graph.results) if f"{name}_grad" in incoming]
            self._backward[needs] = kernel, taken
        return self._backward[needs]


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, region: Region, *inputs: Any) -> tuple[torch.Tensor, ...]:
        results = region.run(inputs)
        ctx.needs = ctx.needs_input_grad[1:]
        if not any(ctx.needs):
            return results
        ctx.kernel, ctx.taken = region.backward(ctx.needs)
        ctx.mark_non_differentiable(*(x for n, x in enumerate(results) if n not in ctx.taken))
        ctx.layout = without_tensors(inputs)
        kept = [x.clone() if n in region.overwritten else x for n, x in enumerate(inputs)]
        ctx.save_for_backward(*tensors_of(kept))
        return results

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, *grads: torch.Tensor) -> Sequence[torch.Tensor | None]:
        inputs = with_tensors(ctx.layout, ctx.saved_tensors)
        outputs = ctx.kernel.run((*inputs, *(grads[number] for number in ctx.taken)))
        outputs = outputs if isinstance(outputs, tuple) else (outputs,)
        return None, *to_gradients(spread_gradients(outputs, ctx.needs), inputs)
