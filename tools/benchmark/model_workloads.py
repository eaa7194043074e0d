"""Products, attention, transposes and in-order reductions, and an encoder that is made of them."""

from dataclasses import replace

import torch
import torch.nn.functional as F
from torch import Tensor

from backward_workloads import backward_of
from workloads import Workload, function, type_of


def matmul(name: str, lhs: str, rhs: str, sizes: tuple[int, int, int]) -> str:
    """The lines for a product of `sizes[0]` rows, over a depth of `sizes[1]`."""
    height, depth, width = sizes
    left, right, result = (
        type_of(each) for each in ((height, depth), (depth, width), (height, width))
    )
    return f"""%{name}_zeros = arith.constant dense<0.0> : {result}
        %{name} = linalg.matmul ins(%{lhs}, %{rhs} : {left}, {right})
            outs(%{name}_zeros : {result}) -> {result}
    """


def transposed(name: str, source: str, shape: list[int], order: list[int]) -> str:
    result = type_of([shape[axis] for axis in order])
    return f"""%{name}_room = tensor.empty() : {result}
        %{name} = linalg.transpose ins(%{source} : {type_of(shape)})
            outs(%{name}_room : {result}) permutation = {order}
    """


def product(height: int, depth: int, width: int) -> Workload:
    x, w = torch.randn(height, depth), torch.randn(depth, width)
    arguments = {"x": type_of(x.shape), "w": type_of(w.shape)}
    body = matmul("y", "x", "w", (height, depth, width))
    graph = function(arguments, body, {"y": type_of([height, width])})
    return Workload(graph, torch.matmul, [[x, w]], x.nbytes + w.nbytes)


def transpose(height: int, width: int) -> Workload:
    x, body = torch.randn(height, width), transposed("y", "x", [height, width], [1, 0])
    graph = function({"x": type_of(x.shape)}, body, {"y": type_of([width, height])})
    return Workload(graph, lambda x: x.T.contiguous(), [[x]], x.nbytes)


def row_products(height: int, width: int) -> Workload:
    x, column = 1 + torch.randn(height, width) / width, type_of([height])
    body = f"""%ones = arith.constant dense<1.0> : {column}
        %y = linalg.reduce {{ arith.mulf }} ins(%x : {type_of(x.shape)}) outs(%ones : {column})
            dimensions = [1]"""
    graph = function({"x": type_of(x.shape)}, body, {"y": column})
    return Workload(graph, lambda x: x.prod(1), [[x]], x.nbytes)


