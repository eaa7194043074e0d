"""Under autocast an activation arrives in half precision, while the tables stay as they are."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import torch

from .._gradients import tensors_of
from ._precision import HALVES, pooled_type

P = ParamSpec("P")
R = TypeVar("R")

Arguments = Mapping[str, Any]


def _like_weight(given: Arguments) -> torch.dtype | None:
    dtype = getattr(given.get("weight"), "dtype", None)
    # A packed table stands for floats.
    return torch.float32 if dtype == torch.uint8 else dtype


def _like_pooled(given: Arguments) -> torch.dtype:
    return pooled_type(tensors_of([given.get("tables")]))


def _single(given: Arguments) -> torch.dtype:
    return torch.float32


_CONVERTED: dict[str, tuple[str, Callable[[Arguments], torch.dtype | None]]] = {
    "embedding_bag": ("per_sample_weights", _like_weight),
    "embedding_bag_collection": ("per_sample_weights", _like_pooled),
    "hsigmoid_loss": ("input", _like_weight),
    "matrix_rank": ("input", _single),
}
"""By function, the argument to convert and what gives its new type."""


def with_autocast(function: Callable[P, R]) -> Callable[P, R]:
    """Converts that argument, if autocast is on for its device and it is of a half type."""
    if function.__name__ not in _CONVERTED:
        return function
    name, choose_type = _CONVERTED[function.__name__]
    names = list(inspect.signature(function).parameters)
    position = names.index(name)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        value: Any = args[position] if position < len(args) else kwargs.get(name)
        is_half = isinstance(value, torch.Tensor) and value.dtype in HALVES
        if is_half and not value.is_meta and torch.is_autocast_enabled(value.device.type):
            value = value.to(choose_type(dict(zip(names, args, strict=False)) | kwargs))
            if position < len(args):
                args = (*args[:position], value, *args[position + 1 :])
            else:
                kwargs[name] = value
        return function(*args, **kwargs)

    return call
