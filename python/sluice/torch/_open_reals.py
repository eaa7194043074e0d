"""Real numbers that a module computes from open extents, such as `length ** -0.5`."""

import functools
from collections.abc import Callable
from typing import Any

from .._graph import Extent, Graph, Value
from .._native import Error
from .._types import F64

# By the name of SymPy's or PyTorch's class.
_FORMULAS = {"Add": "add", "Mul": "mul", "Max": "max", "Min": "min", "ToFloat": "add"}
_FORMULAS |= {"FloatTrueDiv": "div", "IntTrueDiv": "div", "FloatPow": "pow", "Pow": "pow"}


def real_of(graph: Graph, expression: Any, extent_of: Callable[[Any], Extent]) -> Value:
    """A tensor of rank 0."""
    if expression.is_number:
        return graph.add("full", F64, [], float(expression))
    kind = type(expression).__name__
    if kind not in _FORMULAS and expression.is_integer:
        return graph.add("full", F64, [], extent_of(expression))
    terms = [real_of(graph, each, extent_of) for each in expression.args]
    if kind.startswith("OpaqueUnaryFn_"):
        return graph.add(kind.removeprefix("OpaqueUnaryFn_"), F64, *terms)
    if kind not in _FORMULAS:
        raise Error(f"the number {expression} is not covered")
    return functools.reduce(lambda x, y: graph.add(_FORMULAS[kind], F64, x, y), terms)
