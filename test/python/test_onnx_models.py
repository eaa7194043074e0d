"""Models of several nodes, old opsets, and the converter."""

import subprocess
import sys

import numpy as np
import pytest

pytest.importorskip("onnx")
runtime = pytest.importorskip("onnxruntime")

import onnx.parser

import sluice.onnx
from sluice._commands import TOOLS


def real(*shape):
    return np.asarray(np.random.default_rng(shape).standard_normal(shape), np.float32)


def parse(text, opset=18, **weights):
    model = onnx.parser.parse_model(f'<ir_version: 9, opset_import: ["" : {opset}]> model {text}')
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in weights.items())
    return model


def by_runtime(model, inputs):
    session = runtime.InferenceSession(model.SerializeToString())
    return session.run(None, dict(zip((x.name for x in session.get_inputs()), inputs, strict=True)))


def assert_agree(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, 1e-5, 1e-5, strict=True)


def embeddings():
    """With the chains of shape ops that exporters write."""
    text = """(int64[batch, length] ids) => (float[batch, length, 3] y, float[?, 2, 4] heads)
        <int64[1] zero = {0}, int64[1] one = {1}, int64[1] two = {2}, int64[1] rest = {-1},
         int64[1] four = {4}, float power = {2}> {
        shape = Shape(ids)
        length = Slice(shape, one, two)
        places = Slice(positions, zero, length, zero)
        rows = Gather(words, ids)
        sum = Add(rows, places)
        norm = LayerNormalization(sum, scale)
        squares = Pow(norm, power)
        mean = ReduceMean(squares, rest)
        unit = Div(norm, mean)
        count = Size(ids)
        counts = Unsqueeze(count, zero)
        split = Concat<axis = 0>(counts, rest, four)
        heads = Reshape(unit, split)
        y = MatMul(norm, projection)
        best = Hardmax(y)
    }"""
    weights = {"words": (9, 8), "positions": (6, 8), "scale": (8,), "projection": (8, 3)}
    return parse(text, **{name: real(*shape) for name, shape in weights.items()})


def without_the_product():
    model = embeddings()
    del model.graph.output[0]
    return model


def test_new_sizes_do_not_compile(compiles):
    model = without_the_product()
    prepared = sluice.onnx.prepare(model)
    for batch, length in ((2, 5), (1, 1), (4, 6)):
        ids = np.arange(batch * length).reshape(batch, length) % 18 - 9
        assert_agree([prepared.run({"ids": ids})["heads"]], by_runtime(model, [ids]))
    assert len(compiles) == 1
    with pytest.raises(sluice.Error, match="is 9, but 'words' has 9 rows"):
        prepared.run([np.full((2, 2), 9)])
    with pytest.raises(sluice.Error, match="'ids' must have type int64, but has type int32"):
        prepared.run([ids.astype(np.int32)])


def test_extents_are_fixed_where_the_model_needs_that():
    added = parse("(float[n, m] a, float[?, ?] b) => (float[?, ?] y) { y = Add(a, b) }")
    squeezed = parse("(float[n, m] a, float[?, ?] b) => (float[] y) { y = Squeeze(a) }")
    for model in (added, squeezed):
        prepared = sluice.onnx.prepare(model)
        for inputs in ([real(2, 3), real(2, 3)], [real(2, 1), real(1, 3)]):
            assert_agree(prepared.run(inputs), by_runtime(model, inputs))


CONSTANTS = {"zero": [0], "one": [1], "two": [2], "last": [-1], "end": [2**63 - 1], "far": [-99]}
CHAINS = {
    "one name, two extents": "y = ReduceMean(w)",
    "division towards zero": """s = Shape(x) n = Neg(s) h = Div(n, two) b = Gather(h, one)
        y = Slice(x, b, end, one)""",
    "first column": "a = Slice(x, zero, one, one) y = Sub(x, a)",
    "last column": "a = Slice(x, last, end, one) s = Shape(x) y = Expand(a, s)",
    "middle column": "a = Slice(x, one, two, one) y = Sub(x, a)",
    "backwards from afar": "y = Slice(x, far, far, one, last)",
    "nothing": "a = Slice(x, zero, zero, zero) y = Slice(a, one, end, one)",
    "deep": "a0 = Tile(w, reps) "
    + " ".join(f"a{k + 1} = Slice(a{k}, one, last)" for k in range(30))
    + " y = Neg(a30)",
}


