"""The fixed grid of shapes on which no family may fall behind."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial

import torch
import torch.nn.functional as F

import backward_workloads as backward
import plain_workloads as plain
import workloads as forward
from hsigmoid_workloads import hsigmoid
from workloads import Workload, function, type_of

WIDTHS = (1, 2, 3, 7, 16, 31, 100, 257, 1024, 4099, 65536)
BATCHES = (1, 3, 1000, 1_000_000)
# The elements of a point that varies the width, and of one huge row.
USUAL, HUGE = 2**18, 2**22


@dataclass
class Point:
    label: str
    make: Callable[[], Workload]


@dataclass
class Family:
    """`make` takes the number of rows and their width."""

    make: Callable[[int, int], Workload]
    widths: tuple[int, ...] = WIDTHS
    has_huge_row: bool = True


def table_height(width: int) -> int:
    return min(100_000, 2**23 // width)


def bag(mode: str, bags: int, width: int) -> Workload:
    return forward.bag(mode, table_height(width), width, max(bags // 8, 1), 8)


def with_lengths(lengths: Callable[[int], torch.Tensor], rows: int, width: int) -> Workload:
    """Bags whose share of the ids is in proportion to `lengths`."""
    workload = bag("sum", rows, width)
    ids, _, offsets = workload.input_sets[0]
    shares = lengths(len(offsets)).double()
    offsets.copy_((shares.cumsum(0) - shares) * len(ids) / shares.sum())
    return workload


def embedding(rows: int, width: int) -> Workload:
    table, ids = (
        torch.randn(table_height(width), width),
        torch.randint(table_height(width), (rows,)),
    )
    kind, index = type_of(["?", width]), type_of("?", torch.int64)
    body = f"%y = sluice.embedding %table[%ids] : ({kind}, {index}) -> {kind}"
    graph = function({"ids": index, "table": kind}, body, {"y": kind})
    return Workload(graph, F.embedding, [[ids, table]], 0)


def add(rows: int, width: int) -> Workload:
    kind, inputs = type_of(["?", width]), [torch.randn(rows, width) for _ in range(2)]
    graph = function({"a": kind, "b": kind}, f"%y = arith.addf %a, %b : {kind}", {"y": kind})
    return Workload(graph, torch.add, [inputs], 0)


def product(rows: int, depth: int, width: int, is_transposed: bool) -> Workload:
    """The matrix is an argument, so each call packs it."""
    matrix = torch.randn((width, depth) if is_transposed else (depth, width)) / depth**0.5
    kinds = {"x": type_of(["?", depth]), "matrix": type_of(matrix.shape)}
    result, axes = type_of(["?", width]), ("m, k", "n, k" if is_transposed else "k, n", "m, n")
    maps = ", ".join(f"affine_map<(m, n, k) -> ({each})>" for each in axes)
    body = f"""%0 = arith.constant 0 : index
        %axis = arith.constant {int(not is_transposed)} : index
        %rows = tensor.dim %x, %0 : {kinds["x"]}
        %columns = tensor.dim %matrix, %axis : {kinds["matrix"]}
        %zero = arith.constant 0.0 : f32
        %zeros = tensor.splat %zero[%rows, %columns] : tensor<?x?xf32>
        %start = tensor.cast %zeros : tensor<?x?xf32> to {result}
        %y = linalg.matmul indexing_maps = [{maps}]
            ins(%x, %matrix : {", ".join(kinds.values())}) outs(%start : {result}) -> {result}"""
    peer = F.linear if is_transposed else torch.mm
    return Workload(
        function(kinds, body, {"y": result}), peer, [[torch.randn(rows, depth), matrix]], 0
    )


def pad(mode: str, rows: int, width: int) -> Workload:
    return forward.pad(mode, (rows, width), 1, min(3, width - (mode == "reflect")))


def squares(rows: int, width: int) -> tuple[int, int, int]:
    return max(rows // width, 1), min(rows, width), width


def images(rows: int, width: int) -> tuple[int, ...]:
    return max(rows // 8, 1), 8, 1, width


def block_diag(rows: int, width: int) -> Workload:
    return forward.block_diag(max(1, min(rows // width, 1024 // width, 128)), width)


def rank(rows: int, side: int) -> Workload:
    return forward.matrix_rank(max(rows // side // 8, 1), side)


def stacked(rows: int, width: int) -> tuple[int, int, int]:
    return max(rows // 64, 1), min(rows, 64), width


def reduce(kind: str, axes: list[int], rows: int, width: int) -> Workload:
    return plain.reduce(kind, stacked(rows, width), axes)


FAMILIES = {
    "bag-sum": Family(partial(bag, "sum"), has_huge_row=False),
    "bag-max": Family(partial(bag, "max"), has_huge_row=False),
    "bag-ragged": Family(
        partial(with_lengths, lambda count: 1 / torch.arange(1, count + 1) ** 1.5),
        (1, 16, 100, 1024),
        has_huge_row=False,
    ),
    "bag-mostly-empty": Family(
        partial(with_lengths, lambda count: torch.arange(count) % 16 == 0),
        (1, 16, 100, 1024),
        has_huge_row=False,
    ),
    "bag-backward": Family(
        lambda rows, width: backward.bag_backward(
            table_height(width), width, max(rows // 8, 1), 8, sparse=True
        ),
        has_huge_row=False,
    ),
    "embedding": Family(embedding),
    "add": Family(add),
    "product-deep": Family(
        lambda rows, depth: product(rows, depth, 48, is_transposed=True), has_huge_row=False
    ),
    "product-wide": Family(
        lambda rows, width: product(rows, 48, width, is_transposed=False), has_huge_row=False
    ),
    "layer-norm": Family(forward.layer_norm),
    "layer-norm-backward": Family(backward.layer_norm_backward),
    "add-rms-bf16": Family(partial(forward.add_rms_norm, dtype=torch.bfloat16)),
    "group-norm": Family(lambda rows, width: forward.group_norm(images(rows, width), 2)),
    "group-norm-last": Family(
        lambda rows, width: forward.group_norm(
            (max(rows // 64, 1), min(rows, 64), 1, 2 * width), 2, last=True
        )
    ),
    "vector-norm": Family(forward.vector_norm),
    "normalize": Family(forward.normalize),
    "zeropad": Family(partial(pad, "constant")),
    "reflect": Family(partial(pad, "reflect")),
    "tril": Family(lambda rows, width: forward.tril(squares(rows, width))),
    "causal-softmax": Family(lambda rows, width: forward.causal_softmax(squares(rows, width))),
    "block-diag": Family(block_diag, WIDTHS[:-2], has_huge_row=False),
    "hsigmoid": Family(
        lambda rows, width: hsigmoid(max(rows // 16, 1), width, table_height(width)),
        has_huge_row=False,
    ),
    "rank": Family(rank, (1, 2, 3, 7, 16, 31, 49, 100, 257), has_huge_row=False),
    "transpose": Family(lambda rows, width: plain.transpose((rows, width), (1, 0))),
    "transpose-batch": Family(lambda rows, width: plain.transpose(stacked(rows, width), (0, 2, 1))),
    "transpose-outer": Family(lambda rows, width: plain.transpose(stacked(rows, width), (1, 0, 2))),
    "slice-2": Family(partial(plain.strided_slice, step=2)),
    "slice-7": Family(partial(plain.strided_slice, step=7)),
    "sum-last": Family(partial(reduce, "sum", [2])),
    "sum-integers": Family(
        lambda rows, width: plain.reduce("sum", (rows, width), [1], torch.int64)
    ),
    "mean-middle": Family(partial(reduce, "mean", [1])),
    "sum-leading": Family(partial(reduce, "sum", [0, 1])),
    "sum-all": Family(partial(reduce, "sum", [0, 1, 2])),
    "max-last": Family(partial(reduce, "max", [2])),
    "max-all": Family(partial(reduce, "max", [0, 1, 2])),
    "min-first": Family(partial(reduce, "min", [0])),
    "min-outer": Family(partial(reduce, "min", [0, 2])),
    "softmax-last": Family(lambda rows, width: plain.softmax((rows, width), 1)),
    "softmax-middle": Family(lambda rows, width: plain.softmax(stacked(rows, width), 1)),
    "softmax-first": Family(lambda rows, width: plain.softmax((rows, width), 0)),
    **{name: Family(partial(plain.elementary, name)) for name in ("log", "sin", "cos", "pow")},
}


def with_open_width(workload: Workload) -> Workload:
    """The last extent of every float tensor becomes `?`, unless it is 1."""
    graph = re.sub(r"(?<=[<x])(?!1x)\d+(?=x(f32|bf16)>)", "?", workload.graph)
    return replace(workload, graph=graph)


def with_row_strides(workload: Workload) -> Workload:
    views: dict[int, torch.Tensor] = {}

    def strided(tensor: torch.Tensor) -> torch.Tensor:
        if tensor.ndim < 2 or not tensor.is_floating_point():
            return tensor
        if id(tensor) not in views:
            views[id(tensor)] = F.pad(tensor, (0, 5))[..., : tensor.shape[-1]]
        return views[id(tensor)]

    return replace(workload, input_sets=[list(map(strided, x)) for x in workload.input_sets])


def points_of(name: str) -> Iterator[Point]:
    family = FAMILIES[name]

    def point(rows: int, width: int, note: str = "", *changes: Callable[..., Workload]) -> Point:
        def make() -> Workload:
            workload = family.make(rows, width)
            return changes[0](workload) if changes else workload

        return Point(f"{rows} x {width}{note}", make)

    for width in family.widths:
        yield point(USUAL // width, width)
    for rows in BATCHES:
        yield point(rows, 16)
    if family.has_huge_row:
        yield point(1, HUGE)
    for width in (3, 31, 100, 1024):
        if width <= family.widths[-1]:
            yield point(USUAL // width, width, ", ? wide", with_open_width)
    for width in (3, 100):
        yield point(USUAL // width, width, ", strided", with_row_strides)


def growth_points(name: str) -> list[Point]:
    """A job that is already too large for the caches, and ten times that."""
    width = 16 if name == "rank" else 128
    rows = 2**18 if name in ("rank", "bag-backward") else 2**16
    make = FAMILIES[name].make
    if name == "block-diag":
        return [Point("", partial(forward.block_diag, count, 128)) for count in (32, 101)]
    return [Point("", partial(make, factor * rows, width)) for factor in (1, 10)]
