"""`sluice.compile` and `sluice.load`."""

import subprocess
from pathlib import Path

import numpy as np
import pytest

import sluice
from sluice._commands import TOOLS

EXAMPLES = Path(__file__).parents[2] / "examples"
X = np.arange(6, dtype=np.float32).reshape(2, 3)
GRAPH = """
func.func @scaled(%x: tensor<?x?xf32>, %by: f32) -> tensor<?x?xf32> {
  %y = linalg.map ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) (%each: f32, %old: f32) {
    %product = arith.mulf %each, %by : f32
    linalg.yield %product : f32
  }
  return %y : tensor<?x?xf32>
}
func.func @halves(%x: tensor<?x?xf32>, %k: index) -> (tensor<?x?xf32>, tensor<?x?xf32>) {
  %low = sluice.tril %x diagonal %k : tensor<?x?xf32>
  %high = sluice.triu %x diagonal %k : tensor<?x?xf32>
  return %low, %high : tensor<?x?xf32>, tensor<?x?xf32>
}"""


def test_entries_scalars_and_several_results():
    library = sluice.compile(GRAPH)
    assert list(library) == ["scaled", "halves"]
    np.testing.assert_array_equal(library["scaled"](by=2, x=X), 2 * X)
    places = np.empty_like(X), np.empty_like(X)
    low, high = library["halves"](X, np.int32(-1), out=places)
    assert low is places[0] and high is places[1]
    np.testing.assert_array_equal(places, [np.tril(X, -1), np.triu(X, -1)])
    assert library["halves"].inputs == (
        ("x", "tensor", "float32", (None, None), False),
        ("k", "scalar", "int64", (), False),
    )


def test_options_and_the_backward_function():
    f = sluice.compile(GRAPH, entry="scaled", shapes={"x": (None, 3)}, gradients=["x", "by"])
    assert f.forward.outputs[0].shape == (None, 3)
    x_grad, by_grad = f.backward(X, 4, np.ones_like(X))
    assert x_grad.tolist() == [[4] * 3] * 2 and by_grad == X.sum()


def test_a_sparse_argument_is_a_tensor_or_its_shape():
    torch = pytest.importorskip("torch")
    f = sluice.compile(EXAMPLES / "same_shape.mlir")
    dense = np.zeros([n or 3 for n in f.forward.inputs[0].shape], f.forward.inputs[0].dtype)
    assert f(dense, torch.tensor(dense).to_sparse()).item() is True
    assert f(dense, (dense.shape[0] + 1, dense.shape[1])).item() is False


def test_bytecode_and_odd_file_names(tmp_path):
    path = tmp_path / "-ein graph é.mlir"
    path.write_text(GRAPH)
    code = subprocess.check_output([TOOLS / "sluice-opt", path, "--emit-bytecode"])
    for source in (path, str(path), code):
        np.testing.assert_array_equal(sluice.compile(source, entry="scaled")(X, 3), 3 * X)


def test_a_library_that_was_compiled_again_is_loaded_again(tmp_path):
    loaded = []
    for op in ("mulf", "addf"):
        (tmp_path / "g.mlir").write_text(GRAPH.replace("mulf", op))
        subprocess.run(
            [TOOLS / "sluice", "compile", tmp_path / "g.mlir", "-o", tmp_path], check=True
        )
        loaded.append(sluice.load(tmp_path / "libg.so")["scaled"])
    image = (tmp_path / "libg.so").read_bytes()
    (tmp_path / "libg.so").write_bytes(image[: len(image) // 2])
    np.testing.assert_array_equal([f(X, 2) for f in loaded], [X * 2, X + 2])
    with pytest.raises(sluice.Error, match=r"libg\.so: the file is cut short"):
        sluice.load(tmp_path / "libg.so")


ERRORS = {
    "cannot read missing.mlir: No such file": lambda: sluice.compile("missing.mlir"),
    "cannot read missing.so: No such file": lambda: sluice.load("missing.so"),
    "pad.mlir: it is not an x86-64 shared library": lambda: sluice.load(EXAMPLES / "pad.mlir"),
    r"^graph.mlir:4:\d+: custom op": lambda: sluice.compile(GRAPH.replace("mulf", "mull")),
    "the target 'tpu' is not available": lambda: sluice.compile(GRAPH, target="tpu"),
    "several entries": lambda: sluice.compile(GRAPH)(X, 1),
    "without `gradients`": lambda: sluice.compile(GRAPH, entry="scaled").backward,
    "expects the inputs x, k, but got 1 by position, j": lambda: sluice.compile(GRAPH)["halves"](
        X, j=1
    ),
    "'k' must be an integer": lambda: sluice.compile(GRAPH)["halves"](X, 0.5),
    "which does not fit in int64": lambda: sluice.compile(GRAPH)["halves"](X, 2**63),
    "'x' must have type f32, but has type f64": lambda: sluice.compile(GRAPH)["scaled"](
        X.astype(float), 1
    ),
    r"ids\[0\] is 9, but 'table' has 2 rows \(mean_bags.mlir:\d+\)": lambda: sluice.compile(
        EXAMPLES / "mean_bags.mlir"
    )(ids=np.array([9]), offsets=np.array([0]), table=np.ones((2, 384), "f4")),
}


@pytest.mark.parametrize("message", ERRORS)
def test_bad_input_is_an_error(message):
    with pytest.raises(sluice.Error, match=message):
        ERRORS[message]()