@pytest.mark.parametrize("nodes", CHAINS.values(), ids=CHAINS)
def test_arithmetic_on_open_extents(nodes):
    constants = {name: np.array(value) for name, value in (CONSTANTS | {"reps": [20]}).items()}
    model = parse(f"(float[n, m] x, float[n] w) => (float[] y) {{ {nodes} }}", **constants)
    inputs = [real(2, 5), real(7)]
    assert_agree(sluice.onnx.prepare(model).run(inputs), by_runtime(model, inputs))


@pytest.mark.parametrize("nodes", ["y = Squeeze(x, one)", "s = Shape(w) y = Reshape(x, s)"])
def test_a_converted_reshape_checks_its_extents(tmp_path, nodes):
    model = parse(f"(float[a, b] x, float[c] w) => (float[] y) {{ {nodes} }}", one=np.array([1]))
    function = sluice.compile(sluice.onnx.convert(model, tmp_path)[0])
    assert function(real(4, 1), real(4)).shape == (4,)
    with pytest.raises(sluice.Error):
        function(real(4, 2), real(4))


X, C = real(2, 4, 3), real(4)
NORMED = (X - X.mean((1, 2), keepdims=True)) / X.std((1, 2), keepdims=True)
OLD = [
    (
        1,
        "Pad<paddings = [0, 0, 1, 0, 2, 0], value = 1.5>(x)",
        np.pad(X, [(0, 0), (0, 2), (1, 0)], constant_values=1.5),
    ),
    (
        2,
        'Pad<pads = [0, 1, 0, 0, 1, 0], mode = "edge">(x)',
        np.pad(X, [(0, 0), (1, 1), (0, 0)], "edge"),
    ),
    (6, "Add<broadcast = 1, axis = 1>(x, c)", X + C[:, None]),
    (6, "PRelu(x, c)", np.where(X > 0, X, X * C[:, None])),
    (6, "Clip<min = -0.5>(x)", X.clip(-0.5)),
    (1, "Reshape<shape = [0, -1]>(x)", X.reshape(2, 12)),
    (1, 'Cast<to = "INT32">(x)', X.astype(np.int32)),
    (1, "Concat(x, x)", np.concatenate([X, X], 1)),
    (9, "Slice<starts = [1], ends = [-1], axes = [1]>(x)", X[:, 1:-1]),
    (11, "Unsqueeze<axes = [-1, 0]>(x)", X[None, ..., None]),
    (11, "ReduceMean<axes = [1], keepdims = 0>(x)", X.mean(1)),
    (11, "Softmax(x)", np.exp(X) / np.exp(X).sum((1, 2), keepdims=True)),
    (
        6,
        "BatchNormalization<is_test = 1, epsilon = 9.0>(x, c, c, c, c)",
        (X - C[:, None]) / np.sqrt(C + 9)[:, None] * C[:, None] + C[:, None],
    ),
    (18, "GroupNormalization<num_groups = 1, epsilon = 0.0>(x, one, one)", NORMED * 2 + 2),
]


@pytest.mark.parametrize(
    ("opset", "node", "expected"), OLD, ids=[f"{n[: n.find('(')][:9]}-{v}" for v, n, _ in OLD]
)
def test_old_opsets(opset, node, expected):
    text = f"(float[n, 4, 3] x) => (float[] y) {{ y = {node} }}"
    model = parse(text, opset, c=C, one=np.float32([2]))
    assert_agree(sluice.onnx.prepare(model).run(X), [expected])


def test_run_node():
    node = onnx.helper.make_node("Trilu", ["x", "k"], ["y"], upper=0)
    assert_agree(sluice.onnx.run_node(node, [X, np.int64(1)]), [np.tril(X, 1)])


