"""`--weights int8`, on graphs."""

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import reference
from harness import Near, assert_same_bits, error_of, f16, f32, f64, random, sluice


def product_text(depth, width, transposed=False, kind="f32"):
    weight = f"tensor<{width}x{depth}x{kind}>" if transposed else f"tensor<{depth}x{width}x{kind}>"
    rows, result = f"tensor<?x{depth}x{kind}>", f"tensor<?x{width}xf32>"
    return f"""func.func @f(%x: {rows}, %w: {weight} {{sluice.weight}}) -> {result} {{
      %c0 = arith.constant 0 : index
      %n = tensor.dim %x, %c0 : {rows}
      %zero = arith.constant 0.0 : f32
      %zeros = tensor.splat %zero[%n] : {result}
      %y = linalg.contract indexing_maps = [affine_map<(m, n, k) -> (m, k)>,
          affine_map<(m, n, k) -> {"(n, k)" if transposed else "(k, n)"}>,
          affine_map<(m, n, k) -> (m, n)>]
          ins(%x, %w : {rows}, {weight}) outs(%zeros : {result}) -> {result}
      return %y : {result}
    }}"""


@pytest.fixture
def run(tmp_path):
    def run(text, x, w, *flags, env=None):
        (tmp_path / "f.mlir").write_text(text)
        save_file({"x": x, "w": w}, tmp_path / "in.safetensors")
        files = "--input", tmp_path / "in.safetensors", "--output", tmp_path / "y.safetensors"
        sluice(
            "run",
            tmp_path / "f.mlir",
            "--weights",
            "int8",
            "--verify-each",
            *files,
            *flags,
            env=env,
        )
        return load_file(tmp_path / "y.safetensors")["y"]

    return run


def rounded_product(x, columns):
    return reference.round_rows(x) @ reference.dequantize(reference.quantize(columns, 8), 8).T


@pytest.mark.parametrize(
    ("rows", "depth", "width", "transposed", "dtype"),
    [
        (1, 16, 16, False, f32),
        (7, 70, 33, False, f16),
        (200, 1101, 130, True, f32),
        (0, 20, 20, True, f32),
    ],
)
def test_every_cpu_path_has_the_same_bits(run, has_avx512, rows, depth, width, transposed, dtype):
    x, columns = random((rows, depth), dtype), random((width, depth), dtype, 1)
    text = product_text(depth, width, transposed, "f16" if dtype == f16 else "f32")
    w = columns if transposed else np.ascontiguousarray(columns.T)
    y = run(text, x, w)
    Near(rounded_product(x, columns), f32, slack=8).check(y)
    v3 = "--arch", "x86-64-v3"
    paths = [(*v3, "--threads=3"), (*v3, "--vector-bits=512"), ("--vector-bits=256",), ("--plain",)]
    for flags in paths + [("--arch", "x86-64-v4")] * has_avx512:
        assert_same_bits(run(text, x, w, *flags), y)
    assert_same_bits(run(text, x[-1:], w, "--threads=2"), y[-1:])


def test_on_a_gpu(cuda):
    x, columns = random((5, 70)), random((33, 70), seed=1)
    function = cuda.compile(product_text(70, 33), "--weights", "int8")["f"]
    (y,) = function(x, reference.quantize(columns, 8))
    Near(rounded_product(x, columns), f32, slack=8).check(y)


@pytest.mark.parametrize("flags", [(), ("--arch", "x86-64-v3")], ids=str)
def test_the_largest_sums_do_not_saturate(run, flags):
    depth = 1 << 16
    w = np.ones((16, depth), f32) * np.resize(f32.type([1, -1]), (16, 1))
    w[:, 0] = 0
    y = run(product_text(depth, 16, True), np.ones((3, depth), f32), w, *flags)
    np.testing.assert_allclose(y, np.broadcast_to(w.sum(1, f64), y.shape), rtol=1e-4)


def test_each_row_has_a_scale_of_its_own(run):
    x, w = random((7, 64)), random((16, 64))
    x *= f32.type([[1e-30], [1], [1e30], [0], [1e-44], [1], [1]])
    x[5, 3], x[6, 9] = np.nan, np.inf
    y, exact = run(product_text(64, 16, True), x, w), x[:3].astype(f64) @ w.T
    assert (abs(y[:3] - exact).max(1) < 0.02 * abs(exact).max(1)).all()
    assert (abs(y[3:5]) < 1e-38).all() and not np.isfinite(y[5:]).any()


@pytest.mark.parametrize(
    ("arch", "instructions"),
    [("x86-64-v3", ["{vex}\tvpdpbusd", "vpmaddwd"]), ("x86-64-v4", ["vpdpbusd", "vpmaddwd"])],
)
def test_a_named_architecture_has_both_kinds_of_tile(tmp_path, arch, instructions):
    (tmp_path / "f.mlir").write_text(product_text(64, 64))
    flags = "--weights=int8", "--arch", arch, "--emit=asm"
    assembly = sluice("compile", tmp_path / "f.mlir", *flags).stdout
    assert all(each in assembly for each in instructions) and "vpmaddubsw" not in assembly


def test_refusals(tmp_path):
    graph, flags = tmp_path / "f.mlir", ("--weights", "int8")
    graph.write_text(product_text(8, 64))
    assert "has no weight to store in 8 bits" in error_of("check", graph, *flags)
    graph.write_text(product_text(16, 20))
    assert "have no gradient" in error_of("check", graph, *flags, "--grad", "x")
    w = random((16, 20))
    w[2, 7] = np.nan
    for weight, message in [
        (w, "column 7 of 'w' has a value that is not finite"),
        (w.T, "[20, 16]"),
        (reference.quantize(random((20, 16)), 8), "must be floats, since it is packed by columns"),
    ]:
        save_file({"x": random((1, 16)), "w": weight.copy()}, tmp_path / "in.safetensors")
        assert message in error_of("run", graph, *flags, "--input", tmp_path / "in.safetensors")
