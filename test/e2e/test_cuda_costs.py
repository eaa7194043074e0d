"""What the GPU kernels of each family may cost, in the simulator's counts and in registers."""

import re

import numpy as np
import pytest

import reference
from device import count_registers, fresh_counters, simulator_only, skip_without_toolkit
from harness import (
    Near,
    assert_same_bits,
    bf16,
    f16,
    f32,
    function_text,
    random,
    random_ids,
    sluice,
)

pytestmark = simulator_only
SECTOR = 32
both_forms = pytest.mark.parametrize("dynamic", [False, True])


def run(function, *inputs):
    """The results, and the counts of one call."""
    counters = fresh_counters()
    return function.run_once(list(inputs), gap=0), counters


def moved(counters):
    return SECTOR * (counters.loads.sectors + counters.stores.sectors)


@pytest.fixture
def ptx(tmp_path):
    def emit(graph, inputs, y, dynamic=False, others=None):
        skip_without_toolkit()
        (path := tmp_path / "f.mlir").write_text(
            function_text("f", graph, inputs, {"y": y}, dynamic, others)
        )
        return sluice("compile", path, "--emit", "ptx", "--arch", "sm_90").stdout

    return emit


@both_forms
def test_a_norms_gradient_keeps_its_totals_in_registers(cuda, dynamic):
    x, grad, scale = random((256, 4096), f16), random((256, 4096), f16, 1), random(4096, f16, 2)
    inputs = {"x": x, "scale": scale, "bias": scale}
    graph = "%y = sluice.layer_norm %x scale %scale bias %bias : ($x, $scale, $bias) -> $y"
    (function,) = cuda.backward(graph, inputs, {"y": x}, inputs, forms=[dynamic])
    results, counters = run(function, *inputs.values(), grad)
    assert moved(counters) <= 4 * x.nbytes
    for result, wanted in zip(results, reference.layer_norm_gradients(x, scale, grad), strict=True):
        Near(wanted, f16, 4).check(result)


def test_a_group_norm_of_open_shapes_moves_no_more(cuda, ptx, tmp_path):
    x, graph = random((2, 8, 56, 56)), "%y = sluice.group_norm %x {groups = 2} : ($x) -> $y"
    fixed, opened = (
        moved(run(cuda.function(graph, {"x": x}, {"y": x}, dynamic), x)[1])
        for dynamic in (False, True)
    )
    assert opened <= 1.01 * fixed and fixed < 3.3 * x.nbytes
    # The third kernel only merges a few numbers for each channel.
    small, channels, _, rows = count_registers(ptx(graph, {"x": x}, x, dynamic=True), tmp_path)
    assert max(small, channels, rows) <= 64


def test_a_sort_counts_in_shared_memory(cuda):
    ids, table = random_ids(8192, 70_000), np.zeros((70_000, 1), f32)
    graph, grad = "%y = sluice.embedding %table[%ids] {sparse} : ($table, $ids) -> $y", table[ids]
    (function,) = cuda.backward(
        graph, {"table": table, "ids": ids}, {"y": grad}, ["table"], forms=[True]
    )
    (rows, _, count), counters = run(function, table, ids, grad)
    assert rows[:count].tolist() == np.unique(ids).tolist()
    # Three more check the ids and add up the runs.
    assert counters.launches <= 8 + 3
    # Each of three passes moves every id once, and five more writes give the results.
    assert counters.stores.accesses < (3 + 5.5) * len(ids)


