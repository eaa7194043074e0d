"""Extents that are known only at launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from math import prod

Term = tuple[Hashable, ...]
"""An `arith` op and its two sizes; `dim`, a tensor and an axis; or `value` and a scalar."""


class Size:
    """A number times some terms. Products stay in this form, so that a reshape can cancel them."""

    def __init__(self, terms: Iterable[Term], factor: int = 1) -> None:
        self.terms = tuple(sorted(terms, key=repr))
        self.factor = factor

    def __repr__(self) -> str:
        return f"{self.factor}*{self.terms}"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and _parts(self) == _parts(other)

    def __hash__(self) -> int:
        return hash(_parts(self))

    def __mul__(self, other: Extent) -> Extent:
        terms, factor = _parts(other)
        return _product(self.terms + terms, self.factor * factor)

    def __add__(self, other: Extent) -> Extent:
        terms, factor = _parts(other)
        if factor == 0 or terms == self.terms:
            return _product(self.terms, self.factor + factor)
        return Size([("addi", self, other)])

    __rmul__, __radd__ = __mul__, __add__

    def __neg__(self) -> Extent:
        return self * -1

    def __sub__(self, other: Extent) -> Extent:
        return self + -other

    def __rsub__(self, other: Extent) -> Extent:
        return -self + other

    def __floordiv__(self, other: Extent) -> Extent:
        return _quotient(self, other)

    def __rfloordiv__(self, other: Extent) -> Extent:
        return _quotient(other, self)


Extent = int | Size
Shape = tuple[Extent, ...]


def _parts(extent: Extent) -> tuple[tuple[Term, ...], int]:
    return (extent.terms, extent.factor) if isinstance(extent, Size) else ((), extent)


def _product(terms: tuple[Term, ...], factor: int) -> Extent:
    return Size(terms, factor) if terms and factor else factor


def _quotient(dividend: Extent, divisor: Extent) -> Extent:
    (above, factor), (below, by) = _parts(dividend), _parts(divisor)
    if by and factor % by == 0 and Counter(below) <= Counter(above):
        return _product(tuple((Counter(above) - Counter(below)).elements()), factor // by)
    return Size([("floordivsi", dividend, divisor)])


def product(extents: Iterable[Extent]) -> Extent:
    return prod(extents)  # type: ignore[arg-type]


def smaller(first: Extent, second: Extent) -> Extent:
    if isinstance(first, int) and isinstance(second, int):
        return min(first, second)
    return first if first == second else Size([("minsi", first, second)])


def larger(first: Extent, second: Extent) -> Extent:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    return first if first == second else Size([("maxsi", first, second)])
