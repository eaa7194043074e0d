"""When the backend runs a product faster than PyTorch does.

A weight may change between calls, so each call packs its matrices again. That pays from a few
rows on.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import sympy
import torch
from torch.fx import Node

from ._steps import aten, example_of, named_arguments
from ._translation import symbol_of

_LEAST_ROWS = 4


def _factors(op: Node) -> list[Node]:
    given = [
        each
        for each in named_arguments(op.target, op.args, op.kwargs).values()
        if isinstance(each, Node)
    ]
    return given[1:3] if op.target in (aten.addmm.default, aten.baddbmm.default) else given[:2]


def _has_dense_rows(tensor: torch.Tensor) -> bool:
    return bool(tensor.dim() > 0 and symbol_of(tensor.stride(-1)) == 1)


def find_needs(op: Node, is_transposed_here: Callable[[Node], bool]) -> Any:
    """What its sizes must meet for Sluice to be faster, as a SymPy condition."""
    left, right = _factors(op)
    first, second = example_of(left), example_of(right)
    if not first.is_cpu or first.dtype != torch.float32 or not _has_dense_rows(first):
        return sympy.false
    if not (_has_dense_rows(second) or is_transposed_here(right)):
        return sympy.false
    shape = [sympy.sympify(symbol_of(each)) for each in first.shape]
    rows = sympy.Mul(*(shape[-2:-1] if second.dim() > 2 else shape[:-1]))
    return rows >= _LEAST_ROWS


def as_function(needs: Any, symbols: Sequence[Any]) -> Callable[..., bool]:
    """It takes the values of the symbols."""
    return functools.lru_cache(1024)(
        lambda *sizes: bool(needs.subs(zip(symbols, sizes, strict=True)))
    )
