"""Matrix products, however a graph spells them."""

import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import (
    Near,
    assert_same_bits,
    bf16,
    f16,
    f32,
    f64,
    function_text,
    random,
    random_ids,
    sluice,
)
from reference import wide

# Around each tile's height, a panel, a group of panels and a chunk of the depth.
SIZES = [(1, 1, 1), (1, 300, 70), (2, 5, 16), (3, 257, 33), (5, 64, 130), (7, 3, 1), (11, 513, 48)]
SIZES += [(13, 0, 5), (0, 4, 4), (4, 4, 0), (200, 17, 113)]


def einsum(equation, first="a", second="b", start="zeros", result="y", widens=None):
    """`widens` names the type of the operands and that of the sum, if they differ."""
    terms, kept = equation.split("->")
    loops = list(dict.fromkeys(kept + terms.replace(",", "")))
    maps = [
        f"affine_map<({', '.join(loops)}) -> ({', '.join(x)})>" for x in (*terms.split(","), kept)
    ]
    kinds = ", ".join('"parallel"' if each in kept else '"reduction"' for each in loops)
    narrow, own = widens or ("f32", "f32")
    casts = "".join(f"%{x}w = arith.extf %{x} : {narrow} to {own}\n" for x in "pq" if narrow != own)
    return f"""%{result} = linalg.generic
        {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
        ins(%{first}, %{second} : ${first}, ${second}) outs(%{start} : ${start}) {{
        ^bb0(%p: {narrow}, %q: {narrow}, %total: {own}):
          {casts}%term = arith.mulf {"%pw, %qw" if casts else "%p, %q"} : {own}
          %sum = arith.addf %total, %term : {own}
          linalg.yield %sum : {own}
        }} -> ${start}
    """


MATMUL = "%y = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $c\n"


@pytest.mark.parametrize("dtype", [f32, f64, f16, bf16], ids=str)
@pytest.mark.parametrize("equation", ["mk,kn->mn", "mk,nk->mn"])
def test_every_size(native, equation, dtype):
    def operands(m, k, n):
        return (
            random((m, k), dtype),
            random((k, n) if "kn" in equation else (n, k), dtype, 1),
            random((m, n), dtype, 2),
        )

    name = {f32: "f32", f64: "f64", f16: "f16", bf16: "bf16"}[dtype]
    inputs = dict(zip("abc", operands(2, 2, 2), strict=True))
    multiply = native.function(
        einsum(equation, start="c", widens=(name, name)), inputs, {"y": inputs["c"]}
    )
    for size in SIZES:
        a, b, c = operands(*size)
        (found,) = multiply(a, b, c, gap=3)
        Near(np.einsum(equation, wide(a), wide(b)) + wide(c), dtype).check(found)


@pytest.mark.parametrize("size", [(3, 257, 33), (7, 3, 1), (1, 40, 80)], ids=str)
def test_fixed_sizes_give_the_bits_of_open_ones(target, size):
    m, k, n = size
    inputs = {"a": random((m, k)), "b": random((k, n), seed=1), "c": random((m, n), seed=2)}
    expected = wide(inputs["a"]) @ wide(inputs["b"]) + inputs["c"]
    target.check(MATMUL, inputs, {"y": Near(expected, f32)})


EQUATIONS = ["km,kn->mn", "mk,nk->nm", "bmk,bkn->bmn", "bmk,bnk->mbn", "abk,kn->abn", "mk,k->m"]
EQUATIONS += ["k,kn->n", "km,k->m", "k,k->", "bk,bk->b", "mjk,kjn->mn", "mk,ank->man", "bk,bkn->bn"]


@pytest.mark.parametrize("equation", EQUATIONS)
def test_any_contraction(native, equation):
    sizes = {"a": 2, "b": 3, "j": 4, "k": 19, "m": 7, "n": 21}
    terms = equation.replace("->", ",").split(",")
    a, b, c = (random([sizes[x] for x in term], seed=k) for k, term in enumerate(terms))
    expected = np.einsum(equation, wide(a), wide(b)) + c
    native.check(einsum(equation, start="c"), {"a": a, "b": b, "c": c}, {"y": Near(expected, f32)})


@pytest.mark.parametrize("equation", ["mk,nk->mn", "bmk,bkn->bmn", "mk,k->m", "abk,kn->abn"])
def test_gradients(tuned, equation):
    sizes = {"a": 2, "b": 2, "k": 3, "m": 4, "n": 2}
    terms = equation.replace("->", ",").split(",")
    inputs = {
        name: random([sizes[x] for x in term], f64, ord(name))
        for name, term in zip("abc", terms, strict=True)
    }
    body = einsum(equation, start="c", widens=("f64", "f64"))
    check_gradients(tuned, body, inputs, lambda a, b, c: np.einsum(equation, a, b) + c)


