"""Translates a part of a model into a graph."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx

from .._graph.elementwise import full, stack_extents
from .._graph.graph import Graph, Value
from .._graph.shapes import reshape
from .._graph.sizes import product
from .._native import Error
from .._types import dtype_named
from ._folding import Array, Folder, NeedsFixedSizes
from ._model import DEFAULT_DOMAINS, Input, Part, to_dtype
from ._node import STRUCTURAL_INPUTS, TRANSLATIONS, Node
from ._ops import SUPPORTED_OPS

_READ_ONLY_SHAPES = ("Shape", "Size")
_CONSTANT_TYPES = {"value_float": np.float32, "value_int": np.int64}


def find_structural(part: Part) -> set[str]:
    """The tensors whose values shape the graph, and all that they are made from."""
    names: set[str] = set()
    for node in reversed(part.nodes):
        if node.op_type in _READ_ONLY_SHAPES:
            continue
        is_folded = not names.isdisjoint(node.output)
        numbers = STRUCTURAL_INPUTS.get(node.op_type, ())
        names.update(x for k, x in enumerate(node.input) if x and (is_folded or k in numbers))
    return names


class Importer:
    """Goes on past a node that it cannot translate, so that `problems` names them all."""

    def __init__(
        self, part: Part, name: str, inputs: Sequence[Input], values: Mapping[str, Array]
    ) -> None:
        """`values` has those of the structural inputs that are known."""
        self.part, self.graph, self.folder = part, Graph(name), Folder(part.opset)
        self.sources: list[str | Array] = []
        """For each argument of the graph, the name of an input, or a weight."""
        self.problems: list[str] = []
        self.postponed: list[str] = []
        """Problems that go away once the inputs are at hand."""
        self._structural = find_structural(part)
        self._arrays: dict[str, Array] = dict(values)
        self._values: dict[str, Value] = {}
        self._lost: set[str] = set()
        for each in inputs:
            if each.name not in values:
                self._attempt(f"the input '{each.name}'", [each.name], self._add_input, each)
        for node in part.nodes:
            self._visit(node)
        for output in part.outputs:
            if output not in self._lost:
                self._attempt(f"the output '{output}'", [], self._add_output, output)

    def raise_problems(self, *, postponed_too: bool = True) -> None:
        if lines := self.problems + self.postponed * postponed_too:
            count = "one thing" if len(lines) == 1 else f"{len(lines)} things"
            raise Error("\n  ".join([f"Sluice cannot translate {count} in the model:", *lines]))

    def array(self, name: str) -> Array | None:
        """None unless the tensor is known now."""
        if name not in self._arrays and name in self.part.weights:
            self._arrays[name] = self.part.to_array(self.part.weights[name])
        return self._arrays.get(name)

    def value(self, name: str) -> Value:
        if name not in self._values:
            if (array := self.array(name)) is None:
                raise Error(f"nothing before it gives '{name}'")
            self._values[name] = self._from_array(name, array)
        return self._values[name]

    def _from_array(self, name: str, array: Array) -> Value:
        dtype = dtype_named(array.dtype)
        if self.folder.is_open(array):
            return reshape(stack_extents(self.graph, self.folder.decode(array)), array.shape)
        if array.size <= 1:
            return full(self.graph, array.item() if array.size else 0, dtype, array.shape)
        self.sources.append(array)
        return self.graph.argument(name, dtype, array.shape)

    def _attempt(
        self, label: str, results: Sequence[str], action: Callable[[Any], None], subject: Any
    ) -> None:
        try:
            return action(subject)
        except NeedsFixedSizes as error:
            self.postponed.append(f"{label}: {error}")
        except Error as error:
            self.problems.append(f"{label}: {error}")
        except (ArithmeticError, IndexError, TypeError, ValueError) as error:
            self.problems.append(f"{label}: its inputs or attributes are malformed ({error})")
        self._lost.update(name for name in results if name)

    def _add_input(self, given: Input) -> None:
        if not given.element_type:
            raise Error("it is no tensor, or its type is unknown")
        dtype = to_dtype(given.element_type)
        if given.name in self._structural:
            raise NeedsFixedSizes(
                "its values give a shape, axes or amounts, so it must be constant"
            )
        if given.shape is None:
            raise NeedsFixedSizes("its rank is unknown; give its shape")
        self._values[given.name] = self.graph.argument(given.name, dtype, given.shape)
        self.sources.append(given.name)

    def _add_output(self, name: str) -> None:
        self.graph.add_result(name, self.value(name))

    def _visit(self, node: onnx.NodeProto) -> None:
        is_own = node.domain in DEFAULT_DOMAINS
        op = node.op_type if is_own else f"{node.domain}.{node.op_type}"
        label = f"{op} '{node.name or node.output[0]}'"
        is_folded = is_own and not self._structural.isdisjoint(node.output)
        if op not in SUPPORTED_OPS and not is_folded:
            self.problems.append(f"{label}: Sluice has no such op")
        elif self._lost.isdisjoint(node.input):
            return self._attempt(label, node.output, self._translate, node)
        self._lost.update(name for name in node.output if name)

    def _translate(self, proto: onnx.NodeProto) -> None:
        node = Node(self, proto)
        if proto.op_type == "Constant":
            self._arrays[proto.output[0]] = _constant(node, proto)
        elif proto.op_type in _READ_ONLY_SHAPES:
            array = self.array(proto.input[0])
            shape = node[0].shape if array is None else array.shape
            chosen = list(shape[node.attribute("start") : node.attribute("end")])
            extents = product(shape) if proto.op_type == "Size" else chosen
            self._arrays[proto.output[0]] = self.folder.encode(np.array(extents, object))
        elif not self._structural.isdisjoint(proto.output):
            arrays = [self.array(name) if name else None for name in proto.input]
            self._arrays.update(zip(proto.output, self.folder.fold(proto, arrays), strict=False))
        else:
            results = TRANSLATIONS[proto.op_type](node)
            if node.unread:
                raise Error(f"the attribute '{min(node.unread)}' is not supported")
            listed = [results] if isinstance(results, Value) else results
            for name, value in zip(proto.output, listed, strict=False):
                # A tensor at which the model was cut stays an input.
                self._values.setdefault(name, value)


def _constant(node: Node, proto: onnx.NodeProto) -> Array:
    (name,) = (each.name for each in proto.attribute)
    if name != "value" and name.removesuffix("s") not in _CONSTANT_TYPES:
        raise Error(f"'{name}' is not supported")
    return np.asarray(node.attribute(name), _CONSTANT_TYPES.get(name.removesuffix("s")))