def attention(heads: int, tokens: int, width: int) -> Workload:
    inputs = [torch.randn(heads, tokens, width) for _ in "qkv"]
    kind = type_of(inputs[0].shape)
    body = f"%y = sluice.attention %q, %k, %v {{causal}} : ({kind}, {kind}, {kind}) -> {kind}"

    def peer(*inputs: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(*(each[None] for each in inputs), is_causal=True)[0]

    graph = function(dict.fromkeys("qkv", kind), body, {"y": kind})
    return Workload(graph, peer, [inputs], 3 * inputs[0].nbytes)


def attention_backward(heads: int, tokens: int, width: int) -> Workload:
    forward = attention(heads, tokens, width)

    def peer(*inputs: Tensor) -> tuple[Tensor, ...]:
        return tuple(torch.func.vjp(forward.peer, *inputs[:3])[1](inputs[3]))

    return replace(backward_of(forward, "q k v", (heads, tokens, width)), peer=peer)


def encoder(layers: int, tokens: int, heads: int, width: int) -> Workload:
    """From the ids of one sequence to its hidden states."""
    hidden, wide = type_of([tokens, width]), type_of([tokens, 4 * width])
    split, by_head = [tokens, heads, width // heads], [heads, tokens, width // heads]
    weights = {"table": torch.randn(1000, width)}
    body = f"""%zero = arith.constant dense<0.0> : {wide}
        %x0 = sluice.embedding %table[%ids]
            : ({type_of([1000, width])}, {type_of([tokens], torch.int64)}) -> {hidden}
    """

    def linear(name: str, source: str, depth: int, columns: int) -> str:
        weights[f"w_{name}"] = torch.randn(depth, columns) / depth**0.5
        return matmul(name, source, f"w_{name}", (tokens, depth, columns))

    def add_norm(name: str, first: str, second: str) -> str:
        return f"""%{name}_sum = arith.addf %{first}, %{second} : {hidden}
            %{name} = sluice.layer_norm %{name}_sum : ({hidden}) -> {hidden}
        """

    for n in range(layers):
        for name in (f"q{n}", f"k{n}", f"v{n}"):
            body += linear(name, f"x{n}", width, width)
            body += f"%{name}_split = tensor.expand_shape %{name} [[0], [1, 2]]"
            body += f" output_shape {split} : {hidden} into {type_of(split)}\n"
            body += transposed(f"{name}_heads", f"{name}_split", split, [1, 0, 2])
        body += f"%a{n} = sluice.attention %q{n}_heads, %k{n}_heads, %v{n}_heads"
        body += f" : ({', '.join([type_of(by_head)] * 3)}) -> {type_of(by_head)}\n"
        body += transposed(f"t{n}", f"a{n}", by_head, [1, 0, 2])
        body += f"%j{n} = tensor.collapse_shape %t{n} [[0], [1, 2]]"
        body += f" : {type_of(split)} into {hidden}\n"
        body += linear(f"o{n}", f"j{n}", width, width) + add_norm(f"h{n}", f"x{n}", f"o{n}")
        body += linear(f"u{n}", f"h{n}", width, 4 * width)
        body += f"%r{n} = arith.maximumf %u{n}, %zero : {wide}\n"
        body += linear(f"d{n}", f"r{n}", 4 * width, width) + add_norm(f"x{n + 1}", f"h{n}", f"d{n}")

    def peer(ids: Tensor, table: Tensor, *matrices: Tensor) -> Tensor:
        x = F.embedding(ids, table)
        for first in range(0, len(matrices), 6):
            *projections, out, up, down = matrices[first : first + 6]
            q, k, v = ((x @ w).view(split).transpose(0, 1)[None] for w in projections)
            joined = F.scaled_dot_product_attention(q, k, v)[0].transpose(0, 1).flatten(1)
            x = F.layer_norm(x + joined @ out, (width,))
            x = F.layer_norm(x + (x @ up).relu() @ down, (width,))
        return x

    arguments = {"ids": type_of([tokens], torch.int64)}
    arguments |= {name: type_of(weight.shape) for name, weight in weights.items()}
    graph = function(arguments, body, {f"x{layers}": hidden})
    inputs = [torch.randint(1000, (tokens,)), *weights.values()]
    return Workload(graph, peer, [inputs], sum(each.nbytes for each in inputs))


def jagged(sequences: int, length: int, width: int) -> Workload:
    """Pads sequences whose lengths run from 0 to `length`."""
    lengths = [number % (length + 1) for number in range(sequences)]
    values, offsets = torch.randn(sum(lengths), width), torch.tensor([0, *lengths]).cumsum(0)
    rows, index = type_of(values.shape), type_of(offsets.shape, torch.int64)
    padded = type_of([sequences, length, width])
    body = f"""%length = arith.constant {length} : index
        %y = sluice.jagged_to_padded_dense %values offsets %offsets length %length
            : ({rows}, {index}, index) -> {padded}"""

    def peer(values: Tensor, _: Tensor) -> Tensor:
        return torch.nn.utils.rnn.pad_sequence(list(values.split(lengths)), batch_first=True)

    graph = function({"values": rows, "offsets": index}, body, {"y": padded})
    return Workload(graph, peer, [[values, offsets]], values.nbytes)
