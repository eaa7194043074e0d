"""Forward jobs: each a graph, the same job in PyTorch, and its inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

ID_SETS = 8
MLIR_TYPES = {
    torch.float64: "f64",
    torch.float16: "f16",
    torch.float32: "f32",
    torch.bfloat16: "bf16",
    torch.int64: "i64",
}


@dataclass
class Workload:
    graph: str
    peer: Callable[..., Tensor | tuple[Tensor, ...]]
    # Calls take these in turn, so that a gather does not find its rows in the cache.
    input_sets: list[list[Tensor]]
    # For the bare loop: the bytes read, and the table and ids if they are gathered.
    read_bytes: int
    gathered: tuple[Tensor, list[Tensor]] | None = None
    # The job is then the backward function for these arguments.
    gradients: tuple[str, ...] = ()
    # What a peer's forward pass would have kept. The peer gets it after the inputs, for nothing.
    saved: Callable[..., Sequence[object]] = lambda *_: ()
    # Turns Sluice's results into the peer's.
    trimmed: Callable[[list[Tensor]], list[Tensor]] = list
    compiles: bool = True
    # Takes the inputs, and gives the same job in Paddle, which returns its first result.
    paddle: Callable[..., Callable[[], Any]] | None = None

    @property
    def flags(self) -> list[str]:
        return ["--grad", ",".join(self.gradients)] if self.gradients else []

    @property
    def entry_name(self) -> str:
        return "main_backward" if self.gradients else "main"

    def peer_inputs(self, inputs: Sequence[Tensor]) -> list[object]:
        return [*inputs, *self.saved(*inputs)]


def type_of(shape: Sequence[int | str], dtype: torch.dtype = torch.float32) -> str:
    return "tensor<" + "".join(f"{extent}x" for extent in shape) + MLIR_TYPES[dtype] + ">"


def any_batch(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> str:
    return type_of(["?", *shape[1:]], dtype)


def function(arguments: dict[str, str], body: str, results: dict[str, str]) -> str:
    parameters = ", ".join(f"%{name}: {kind}" for name, kind in arguments.items())
    names, types = ", ".join(f"%{name}" for name in results), ", ".join(results.values())
    return f"func.func @main({parameters}) -> ({types}) {{\n{body}\nreturn {names} : {types}\n}}\n"


def skewed_ids(height: int, shape: Sequence[int]) -> Tensor:
    """Zipf's law with an exponent of 1, spread over the table."""
    return (height ** torch.rand(shape)).long() * 7919 % height


def bag(
    mode: str, height: int, width: int, bags: int, length: int, dtype: torch.dtype = torch.float32
) -> Workload:
    table = torch.rand(height, width, dtype=dtype)
    ids = [torch.randint(height, (bags * length,)) for _ in range(ID_SETS)]
    offsets = torch.arange(bags) * length
    rows, index = any_batch(table.shape, dtype), type_of("?", torch.int64)
    graph = function(
        {"ids": index, "table": rows, "offsets": index},
        f"%y = sluice.embedding_bag {mode} %table[%ids] offsets %offsets"
        f" : ({rows}, {index}, {index}) -> {rows}",
        {"y": rows},
    )
    return Workload(
        graph,
        partial(F.embedding_bag, mode=mode),
        [[each, table, offsets] for each in ids],
        bags * length * table[0].nbytes,
        (table, ids),
    )


def bag_norm(height: int, width: int, bags: int, length: int) -> Workload:
    pooled, affine = bag("sum", height, width, bags, length), [torch.randn(width) for _ in range(2)]
    # Rows of one sign would give a large mean, whose rounding the norm then magnifies.
    pooled.input_sets[0][1].normal_()
    rows, index, row = type_of(["?", width]), type_of("?", torch.int64), type_of([width])
    graph = function(
        {"ids": index, "table": rows, "offsets": index, "scale": row, "bias": row},
        f"""%sum = sluice.embedding_bag sum %table[%ids] offsets %offsets
            : ({rows}, {index}, {index}) -> {rows}
        %y = sluice.layer_norm %sum scale %scale bias %bias : ({rows}, {row}, {row}) -> {rows}""",
        {"y": rows},
    )

    def peer(*inputs: Tensor) -> Tensor:
        return F.layer_norm(pooled.peer(*inputs[:3]), (width,), *inputs[3:])

    input_sets = [each + affine for each in pooled.input_sets]
    return Workload(graph, peer, input_sets, pooled.read_bytes, pooled.gathered)