@pytest.mark.parametrize("equation", ["mk,kn->mn", "mk,nk->mn"])
def test_a_samples_bits_depend_on_neither_its_batch_nor_the_threads(native, equation):
    a, b, c = random((150, 300)), random((300, 300), seed=1), random((150, 300), seed=2)
    body = einsum(equation, start="c") + "%z = sluice.layer_norm %y : ($c) -> $c"
    layer = native.function(body, {"a": a, "b": b, "c": c}, {"z": c})
    (whole,) = layer(a, b, c)
    Near(reference.layer_norm(np.einsum(equation, wide(a), wide(b)) + c)[0], f32, 4).check(whole)
    for rows, threads in [(1, 1), (1, 2), (5, 3), (40, 2), (150, 2), (150, 7)]:
        assert_same_bits(layer(a[-rows:], b, c[-rows:], threads=threads)[0], whole[-rows:])


def test_a_long_sum_keeps_its_accuracy(native):
    a, b, c = (
        np.full((2, 300_001), 0.1, f32),
        np.full((300_001, 17), 1.1, f32),
        np.zeros((2, 17), f32),
    )
    (found,) = native.function(MATMUL, {"a": a, "b": b, "c": c}, {"y": c})(a, b, c)
    np.testing.assert_allclose(found, wide(a) @ wide(b), rtol=4e-6)


LAYER = """
    %u = sluice.embedding_bag sum %table[%ids] : ($table, $ids) -> $x
    %a = tensor.concat dim(1) %x, %u : ($x, $x) -> $a
    %y = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $c
    %t = math.tanh %y : $c
    %z = sluice.layer_norm %t : ($c) -> $c
"""


def test_producers_and_readers_are_fused(native, tmp_path):
    inputs = {"table": random((9, 128)), "ids": random_ids((5, 3), 9), "x": random((5, 128))}
    inputs |= {"b": random((256, 160)) / 16, "c": random((5, 160))}
    rows = np.hstack([inputs["x"], wide(inputs["table"])[inputs["ids"]].sum(1)])
    expected = reference.layer_norm(np.tanh(rows @ wide(inputs["b"]) + inputs["c"]))[0]
    others = {"a": rows.astype(f32)}
    native.check(LAYER, inputs, {"z": Near(expected, f32, 4)}, others)

    graph = tmp_path / "layer.mlir"
    graph.write_text(function_text("f", LAYER, inputs, {"z": inputs["c"]}, True, others))
    explanation = sluice("compile", graph, "--explain").stdout
    assert explanation.count("  group ") == 1 and "a product in register tiles" in explanation


def pairs(count, width, first, second):
    """Gathers these elements of each sample's Gram matrix."""
    gram, picked, places = (
        f"tensor<{x}>"
        for x in (f"?x{count}x{count}xf32", f"?x{len(first)}xf32", f"{len(first)}xi64")
    )
    products = einsum("bmk,bnk->bmn", "x", "x", "zeros", "gram")
    products = products.replace("$x", f"tensor<?x{count}x{width}xf32>").replace("$zeros", gram)
    return f"""func.func @f(%x: tensor<?x{count}x{width}xf32>) -> {picked} {{
        %c0 = arith.constant 0 : index
        %zero = arith.constant 0.0 : f32
        %first = arith.constant dense<{first.tolist()}> : {places}
        %second = arith.constant dense<{second.tolist()}> : {places}
        %n = tensor.dim %x, %c0 : tensor<?x{count}x{width}xf32>
        %zeros = tensor.splat %zero[%n] : {gram}
        {products}
        %empty = tensor.empty(%n) : {picked}
        %y = linalg.generic {{iterator_types = ["parallel", "parallel"], indexing_maps = [
            affine_map<(b, c) -> (c)>, affine_map<(b, c) -> (c)>, affine_map<(b, c) -> (b, c)>]}}
            ins(%first, %second : {places}, {places}) outs(%empty : {picked}) {{
        ^bb0(%i: i64, %j: i64, %unused: f32):
          %b = linalg.index 0 : index
          %row = arith.index_cast %i : i64 to index
          %column = arith.index_cast %j : i64 to index
          %dot = tensor.extract %gram[%b, %row, %column] : {gram}
          linalg.yield %dot : f32
        }} -> {picked}
        return %y : {picked}
    }}"""


@pytest.mark.parametrize(
    ("count", "width", "positions", "is_triangle"),
    [
        (27, 16, np.tril_indices(27, -1), True),
        (35, 7, np.triu_indices(35, 1), True),
        (16, 130, np.triu_indices(16), True),
        (3, 4, np.tril_indices(3)[::-1], True),
        (4, 4, np.array(np.tril_indices(4, -1))[:, [0, 1, 2, 3, 5, 4]], False),
    ],
)
def test_the_products_of_all_pairs(native, tmp_path, count, width, positions, is_triangle):
    (graph := tmp_path / "pairs.mlir").write_text(pairs(count, width, *positions))
    assert ("pair_dots" in sluice("compile", graph, "--explain").stdout) == is_triangle
    x = random((5, count, width))
    expected = (wide(x) @ wide(x).transpose(0, 2, 1))[:, positions[0], positions[1]]
    Near(expected, f32).check(native.compile(graph.read_text())["f"](x, gap=1)[0])
