"""Norms of rows whose squares overflow or underflow.

With no `eps`, a power of two in the input changes a norm's results by a known power of two. So each
sample here is ordinary data times one, and the reference sees the ordinary data.
"""

import numpy as np
import pytest

import reference
from gradients import DIFFERENCE_SLACK
from harness import Near, bf16, check_functions, f16, f32, f64, random
from test_lp_norms import literal, normalize, vector_norm
from test_norms import affine, norm_graph

# Up to the largest finite values, and down to subnormal ones.
EXPONENTS = {
    f32: [0, 42, 64, 85, 127, -52, -70, -100, -135],
    f64: [0, 325, 512, 700, 1023, -405, -540, -900, -1050],
}
EXPONENTS[bf16] = [*EXPONENTS[f32][:-1], -128]


class Extreme:
    """Samples of each magnitude. `unit` holds the same values without their powers of two."""

    def __init__(self, shape, dtype, exponents=None):
        self.exponents = np.array(EXPONENTS[dtype] if exponents is None else exponents)
        data = np.clip(random((len(self.exponents), *shape), f64), -1.9, 1.9)
        self.x = self.times(data, 1).astype(dtype)
        self.unit = self.times(self.x, -1)

    def times(self, values, power):
        exponents = self.exponents.reshape(-1, *[1] * (values.ndim - 1))
        return np.ldexp(values.astype(f64), power * exponents)

    def near(self, values, power, dtype=None, slack=4.0):
        """For a result that is `values` times each sample's power of two, to this power."""
        return NearScaled(values, dtype or self.x.dtype, slack, lambda y: self.times(y, -power))


class NearScaled(Near):
    def __init__(self, values, dtype, slack, unscale):
        super().__init__(values, dtype, slack)
        self.unscale = unscale

    def check(self, actual):
        super().check(self.unscale(actual).astype(actual.dtype))


def inner(dtype):
    """Without the two ends of the range, where a norm or a gradient is no normal number."""
    exponents = EXPONENTS[dtype]
    return [k for k in exponents if min(exponents) < k < max(exponents)]


def check_gradient(target, graph, data, others, function, power):
    """`power` is that of the gradient of `x`. Those of the other inputs have no power of two."""
    dtype, unit = data.x.dtype, {"x": data.unit, **others}
    grad = random(function(**unit).shape, dtype, 7)
    slack = DIFFERENCE_SLACK if dtype == f64 else 4.0
    found = [reference.gradient(function, unit, name, [grad]) for name in unit]
    expected = [
        data.near(found[0], power, slack=slack),
        *(Near(y, dtype, slack) for y in found[1:]),
    ]
    inputs = {"x": data.x, **others}
    functions = target.backward(graph, inputs, {"y": grad}, list(inputs))
    check_functions(functions, [*inputs.values(), grad], expected)


def test_the_usual_eps(target):
    x = np.array([[-3e25, 0, 3e25], [-3e38, 0, 3e38], [-3e-25, 0, 3e-25]], f32)
    for op in ("layer_norm", "rms_norm"):
        y = Near(reference.layer_norm(x)[0], f32)
        target.check(norm_graph(op, ["x"], ["y"], "eps = 1.0e-5"), {"x": x}, {"y": y})


@pytest.mark.parametrize(("dtype", "width"), [(f32, 3), (f32, 300), (bf16, 70), (f64, 70)])
@pytest.mark.parametrize("op", ["layer_norm", "rms_norm"])
def test_rows(target, op, dtype, width):
    data, scale = Extreme([width], dtype), random(width, dtype, 1)
    y = getattr(reference, op)(data.unit, scale, eps=0)[0]
    inputs = {"x": data.x, "scale": scale}
    target.check(norm_graph(op, inputs, ["y"], "eps = 0.0"), inputs, {"y": Near(y, dtype, 4)})


def test_an_outlier_in_first_place_and_a_large_mean(target):
    x = np.stack([1e30 * (1e4 + random(500, f64)), [1e38, *random(499)]]).astype(f32)
    y = Near(reference.layer_norm(x)[0], f32)
    target.check(norm_graph("layer_norm", ["x"], ["y"]), {"x": x}, {"y": y})


def test_an_eps_too_small_for_the_type(target):
    x = np.array([[1e-25, -1e-25], [1e30, 1e30], [0, 0]], f32)
    y = Near(reference.layer_norm(x, eps=1e-50)[0], f32)
    target.check(norm_graph("layer_norm", ["x"], ["y"], "eps = 1.0e-50"), {"x": x}, {"y": y})


@pytest.mark.parametrize("op", ["layer_norm", "group_norm"])
def test_statistics(target, op):
    data = Extreme([4, 700] if op == "group_norm" else [70], f32, inner(f32))
    groups = {"groups": 2} if op == "group_norm" else {}
    y, mean, rstd, _ = getattr(reference, op)(data.unit, eps=0, **groups)
    outputs = {"y": Near(y, f32, 4), "mean": data.near(mean, 1), "rstd": data.near(rstd, -1)}
    graph = norm_graph(op, ["x"], outputs, "eps = 0.0, statistics" + ", groups = 2" * len(groups))
    target.check(graph, {"x": data.x}, outputs)