def test_every_unsupported_node_is_listed_at_once():
    model = parse("""(float[2, 2] x) => (float[] y, float[] z, string[] s, float[] p) {
        a = Hardmax(x)
        b = Relu(a)
        y = Det(b)
        z = com.example.Relu(x)
        s = Cast<to = 8>(x)
        p = Relu<leak = 0.5>(x)
    }""")
    with pytest.raises(sluice.Error) as caught:
        sluice.onnx.prepare(model)
    assert str(caught.value).splitlines() == [
        "Sluice cannot translate 5 things in the model:",
        "  Hardmax 'a': Sluice has no such op",
        "  Det 'y': Sluice has no such op",
        "  com.example.Relu 'z': Sluice has no such op",
        "  Cast 's': the type STRING is not supported",
        "  Relu 'p': the attribute 'leak' is not supported",
    ]
    assert not sluice.onnx.is_compatible(model) and not sluice.onnx.supports_device("CUDA")


def convert(*arguments):
    command = [sys.executable, "-m", "sluice.onnx", *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_a_converted_part_runs_with_the_command(tmp_path):
    path, ids = tmp_path / "my model.onnx", np.array([[3, -1, 4], [1, 5, 0]])
    onnx.save(embeddings(), path, save_as_external_data=True, size_threshold=100)
    assert convert(path, "-o", tmp_path, "--outputs", "heads").returncode == 0
    np.save(tmp_path / "ids.npy", ids)
    flags = "--input", "my model.safetensors", "--input", "ids=ids.npy", "--output", "y.npy"
    subprocess.run([TOOLS / "sluice", "run", "my model.mlir", *flags], cwd=tmp_path, check=True)
    assert_agree([np.load(tmp_path / "y.npy")], by_runtime(without_the_product(), [ids]))
    weights = pytest.importorskip("safetensors.numpy").load_file(tmp_path / "my model.safetensors")
    assert sorted(weights) == ["positions", "scale", "words"]

    graph, _ = sluice.onnx.convert(path, tmp_path, inputs=["sum"], outputs=["norm"], name="norm")
    x = real(2, 3, 8)
    assert_agree([sluice.compile(graph)(x, real(8))], [sluice.layer_norm(x, 8, real(8))])


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--outputs", "best"], "Hardmax 'best': Sluice has no such op"),
        (["--outputs", "nrom"], "no tensor named 'nrom'"),
        (["--inputs", "unit", "--outputs", "norm"], "do not depend on 'unit'"),
        (["--inputs", "length", "--outputs", "places"], "'length': its values give a shape"),
        (["--outputs", "norm", "--shape", "id=2x2"], "'id', which is no input"),
    ],
)
def test_a_failed_conversion_says_why_and_writes_nothing(tmp_path, flags, message):
    onnx.save(embeddings(), tmp_path / "model.onnx")
    done = convert(tmp_path / "model.onnx", "-o", tmp_path / "out", *flags)
    assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("keep", [0, 0.5])
def test_a_damaged_file_is_an_error(tmp_path, keep):
    data = embeddings().SerializeToString()
    (tmp_path / "model.onnx").write_bytes(data[: int(keep * len(data))])
    with pytest.raises(sluice.Error, match=r"no outputs|cut short"):
        sluice.onnx.prepare(tmp_path / "model.onnx")


def test_a_conversion_replaces_only_its_own_files(tmp_path):
    safetensors = pytest.importorskip("safetensors.numpy")
    onnx.save(without_the_product(), model := tmp_path / "model.onnx")
    graph, weights = sluice.onnx.convert(model, tmp_path)
    weights.chmod(0o600)
    sluice.onnx.convert(model, tmp_path, outputs=["sum"])
    own = safetensors.load_file(weights)
    assert sorted(own) == ["positions", "words"]
    assert weights.stat().st_mode & 0o777 == 0o600

    safetensors.save_file({name: 2 * x for name, x in own.items()}, weights)
    tuned = weights.read_bytes()
    with pytest.raises(sluice.Error, match=r"model\.safetensors would be replaced"):
        sluice.onnx.convert(model, tmp_path)
    assert weights.read_bytes() == tuned
    weights.unlink()
    graph.write_text("// Mine.")
    with pytest.raises(sluice.Error, match=r"model\.mlir would be replaced"):
        sluice.onnx.convert(model, tmp_path)


