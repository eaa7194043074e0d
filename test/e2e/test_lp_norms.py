import struct

import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import FLOATS, CallError, Near, check_functions, f16, f32, f64, random

inf = np.inf


def literal(value):
    return f"0x{struct.pack('>d', value).hex()} : f64"


def vector_norm(p, axes=None, keepdim=False):
    listed = f", axes = array<i64: {', '.join(map(str, axes))}>" if axes else ""
    return (
        f"%y = sluice.vector_norm %x {{p = {literal(p)}{listed}{', keepdim' * keepdim}}} : $x -> $y"
    )


def normalize(p, axis, eps=1e-12):
    return (
        f"%y = sluice.normalize %x {{p = {literal(p)}, axis = {axis}, eps = {literal(eps)}}} : $x"
    )


def check_norm(target, x, *options):
    expected = Near(reference.vector_norm(x, *options), x.dtype)
    target.check(vector_norm(*options), {"x": x}, {"y": expected})


@pytest.mark.parametrize(("p", "value"), [(0, 2), (1, 7), (2, 5), (inf, 4), (-inf, 0), (-1, 0)])
def test_each_order(target, p, value):
    x = np.array([[3, -4, 0], [3, np.nan, 1]], f32)
    expected = Near([value, 3 if p == 0 else np.nan], f32, 0)
    target.check(vector_norm(p, [1]), {"x": x}, {"y": expected})


@pytest.mark.parametrize("axes", [None, [0], [-1], [1], [2, 0], [0, 1]], ids=str)
@pytest.mark.slow_on_cuda
def test_axes(target, axes):
    x = random((70, 3, 21))
    check_norm(target, x, 2, axes, False)
    check_norm(target, x, inf, axes, True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_types(tuned, dtype):
    x = random((5, 263), dtype)
    check_norm(tuned, x, 3, [1], False)
    tuned.check(normalize(2, 1), {"x": x}, {"y": Near(reference.normalize(x), dtype)})


def test_corners(target):
    check_norm(target, np.array([300, 400], f16), 2)
    check_norm(target, np.array(-3, f32), 2)
    check_norm(target, np.zeros((0, 3), f32), 2, [0])
    check_norm(target, np.zeros((3, 0), f32), 1, [1])
    check_norm(target, np.full(2, 1e30, f32), 2)
    target.check(vector_norm(2), {"x": np.full(2, 3e38, f32)}, {"y": np.array(inf, f32)})


def test_an_infinite_order_needs_an_element(native):
    x = np.zeros((2, 0), f32)
    function = native.function(vector_norm(inf, [1]), {"x": x}, {"y": np.zeros(2, f32)})
    with pytest.raises(CallError, match="dimension 1 of 'x' is 0, but a negative or infinite p"):
        function(x)


@pytest.mark.parametrize(("p", "axis"), [(2, -1), (1, 1), (inf, 0)])
def test_normalize(target, p, axis):
    x = random((4, 5, 33))
    target.check(normalize(p, axis), {"x": x}, {"y": Near(reference.normalize(x, p, axis), f32)})


@pytest.mark.parametrize("eps", [0, 1e-12])
def test_a_zero_vector_stays_zero(target, eps):
    target.check(normalize(2, 0, eps), {"x": np.zeros(3, f16)}, {"y": np.zeros(3, f16)})


@pytest.mark.parametrize(
    ("p", "axes"),
    [(2, None), (1, [0]), (2.5, [1]), (inf, [0, 2]), (-inf, [2]), (-1, [2]), (0, [1])],
    ids=str,
)
def test_gradients_by_differences(target, p, axes):
    inputs = {"x": random((2, 3, 5), f64)}
    check_gradients(
        target, vector_norm(p, axes), inputs, lambda x: reference.vector_norm(x, p, axes)
    )


@pytest.mark.parametrize(
    ("p", "axis", "eps"), [(2, 1, 1e-12), (3, 0, 1e-12), (inf, 1, 1e-12), (1, 1, 4.0)]
)
@pytest.mark.slow_on_cuda
def test_the_gradient_of_normalize(target, p, axis, eps):
    inputs = {"x": random((6, 5), f64)}
    check_gradients(
        target, normalize(p, axis, eps), inputs, lambda x: reference.normalize(x, p, axis, eps)
    )


@pytest.mark.parametrize(
    ("p", "x", "expected"),
    [(inf, [3, -3, 1], [0.5, -0.5, 0]), (2, [0, 0], [0, 0]), (0.5, [4, 0], [1, 0])],
)
def test_gradients_at_ties_and_zeros(target, p, x, expected):
    x, one = np.array(x, f32), np.ones((), f32)
    functions = target.backward(vector_norm(p), {"x": x}, {"y": one}, ["x"])
    check_functions(functions, [x, one], [Near(expected, f32)])


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("sluice.normalize %row {axis = 0} : tensor<1xf32>", -1),
        ("sluice.vector_norm %row {keepdim} : tensor<1xf32> -> tensor<1xf32>", 3),
        ("sluice.rms_norm %row {eps = 0.0} : (tensor<1xf32>) -> tensor<1xf32>", -1),
        ("sluice.layer_norm %row : (tensor<1xf32>) -> tensor<1xf32>", 0),
    ],
)
def test_a_row_made_of_a_tensor_of_rank_0(target, op, expected):
    graph = f"""%row = tensor.expand_shape %x [] output_shape [1] : $x into tensor<1xf32>
        %unit = {op}
        %y = tensor.collapse_shape %unit [] : tensor<1xf32> into $y"""
    target.check(graph, {"x": np.array(-3, f32)}, {"y": Near(np.array(expected, f64), f32)})
