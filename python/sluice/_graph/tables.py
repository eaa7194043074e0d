"""The ops on packed tables, and on many tables at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from .._native import Error
from .._types import F32, F64, U8, one_of, whole, wholes
from .graph import Value, listed
from .ops import Settings, emit, specialize_rows
from .sizes import Extent

OPTIMIZERS = ("sgd", "adagrad", "rowwise_adagrad")


def checked_bits(bits: Any) -> int:
    if whole("bits", bits) not in (8, 4):
        raise Error(f"'bits' must be 8 or 4, but is {bits}")
    return int(bits)


def packed_width(width: int, bits: int) -> int:
    return width * bits // 8 + bits


def unpacked_width(row_bytes: int, bits: int) -> int:
    return (row_bytes - bits) * (8 // bits)


def _sides(table: Value) -> tuple[Extent, int]:
    specialize_rows(table)
    if table.rank != 2:
        raise Error(f"'{table.name}' must have rank 2, but has rank {table.rank}")
    if not isinstance(table.shape[1], int):
        raise Error(f"the width of '{table.name}' is not fixed")
    return table.shape[0], table.shape[1]


def quantize(table: Value, bits: int) -> Value:
    bits, (height, width) = checked_bits(bits), _sides(table)
    text = f"sluice.quantize {table} bits {bits} : {table.type} -> $type"
    return table.graph.op(text, U8, (height, packed_width(width, bits)))


def dequantize(table: Value, bits: int) -> Value:
    bits, (height, row_bytes) = checked_bits(bits), _sides(table)
    if table.dtype != U8:
        raise Error(f"with 'bits', '{table.name}' must be uint8, but is {table.dtype.name}")
    text = f"sluice.dequantize {table} bits {bits} : {table.type} -> $type"
    return table.graph.op(text, F32, (height, max(unpacked_width(row_bytes, bits), 0)))


def unpack_all(tables: Sequence[Value], bits: int | Sequence[int] | None) -> list[Value]:
    """`bits` is for every uint8 table, or has a number for each table."""
    each = list(bits) if isinstance(bits, Sequence) else [bits or 0]
    each *= len(tables) if len(each) == 1 else 1
    if len(each) != len(tables):
        raise Error(f"there are {len(tables)} tables, but 'bits' has {len(each)} numbers")
    if bits is None and (packed := [table for table in tables if table.dtype == U8]):
        raise Error(f"'{packed[0].name}' is uint8, so 'bits' must say how it is packed")
    return [dequantize(t, n) if t.dtype == U8 else t for t, n in zip(tables, each, strict=True)]


class Collection(NamedTuple):
    tables: Sequence[Value]
    ids: Value
    offsets: Value
    weights: Value | None
    modes: str | Sequence[str]
    feature_tables: Sequence[int] | None

    def _widths(self) -> list[int]:
        """Of the features. The compiler refuses those that name no table."""
        if not self.tables:
            raise Error("expects a table")
        widths = [_sides(table)[1] for table in self.tables]
        if self.feature_tables is None:
            return widths
        return [widths[k % len(widths)] for k in wholes("feature_tables", self.feature_tables)]

    def _head(self, op: str) -> str:
        modes = self.modes.split(",") if isinstance(self.modes, str) else self.modes
        if not isinstance(modes, Sequence) or not modes:
            raise Error(f"'mode' must be a name or a list of them, but is {modes!r:.60}")
        names = listed(one_of("mode", each, ("sum", "mean")) for each in modes)
        weights = f" weights {self.weights}" if self.weights else ""
        return f"{op} {names} {listed(self.tables)}[{self.ids}] offsets {self.offsets}{weights}"

    def _operands(self) -> list[Value]:
        return [*self.tables, self.ids, self.offsets, *filter(None, [self.weights])]

    def _settings(self, others: Settings) -> Settings:
        if self.feature_tables is None:
            return others
        numbers = listed(wholes("feature_tables", self.feature_tables))
        return {"feature_tables": f"array<i64: {numbers}>" if numbers else "array<i64>", **others}

    def pool(self, sparse: bool) -> Value:
        width = sum(self._widths())
        dtype = F64 if any(table.dtype == F64 for table in self.tables) else F32
        head, settings = self._head("embedding_bag_collection"), self._settings({"sparse": sparse})
        return emit(head, self._operands(), {}, settings, (dtype, (None, width)))[0]

    def update(
        self, optimizer: str, states: Sequence[Value], grad: Value, rate: Value, settings: Settings
    ) -> list[Value]:
        self._widths()
        for state in states:
            specialize_rows(state)
        updated = [*self.tables, *states]
        for each in updated:
            each.is_inout = True
        head = f"{self._head('update_tables')} by {one_of('optimizer', optimizer, OPTIMIZERS)}"
        head += f" states {listed(states)}" * bool(states) + f" grad {grad} rate {rate}"
        operands = [*self._operands(), *states, grad, rate]
        results = [(each.dtype, each.shape) for each in updated]
        return emit(head, operands, {}, self._settings(settings), *results)
