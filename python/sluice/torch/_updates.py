"""What the optimisers share with the step inside a backward pass."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from .._native import Error
from .._table_functions import seed_of_step
from .._types import real


def at_least_zero(name: str, value: Any) -> float:
    number = value.item() if isinstance(value, Tensor) else value
    if not real(name, number) >= 0:
        raise Error(f"'{name}' must be 0 or more, but is {number}")
    return float(number)


def as_scalar(number: float, beside: Tensor) -> Tensor:
    """A number that changes at every step would otherwise be traced anew each time."""
    return beside.new_full((), number, dtype=torch.float64)


def rounding_seeds(step: int, tables: Iterable[tuple[int, int]], beside: Tensor) -> Tensor:
    """`tables` has the number of each table, and the first of its rows that this process holds.

    The kernel adds each id to its table's seed, so the seeds are far apart.
    """
    seeds = [
        (seed_of_step(step) + number * 0x6A09E667F3BCC909) % 2**62 + first_row
        for number, first_row in tables
    ]
    return torch.tensor(seeds, device=beside.device)
