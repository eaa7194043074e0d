"""`sluice.reduce` and `sluice.softmax`, and `cf.assert`, with which front ends tie extents."""

import numpy as np
import pytest

from gradients import check_gradients
from harness import FLOATS, CallError, Near, f32, f64, random
from reference import wide

KINDS = {"sum": np.sum, "mean": np.mean, "max": np.max, "min": np.min, "prod": np.prod}


def reduce(kind, axes=None, keepdim=False):
    settings = [f"axes = array<i64: {str(axes)[1:-1]}>"] * bool(axes) + ["keepdim"] * keepdim
    return f"%y = sluice.reduce {kind} %x {{{', '.join(settings)} }} : $x -> $y"


def reduced(kind, x, axes=None, keepdim=False):
    return KINDS[kind](x, axes and tuple(axes), keepdims=keepdim)


def softmax(x, axis):
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(
    ("kind", "axes", "keepdim"),
    [
        ("sum", None, False),
        ("sum", [2, 0], True),
        ("mean", [1], False),
        ("mean", [-1], True),
        ("max", [0, 1], False),
        ("min", [-1], False),
        ("prod", [1], True),
    ],
    ids=str,
)
def test_axes(target, kind, axes, keepdim):
    x = random((40, 3, 21))
    expected = Near(reduced(kind, wide(x), axes, keepdim), f32, 16)
    target.check(reduce(kind, axes, keepdim), {"x": x}, {"y": expected})


@pytest.mark.parametrize("kind", ["sum", "min"])
@pytest.mark.parametrize("shape", [(2, 300, 9), (17, 300, 9), (17, 40, 600)], ids=str)
def test_a_batch_of_any_size_reduces_across_rows_alike(vectorized, kind, shape):
    x = random(shape)
    vectorized.check(reduce(kind, [1]), {"x": x}, {"y": Near(reduced(kind, wide(x), [1]), f32, 16)})


HUGE_ROWS = {
    "sum": (reduce("sum", [1]), lambda x: x.sum(1)),
    "max": (reduce("max", [1]), lambda x: x.max(1)),
    "softmax": ("%y = sluice.softmax %x : $x", lambda x: softmax(x, 1)),
    "layer_norm": (
        "%y = sluice.layer_norm %x {eps = 0.0} : ($x) -> $x",
        lambda x: (x - x.mean()) / x.std(),
    ),
    "vector_norm": (
        "%y = sluice.vector_norm %x {axes = array<i64: 1>} : $x -> $y",
        lambda x: np.linalg.norm(x, axis=1),
    ),
}


@pytest.mark.parametrize("name", HUGE_ROWS)
@pytest.mark.parametrize("first", [0, 50], ids=["usual", "outlier"])
def test_threads_share_one_huge_row_with_the_same_bits(native, name, first):
    body, reference = HUGE_ROWS[name]
    x = random((1, 300_007)) + f32.type(1)
    x[0, 0] += first
    expected = {"y": Near(reference(wide(x)), f32, 4)}
    native.check(body, {"x": x}, expected)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_floats_round_once(tuned, dtype):
    x = (random((3, 5000), f64) + 8).astype(dtype)
    tuned.check(reduce("mean", [1]), {"x": x}, {"y": Near(wide(x).mean(1), dtype)})
    expected = Near(softmax(wide(x), 0), dtype, 4)
    tuned.check("%y = sluice.softmax %x {axis = 0} : $x", {"x": x}, {"y": expected})


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [("sum", "int8"), ("prod", "int64"), ("max", "uint8"), ("min", "int16"), ("max", "bool")],
)
def test_integers_keep_their_type_and_sign(target, kind, dtype):
    x = np.array([[100, -3, 77], [0, 0, 0], [-128, 127, 5]]).astype(dtype)
    target.check(reduce(kind, [1]), {"x": x}, {"y": reduced(kind, x, [1]).astype(dtype)})


@pytest.mark.parametrize("kind", KINDS)
def test_a_scalar_reduces_to_itself(target, kind):
    x = np.array(-2.5)
    target.check(reduce(kind), {"x": x}, {"y": x})
    check_gradients(target, reduce(kind), {"x": x}, lambda x: x)
    if kind != "mean":
        target.check(reduce(kind), {"x": np.array(-7)}, {"y": np.array(-7)})


@pytest.mark.parametrize(
    ("kind", "of_nothing"),
    [("sum", 0), ("mean", np.nan), ("max", -np.inf), ("min", np.inf), ("prod", 1)],
)
def test_no_elements_and_nan(target, kind, of_nothing):
    expected = Near([of_nothing] * 2, f32, 0)
    graph = reduce(kind, [0]).replace("{", "{may_be_empty, ")
    target.check(graph, {"x": np.zeros((0, 2), f32)}, {"y": expected})
    target.check(reduce(kind), {"x": f32.type([1, np.nan, 3])}, {"y": Near(np.nan, f32, 0)})


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("kind", KINDS)
def test_gradients(target, kind):
    x = random((4, 3, 2), f64)
    if kind == "prod":
        x[0, 0, 0] = x[0, 1, 1] = x[2, 1, 0] = 0
    check_gradients(target, reduce(kind, [0, 2]), {"x": x}, lambda x: reduced(kind, x, [0, 2]))


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmax_along_each_axis(target, axis):
    x, graph = random((5, 7, 19)), f"%y = sluice.softmax %x {{axis = {axis}}} : $x"
    large = x * 30 + 1000
    target.check(graph, {"x": large}, {"y": Near(softmax(wide(large), axis), f32, 4)})
    check_gradients(target, graph, {"x": x[:2, :3, :4].copy()}, lambda x: softmax(x, axis))


def test_an_assertion_is_checked_at_launch(native):
    graph = """%axis = arith.constant 0 : index
        %limit = arith.constant 3 : index
        %rows = tensor.dim %x, %axis : $x
        %fits = arith.cmpi sle, %rows, %limit : index
        cf.assert %fits, "at most {} three rows"
        %y = arith.negf %x : $x"""
    x = random(3)
    function = native.function(graph, {"x": x}, {"y": x})
    np.testing.assert_array_equal(function(x)[0], -x)
    with pytest.raises(CallError, match=r"at most \(\) three rows"):
        function(random(4))