@pytest.mark.parametrize("bits", [4, 8])
def test_a_packed_bag_reads_words(cuda, ptx, tmp_path, bits):
    width, ids = 128, random_ids((8, 16), 50)
    table, y = np.zeros((50, width * bits // 8 + bits), np.uint8), random((8, width))
    graph = f"""%rows = sluice.dequantize %table bits {bits} : $table -> $rows
        %y = sluice.embedding_bag sum %rows[%ids] : ($rows, $ids) -> $y"""
    inputs, others = {"table": table, "ids": ids}, {"rows": random((50, width))}
    _, counters = run(cuda.function(graph, inputs, {"y": y}, False, others), table, ids)
    # A thread reads the id, 8 bytes of codes, and the scale and bias. Rows of 4-bit codes are only
    # aligned to 4 bytes.
    threads = width * bits // 8 // 8
    assert counters.loads.accesses == ids.size * threads * (3 if bits == 8 else 4)
    assert max(count_registers(ptx(graph, inputs, y, others=others), tmp_path)) <= 64


@both_forms
def test_a_softmax_takes_no_power_of_what_is_masked(cuda, dynamic):
    x = random((256, 256))
    function = cuda.function("%y = sluice.causal_softmax %x : $x", {"x": x}, {"y": x}, dynamic)
    assert run(function, x)[1].powers == np.tri(256).sum()


@pytest.mark.parametrize(("width", "dtype"), [(4096, bf16), (16384, bf16), (65536, f32)], ids=str)
def test_a_wide_norm_leaves_room_for_half_the_threads(ptx, tmp_path, width, dtype):
    x = random((2, width), dtype)
    graph = "%y = sluice.layer_norm %x scale %scale bias %bias : ($x, $scale, $bias) -> $y"
    assert (
        max(count_registers(ptx(graph, {"x": x, "scale": x[0], "bias": x[0]}, x), tmp_path)) <= 64
    )


def test_a_bag_of_halves_leaves_room_for_half_the_threads(ptx, tmp_path):
    table, ids = random((50, 128), bf16), random_ids((6, 40), 50)
    graph = "%y = sluice.embedding_bag sum %table[%ids] : ($table, $ids) -> $y"
    text = ptx(graph, {"table": table, "ids": ids}, table[:6])
    assert max(count_registers(text, tmp_path)) <= 64
    between_sums = re.split(r"add\.rn\.f32", text)
    assert max(part.count("ld.global.nc.v4") for part in between_sums) >= 8


def test_a_pad_of_open_shapes_does_not_divide(ptx):
    x = random((2, 3, 4, 40))
    y = reference.pad("reflect", x, [0, 0, 1, 3], [0, 0, 1, 3])
    graph = "%y = sluice.pad reflect %x low [0, 0, 1, 3] high [0, 0, 1, 3] : $x -> $y"
    text = ptx(graph, {"x": x}, y, dynamic=True)
    assert "mul.hi.u64" in text and not re.search(r"\b(div|rem)\.", text)


@both_forms
@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_a_transpose_moves_whole_sectors(cuda, dtype, dynamic):
    x = random((2, 80, 144), dtype)
    y = np.ascontiguousarray(x.transpose(0, 2, 1))
    graph = "%y = linalg.transpose ins(%x : $x) outs(%room : $y) permutation = [0, 2, 1]"
    (found,), counters = run(cuda.function(graph, {"x": x, "room": y}, {"y": y}, dynamic), x, y)
    assert_same_bits(found, y)
    assert moved(counters) == 2 * x.nbytes


@both_forms
def test_a_reduction_in_order_reads_whole_sectors(cuda, dynamic):
    x = random((3, 150, 2, 72))
    best, place = np.full((3, 150), -np.inf, f32), np.zeros((3, 150), np.int64)
    graph = """%most, %y = linalg.generic {
          indexing_maps = [affine_map<(a, b, c, d) -> (a, b, c, d)>,
                           affine_map<(a, b, c, d) -> (a, b)>, affine_map<(a, b, c, d) -> (a, b)>],
          iterator_types = ["parallel", "parallel", "reduction", "reduction"]}
          ins(%x : $x) outs(%best, %place : $best, $place) {
        ^bb0(%next: f32, %so_far: f32, %at: i64):
          %wins = arith.cmpf ogt, %next, %so_far : f32
          %column = linalg.index 3 : index
          %here = arith.index_cast %column : index to i64
          %value = arith.select %wins, %next, %so_far : f32
          %where = arith.select %wins, %here, %at : i64
          linalg.yield %value, %where : f32, i64 } -> ($best, $place)"""
    inputs = {"x": x, "best": best, "place": place}
    (found,), counters = run(cuda.function(graph, inputs, {"y": place}, dynamic), *inputs.values())
    assert_same_bits(found, x.reshape(3, 150, -1).argmax(-1) % 72)
    assert moved(counters) < 1.15 * x.nbytes


@both_forms
@pytest.mark.parametrize("is_transposed", [False, True])
def test_a_product_reads_each_side_once_for_a_tile(cuda, is_transposed, dynamic):
    x, w, zero = random((128, 256)), random((256, 128), seed=1), np.zeros((128, 128), f32)
    right = np.ascontiguousarray(w.T) if is_transposed else w
    maps = ", ".join(
        f"affine_map<(m, n, k) -> ({each})>"
        for each in ("m, k", "n, k" if is_transposed else "k, n", "m, n")
    )
    graph = (
        f"%y = linalg.matmul indexing_maps = [{maps}] ins(%x, %w : $x, $w) outs(%zero : $y) -> $y"
    )
    inputs = {"x": x, "w": right, "zero": zero}
    (found,), counters = run(cuda.function(graph, inputs, {"y": zero}, dynamic), *inputs.values())
    np.testing.assert_allclose(found, x.astype(float) @ w, atol=1e-4)
    # There are two tiles each way. The destination is added afterwards.
    assert moved(counters) == 2 * (x.nbytes + w.nbytes) + 4 * zero.nbytes


@both_forms
@pytest.mark.parametrize("width", [64, 128])
def test_attention_stays_in_shared_memory(cuda, width, dynamic):
    q = random((2, 64, width))
    graph = "%y = sluice.attention %q, %k, %v : ($q, $k, $v) -> $y"
    function = cuda.function(graph, dict.fromkeys("qkv", q), {"y": q}, dynamic)
    # Each of two blocks of queries reads all keys and values.
    assert moved(run(function, q, q, q)[1]) == (2 + 2 * 2) * q.nbytes
