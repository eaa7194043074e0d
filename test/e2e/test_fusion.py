"""Fused graphs give the values of their ops, and need no memory that grows with the batch."""

import numpy as np
import pytest

import reference
from harness import ROOT, Near, assert_matches, bf16, f16, f32, f64, random, random_ids


def example(target, name):
    return target.compile((ROOT / "examples" / f"{name}.mlir").read_text())[name]


def bag_norm_inputs(bags):
    offsets = np.arange(bags) * 5
    return random_ids(5 * bags, 900), offsets, random((900, 128)), random(128), random(128, seed=1)


def bert_inputs(batch):
    heights = (900, 2, 64)
    ids = [random_ids((batch, 16), height) for height in heights]
    return *ids, *(random((height, 100)) for height in heights), random(100), random(100, seed=1)


def add_rms_inputs(rows):
    return random((rows, 4096), bf16), random((rows, 4096), bf16, seed=1), random(4096, bf16)


def test_bag_norm(target):
    ids, offsets, table, scale, bias = inputs = bag_norm_inputs(40)
    y = reference.layer_norm(reference.embedding_bag("sum", table, ids, offsets), scale, bias)[0]
    assert_matches(example(target, "bag_norm")(*inputs)[0], Near(y, f32))


def test_bert_embeddings(target):
    inputs = bert_inputs(3)
    total = sum(table.astype(f64)[ids] for ids, table in zip(inputs[:3], inputs[3:6], strict=True))
    y = reference.layer_norm(total, *inputs[6:], eps=1e-12)[0]
    assert_matches(example(target, "bert_embeddings")(*inputs)[0], Near(y, f32))


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("rows", [3, 1100])
def test_add_rms_norm_rounds_the_sum_first(target, rows):
    x, residual, scale = inputs = add_rms_inputs(rows)
    total, y = example(target, "add_rms_norm")(*inputs, threads=2)
    assert_matches(total, x + residual)
    assert_matches(y, Near(reference.rms_norm(x + residual, scale)[0], bf16))


@pytest.mark.parametrize(
    ("name", "make_inputs"),
    [
        ("bag_norm", bag_norm_inputs),
        ("bert_embeddings", bert_inputs),
        ("add_rms_norm", add_rms_inputs),
    ],
)
def test_workspace_does_not_grow_with_the_batch(tuned, name, make_inputs):
    function = example(tuned, name)
    small, large = (function.workspace_size(*make_inputs(n), num_threads=2) for n in (200, 2000))
    assert small == large < 4096


def test_pad_and_mask_with_their_neighbours(target):
    x, z = random((2, 6, 40)), random((2, 9, 45), seed=1)
    graph = """%negated = arith.negf %x : $x
        %padded = sluice.pad reflect %negated low [0, 1, 3] high [0, 2, 2] : $x -> $z
        %product = arith.mulf %padded, %z : $z
        %masked = sluice.triu %product diagonal 2 : $z
        %y = arith.addf %masked, %z : $z"""
    y = reference.triangle("triu", reference.pad("reflect", -x, [0, 1, 3], [0, 2, 2]) * z, 2) + z
    target.check(graph, {"x": x, "z": z}, {"y": y})


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_a_padded_row_of_halves_stays_in_registers(cuda, dtype):
    x = random((1, 131, 2), dtype)
    graph = """%padded = sluice.pad constant %x low [0, 2, 0] high [0, 0, 0] : $x -> $y
        %y = sluice.vector_norm %padded {axes = array<i64: 0>, p = 2.0, keepdim} : $y -> $y"""
    y = np.abs(np.pad(x, [(0, 0), (2, 0), (0, 0)]))
    cuda.check(graph, {"x": x}, {"y": y}, forms=[False])


def test_a_deep_stencil_stays_small(tuned):
    """Each level reads the one before at two columns; without a kept row that would be 2^40."""
    x = y = np.ones((2, 60), f64)
    graph, source = "", "%x"
    for level in range(40):
        before, after = (f"tensor<2x{60 - level - step}xf64>" for step in (0, 1))
        for side in (0, 1):
            window = f"{source}[0, {side}] [2, {59 - level}] [1, 1]"
            graph += f"%s{side}_{level} = tensor.extract_slice {window} : {before} to {after}\n"
        source = "%y" if level == 39 else f"%level{level}"
        graph += f"{source} = arith.addf %s0_{level}, %s1_{level} : {after}\n"
        y = y[:, :-1] + y[:, 1:]
    tuned.check(graph, {"x": x}, {"y": y}, forms=[False])


@pytest.mark.usefixtures("allow_spills")
def test_a_loop_that_folds_away_changes_no_bit(tuned):
    table, ids = random((16, 512)), random_ids((16, 1), 16)
    norm = "\n%y = sluice.layer_norm %rows : ($y) -> $y"
    y = Near(reference.layer_norm(table[ids[:, 0]])[0], f32)
    graph = "%rows = sluice.embedding_bag sum %table[%ids] : ($table, $ids) -> $y"
    tuned.check(graph + norm, {"table": table, "ids": ids}, {"y": y})
    graph = "%rows = linalg.reduce { arith.addf } ins(%x : $x) outs(%zero : $y) dimensions = [1]"
    tuned.check(graph + norm, {"x": table[ids], "zero": 0 * table}, {"y": y})


def test_a_span_of_one_column_changes_no_bit(tuned):
    first, rest = random((32, 1), f64), random((32, 767), bf16)
    graph = """%narrow = arith.truncf %first : $first to $narrow
        %x = tensor.concat dim(1) %narrow, %rest : ($narrow, $rest) -> $y
        %y, %mean, %rstd = sluice.layer_norm %x {statistics} : ($y) -> ($y, $mean, $mean)"""
    narrow = first.astype(bf16)
    y, mean, _, _ = reference.layer_norm(np.concatenate([narrow, rest], axis=1))
    outputs = {"y": Near(y, bf16), "mean": Near(mean, f32)}
    tuned.check(graph, {"first": first, "rest": rest}, outputs, {"narrow": narrow})
