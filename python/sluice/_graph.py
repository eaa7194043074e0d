"""A list of ops for the compiler's builder, which finds the type of each result.

`lib/Graph/OpList.h` describes the list, and `OpList.cpp` has the kinds of node.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Sequence
from itertools import count
from typing import Any

from ._compiler import Kernels, compile_source
from ._types import INDEX, DType, bits_of, fitting

_MARK = b"\0ops"


def graph_name(text: str) -> str:
    """What the builder makes of a name."""
    return re.sub(r"^(?![A-Za-z_])", "_", re.sub(r"[^A-Za-z0-9.]", "_", text))


class Value:
    """What a node gives: a tensor, a scalar or an extent."""

    def __init__(self, graph: Graph, node: int, result: int = 0) -> None:
        self.graph, self.node, self.result = graph, node, result

    def __getitem__(self, result: int) -> Value:
        """Another result of the same node."""
        return Value(self.graph, self.node, result)


Extent = int | Value


class Given(Value):
    """A tensor whose type the caller knows. An extent of None is open."""

    def __init__(
        self, value: Value, name: str, dtype: DType, shape: Iterable[Extent | None]
    ) -> None:
        super().__init__(value.graph, value.node, value.result)
        self.name, self.dtype, self.shape, self.is_inout = name, dtype, list(shape), False
        self.example: Sequence[int] | None = None
        """The shape of the tensor that it stands for while a call is traced."""

    def __repr__(self) -> str:
        return f"the tensor {self.name}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    def fix_last(self, axes: int) -> None:
        """Compiles a traced argument for the extents that its last axes have in this call."""
        if self.example is not None:
            first = max(self.rank - axes, 0)
            self.shape[first:] = self.example[first:]

    def fix_width(self) -> Given:
        """A model keeps the width of a table or a norm, but not that of a mask or a pad."""
        self.fix_last(int(self.rank > 1))
        return self


def _to_json(item: Any) -> Any:
    if isinstance(item, Value):
        return {"node": item.node, "result": item.result}
    if isinstance(item, DType):
        return item.text
    if isinstance(item, dict):
        return {key: _to_json(each) for key, each in item.items()}
    if isinstance(item, list | tuple):
        return list(map(_to_json, item))
    return {"real": item.hex()} if isinstance(item, float) else item


class Graph:
    def __init__(self, name: str, *, passes_numbers: bool = False) -> None:
        """With `passes_numbers`, a `number` is an argument, so that a new one needs no compile."""
        self.name = name
        self.arguments: list[Value] = []
        self.number_bits: dict[Value, int] = {}
        self.skips_bad_ids = False
        self.num_weights = 0
        """They are the last arguments."""
        self._passes_numbers = passes_numbers
        self._nodes: list[Sequence[Any]] = []
        self._results: list[tuple[str, Value]] = []
        self._names: set[str] = set()

    def add(self, kind: str, *arguments: Any) -> Value:
        self._nodes.append((kind, *arguments))
        return Value(self, len(self._nodes) - 1)

    def op(self, name: str, operands: Sequence[Any], **attributes: Any) -> Value:
        """One of the dialect's. Its operands are in the order of its definition."""
        return self.add(f"sluice.{name}", operands, attributes)

    def _claim(self, stem: str) -> str:
        choices = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        self._names.add(name := next(each for each in choices if each not in self._names))
        return name

    def argument(self, name: str, dtype: DType, shape: Iterable[Extent | None]) -> Given:
        self.arguments.append(given := Given(self.add("argument"), self._claim(name), dtype, shape))
        return given

    def scalar_argument(self, name: str, dtype: DType) -> Value:
        self.arguments.append(self.add("scalar_argument", self._claim(name), dtype.signless))
        return self.arguments[-1]

    def add_result(self, name: str, value: Value) -> None:
        self._results.append((name, value))

    def number(self, name: str, number: Any, dtype: DType) -> Value:
        """A scalar operand, such as a fill."""
        number = fitting(name, number, dtype)
        if not self._passes_numbers:
            return self.add("scalar", number, dtype)
        value = self.scalar_argument(name, dtype)
        self.number_bits[value] = bits_of(name, number, dtype)
        return value

    def amount(self, name: str, extent: Extent) -> Extent:
        """A `number` that counts elements."""
        is_passed = self._passes_numbers and isinstance(extent, int)
        return self.number(name, extent, INDEX) if is_passed else extent

    def op_list(self, name: str = "") -> str:
        nodes = list(self._nodes)
        # An argument's extents may have been fixed since it was added.
        for each in self.arguments:
            if isinstance(each, Given):
                nodes[each.node] = "argument", each.name, each.dtype, each.shape, each.is_inout
        parts = {"nodes": nodes, "results": self._results, "weights": self.num_weights}
        return json.dumps(_to_json({"name": name or self.name, **parts}))

    def source(self, name: str = "") -> bytes:
        return _MARK + self.op_list(name).encode()

    def compile(self, target: str, gradients: Sequence[Value] = ()) -> Kernels:
        """With `gradients`, which are arguments, it gives only the backward function."""
        flags = [f"--target={target}"] + ["--bad-ids=skip"] * self.skips_bad_ids
        if names := [each.name for each in gradients if isinstance(each, Given)]:
            flags += [f"--grad={','.join(names)}", f"--entry={self.name}_backward"]
        return compile_source(self.source(), self.name, flags)
