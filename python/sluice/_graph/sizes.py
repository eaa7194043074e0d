"""Extents that are known only at launch."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Iterable
from hashlib import sha256
from math import prod

Term = tuple[Hashable, ...]
"""An `arith` op and its two sizes; `dim`, a tensor and an axis; or `value` and a scalar."""


class Size:
    """A number times some terms. Products stay in this form, so that a reshape can cancel them."""

    def __init__(self, terms: Iterable[Term], factor: int = 1) -> None:
        self.terms = tuple(sorted(terms, key=_spell))
        self.factor = factor
        # Sizes share their parts, so a walk over one as a tree may take exponential time.
        self.digest = sha256(repr((factor, *map(_spell, self.terms))).encode()).hexdigest()

    def __repr__(self) -> str:
        return "?"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.digest == other.digest

    def __hash__(self) -> int:
        return hash(self.digest)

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


def _spell(term: Term) -> str:
    return " ".join(each.digest if isinstance(each, Size) else str(each) for each in term)


def _parts(extent: Extent) -> tuple[tuple[Term, ...], int]:
    return (extent.terms, extent.factor) if isinstance(extent, Size) else ((), extent)


def _product(terms: tuple[Term, ...], factor: int) -> Extent:
    return Size(terms, factor) if terms and factor else factor


def _quotient(dividend: Extent, divisor: Extent, op: str = "floordivsi") -> Extent:
    (above, factor), (below, by) = _parts(dividend), _parts(divisor)
    if by and factor % by == 0 and Counter(below) <= Counter(above):
        return _product(tuple((Counter(above) - Counter(below)).elements()), factor // by)
    return Size([(op, dividend, divisor)])


def truncated_quotient(dividend: Extent, divisor: Extent) -> Extent:
    if isinstance(dividend, int) and isinstance(divisor, int):
        return abs(dividend) // abs(divisor) * (1 if (dividend < 0) == (divisor < 0) else -1)
    return _quotient(dividend, divisor, "divsi")


def product(extents: Iterable[Extent]) -> Extent:
    return prod(extents)


def smaller(first: Extent, second: Extent) -> Extent:
    if isinstance(first, int) and isinstance(second, int):
        return min(first, second)
    return first if first == second else Size([("minsi", first, second)])


def larger(first: Extent, second: Extent) -> Extent:
    if isinstance(first, int) and isinstance(second, int):
        return max(first, second)
    return first if first == second else Size([("maxsi", first, second)])
