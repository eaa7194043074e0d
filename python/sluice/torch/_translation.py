"""Writes functional ATen ops as a graph."""

import functools
import operator
from collections.abc import Container, Mapping, Sequence
from typing import Any

import torch
from torch.fx import Node
from torch.fx.node import map_aggregate
from torch.utils._sympy.functions import FloorDiv, Max, Min, Mod, PythonMod
from torch.utils._sympy.symbol import SymT, symbol_is_type

from .._graph import Extent, Given, Graph
from .._native import Error
from .._tracing import items_of
from .._types import INDEX, dtype_named
from ._lowerings import FACTORIES, LOWERINGS, Lowering, Wanted
from ._steps import example_of, named_arguments

_PUBLIC_NAMES = {"self": "input", "indices": "input"}


def symbol_of(extent: Any) -> Any:
    """A number, or the SymPy expression of an open extent."""
    expression = extent.node.expr if isinstance(extent, torch.SymInt) else extent
    return int(expression) if getattr(expression, "is_Integer", True) else expression


def _is_tensor(item: Any) -> bool:
    return isinstance(item, Node) and isinstance(example_of(item), torch.Tensor)


def _first_result(node: Node) -> torch.Tensor:
    example = example_of(node)
    return example[0] if isinstance(example, list | tuple) else example


class Translation:
    """Raises `Error` with the reason if an op is not covered."""

    lowerings: Mapping[Any, Lowering] = LOWERINGS

    def __init__(self, ops: Sequence[Node], symbols: Container[Any]) -> None:
        """`symbols` are the open extents that the caller can pass as numbers."""
        self.graph = Graph("region")
        self.inputs: list[Any] = []
        """A node or a symbol for each of the graph's arguments."""
        self._values: dict[Node, Given] = {}
        self._symbols = symbols
        self._sizes: dict[Any, Extent] = {}
        for node in ops:
            self._values[node] = self._lower(node)

    def value_of(self, node: Node) -> Given:
        if node.target is operator.getitem and node.args[0] in self._values:
            if node.args[1] != 0:
                raise Error("only its first result is covered")
            node = node.args[0]
        return self._values[node]

    def _lower(self, node: Node) -> Given:
        if node.target not in self.lowerings:
            raise Error("Sluice has no such op")
        given, example = named_arguments(node.target, node.args, node.kwargs), _first_result(node)
        if given.get("pin_memory"):
            raise Error("its result is pinned")
        is_factory = node.target in FACTORIES
        operands = [] if is_factory else list(filter(_is_tensor, node.all_input_nodes))
        devices = {example.device, *(example_of(each).device for each in operands)}
        if len(devices) > 1 or devices.pop().type not in ("cpu", "cuda"):
            raise Error("its tensors are not all on the CPU or on one GPU")
        for name, argument in given.items():
            for item in items_of([argument]):
                if _is_tensor(item) and not is_factory:
                    self._add_argument(_PUBLIC_NAMES.get(name, name), item)

        def to_operand(item: Any) -> Any:
            return None if is_factory and _is_tensor(item) else self._operand(item)

        shape = tuple(map(self._extent, example.shape))
        wanted = Wanted(self.graph, dtype_named(example.dtype), shape, node)
        arguments = map_aggregate(tuple(given.values()), to_operand)
        try:
            value = self.lowerings[node.target](wanted, *arguments)
        except (AttributeError, IndexError, TypeError):
            raise Error("these arguments are not covered") from None
        return Given(self.graph.add("expect", value, wanted.dtype, shape), "", wanted.dtype, shape)

    def _add_argument(self, name: str, node: Node) -> None:
        if node in self._values or (
            node.target is operator.getitem and node.args[0] in self._values
        ):
            return
        example = example_of(node)
        extents = [symbol_of(each) for each in example.shape]
        known = [each if isinstance(each, int) else self._sizes.get(each) for each in extents]
        value = self.graph.argument(name, dtype_named(example.dtype), known)
        for axis, symbol in enumerate(extents):
            if not isinstance(symbol, int) and symbol not in self._sizes:
                self._sizes[symbol] = self.graph.add("extent", value, axis)
        self._values[node] = Given(value, value.name, value.dtype, map(self._extent, example.shape))
        self.inputs.append(node)

    def _operand(self, item: Any) -> Any:
        if isinstance(item, complex):
            raise Error("an argument is complex")
        if not isinstance(item, Node):
            return item
        if isinstance(example := example_of(item), torch.SymInt):
            return self._extent(example)
        if isinstance(example, torch.SymFloat) and example.node.has_hint():
            # Dynamo then guards on the value.
            return float(example)
        if not _is_tensor(item):
            raise Error("an argument depends on data")
        return self.value_of(item)

    def _extent(self, extent: Any) -> Extent:
        symbol = symbol_of(extent)
        if isinstance(symbol, int):
            return symbol
        if symbol in self._sizes:
            return self._sizes[symbol]
        if symbol in self._symbols:
            self.inputs.append(symbol)
            return self._sizes.setdefault(symbol, self.graph.scalar_argument(str(symbol), INDEX))
        if symbol.is_Pow and symbol.exp.is_Integer and symbol.exp > 0:
            return self._combine("multiply_extents", [symbol.base] * int(symbol.exp))
        if symbol.is_Add or symbol.is_Mul:
            return self._combine(
                "add_extents" if symbol.is_Add else "multiply_extents", symbol.args
            )
        if isinstance(symbol, FloorDiv):
            return self._combine("divide_extents", symbol.args)
        if isinstance(symbol, Min | Max):
            return self._combine(
                "smaller_extent" if isinstance(symbol, Min) else "larger_extent", symbol.args
            )
        if isinstance(symbol, Mod | PythonMod):
            return self._extent(symbol.args[0] - FloorDiv(*symbol.args) * symbol.args[1])
        if symbol.is_Symbol and symbol_is_type(symbol, SymT.UNBACKED_INT):
            raise Error("a size depends on data; give it as a number, or as that of an input")
        raise Error(f"the extent {symbol} is not covered")

    def _combine(self, kind: str, parts: Sequence[Any]) -> Extent:
        return functools.reduce(lambda x, y: self.graph.add(kind, x, y), map(self._extent, parts))
