"""Packed tables, collections and updates, in plain ops that PyTorch has on any device."""

import torch
import torch.nn.functional as F
from torch import Tensor

from workloads import ID_SETS, Workload, function, skewed_ids, type_of

INDEX = type_of("?", torch.int64)


def packed_bag(bits: int, height: int, width: int, bags: int, length: int) -> Workload:
    field = torch.float32 if bits == 8 else torch.float16
    codes = torch.randint(256, (height, width * bits // 8), dtype=torch.uint8)
    table = torch.cat([codes, (torch.rand(height, 2) / 16).to(field).view(torch.uint8)], 1)
    ids = [torch.randint(height, (bags, length)) for _ in range(ID_SETS)]
    packed, rows = f"tensor<?x{table.shape[1]}xui8>", type_of(["?", width])
    index = type_of("??", torch.int64)
    graph = function(
        {"ids": index, "table": packed},
        f"""%rows = sluice.dequantize %table bits {bits} : {packed} -> {rows}
        %y = sluice.embedding_bag sum %rows[%ids] : ({rows}, {index}) -> {rows}""",
        {"y": rows},
    )

    def peer(ids: Tensor, table: Tensor) -> Tensor:
        codes, fields = table[ids, :-bits], table[ids, -bits:].view(field).float()
        if bits == 4:
            codes = torch.stack([codes & 15, codes >> 4], -1).flatten(-2)
        return (codes * fields[..., :1] + fields[..., 1:]).sum(1)

    return Workload(graph, peer, [[each, table] for each in ids], bags * length * table.shape[1])


def collection(count: int, height: int, width: int, samples: int, length: int) -> Workload:
    tables = {f"table{number}": torch.rand(height, width) for number in range(count)}
    ids = [torch.randint(height, (count * samples * length,)) for _ in range(ID_SETS)]
    offsets = torch.arange(count * samples + 1) * length
    rows, pooled = type_of(["?", width]), type_of(["?", count * width])
    graph = function(
        {"ids": INDEX, "offsets": INDEX} | dict.fromkeys(tables, rows),
        f"%y = sluice.embedding_bag_collection sum %{', %'.join(tables)}[%ids] offsets %offsets"
        f" : ({f'{rows}, ' * count}{INDEX}, {INDEX}) -> {pooled}",
        {"y": pooled},
    )

    def peer(ids: Tensor, _: Tensor, *tables: Tensor) -> Tensor:
        bags = zip(ids.view(count, samples, length), tables, strict=True)
        return torch.cat([F.embedding_bag(*each, mode="sum") for each in bags], 1)

    input_sets = [[each, offsets, *tables.values()] for each in ids]
    return Workload(graph, peer, input_sets, len(ids[0]) * width * 4)


def bag_sgd(height: int, width: int, bags: int, length: int, skew: bool = False) -> Workload:
    """The backward pass of a sum and a step of SGD, in place."""
    table, grad, rate = torch.randn(height, width), torch.randn(bags, width), 2**-6
    draw = skewed_ids if skew else torch.randint
    ids = [draw(height, (bags * length,)) for _ in range(ID_SETS)]
    offsets = torch.arange(bags + 1) * length
    rows = type_of(["?", width])
    graph = function(
        {"table": rows + " {sluice.inout}", "ids": INDEX, "offsets": INDEX, "grad": rows},
        f"""%rate = arith.constant {rate} : f32
        %new = sluice.update_tables sum %table[%ids] offsets %offsets by sgd grad %grad rate %rate
            : ({rows}, {INDEX}, {INDEX}, {rows}, f32) -> {rows}""",
        {"new": rows},
    )

    # It adds with atomics, and so is faster than a sparse gradient and an optimiser.
    def peer(table: Tensor, ids: Tensor, _: Tensor, grad: Tensor, bag_of_id: Tensor) -> Tensor:
        return table.index_add_(0, ids, grad[bag_of_id], alpha=-rate)

    return Workload(
        graph,
        peer,
        [[table, each, offsets, grad] for each in ids],
        grad.nbytes + 2 * (bags * length if ids[0].is_meta else len(ids[0].unique())) * width * 4,
        saved=lambda *_: [torch.arange(bags * length, device=table.device) // length],
    )