def bert_embed(batch: int, tokens: int, width: int) -> Workload:
    heights = {"word": 30522, "position": 512, "type": 2}
    tables = [torch.randn(height, width) for height in heights.values()]
    words = [torch.randint(heights["word"], (batch, tokens)) for _ in range(ID_SETS)]
    positions = torch.arange(tokens).repeat(batch, 1)
    types = torch.randint(2, (batch, tokens))
    affine = [torch.randn(width), torch.randn(width)]

    index, hidden, row = type_of("??", torch.int64), type_of(["?", "?", width]), type_of([width])
    arguments: dict[str, str] = {}
    body = ""
    for name, height in heights.items():
        table = type_of([height, width])
        arguments |= {f"{name}_ids": index, f"{name}_table": table}
        body += f"%{name} = sluice.embedding %{name}_table[%{name}_ids]"
        body += f" : ({table}, {index}) -> {hidden}\n"
    body += f"""%pair = arith.addf %word, %position : {hidden}
        %sum = arith.addf %pair, %type : {hidden}
        %y = sluice.layer_norm %sum scale %scale bias %bias
            : ({hidden}, {row}, {row}) -> {hidden}"""

    def peer(*inputs: Tensor) -> Tensor:
        word, position, kind = (F.embedding(inputs[i], inputs[i + 1]) for i in (0, 2, 4))
        return F.layer_norm(word + position + kind, (width,), inputs[6], inputs[7])

    return Workload(
        function(arguments | {"scale": row, "bias": row}, body, {"y": hidden}),
        peer,
        [[each, tables[0], positions, tables[1], types, tables[2], *affine] for each in words],
        batch * tokens * tables[0][0].nbytes,
        (tables[0], words),
    )


def layer_norm(height: int, width: int, dtype: torch.dtype = torch.float32) -> Workload:
    inputs = [torch.randn(shape).to(dtype) for shape in ((height, width), width, width)]
    rows, row = type_of(["?", width], dtype), type_of([width], dtype)
    graph = function(
        {"x": rows, "scale": row, "bias": row},
        f"%y = sluice.layer_norm %x scale %scale bias %bias : ({rows}, {row}, {row}) -> {rows}",
        {"y": rows},
    )
    return Workload(
        graph, lambda x, g, b: F.layer_norm(x, (width,), g, b), [inputs], inputs[0].nbytes
    )


def layer_norm_of_images(shape: Sequence[int]) -> Workload:
    x, kind = torch.randn(shape), any_batch(shape)
    body = f"%y = sluice.layer_norm %x {{axis = 1}} : ({kind}) -> {kind}"
    peer = partial(F.layer_norm, normalized_shape=shape[1:])
    return Workload(function({"x": kind}, body, {"y": kind}), peer, [[x]], x.nbytes)


