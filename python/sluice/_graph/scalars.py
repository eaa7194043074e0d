"""Arithmetic on one element, inside the body of an elementwise op."""

from __future__ import annotations

from typing import Any

from .._native import Error
from .._types import BOOL, F32, F64, I64, DType
from .graph import Graph, listed, literal

_VECTOR_FUNCTIONS = {
    "absf",
    "absi",
    "ceil",
    "floor",
    "isinf",
    "isnan",
    "roundeven",
    "rsqrt",
    "sqrt",
}
_VECTOR_FUNCTIONS_IN_F32 = {"erf", "exp", "tanh"}


class Body:
    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.lines: list[str] = []

    def emit(self, text: str, dtype: DType) -> Scalar:
        scalar = Scalar(self, f"%{self.graph.fresh_name()}", dtype)
        self.lines.append(f"{scalar} = {text}")
        return scalar

    def constant(self, number: Any, dtype: DType) -> Scalar:
        ending = "" if dtype == BOOL else f" : {dtype.signless}"
        return self.emit(f"arith.constant {literal('a constant', number, dtype)}{ending}", dtype)

    def from_index(self, name: str) -> Scalar:
        return self.emit(f"arith.index_cast {name} : index to i64", I64)

    def position(self, axis: int) -> Scalar:
        return self.from_index(str(self.emit(f"linalg.index {axis} : index", I64)))


class Scalar:
    """A Python number beside one takes its type. Integers divide towards zero."""

    def __init__(self, body: Body, name: str, dtype: DType) -> None:
        self.body, self.name, self.dtype = body, name, dtype

    def __str__(self) -> str:
        return self.name

    def like(self, other: Term) -> Scalar:
        return other if isinstance(other, Scalar) else self.body.constant(other, self.dtype)

    def _pick(self, real: str, signed: str, unsigned: str | None = None) -> str:
        return real if self.dtype.is_float else (self.dtype.is_unsigned and unsigned) or signed

    def _binary(self, op: str, other: Term, dtype: DType | None = None) -> Scalar:
        text = f"arith.{op} {self}, {self.like(other)} : {self.dtype.signless}"
        return self.body.emit(text, dtype or self.dtype)

    def _compare(self, other: Term, relation: str) -> Scalar:
        op = self._pick(f"cmpf o{relation},", f"cmpi s{relation},", f"cmpi u{relation},")
        return self._binary(op, other, BOOL)

    def __add__(self, other: Term) -> Scalar:
        return self._binary("ori" if self.dtype == BOOL else self._pick("addf", "addi"), other)

    def __mul__(self, other: Term) -> Scalar:
        return self._binary(self._pick("mulf", "muli"), other)

    __radd__, __rmul__ = __add__, __mul__

    def __sub__(self, other: Term) -> Scalar:
        return self._binary(self._pick("subf", "subi"), other)

    def __rsub__(self, other: Term) -> Scalar:
        return self.like(other) - self

    def __truediv__(self, other: Term) -> Scalar:
        return self._binary(self._pick("divf", "divsi", "divui"), other)

    def __rtruediv__(self, other: Term) -> Scalar:
        return self.like(other) / self

    def __neg__(self) -> Scalar:
        if self.dtype.is_float:
            return self.body.emit(f"arith.negf {self} : {self.dtype.text}", self.dtype)
        return 0 - self

    def __abs__(self) -> Scalar:
        return self if self.dtype.is_unsigned else self.call(self._pick("absf", "absi"))

    def __lt__(self, other: Term) -> Scalar:
        return self._compare(other, "lt")

    def __le__(self, other: Term) -> Scalar:
        return self._compare(other, "le")

    def __gt__(self, other: Term) -> Scalar:
        return self._compare(other, "gt")

    def __ge__(self, other: Term) -> Scalar:
        return self._compare(other, "ge")

    def __eq__(self, other: Term) -> Scalar:  # type: ignore[override]
        return self._binary(self._pick("cmpf oeq,", "cmpi eq,"), other, BOOL)

    def __ne__(self, other: Term) -> Scalar:  # type: ignore[override]
        return self._binary(self._pick("cmpf une,", "cmpi ne,"), other, BOOL)

    def __and__(self, other: Term) -> Scalar:
        return self._binary("andi", other)

    def __or__(self, other: Term) -> Scalar:
        return self._binary("ori", other)

    def __xor__(self, other: Term) -> Scalar:
        return self._binary("xori", other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__

    def __invert__(self) -> Scalar:
        return self ^ -1

    def __bool__(self) -> bool:
        raise Error("an element's value is not known while a graph is written")

    def remainder(self, other: Term) -> Scalar:
        """With this one's sign."""
        return self._binary(self._pick("remf", "remsi", "remui"), other)

    def maximum(self, other: Term) -> Scalar:
        return self._binary(self._pick("maximumf", "maxsi", "maxui"), other)

    def minimum(self, other: Term) -> Scalar:
        return self._binary(self._pick("minimumf", "minsi", "minui"), other)

    def call(self, function: str, *others: Term) -> Scalar:
        """A function of the `math` dialect."""
        if function not in _VECTOR_FUNCTIONS and not (
            function in _VECTOR_FUNCTIONS_IN_F32 and self.dtype == F32
        ):
            self.body.graph.slow_parts.append(f"{function} in {self.dtype.name}")
        text = f"math.{function} {listed([self, *map(self.like, others)])} : {self.dtype.signless}"
        return self.body.emit(text, BOOL if function in ("isinf", "isnan") else self.dtype)

    def choose(self, if_true: Term, if_false: Term) -> Scalar:
        """This is the condition. If both are numbers, they are taken as f64."""
        model = next(
            (each for each in (if_true, if_false) if isinstance(each, Scalar)),
            Scalar(self.body, "", F64),
        )
        operands = listed([self, model.like(if_true), model.like(if_false)])
        return self.body.emit(f"arith.select {operands} : {model.dtype.signless}", model.dtype)

    def to(self, dtype: DType) -> Scalar:
        """A float beyond an integer type's range gives the nearest integer in it."""
        source = self.dtype
        if source.signless == dtype.signless:
            return Scalar(self.body, self.name, dtype)
        if dtype == BOOL:
            return self != 0
        if source.is_float and dtype.is_float:
            if source.bits == dtype.bits:
                return self.to(F32).to(dtype)
            op = "extf" if dtype.bits > source.bits else "truncf"
        elif source.is_float:
            op = "fptoui" if dtype.is_unsigned else "fptosi"
        elif dtype.is_float:
            op = "uitofp" if source.is_unsigned else "sitofp"
        elif dtype.bits < source.bits:
            op = "trunci"
        else:
            op = "extui" if source.is_unsigned else "extsi"
        return self.body.emit(f"arith.{op} {self} : {source.signless} to {dtype.signless}", dtype)


Term = Scalar | float
