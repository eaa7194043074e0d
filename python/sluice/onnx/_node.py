"""What the translation of one op sees, and the table of those translations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import onnx

from .._graph.graph import Value
from .._native import Error
from ._folding import NeedsFixedSizes

if TYPE_CHECKING:
    from ._importer import Importer

# They matter only in training, or to types that Sluice lacks, or say again what the graph shows.
_IDLE_ATTRIBUTES = set(
    """consumed_inputs is_test momentum num_outputs ratio round_mode saturate seed spatial
    stash_type""".split()
)


class Node:
    def __init__(self, importer: Importer, proto: onnx.NodeProto) -> None:
        self._importer, self._inputs = importer, proto.input
        self.graph, self.opset = importer.graph, importer.part.opset
        self.num_inputs, self.num_outputs = len(proto.input), len(proto.output)
        self._attributes = {x.name: onnx.helper.get_attribute_value(x) for x in proto.attribute}
        self.unread = set(self._attributes) - _IDLE_ATTRIBUTES

    def attribute(self, name: str, default: Any = None) -> Any:
        self.unread.discard(name)
        value = self._attributes.get(name, default)
        if isinstance(value, onnx.TensorProto):
            return self._importer.part.to_array(value)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    def has(self, number: int) -> bool:
        return number < len(self._inputs) and bool(self._inputs[number])

    def __getitem__(self, number: int) -> Value:
        if not self.has(number):
            raise Error(f"it lacks its input {number}")
        return self._importer.value(self._inputs[number])

    def optional(self, number: int) -> Value | None:
        return self[number] if self.has(number) else None

    def operand(self, number: int) -> Any:
        """A Python number for a constant of rank 0, and None for an absent input."""
        array = self._importer.array(self._inputs[number]) if self.has(number) else None
        if array is None or array.ndim > 0 or self._importer.folder.is_open(array):
            return self.optional(number)
        return array.item()

    def extents(self, number: int, attribute: str = "") -> list[Any] | None:
        """The elements of a structural input, which older opsets have as an attribute."""
        if not self.has(number):
            value = self.attribute(attribute)
            return value if value is None or isinstance(value, list) else [value]
        array = self._importer.array(self._inputs[number])
        if array is None:
            raise Error(f"nothing before it gives '{self._inputs[number]}'")
        return self._importer.folder.decode(array)

    def numbers(self, number: int, attribute: str = "") -> list[Any] | None:
        found = self.extents(number, attribute)
        if not all(isinstance(each, int | float) for each in found or ()):
            raise NeedsFixedSizes(f"its input {number} depends on an extent that is not fixed")
        return found


Translation = Callable[[Node], Value | Sequence[Value]]
TRANSLATIONS: dict[str, Translation] = {}
STRUCTURAL_INPUTS: dict[str, Sequence[int]] = {}
"""Those whose values shape the graph, and so must be known when it is written."""


def translates(*ops: str, structural: Sequence[int] = ()) -> Callable[[Translation], Translation]:
    def register(translation: Translation) -> Translation:
        TRANSLATIONS.update(dict.fromkeys(ops, translation))
        STRUCTURAL_INPUTS.update(dict.fromkeys(ops, structural))
        return translation

    return register
