"""The same jobs in the real Paddle, forward and backward."""

import os
import pickle
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import test_hsigmoid_loss as hsigmoid
import test_matrix_rank as rank
import test_same_shape as same_shape
from harness import f32, f64, function_text, random
from test_norms import affine, norm_graph


@dataclass
class Job:
    body: str
    expression: str
    inputs: dict
    # The shape of the first result, if there is a gradient to take.
    shape: tuple | None = None
    results: tuple = ("y",)
    others: dict = field(default_factory=dict)

    @property
    def wanted(self):
        return [k for k, x in self.inputs.items() if self.shape and x.dtype in (f32, f64)]

    @property
    def grad(self):
        return random(self.shape, f64, 5) if self.shape else None


def loss(inputs, classes, sparse=False):
    """Paddle's own sparse backward crashes, so its dense one stands in."""
    tree = "path_table, path_code" if "path_table" in inputs else "None, None"
    inputs = inputs | {"bias": inputs["bias"].reshape(-1, 1)}
    return Job(
        hsigmoid.graph(inputs, classes, *["sparse"] * sparse),
        f"paddle._C_ops.hsigmoid_loss(x, label, weight, bias, {tree}, {classes}, False)[:2]",
        inputs,
        (len(inputs["x"]), 1),
        ("loss", "pre_out"),
    )


def zero_pad(padding, layout):
    axes, last = len(layout) - 2, layout.endswith("C")
    x = random((2, 3, 4, 5, 6)[: axes + 2], f64)
    shape = list(x.shape)
    for pair in range(axes):
        shape[-1 - pair - last] += sum(padding[2 * pair : 2 * pair + 2])
    return Job(
        f"%y = sluice.zero_pad{axes}d %x padding {padding} {{{'channels_last' * last}}} : $x -> $y",
        f"paddle.nn.ZeroPad{axes}D({padding}, '{layout}')(x)",
        {"x": x},
        tuple(shape),
    )


def matrix_rank(x, hermitian=False, **tolerances):
    inputs = {"x": x} | {k: np.array(v, x.dtype) for k, v in tolerances.items()}
    arguments = "".join(f", {name}={name}" for name in tolerances)
    expression = f"paddle.linalg.matrix_rank(x, hermitian={hermitian}{arguments})"
    return Job(rank.graph(inputs, hermitian), expression, inputs, results=("rank",))


