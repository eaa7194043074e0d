"""The forms that a CPU kernel takes only for some sizes, addresses or strides."""

import numpy as np
import pytest

import reference
from harness import (
    CallError,
    Guarded,
    Near,
    assert_same_bits,
    bf16,
    f32,
    f64,
    function_text,
    random,
    random_ids,
)

# From this many bytes on, a result bypasses the cache.
LARGE = 8 << 20


@pytest.mark.parametrize("dtype", [f32, bf16, f64, np.dtype(np.int8)], ids=str)
def test_every_short_length_of_a_map(vectorized, dtype):
    body = "%y = sluice.pad reflect %x low [0, 1] high [0, 0] : $x -> $y"
    example = random((2, 2), dtype)
    function = vectorized.function(body, {"x": example}, {"y": example})
    for width in [*range(2, 140), 511, 513, 1030]:
        x = random((3, width), dtype)
        assert_same_bits(function(x, gap=1)[0], reference.pad("reflect", x, [0, 1], [0, 0]))


@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_every_short_length_of_a_bag(vectorized, dtype):
    ids, example = random_ids((3, 4), 9), random((9, 2), dtype)
    body = "%y = sluice.embedding_bag max %t[%i] : ($t, $i) -> $y"
    function = vectorized.function(body, {"t": example, "i": ids}, {"y": example})
    for width in [*range(300), 513]:
        table = random((9, width), dtype)
        assert_same_bits(function(table, ids)[0], table[ids].max(1))


@pytest.mark.parametrize(
    "shape", [(20000, 1), (20000, 3), (7, 1, 9000, 5), (0, 3), (3, 0)], ids=str
)
def test_short_rows_are_taken_as_one(vectorized, shape):
    a, b = random(shape), random(shape, seed=1)
    body = "%sum = arith.addf %a, %b : $a\n%y = arith.mulf %sum, %a : $a"
    vectorized.check(body, {"a": a, "b": b}, {"sum": a + b, "y": (a + b) * a})


def test_a_slice_of_short_rows_is_not_dense(vectorized):
    x = random((50, 7, 5))
    body = "%y = tensor.extract_slice %x[0, 0, 0] [50, 4, 5] [1, 1, 1] : $x to $y"
    vectorized.check(body, {"x": x}, {"y": x[:, :4].copy()}, forms=[False])


@pytest.mark.parametrize("shape", [(70001,), (2, 49153)], ids=str)
@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_threads_share_a_long_row(vectorized, mode, shape):
    x = random(shape)
    low, high = [1, 20000][-len(shape) :], [0, 1][-len(shape) :]
    body = f"%y = sluice.pad {mode} %x low {low} high {high} : $x -> $y"
    vectorized.check(body, {"x": x}, {"y": reference.pad(mode, x, low, high)})


def test_a_shared_row_reports_the_first_bad_id(vectorized):
    table, ids = random((3, 70000)), np.array([0, 1, 7, 2, 5])
    inputs = {"table": table, "ids": ids}
    function = vectorized.function(
        "%y = sluice.embedding %table[%ids] : ($table, $ids) -> $y", inputs, {"y": table}
    )
    assert_same_bits(function(table, ids % 3, threads=4)[0], table[ids % 3])
    with pytest.raises(CallError, match=r"ids\[2\] is 7"):
        function(table, ids, threads=4)


def rows_for(width, dtype=f32):
    return LARGE // (width * dtype.itemsize) + 3


@pytest.mark.parametrize("dtype", [f32, np.dtype(np.int8), bf16], ids=str)
def test_large_masks(vectorized, dtype):
    x = random((rows_for(1100, dtype) // 1000 + 1, 1000, 1100), dtype)
    outputs = {op: reference.triangle(op, x, 5) for op in ("tril", "triu")}
    body = "".join(f"%{op} = sluice.{op} %x diagonal 5 : $x\n" for op in outputs)
    vectorized.check(body, {"x": x}, outputs)


@pytest.mark.parametrize("width", [8, 24, 64, 1001, 1024])
def test_large_results_at_any_address(vectorized, width):
    x, ids = random((rows_for(width), width)), np.arange(rows_for(width))[:, None]
    body = """%doubled = arith.addf %x, %x : $x
        %y = sluice.rms_norm %doubled {eps = 1.0e-5} : ($x) -> $x
        %bags = sluice.embedding_bag sum %x[%ids] : ($x, $ids) -> $x"""
    outputs = dict.fromkeys(["doubled", "y", "bags"], x)
    function = vectorized.compile(function_text("f", body, {"x": x, "ids": ids}, outputs))["f"]
    normed = Near(reference.rms_norm(2 * x, eps=1e-5)[0], f32, slack=4)
    first = None
    for spare in (0, 1, 8):
        buffers = [Guarded((x.size + spare,), f32) for _ in outputs]
        results = [each.array[: x.size].reshape(x.shape) for each in buffers]
        function.call(x, ids, *results, num_threads=2)
        first = results[1].copy() if first is None else first
        for actual, expected in zip(results, (2 * x, first, x), strict=True):
            assert_same_bits(actual, expected)
        assert all((each.take()[x.size :].view(np.uint8) == 0xA5).all() for each in buffers)
    normed.check(first)


@pytest.mark.parametrize("width", [112, 416, 480, 496])
def test_large_bags_in_bf16(vectorized, width):
    table, ids = random((9, width), bf16), random_ids((rows_for(width, bf16) + 1, 1), 9)
    body = "%y = sluice.embedding_bag sum %t[%i] : ($t, $i) -> $y"
    vectorized.check(body, {"t": table, "i": ids}, {"y": table[ids[:, 0]]}, forms=[False])
