import numpy as np
import pytest

import sequence_reference as reference
from gradients import check_gradients
from harness import CallError, Near, bf16, f16, f32, f64, random, sluice
from sequence_reference import offsets_of

OFFSETS = offsets_of([3, 0, 7, 1, 0])
TO_PADDED = """%y = sluice.jagged_to_padded_dense %x offsets %offsets length %n fill %fill
    : ($x, $offsets, index, $fill) -> $y"""
TO_JAGGED = "%y = sluice.dense_to_jagged %x offsets %offsets total %n : ($x, $offsets, index) -> $y"
ROWS = [((), np.int64), ((33,), f32), ((2, 3), bf16), ((0,), f32), ((5,), bool)]


def pool(mode, source="%x"):
    return f"%y = sluice.pool_segments {mode} {source} offsets %offsets : ($x, $offsets) -> $y"


@pytest.mark.parametrize(("row", "dtype"), ROWS, ids=str)
def test_to_padded(target, row, dtype):
    x, fill = random((11, *row), np.dtype(dtype)), np.dtype(dtype).type(1)
    inputs = {"x": x, "offsets": OFFSETS.astype(np.int32), "n": 5, "fill": fill}
    target.check(TO_PADDED, inputs, {"y": reference.jagged_to_padded(x, OFFSETS, 5, 1)})


@pytest.mark.parametrize(("row", "dtype"), ROWS, ids=str)
def test_to_jagged(target, row, dtype):
    x = random((5, 4, *row), np.dtype(dtype))
    inputs = {"x": x, "offsets": OFFSETS, "n": 11}
    target.check(TO_JAGGED, inputs, {"y": reference.dense_to_jagged(x, OFFSETS)})


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize(("row", "dtype"), [((), f64), ((100,), f32), ((2, 9), f16)], ids=str)
def test_pooling(target, mode, row, dtype):
    offsets = offsets_of([3, 0, 600, 1])
    x = random((604, *row), dtype)
    expected = Near(reference.pool_segments(x, offsets, mode), dtype, slack=2)
    target.check(pool(mode), {"x": x, "offsets": offsets}, {"y": expected})


NORMED = "%z = sluice.rms_norm %x {eps = 0.0} : ($x) -> $x\n" + pool("max", "%z")


def test_pooling_of_computed_rows(target):
    x = random((11, 40))
    x[10, 3] = np.nan
    normed = x / np.sqrt((x.astype(f64) ** 2).mean(1, keepdims=True))
    expected = Near(reference.pool_segments(normed, OFFSETS, "max"), f32)
    target.check(NORMED, {"x": x, "offsets": OFFSETS}, {"y": expected})


def test_a_long_sequence_keeps_its_sum(native):
    inputs = {"x": np.full((1 << 20, 1), 0.1, f32), "offsets": offsets_of([1 << 20])}
    (y,) = native.function(pool("mean"), inputs, {"y": inputs["x"]})(*inputs.values())
    assert abs(y.item() - 0.1) < 1e-5


def test_they_fuse(tmp_path):
    (tmp_path / "f.mlir").write_text("""
    func.func @f(%table: tensor<99x8xf32>, %ids: tensor<?xi64>, %at: tensor<?xi64>, %n: index)
        -> (tensor<?x8xf32>, tensor<?x?x8xf32>) {
      %a = sluice.embedding %table[%ids] : (tensor<99x8xf32>, tensor<?xi64>) -> tensor<?x8xf32>
      %b = sluice.layer_norm %a : (tensor<?x8xf32>) -> tensor<?x8xf32>
      %c = sluice.pool_segments mean %b offsets %at
          : (tensor<?x8xf32>, tensor<?xi64>) -> tensor<?x8xf32>
      %d = math.tanh %c : tensor<?x8xf32>
      %e = sluice.rms_norm %a {eps = 0.1} : (tensor<?x8xf32>) -> tensor<?x8xf32>
      %f = sluice.jagged_to_padded_dense %e offsets %at length %n
          : (tensor<?x8xf32>, tensor<?xi64>, index) -> tensor<?x?x8xf32>
      %g = math.tanh %f : tensor<?x?x8xf32>
      return %d, %g : tensor<?x8xf32>, tensor<?x?x8xf32>
    }""")
    linalg = sluice("compile", tmp_path / "f.mlir", "--emit", "linalg").stdout
    assert linalg.count("sluice.kernel") == 2 and "memref.alloc(" not in linalg


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("row", [(), (2, 3)], ids=str)
def test_gradient_of_pooling(target, mode, row):
    inputs = {"x": random((11, *row)), "offsets": OFFSETS}
    check_gradients(
        target, pool(mode), inputs, lambda x, offsets: reference.pool_segments(x, offsets, mode)
    )


def test_gradients_of_moves(target):
    inputs = {"x": random((11, 3)), "offsets": OFFSETS, "n": 4, "fill": f32.type(2)}
    check_gradients(
        target,
        TO_PADDED,
        inputs,
        lambda x, offsets, n, fill: reference.jagged_to_padded(x.astype(f64), offsets, n, fill),
    )
    inputs = {"x": random((5, 4, 3)), "offsets": OFFSETS, "n": 11}
    check_gradients(
        target, TO_JAGGED, inputs, lambda x, offsets, n: reference.dense_to_jagged(x, offsets)
    )


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([2, 4, 6], r"offsets\[0\] is 2, but must be 0"),
        ([0, 4, 5], r"offsets\[2\] is 5, but the last offset must be the number of rows of"),
        ([0, 7, 6], r"offsets\[1\] is 7, but .* has 6 rows"),
        ([0, -1, 6], r"offsets\[1\] is -1"),
    ],
)
def test_bad_offsets(tuned, offsets, message):
    x, offsets = random((6, 4)), np.array(offsets)
    for body, inputs, y in [
        (pool("sum"), {"x": x, "offsets": offsets}, x),
        (TO_PADDED, {"x": x, "offsets": offsets, "n": 3, "fill": f32.type(0)}, x[None]),
        (TO_JAGGED, {"x": x.reshape(2, 3, 4), "offsets": offsets, "n": 6}, x),
    ]:
        with pytest.raises(CallError, match=message):
            tuned.function(body, inputs, {"y": y})(*inputs.values())
