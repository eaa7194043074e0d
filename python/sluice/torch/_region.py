"""Runs a translated region, forward and backward."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from .._gradients import spread_gradients, tensors_of, with_tensors, without_tensors
from .._graph import Given, Graph
from .._native import Kernel
from ._modes import is_batched, is_transformed, save_tensors
from ._sparse import to_gradients


@dataclass(eq=False)
class Region:
    """Takes the graph's arguments, then whatever else `original` reads, and gives a tuple."""

    graph: Graph
    target: str
    original: torch.fx.GraphModule
    """The same in PyTorch's ops, for second derivatives, forward mode and `torch.func`."""
    differentiable: Collection[int]
    """The inputs that the result has a gradient for. With any, there is only one result."""
    needed: Collection[int]
    """The inputs whose values the gradients depend on."""
    copied: Collection[int]
    """Those of them that the model is free to change before the backward pass."""
    is_slow: Callable[[Sequence[Any]], bool] | None
    """Takes the inputs, and tells if PyTorch is faster at their open sizes."""
    _backward: dict[tuple[bool, ...], Kernel] = field(default_factory=dict)

    __name__ = "sluice_region"

    def __post_init__(self) -> None:
        self._forward = self.graph.compile(self.target)[self.graph.name]
        self._has_scalars = not all(isinstance(each, Given) for each in self.graph.arguments)

    def __call__(self, *inputs: Any) -> Any:
        if is_transformed() or (self.is_slow and self.is_slow(inputs)):
            return self.original.forward(*inputs)
        if not torch.is_grad_enabled():
            return self.run(self._forward, inputs)
        needs = tuple(n in self.differentiable and x.requires_grad for n, x in enumerate(inputs))
        if any(needs):
            kept = [self._for_autograd(n, x, needs[n]) for n, x in enumerate(inputs)]
            return (_WithGradients.apply(self, *kept),)
        return self.forward_only(inputs)

    def _for_autograd(self, number: int, value: Any, is_needed: bool) -> Any:
        if not isinstance(value, torch.Tensor):
            return value
        # An input that is only compared, say, must not get a gradient of zeros.
        value = value if is_needed or not value.requires_grad else value.detach()
        return value.clone() if number in self.copied or value.is_inference() else value

    def forward_only(self, inputs: Sequence[Any]) -> tuple[torch.Tensor, ...]:
        with torch.no_grad():
            return self.run(self._forward, inputs)

    def run(self, kernel: Kernel, inputs: Sequence[Any], *more: Any) -> tuple[torch.Tensor, ...]:
        own = inputs[: len(self.graph.arguments)]
        if self._has_scalars:
            own = [each % 2**64 if isinstance(each, int) else each for each in own]
        results = kernel.run((*own, *more))
        return results if isinstance(results, tuple) else (results,)

    def gradients(
        self, inputs: Sequence[Any], needs: tuple[bool, ...], grad: torch.Tensor
    ) -> Sequence[torch.Tensor | None]:
        if torch.is_grad_enabled() or is_transformed() or is_batched(grad):
            return self._original_gradients(inputs, needs, grad)
        if needs not in self._backward:
            wanted = [each for each, n in zip(self.graph.arguments, needs, strict=False) if n]
            (self._backward[needs],) = self.graph.compile(self.target, wanted).values()
        outputs = self.run(self._backward[needs], inputs, grad)
        return to_gradients(spread_gradients(outputs, needs), inputs)

    def _original_gradients(
        self, inputs: Sequence[Any], needs: Sequence[bool], grad: torch.Tensor
    ) -> list[torch.Tensor | None]:
        keeps_graph = torch.is_grad_enabled()
        with torch.enable_grad():
            # One input may have been made from another, and each must get only its own part.
            apart = [_own_node(x) if n else x for x, n in zip(inputs, needs, strict=True)]
            result = self.original.forward(*apart)
        wanted = [x for x, n in zip(apart, needs, strict=True) if n]
        found = iter(torch.autograd.grad(result, wanted, grad, create_graph=keeps_graph))
        return [next(found) if n else None for n in needs]


def _own_node(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.view_as(tensor) if tensor.requires_grad else tensor.detach().requires_grad_()


class _WithGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, region: Region, *inputs: Any) -> torch.Tensor:
        ctx.region, ctx.layout = region, without_tensors(inputs)
        numbers = (n for n, each in enumerate(inputs) if isinstance(each, torch.Tensor))
        save_tensors(ctx, tensors_of(inputs), [number in region.needed for number in numbers])
        return region.forward_only(inputs)[0]

    @staticmethod
    @torch.compiler.disable
    def backward(ctx: Any, grad: torch.Tensor) -> Sequence[torch.Tensor | None]:
        inputs = with_tensors(ctx.layout, ctx.saved_tensors)
        return None, *ctx.region.gradients(inputs, ctx.needs_input_grad[1:], grad)