NORM = {"x": random((3, 4, 5), f64), **affine(20, f64)}
CUBE, SMALL = {"x": random((2, 4, 5), f64)}, np.diag([1, 1e-9]).astype(f32)
BLOCKS = {"a": random((2, 3), f64), "b": random(2, f64), "c": random((1, 1), f64)}
TREE = hsigmoid.custom_tree()
JOBS = {
    "hsigmoid": loss(hsigmoid.default_tree(11, 20), 11),
    "hsigmoid-saturated": loss(hsigmoid.default_tree(8) | {"x": 30 * random((6, 5), f64)}, 8),
    "hsigmoid-custom": loss(TREE, 8),
    "hsigmoid-sparse": loss(TREE, 8, sparse=True),
    "rank": matrix_rank(rank.of_ranks([0, 3, 6], 9, 6).astype(f32)),
    "rank-hermitian": matrix_rank(np.array([[1.0, 9], [2, 4]]), hermitian=True),
    "rank-default": matrix_rank(SMALL),
    "rank-tol": matrix_rank(SMALL, tol=0),
    "rank-zero-atol": matrix_rank(SMALL, atol=0),
    "rank-atol": matrix_rank(SMALL, atol=1e-12),
    "rank-rtol": matrix_rank(SMALL, rtol=0),
    "rank-strict": matrix_rank(np.diag([1, 0.5]), atol=0.5, rtol=0.5),
    "rank-broadcast": matrix_rank(np.array([np.diag([1, 0.1])] * 3), atol=[[0.01], [0.5]]),
    **{
        layout: zero_pad([1, 2, 0, 3, 2, 1][: 2 * len(layout) - 4], layout)
        for layout in ("NCL", "NLC", "NCHW", "NHWC", "NCDHW", "NDHWC")
    },
    "block_diag": Job(
        "%y = sluice.block_diag %a, %b, %c : ($a, $b, $c) -> $y",
        "paddle.block_diag([a, b, c])",
        BLOCKS,
        (4, 6),
    ),
    "tril": Job("%y = sluice.tril %x diagonal -1 : $x", "paddle.tril(x, -1)", CUBE, (2, 4, 5)),
    "triu": Job("%y = sluice.triu %x diagonal 2 : $x", "paddle.triu(x, 2)", CUBE, (2, 4, 5)),
    "layer_norm": Job(
        norm_graph("layer_norm", NORM, ["y", "mean", "var"], "axis = 1, statistics, variance"),
        "paddle._C_ops.layer_norm(x, scale, bias, 1e-5, 1)",
        NORM,
        (3, 4, 5),
        ("y", "mean", "var"),
    ),
}
CONVERSIONS = {"dense": "", "coo": ".to_sparse_coo(2)", "csr": ".to_sparse_csr()"}
SHAPES = {"x": np.eye(2, 3, dtype=f32), "same": np.ones((2, 3), f32), "other": np.ones((3, 2), f32)}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    if not os.environ.get("SLUICE_PEERS_PYTHON"):
        pytest.skip("Paddle is missing: set SLUICE_PEERS_PYTHON, or use ./dev test")
    jobs = {name: (job.expression, job.inputs, job.wanted, job.grad) for name, job in JOBS.items()}
    for a, one in CONVERSIONS.items():
        for b, other in CONVERSIONS.items():
            calls = (f"paddle.sparse.is_same_shape(x{one}, {y}{other})" for y in ("same", "other"))
            jobs[a + b] = (", ".join(calls), SHAPES, [], None)
    folder = tmp_path_factory.mktemp("paddle")
    (folder / "jobs").write_bytes(pickle.dumps(jobs))
    script = Path(__file__).with_name("paddle_peer.py")
    subprocess.run(
        [os.environ["SLUICE_PEERS_PYTHON"], script, folder / "jobs", folder / "answers"], check=True
    )
    return pickle.loads((folder / "answers").read_bytes())


def assert_agree(ours, theirs):
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("name", JOBS)
def test_results_and_gradients(native, answers, name):
    job, (results, grads) = JOBS[name], answers[name]
    outputs = dict(zip(job.results, results, strict=False))
    others = (
        dict.fromkeys(job.results, results[0][..., 0, 0] if name == "layer_norm" else results[0])
        | outputs
    )
    flags = ["--grad", ",".join(job.wanted)] if job.wanted else []
    functions = native.compile(
        function_text("f", job.body, job.inputs, outputs, True, others), *flags
    )
    for ours, theirs in zip(functions["f"](*job.inputs.values()), results, strict=True):
        assert_agree(ours, theirs)
    if not job.wanted:
        return
    found = iter(functions["f_backward"](*job.inputs.values(), job.grad))
    for wanted, theirs in zip(job.wanted, grads, strict=True):
        ours = next(found)
        if "sparse" in name and wanted == "weight":
            rows, values, count = ours, next(found), next(found)
            ours = np.zeros_like(theirs)
            ours[rows[:count]] = values[:count]
        assert_agree(ours, theirs)


def test_is_same_shape(native, answers):
    for a, one in same_shape.FORMATS.items():
        for b, other in same_shape.FORMATS.items():
            function = native.compile(same_shape.graph("f", f"?x?xf32{one}", f"?x?xf32{other}"))[
                "f"
            ]
            assert [function(SHAPES["x"], SHAPES[y])[0] for y in ("same", "other")] == answers[
                a + b
            ][0]