@pytest.mark.parametrize("dtype", [f32, f64])
@pytest.mark.parametrize("op", ["layer_norm", "rms_norm"])
def test_gradients_of_rows(target, op, dtype):
    others = {"scale": random(9, dtype, 1)}
    graph = norm_graph(op, ["x", "scale"], ["y"], "eps = 0.0")

    def function(x, scale):
        return getattr(reference, op)(x, scale, eps=0)[0]

    check_gradient(target, graph, Extreme([9], dtype, inner(dtype)), others, function, -1)


def group_graph(last):
    attributes = "groups = 2, eps = 0.0" + ", channels_last" * last
    return norm_graph("group_norm", ["x", "scale", "bias"], ["y"], attributes)


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(
    ("shape", "last", "dtype"),
    [
        ((4, 5), False, f32),
        ((4, 3, 400), False, f32),
        ((4, 1100), False, f64),
        ((5, 4), True, f32),
        ((9, 11, 4), True, f32),
        ((70, 4), True, bf16),
    ],
)
def test_groups(target, shape, last, dtype):
    data, others = Extreme(shape, dtype), affine(4, dtype)
    y = reference.group_norm(data.unit, 2, **others, eps=0, channels_last=last)[0]
    target.check(group_graph(last), {"x": data.x, **others}, {"y": Near(y, dtype, 4)})


@pytest.mark.parametrize("last", [False, True])
def test_one_extreme_group_leaves_the_others_alone(tuned, last):
    x, others = random((1, 4, 1100)), affine(4)
    x[0, 1] *= f32.type(1e30)
    x = np.ascontiguousarray(x.swapaxes(1, 2)) if last else x
    y = reference.group_norm(x, 2, **others, eps=0, channels_last=last)[0]
    tuned.check(group_graph(last), {"x": x, **others}, {"y": Near(y, f32, 4)})


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("last", [False, True])
def test_gradients_of_groups(target, last):
    def function(x, scale, bias):
        return reference.group_norm(x, 2, scale, bias, 0, last)[0]

    data = Extreme([4, 4], f32, inner(f32))
    check_gradient(target, group_graph(last), data, affine(4), function, -1)


ORDERS = pytest.mark.parametrize(
    ("p", "dtype"), [(2, f32), (2, f64), (2, bf16), (1, f32), (3, f32), (40, f64), (-2, f32)]
)


@ORDERS
@pytest.mark.parametrize("axes", [[2], [1], [1, 2]])
def test_vector_norm(target, p, dtype, axes):
    data = Extreme([3, 20], dtype, inner(dtype))
    y = data.near(reference.vector_norm(data.unit, p, axes), 1)
    target.check(vector_norm(p, axes), {"x": data.x}, {"y": y})


def test_a_high_power_of_halves(target):
    x = np.array([60000, 60000], f16) / f16.type(2)
    y = Near(reference.vector_norm(x, 10), f16)
    target.check(vector_norm(10), {"x": x}, {"y": y})


@ORDERS
@pytest.mark.parametrize("axis", [1, 2])
def test_normalize(target, p, dtype, axis):
    data = Extreme([9, 20], dtype)
    y = Near(reference.normalize(data.unit, p, axis, 0), dtype, 4)
    target.check(normalize(p, axis, 0.0), {"x": data.x}, {"y": y})


@pytest.mark.parametrize(("p", "dtype"), [(2, f32), (2, f64), (3, f32)])
@pytest.mark.parametrize("axis", [1, 2])
@pytest.mark.usefixtures("allow_spills")
def test_gradients_of_lp_norms(target, p, dtype, axis):
    def norm(x):
        return reference.vector_norm(x, p, [axis])

    def unit(x):
        return reference.normalize(x, p, axis, 0)

    data = Extreme([2, 9], dtype, [*inner(dtype), max(EXPONENTS[dtype])])
    check_gradient(target, vector_norm(p, [axis]), data, {}, norm, 0)
    data = Extreme([2, 9], dtype, inner(dtype))
    check_gradient(target, normalize(p, axis, 0.0), data, {}, unit, -1)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
def test_max_norm(target, p):
    table, ids = Extreme([20], f32).x, np.arange(len(EXPONENTS[f32]))
    graph = f"""%y = sluice.embedding %table[%ids] {{max_norm = 1.0e-3, norm_type = {literal(p)}}}
        : ($table, $ids) -> $y"""
    y = NearScaled(1e3 * reference.embedding(table, ids, 1e-3, p), f32, 4, lambda y: 1e3 * y)
    target.check(graph, {"table": table, "ids": ids}, {"y": y})
