"""Under autocast an activation arrives in half precision, while the tables stay as they are."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ParamSpec, TypeVar

import torch

from .._gradients import tensors_of

P = ParamSpec("P")
R = TypeVar("R")

Arguments = Mapping[str, Any]
_HALVES = (torch.float16, torch.bfloat16)


def like_weight(given: Arguments) -> torch.dtype | None:
    dtype = getattr(given.get("weight"), "dtype", None)
    # A packed table stands for floats.
    return torch.float32 if dtype == torch.uint8 else dtype


def like_pooled(given: Arguments) -> torch.dtype:
    has_doubles = any(each.dtype == torch.float64 for each in tensors_of([given.get("tables")]))
    return torch.float64 if has_doubles else torch.float32


def single(given: Arguments) -> torch.dtype:
    return torch.float32


def with_autocast(
    function: Callable[P, R], name: str, choose_type: Callable[[Arguments], torch.dtype | None]
) -> Callable[P, R]:
    """Converts the argument `name`, if autocast is on for its device and it is of a half type."""
    names = list(inspect.signature(function).parameters)
    position = names.index(name)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        value = args[position] if position < len(args) else kwargs.get(name)
        is_half = isinstance(value, torch.Tensor) and value.dtype in _HALVES
        if is_half and not value.is_meta and torch.is_autocast_enabled(value.device.type):
            value = value.to(choose_type(dict(zip(names, args, strict=False)) | kwargs))
            if position < len(args):
                args = (*args[:position], value, *args[position + 1 :])
            else:
                kwargs[name] = value
        return function(*args, **kwargs)

    return call