def add_rms_norm(height: int, width: int, dtype: torch.dtype) -> Workload:
    inputs = [torch.randn(shape).to(dtype) for shape in ((height, width), (height, width), width)]
    rows, row = type_of(["?", width], dtype), type_of([width], dtype)
    graph = function(
        {"x": rows, "residual": rows, "scale": row},
        f"""%sum = arith.addf %x, %residual : {rows}
        %y = sluice.rms_norm %sum scale %scale {{eps = 1.0e-6}} : ({rows}, {row}) -> {rows}""",
        {"sum": rows, "y": rows},
    )

    def peer(x: Tensor, residual: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return total, F.rms_norm(total, (width,), scale, 1e-6)

    return Workload(graph, peer, [inputs], 2 * inputs[0].nbytes)


def pad(
    mode: str, shape: Sequence[int], axes: int, amount: int, dtype: torch.dtype = torch.float32
) -> Workload:
    x = torch.randn(shape, dtype=dtype)
    amounts = [0] * (len(shape) - axes) + [amount] * axes
    padded = [extent + 2 * each for extent, each in zip(shape, amounts, strict=True)]
    before, after = any_batch(shape, dtype), any_batch(padded, dtype)
    body = f"%y = sluice.pad {mode} %x low {amounts} high {amounts} : {before} -> {after}"
    peer = partial(F.pad, pad=[amount] * 2 * axes, mode=mode)
    return Workload(function({"x": before}, body, {"y": after}), peer, [[x]], x.nbytes)


def block_diag(count: int, side: int) -> Workload:
    blocks = [torch.randn(side, side) for _ in range(count)]
    arguments = {f"b{i}": type_of([side, side]) for i in range(count)}
    whole = type_of([count * side] * 2)
    body = f"%y = sluice.block_diag %{', %'.join(arguments)}"
    body += f" : ({', '.join(arguments.values())}) -> {whole}"
    graph = function(arguments, body, {"y": whole})
    return Workload(graph, torch.block_diag, [blocks], count * blocks[0].nbytes)


def tril(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Workload:
    x, kind = torch.randn(shape, dtype=dtype), any_batch(shape, dtype)
    graph = function({"x": kind}, f"%y = sluice.tril %x : {kind}", {"y": kind})
    return Workload(graph, torch.tril, [[x]], x.nbytes // 2)


def causal_softmax(shape: Sequence[int], dtype: torch.dtype = torch.float32) -> Workload:
    x, kind = torch.randn(shape, dtype=dtype), any_batch(shape, dtype)
    graph = function({"x": kind}, f"%y = sluice.causal_softmax %x : {kind}", {"y": kind})

    def hidden(x: Tensor) -> list[Tensor]:
        return [x.new_ones(shape[-2:], dtype=torch.bool).triu(shape[-1] - shape[-2] + 1)]

    def peer(x: Tensor, mask: Tensor) -> Tensor:
        return x.masked_fill(mask, -torch.inf).softmax(-1)

    return Workload(graph, peer, [[x]], x.nbytes // 2, saved=hidden)


def group_norm(shape: Sequence[int], groups: int | None, last: bool = False) -> Workload:
    """`shape` is in the order of memory. With no groups, it is an instance norm."""
    channels = shape[-1 if last else 1]
    inputs = [torch.randn(each) for each in (shape, channels, channels)]
    kind, row = any_batch(shape), type_of([channels])
    settings = ", ".join([f"groups = {groups}"] * bool(groups) + ["channels_last"] * last)
    body = f"%y = sluice.{'group' if groups else 'instance'}_norm %x scale %scale bias %bias"
    body += f" {{{settings}}} : ({kind}, {row}, {row}) -> {kind}"

    def peer(x: Tensor, scale: Tensor, bias: Tensor) -> Tensor:
        x = x.movedim(-1, 1) if last else x
        if groups:
            y = F.group_norm(x, groups, scale, bias)
        else:
            y = F.instance_norm(x, weight=scale, bias=bias)
        return y.movedim(1, -1) if last else y

    graph = function({"x": kind, "scale": row, "bias": row}, body, {"y": kind})
    return Workload(graph, peer, [inputs], inputs[0].nbytes)


def vector_norm(height: int, width: int) -> Workload:
    x, rows, column = torch.randn(height, width), type_of(["?", width]), type_of("?")
    body = f"%y = sluice.vector_norm %x {{axes = array<i64: 1>}} : {rows} -> {column}"
    peer = partial(torch.linalg.vector_norm, dim=1)
    return Workload(function({"x": rows}, body, {"y": column}), peer, [[x]], x.nbytes)


def normalize(height: int, width: int) -> Workload:
    x, rows = torch.randn(height, width), type_of(["?", width])
    body = f"%y = sluice.normalize %x {{axis = 1}} : {rows}"
    return Workload(function({"x": rows}, body, {"y": rows}), F.normalize, [[x]], x.nbytes)


def two_tables(tokens: int, width: int) -> Workload:
    words, places = torch.randn(50257, width), torch.randn(1024, width)
    ids = [torch.randint(50257, (tokens,)) for _ in range(ID_SETS)]
    positions = torch.arange(tokens) % 1024
    rows, index = type_of(["?", width]), type_of("?", torch.int64)
    body = f"""%alpha = arith.constant 8.0 : f32
        %y = sluice.scaled_embedding %words[%ids] times %alpha plus %places[%positions]
            : ({rows}, {index}, f32, {rows}, {index}) -> {rows}"""
    arguments = {"ids": index, "words": rows, "positions": index, "places": rows}

    def peer(ids: Tensor, words: Tensor, positions: Tensor, places: Tensor) -> Tensor:
        return F.embedding(positions, places).add_(F.embedding(ids, words), alpha=8)

    return Workload(
        function(arguments, body, {"y": rows}),
        peer,
        [[each, words, positions, places] for each in ids],
        tokens * words[0].nbytes,
        (words, ids),
    )


def matrix_rank(count: int, side: int) -> Workload:
    # The first rows of a matrix with a heavy diagonal, so that no rank is in doubt.
    kept = torch.arange(side)[:, None] < torch.randint(side // 2, side + 1, (count, 1, 1))
    x = (torch.randn(count, side, side) + side * torch.eye(side)) * kept
    kind, ranks = any_batch(x.shape), type_of("?", torch.int64)
    graph = function({"x": kind}, f"%y = sluice.matrix_rank %x : ({kind}) -> {ranks}", {"y": ranks})
    return Workload(graph, torch.linalg.matrix_rank, [[x]], x.nbytes)