def test_a_conversion_keeps_the_models_external_data(tmp_path):
    external = {"save_as_external_data": True, "location": "model.safetensors"}
    onnx.save(without_the_product(), tmp_path / "model.onnx", size_threshold=100, **external)
    with pytest.raises(sluice.Error, match="is an input"):
        sluice.onnx.convert(tmp_path / "model.onnx", tmp_path)


def test_a_shape_never_hides_a_broadcast(tmp_path):
    model = parse("(float[n] a, float[m] b) => (int64[1] y) { c = Add(a, b) y = Shape(c) }")
    assert sluice.onnx.prepare(model).run([real(1), real(3)])[0] == [3]
    function = sluice.compile(sluice.onnx.convert(model, tmp_path)[0])
    assert function(real(3), real(3)) == [3]
    with pytest.raises(sluice.Error, match="only a fixed 1 is broadcast"):
        function(real(1), real(3))


def test_a_prepared_model_keeps_its_weights(tmp_path):
    def save(weight):
        (tmp_path / "data").unlink(missing_ok=True)
        model = parse("(float[n] x) => (float[n] y) { y = Mul(x, w) }", w=weight)
        onnx.save(
            model,
            tmp_path / "m.onnx",
            save_as_external_data=True,
            location="data",
            size_threshold=0,
        )

    save(C)
    prepared = sluice.onnx.prepare(tmp_path / "m.onnx")
    save(C + 1)
    assert_agree(prepared.run([C]), [C * C])


def test_an_input_with_an_initializer_may_be_fed():
    model = parse("""(float[4] x, float w, int64[2] shape) => (float[] y)
        <float w = {2}, int64[2] shape = {2, 2}> { z = Mul(x, w) y = Reshape(z, shape) }""")
    prepared = sluice.onnx.prepare(model)
    assert_agree(prepared.run([C]), [2 * C.reshape(2, 2)])
    assert_agree(prepared.run({"x": C, "w": np.float32(5)}), [5 * C.reshape(2, 2)])
    assert_agree(prepared.run({"x": C, "shape": np.array([1, 4])}), [2 * C[None]])


def test_a_branch_on_a_fixed_extent():
    model = parse("""(float[n, m] x) => (float[] y) <int64[1] one = {1}> {
        shape = Shape<start = 1>(x)
        narrow = Equal(shape, one)
        y = If<then_branch = a () => (float[] p) { p = Squeeze(x, one) },
               else_branch = b () => (float[] q) { q = Neg(x) }>(narrow) }""")
    prepared = sluice.onnx.prepare(model)
    assert_agree(
        [prepared.run([x])[0] for x in (real(3, 1), real(3, 2))], [real(3, 1)[:, 0], -real(3, 2)]
    )


def test_the_command_takes_the_models_own_names(tmp_path):
    model = parse("(float[n] a, float[n] b) => (float[n] y) { y = Sub(a, b) }")
    model.graph.input[0].name = model.graph.node[0].input[0] = "scope/x:0"
    model.graph.input[1].name = model.graph.node[0].input[1] = "scope_x:0"
    onnx.save(model, tmp_path / "model.onnx")
    np.savez(tmp_path / "batch", **{"scope_x:0": np.float32([1, 2])})
    flags = "--input", "scope/x:0=[5,5]", "--input", "batch.npz", "--output", "y.npy"
    subprocess.run([TOOLS / "sluice", "run", "model.onnx", *flags], cwd=tmp_path, check=True)
    assert np.load(tmp_path / "y.npy").tolist() == [4, 3]


def test_a_power_of_integers_wraps():
    model = parse("(int64[n] x, int64[n] e) => (int64[n] y) { y = Pow(x, e) }")
    bases, exponents = [3, -3, 2, 6, -1, 0], [100, 2**40 + 1, 64, 63, 2**62 + 1, 0]
    (found,) = sluice.onnx.prepare(model).run([np.array(bases), np.array(exponents)])
    assert found.view("u8").tolist() == [
        pow(*each, 2**64) for each in zip(bases, exponents, strict=True)
    ]
