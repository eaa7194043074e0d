"""Sluice's ops in their canonical form. The compiler checks their rules.

A traced width is fixed where a model keeps it: in tables and norms, but not in masks and pads.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from .._native import Error
from .._types import F64, I64, DType, one_of
from .elementwise import broadcast_shape
from .graph import Value, attributes, listed
from .shapes import axis_of
from .sizes import Extent, Shape, Size, larger, product

Settings = Mapping[str, bool | int | float | str | None]
Result = tuple[DType, Sequence[Extent | None]]


def emit(
    head: str,
    operands: Sequence[Value],
    named: Mapping[str, Value | None],
    settings: Settings,
    *results: Result,
) -> list[Value]:
    """`head` names `operands`. Each of `named` follows its keyword, if it is there."""
    present = {keyword: value for keyword, value in named.items() if value is not None}
    words = "".join(f" {keyword} {value}" for keyword, value in present.items())
    types = listed(each.type for each in (*operands, *present.values()))
    text = f"sluice.{head}{words}{attributes(settings)} : ({types}) -> $type"
    return operands[0].graph.ops(text, results)


def specialize_rows(value: Value) -> None:
    if value.rank > 1:
        value.specialize()


def embedding(ids: Value, table: Value, settings: Settings) -> Value:
    specialize_rows(table)
    result = table.dtype, (*ids.shape, *table.shape[-1:])
    return emit(f"embedding {table}[{ids}]", [table, ids], {}, settings, result)[0]


def embedding_bag(
    mode: str,
    ids: Value,
    table: Value,
    offsets: Value | None,
    weights: Value | None,
    settings: Settings,
) -> Value:
    specialize_rows(table)
    head = f"embedding_bag {one_of('mode', mode, ('sum', 'mean', 'max'))} {table}[{ids}]"
    bags = next(iter((offsets or ids).shape), 0)
    if offsets and settings.get("include_last_offset"):
        bags = larger(bags - 1, 0)
    result = table.dtype, (bags, *table.shape[-1:])
    return emit(head, [table, ids], {"offsets": offsets, "weights": weights}, settings, result)[0]


def scaled_embedding(terms: Sequence[tuple[Value, Value, float]]) -> Value:
    """Each term is ids, a table and its alpha."""
    first_ids, first_table, _ = terms[0]
    dtype, words, operands = first_table.dtype, [], []
    for number, (ids, table, alpha) in enumerate(terms, 1):
        specialize_rows(table)
        name = f"alpha{number}"
        factor = table.graph.number(name, alpha, dtype.accumulator if dtype.is_float else I64)
        if not dtype.is_float and alpha != int(alpha):
            raise Error(f"integer tables need whole alphas, but '{name}' is {alpha}")
        words.append(f"{table}[{ids}] times {factor}")
        operands += [table, ids, factor]
    result = dtype, (*first_ids.shape, *first_table.shape[-1:])
    return emit(f"scaled_embedding {' plus '.join(words)}", operands, {}, {}, result)[0]


def pad(value: Value, sides: Sequence[tuple[Extent, Extent]], mode: str, fill: Any = None) -> Value:
    """`sides` has the low and the high amount of each axis. `fill` is a number or a scalar."""
    graph = value.graph
    one_of("mode", mode, ("constant", "reflect", "replicate", "circular"))
    lows, highs = (
        [
            pair[side] and graph.amount(f"{name}{axis}", pair[side])
            for axis, pair in enumerate(sides)
        ]
        for side, name in enumerate(("low", "high"))
    )
    text = f"sluice.pad {mode} {value} low {graph.mixed(lows)} high {graph.mixed(highs)}"
    if fill is not None:
        fill = fill if isinstance(fill, Value) else graph.number("value", fill, value.dtype)
        text += f" fill {fill} : {fill.type}"
    shape = [sum(parts) for parts in zip(value.shape, lows, highs, strict=True)]
    # The op's own message says more about an impossible extent than the parser's.
    known = [None if isinstance(each, int) and not 0 <= each < 2**56 else each for each in shape]
    return graph.op(f"{text} : {value.type} -> $type", value.dtype, known)


def block_diag(blocks: Sequence[Value]) -> Value:
    sizes = [(1, 1, *block.shape)[-2:] for block in blocks]
    # A sum of a thousand open sizes would be nested too deep to compare.
    shape = [
        None if any(isinstance(each, Size) for each in side) else sum(side)
        for side in zip(*sizes, strict=True)
    ]
    return emit(f"block_diag {listed(blocks)}", blocks, {}, {}, (blocks[0].dtype, shape))[0]


def mask(op: str, value: Value, diagonal: Extent | Value | None) -> Value:
    """`op` is `tril`, `triu` or `causal_softmax`."""
    graph, text = value.graph, f"sluice.{op} {value}"
    if isinstance(diagonal, Value):
        diagonal = Size([("value", diagonal)])
    if diagonal is not None:
        text += f" diagonal {graph.index(graph.amount('diagonal', diagonal))}"
    return graph.op(f"{text} : $type", value.dtype, value.shape)


def _statistics(value: Value, settings: Settings, shape: Shape, count: int) -> list[Result]:
    return [(value.dtype.accumulator, shape)] * (count if settings.get("statistics") else 0)


def row_norm(
    op: str, value: Value, axis: int, scale: Value | None, bias: Value | None, settings: Settings
) -> list[Value]:
    """`op` is `layer_norm` or `rms_norm`."""
    axis = axis_of(axis, value.rank)
    statistics = _statistics(value, settings, value.shape[:axis], 1 if op == "rms_norm" else 2)
    named, result = {"scale": scale, "bias": bias}, (value.dtype, value.shape)
    return emit(f"{op} {value}", [value], named, {"axis": axis, **settings}, result, *statistics)


def channel_norm(
    value: Value, groups: int | None, scale: Value | None, bias: Value | None, settings: Settings
) -> Value:
    """With no `groups`, it is `instance_norm`."""
    if settings.get("channels_last"):
        specialize_rows(value)
    head = f"{'instance_norm' if groups is None else 'group_norm'} {value}"
    named, result = {"scale": scale, "bias": bias}, (value.dtype, value.shape)
    return emit(head, [value], named, {"groups": groups, **settings}, result)[0]


def vector_norm(value: Value, p: float, axes: Sequence[int], keepdim: bool) -> Value:
    """No `axes` means all."""
    reduced = [axis_of(axis, value.rank) for axis in axes] or range(value.rank)
    shape = [1 if axis in reduced else extent for axis, extent in enumerate(value.shape)]
    if not keepdim:
        shape = [extent for axis, extent in enumerate(shape) if axis not in reduced]
    chosen = f"array<i64: {listed(axes)}>" if axes else None
    settings = attributes({"axes": chosen, "p": p, "keepdim": keepdim})
    text = f"sluice.vector_norm {value}{settings} : {value.type} -> $type"
    return value.graph.op(text, value.dtype, shape)


def normalize(value: Value, p: float, axis: int, eps: float) -> Value:
    if axis_of(axis, value.rank) == value.rank - 1:
        specialize_rows(value)
    settings = attributes({"axis": axis, "p": p, "eps": eps})
    return value.graph.op(f"sluice.normalize {value}{settings} : $type", value.dtype, value.shape)


def hsigmoid_loss(
    value: Value, label: Value, weight: Value, named: Mapping[str, Value | None], settings: Settings
) -> list[Value]:
    specialize_rows(value)
    specialize_rows(weight)
    samples = product(value.shape[:1])
    results = (value.dtype, (samples, 1)), (value.dtype, (samples, None))
    head = f"hsigmoid_loss {value}, {label}, {weight}"
    return emit(head, [value, label, weight], named, settings, *results)


def matrix_rank(value: Value, tolerances: Mapping[str, Any], hermitian: bool) -> Value:
    """Each tolerance is a tensor, a number or None."""
    named = {
        name: each
        if each is None or isinstance(each, Value)
        else value.graph.number(name, each, F64)
        for name, each in tolerances.items()
    }
    batches = [value.shape[:-2], *(each.shape for each in named.values() if each)]
    # Here an open extent may turn out to be 1.
    shape = broadcast_shape(*batches) if not any(batches[1:]) else [None] * max(map(len, batches))
    return emit(f"matrix_rank {value}", [value], named, {"hermitian": hermitian}, (I64, shape))[0]
