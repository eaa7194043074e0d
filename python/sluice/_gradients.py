"""What the front ends that have autograd share."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from ._native import Error
from ._tracing import Traced, items_of, map_items

_MOVES = (
    "block_diag",
    "dense_to_jagged_forward",
    "jagged_to_padded_dense",
    "pad",
    "tril",
    "triu",
    "zero_pad1d",
    "zero_pad2d",
    "zero_pad3d",
)

TENSOR = object()
"""Stands where a tensor was. Autograd wants to keep those itself."""


def _is_tensor(item: Any) -> bool:
    return hasattr(type(item), "__dlpack__")


def tensors_of(arguments: Iterable[Any]) -> list[Any]:
    return [item for item in items_of(arguments) if _is_tensor(item)]


def without_tensors(arguments: Iterable[Any]) -> list[Any]:
    return [map_items(lambda x: TENSOR if _is_tensor(x) else x, each) for each in arguments]


def with_tensors(layout: Iterable[Any], tensors: Iterable[Any]) -> list[Any]:
    rest = iter(tensors)
    return [map_items(lambda x: next(rest) if x is TENSOR else x, each) for each in layout]


class Invocation:
    """A call with its tensors taken out."""

    def __init__(self, tracer: Traced, args: Sequence[Any], kwargs: dict[str, Any]) -> None:
        if kwargs.get("out") is not None:
            raise Error(f"{tracer.name}: 'out' cannot be given when a tensor needs a gradient")
        self.name, self._tracer, self._keywords = tracer.name, tracer, list(kwargs)
        self._layout = without_tensors([*args, *kwargs.values()])

    def _fill(self, tensors: Sequence[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        values = with_tensors(self._layout, tensors)
        split = len(values) - len(self._keywords)
        return tuple(values[:split]), dict(zip(self._keywords, values[split:], strict=True))

    def by_name(self, tensors: Sequence[Any]) -> dict[str, Any]:
        """All arguments, with these in place of the tensors."""
        args, kwargs = self._fill(tensors)
        bound = self._tracer.signature.bind(*args, **kwargs)
        bound.apply_defaults()
        return bound.arguments

    def needs_values(self, are_floats: Sequence[bool]) -> list[bool]:
        """For each tensor, whether the gradients depend on more than its shape."""
        name = self.name
        is_lookup = name in ("embedding", "embedding_bag") and sum(are_floats) == 1
        if name == "embedding_bag_collection":
            is_lookup = self.by_name(are_floats)["per_sample_weights"] is None
        is_linear = name in _MOVES or (is_lookup and "max" not in self._layout)
        return [not (is_linear and is_float) for is_float in are_floats]

    def run(self, tensors: Sequence[Any]) -> Any:
        """Gradients must be off."""
        args, kwargs = self._fill(tensors)
        result = self._tracer.forward(args, kwargs)
        return self._tracer.refuse(args, kwargs) if result is NotImplemented else result

    def gradients(self, tensors: Sequence[Any], needs: Sequence[bool], grad: Any) -> list[Any]:
        """As `spread_gradients` gives them."""
        wanted = [number for number, is_needed in enumerate(needs) if is_needed]
        return spread_gradients(self._tracer.gradients(wanted, grad, *self._fill(tensors)), needs)


def spread_gradients(outputs: Sequence[Any], needs: Sequence[bool]) -> list[Any]:
    """Deals a backward function's outputs out: None, a tensor, or for a sparse gradient its rows
    and its values."""
    rest: Iterator[Any] = iter(outputs)

    def take() -> Any:
        first = next(rest)
        if not str(first.dtype).endswith("int64"):
            return first
        values, count = next(rest), int(next(rest))
        return first[:count], values[:count]

    return [take() if is_needed else None for is_needed in needs]
