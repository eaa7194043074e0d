"""Element types, and Python's numbers in them."""

import math
import operator
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

from ._native import Error

# DLPack's codes.
_INT, _UINT, _FLOAT, _BFLOAT, _BOOL = 0, 1, 2, 4, 6


class DType(NamedTuple):
    text: str
    """Its spelling in a graph."""
    name: str
    """Its spelling in NumPy, PyTorch and Paddle."""
    code: int
    bits: int

    @property
    def is_float(self) -> bool:
        return self.code in (_FLOAT, _BFLOAT)

    @property
    def is_unsigned(self) -> bool:
        return self.code in (_UINT, _BOOL)

    @property
    def signless(self) -> str:
        return self.text.removeprefix("u")

    @property
    def accumulator(self) -> "DType":
        return F32 if self.is_float and self.bits == 16 else self


F16, BF16 = DType("f16", "float16", _FLOAT, 16), DType("bf16", "bfloat16", _BFLOAT, 16)
F32, F64 = DType("f32", "float32", _FLOAT, 32), DType("f64", "float64", _FLOAT, 64)
BOOL = DType("i1", "bool", _BOOL, 8)
I64, INDEX = DType("i64", "int64", _INT, 64), DType("index", "int64", _INT, 64)
_ALL = [F16, BF16, F32, F64, BOOL]
for _bits in (8, 16, 32, 64):
    _ALL.append(DType(f"i{_bits}", f"int{_bits}", _INT, _bits))
    _ALL.append(DType(f"ui{_bits}", f"uint{_bits}", _UINT, _bits))
BY_CODE = {(each.code, each.bits): each for each in _ALL}
BY_NAME = {each.name: each for each in _ALL}
U8 = BY_NAME["uint8"]


def dtype_named(dtype: Any) -> DType:
    """`dtype` is a name, or a type of any framework."""
    name = getattr(dtype, "__name__", None) or str(dtype).rpartition(".")[2]
    if name not in BY_NAME:
        raise Error(f"the type {name} is not supported")
    return BY_NAME[name]


def one_of(name: str, value: Any, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise Error(f"'{name}' must be one of {', '.join(choices)}, but is {value!r:.60}")
    return value


def whole(name: str, value: Any) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise Error(f"'{name}' must be an integer, but is {value!r:.60}") from None
    if not -(2**63) <= number < 2**63:
        raise Error(f"'{name}' does not fit in 64 bits")
    return number


def wholes(name: str, values: Any) -> list[int]:
    """One integer counts as a list of it."""
    return [
        whole(name, each) for each in (values if isinstance(values, list | tuple) else [values])
    ]


def packing_bits(bits: Any) -> int:
    if whole("bits", bits) not in (8, 4):
        raise Error(f"'bits' must be 8 or 4, but is {bits}")
    return int(bits)


def real(name: str, value: Any) -> float:
    try:
        return math.ldexp(value, 0)
    except (TypeError, OverflowError):
        raise Error(f"'{name}' must be a number, but is {value!r:.60}") from None


def fitting(name: str, value: Any, dtype: DType) -> Any:
    """`value`, which must be within the type's range once it is rounded or loses its fraction."""
    if dtype.is_float:
        number = real(name, value)
        fits = math.isinf(number) or bits_of(name, abs(number), dtype) != bits_of(
            name, math.inf, dtype
        )
    else:
        number = operator.index(value) if hasattr(value, "__index__") else real(name, value)
        least = 0 if dtype.is_unsigned else -(1 << dtype.bits - 1)
        fits = dtype == BOOL or least - 1 < number < least + (1 << dtype.bits)
    if not fits:
        raise Error(f"'{name}' is {value!s:.60}, which does not fit in {dtype.name}")
    return value


def bits_of(name: str, value: Any, dtype: DType) -> int:
    """Floats round to nearest. Integers drop the fraction, and wrap."""
    if not dtype.is_float and dtype != BOOL and hasattr(value, "__index__"):
        return operator.index(value) % (1 << dtype.bits)
    number = real(name, value)
    if dtype == BOOL:
        return int(number != 0)
    if not dtype.is_float:
        if not math.isfinite(number):
            raise Error(f"'{name}' is {number}, which is no {dtype.name}")
        return int(number) % (1 << dtype.bits)
    layout = {F16: "<e", F64: "<d"}.get(dtype, "<f")
    try:
        packed = struct.pack(layout, number)
    except OverflowError:
        packed = struct.pack(layout, math.copysign(math.inf, number))
    bits = int.from_bytes(packed, "little")
    if dtype != BF16:
        return bits
    return 0x7FC0 if math.isnan(number) else (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
