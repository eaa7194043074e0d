"""A function under construction, and its values."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from itertools import count
from typing import Any

from .._compiler import UNSEEN, Kernels, compile_source
from .._native import Error
from .._types import BOOL, F64, INDEX, DType, bits_of, fitting
from .sizes import Extent, Shape, Size


class Value:
    """A tensor of a graph, or a scalar. As text it is its name."""

    def __init__(self, graph: Graph, name: str, dtype: DType, shape: Iterable[Extent | None]):
        self.graph, self.name, self.dtype = graph, name, dtype
        self.shape: Shape = tuple(
            Size([("dim", self, axis)]) if extent is None else extent
            for axis, extent in enumerate(shape)
        )
        self.is_scalar = False
        self.is_inout = False
        self.example: Sequence[int] | None = None
        """The shape of the tensor that it stands for while a call is traced."""

    def __str__(self) -> str:
        return f"%{self.name}"

    def __repr__(self) -> str:
        return f"the tensor {self.name}"

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def type(self) -> str:
        return self.dtype.text if self.is_scalar else tensor_type(self.shape, self.dtype.text)

    def specialize(self, axes: int = 1) -> None:
        """Fixes the last extents of a traced argument, before any op has used it."""
        if self.example is not None and (first := max(self.rank - axes, 0)) < self.rank:
            self.shape = (*self.shape[:first], *self.example[first:])


def tensor_type(shape: Iterable[Extent | None], element: str) -> str:
    extents = "".join(f"{each}x" if isinstance(each, int) else "?x" for each in shape)
    return f"tensor<{extents}{element}>"


def literal(name: str, number: Any, dtype: DType) -> str:
    bits = bits_of(name, number, dtype)
    if dtype == BOOL:
        return "true" if bits else "false"
    if not dtype.is_float:
        return str(bits - (bits >> dtype.bits - 1 << dtype.bits))
    # Decimals are for the reader, where they give the same bits.
    text = f"{float(number):.8e}"
    is_exact = text[-1].isdigit() and bits_of(name, float(text), dtype) == bits
    return text if is_exact and abs(number) < 6e4 else f"0x{bits:0{dtype.bits // 4}X}"


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


class Graph:
    def __init__(self, name: str, *, passes_numbers: bool = False) -> None:
        """With `passes_numbers`, a `number` is an argument, so that a new one needs no compile."""
        self.name = _identifier(name)
        self.arguments: list[Value] = []
        self.results: dict[str, Value] = {}
        self.number_bits: dict[Value, int] = {}
        self.slow_parts: list[str] = []
        """What the compiler will run an element at a time."""
        self.skips_bad_ids = False
        self._passes_numbers = passes_numbers
        self._lines: list[str] = []
        # A .safetensors file has no tensor of this name.
        self._names = {"__metadata__"}
        self._counter = count()
        self._indices: dict[Hashable, str] = {}

    def _claim(self, wanted: str) -> str:
        stem = _identifier(wanted)
        choices = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        name = next(each for each in choices if each not in self._names)
        self._names.add(name)
        return name

    def fresh_name(self) -> str:
        return str(next(self._counter))

    def argument(self, name: str, dtype: DType, shape: Iterable[Extent | None]) -> Value:
        self.arguments.append(Value(self, self._claim(name), dtype, shape))
        return self.arguments[-1]

    def scalar_argument(self, name: str, dtype: DType) -> Value:
        value = self.argument(name, dtype, ())
        value.is_scalar = True
        return value

    def add_result(self, name: str, value: Value) -> str:
        self.results[name := self._claim(name)] = value
        return name

    def number(self, name: str, number: Any, dtype: DType) -> Value:
        """A scalar operand, such as a fill."""
        number = fitting(name, number, dtype)
        dtype = dtype._replace(text=dtype.signless)
        if self._passes_numbers:
            value = self.scalar_argument(name, dtype)
            self.number_bits[value] = bits_of(name, number, dtype)
            return value
        ending = "" if dtype == BOOL else f" : {dtype.text}"
        value = self.op(f"arith.constant {literal(name, number, dtype)}{ending}", dtype, ())
        value.is_scalar = True
        return value

    def amount(self, name: str, extent: Extent) -> Extent:
        """A `number` that counts elements."""
        if not self._passes_numbers or isinstance(extent, Size):
            return extent
        return Size([("value", self.number(name, extent, INDEX))])

    def ops(
        self, text: str, results: Sequence[tuple[DType, Iterable[Extent | None]]]
    ) -> list[Value]:
        """Adds an op. In `text`, `$type` stands for the types of its results."""
        values = [Value(self, self.fresh_name(), dtype, shape) for dtype, shape in results]
        types = listed(value.type for value in values)
        types = f"({types})" if len(values) > 1 else types
        self._lines += f"{listed(values)} = {text.replace('$type', types)}".split("\n")
        return values

    def op(self, text: str, dtype: DType, shape: Iterable[Extent | None]) -> Value:
        return self.ops(text, [(dtype, shape)])[0]

    def index(self, extent: Extent) -> str:
        """The name of an `index` value."""
        if extent not in self._indices:
            self._indices[extent] = self._emit_index(extent)
        return self._indices[extent]

    def mixed(self, extents: Iterable[Extent]) -> str:
        """A list in brackets of numbers and `index` values."""
        return (
            f"[{listed(each if isinstance(each, int) else self.index(each) for each in extents)}]"
        )

    def _emit_index(self, extent: Extent) -> str:
        term: Any
        if isinstance(extent, int):
            term = ("constant", extent)
        elif extent.factor != 1:
            term = ("muli", Size(extent.terms), extent.factor)
        elif len(extent.terms) > 1:
            term = ("muli", Size(extent.terms[:1]), Size(extent.terms[1:]))
        else:
            term = extent.terms[0]
        match term:
            case ("value", scalar):
                return str(scalar)
            case ("dim", tensor, axis):
                text = f"tensor.dim {tensor}, {self.index(axis)} : {tensor.type}"
            case ("constant", number):
                text = f"arith.constant {number} : index"
            case (op, first, second):
                text = f"arith.{op} {self.index(first)}, {self.index(second)} : index"
        return str(self.op(text, INDEX, ()))

    def text(self) -> str:
        arguments = listed(
            f"{each}: {each.type}" + " {sluice.inout}" * each.is_inout for each in self.arguments
        )
        results = listed(f'{v.type} {{sluice.name = "{name}"}}' for name, v in self.results.items())
        values = self.results.values()
        ending = f"return {listed(values)} : {listed(value.type for value in values)}"
        body = "".join(f"  {line}\n" for line in (*self._lines, ending))
        return f"func.func @{self.name}({arguments}) -> ({results}) {{\n{body}}}\n"

    def compile(self, target: str, gradients: Sequence[str] = ()) -> Kernels:
        """With `gradients`, it gives only the backward function."""
        flags = [f"--target={target}"] + ["--bad-ids=skip"] * self.skips_bad_ids
        if gradients:
            flags += [f"--grad={','.join(gradients)}", f"--entry={self.name}_backward"]
        text = self.text()
        try:
            return compile_source(text.encode(), UNSEEN, flags)
        except Error as error:
            raise Error(_without_places(str(error), text)) from None


def attributes(settings: Mapping[str, bool | int | float | str | None]) -> str:
    """An op's attribute dictionary. A string stands as it is."""

    def entry(name: str, value: bool | int | float | str) -> str:
        if isinstance(value, float):
            return f"{name} = {literal(name, value, F64)} : f64"
        return name if value is True else f"{name} = {value}"

    given = [entry(k, v) for k, v in settings.items() if v is not None and v is not False]
    return f" {{{listed(given)}}}" if given else ""


def _identifier(text: str) -> str:
    name = re.sub(r"[^\w.]", "_", text, flags=re.ASCII)
    return name if re.match(r"[A-Za-z_]", name) else f"_{name}"


def _without_places(message: str, text: str) -> str:
    """The user never saw the text, and so can neither find a line nor count its operands."""
    found = re.match(rf"{UNSEEN}(?::(\d+):\d+)?: (.*)", message)
    if not found:
        return message
    line = text.split("\n")[int(found[1] or 1) - 1]
    operands = dict(enumerate(re.findall(r"%([\w.]+)", line.partition(" = ")[2])))
    return re.sub(r"operand #(\d+)", lambda m: repr(operands.get(int(m[1]), m[0])), found[2])
