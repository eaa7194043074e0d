"""Makes a region of some nodes of Dynamo's."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.utils._sympy.functions import FloorDiv

from .._graph.graph import Graph, Value
from .._graph.shapes import with_shape
from .._graph.sizes import Extent, Size
from .._native import Error
from .._tracing import items_of
from .._types import INDEX, dtype_named
from ._lowerings import LOWERINGS, UNLIKE_THEIR_NAMESAKES, Wanted
from ._nodes import example_of, functional_name, is_tensor, name_of
from ._region import Region


def symbol_of(extent: Any) -> Any:
    """A number, or the SymPy expression of an open extent."""
    expression = extent.node.expr if isinstance(extent, torch.SymInt) else extent
    return int(expression) if getattr(expression, "is_Integer", True) else expression


class Translation:
    """Raises `Error` with the reason if a node is not covered."""

    def __init__(self, nodes: Sequence[Node], symbols: Mapping[Any, Node]) -> None:
        """`symbols` has the graph's arguments that are open extents."""
        self.graph = Graph("region")
        self.inputs: list[Node] = []
        """One for each of the graph's arguments."""
        self.values: dict[Node, Value] = {}
        self._symbols = symbols
        self._sizes: dict[Any, Extent] = {}
        for node in nodes:
            self.values[node] = self._lower(node)

    def _lower(self, node: Node) -> Value:
        lowering = LOWERINGS.get(functional_name(node))
        if lowering is None or node.target in UNLIKE_THEIR_NAMESAKES:
            raise Error("Sluice has no such op")
        self._check_operands(node)
        args = list(node.args)
        if node.op == "call_method" and name_of(node) == "where" and len(args) > 1:
            args[:2] = args[1], args[0]
        try:
            bound = inspect.signature(lowering).bind(None, *args, **node.kwargs)
            for name, given in bound.arguments.items():
                # These catch what a lowering does not read.
                if name not in ("args", "kwargs"):
                    self._add_arguments(name, given)
        except TypeError:
            self._add_arguments("input", [*args, *node.kwargs.values()])
        example = example_of(node)
        wanted = Wanted(
            self.graph, dtype_named(example.dtype), tuple(map(self._extent, example.shape))
        )
        args, kwargs = torch.fx.map_arg((args, dict(node.kwargs)), self._operand)
        try:
            value = lowering(wanted, *args, **kwargs)
        except (AttributeError, IndexError, TypeError):
            raise Error("these arguments are not covered") from None
        if value.dtype != wanted.dtype or value.rank != len(wanted.shape):
            raise Error(f"its result is {example.dtype} of rank {example.dim()}")
        return with_shape(value, wanted.shape)

    @staticmethod
    def _check_operands(node: Node) -> None:
        if "out" in node.kwargs:
            raise Error("it writes to 'out'")
        operands = [
            each for each in node.all_input_nodes if isinstance(example_of(each), torch.Tensor)
        ]
        if not all(map(is_tensor, [node, *operands])):
            raise Error("its result and operands are not all plain dense tensors")
        devices = {example_of(each).device for each in [node, *operands]}
        if len(devices) > 1 or devices.pop().type not in ("cpu", "cuda"):
            raise Error("its tensors are not all on the CPU or on one GPU")

    def _add_arguments(self, name: str, given: Any) -> None:
        for node in items_of([given]):
            if not isinstance(node, Node) or node in self.values or not is_tensor(node):
                continue
            example = example_of(node)
            extents = [symbol_of(each) for each in example.shape]
            known = [each if isinstance(each, int) else self._sizes.get(each) for each in extents]
            value = self.graph.argument(name, dtype_named(example.dtype), known)
            for symbol, extent in zip(extents, value.shape, strict=True):
                self._sizes.setdefault(symbol, extent)
            value.shape = tuple(self._sizes[symbol] for symbol in extents)
            self.values[node] = value
            self.inputs.append(node)

    def _operand(self, node: Node) -> Any:
        example = example_of(node)
        if isinstance(example, torch.SymFloat) and example.node.has_hint():
            # Dynamo then guards on the value.
            return float(example)
        if isinstance(example, torch.SymInt):
            with contextlib.suppress(Error):
                return self._extent(example)
        return example if type(example) in (bool, int, float) else self.values.get(node, node)

    def _extent(self, extent: Any) -> Extent:
        symbol = symbol_of(extent)
        if isinstance(symbol, int):
            return symbol
        if symbol in self._sizes:
            return self._sizes[symbol]
        if symbol in self._symbols:
            self.inputs.append(self._symbols[symbol])
            scalar = self.graph.scalar_argument(str(symbol), INDEX)
            return self._sizes.setdefault(symbol, Size([("value", scalar)]))
        if symbol.is_Pow and symbol.exp.is_Integer and symbol.exp > 0:
            return functools.reduce(operator.mul, [self._extent(symbol.base)] * int(symbol.exp))
        if symbol.is_Add or symbol.is_Mul or isinstance(symbol, FloorDiv):
            op = (
                operator.add
                if symbol.is_Add
                else operator.mul
                if symbol.is_Mul
                else operator.floordiv
            )
            return functools.reduce(op, map(self._extent, symbol.args))
        raise Error(f"the extent {symbol} is not covered")


def _extract(nodes: Sequence[Node], inputs: Sequence[Node], results: Sequence[Node]) -> GraphModule:
    graph = torch.fx.Graph()
    copies = {node: graph.placeholder(f"input{number}") for number, node in enumerate(inputs)}
    for node in nodes:
        copies[node] = graph.node_copy(node, copies.__getitem__)
    graph.output(tuple(copies[node] for node in results))
    return GraphModule(torch.nn.Module(), graph)


def build_region(
    nodes: Sequence[Node],
    results: Sequence[Node],
    symbols: Mapping[Any, Node],
    is_overwritten: Callable[[Node], bool],
) -> tuple[Region, list[Node]]:
    """Compiles the nodes, and gives the region with what to call it on."""
    if not results:
        raise Error("nothing uses its result")
    translation = Translation(nodes, symbols)
    read = translation.inputs
    if not any(map(is_tensor, read)):
        raise Error("it reads no tensor")
    for node in results:
        translation.graph.add_result("result", translation.values[node])
    others = (each for node in nodes for each in node.all_input_nodes if each not in nodes)
    inputs = list(dict.fromkeys([*read, *others]))

    reached = {node for node in results if example_of(node).requires_grad}
    for node in reversed(nodes):
        if node in reached:
            operands = filter(is_tensor, node.all_input_nodes)
            reached.update(each for each in operands if example_of(each).requires_grad)
    region = Region(
        translation.graph,
        example_of(results[0]).device.type,
        _extract(nodes, inputs, results),
        differentiable={number for number, node in enumerate(read) if node in reached},
        overwritten={
            n for n, node in enumerate(inputs) if is_tensor(node) and is_overwritten(node)
        },
    )
    return region, inputs
