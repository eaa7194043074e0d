import numpy as np
import pytest

import reference
from harness import FLOATS, WIDTHS, CallError, Near, assert_same_bits, bf16, f16, f32, f64, random


def norm_graph(op, inputs, results, attributes=""):
    extras = "".join(f" {name} %{name}" for name in inputs if name != "x")
    names = ", ".join(f"%{name}" for name in results)
    types = [", ".join(f"${name}" for name in group) for group in (inputs, results)]
    return f"{names} = sluice.{op} %x{extras} {{{attributes}}} : ({types[0]}) -> ({types[1]})"


def check_layer_norm(target, inputs, axis=-1, eps=1e-5, variance=False, slack=1.0):
    dtype = inputs["x"].dtype
    y, mean, rstd, var = reference.layer_norm(**inputs, axis=axis, eps=eps)
    wide = f64 if dtype == f64 else f32
    outputs = {
        "y": Near(y, dtype, slack),
        "mean": Near(mean, wide, slack),
        "spread": Near(var if variance else rstd, wide, slack),
    }
    attributes = f"axis = {axis}, eps = {eps:e}, statistics" + ", variance" * variance
    return target.check(norm_graph("layer_norm", inputs, outputs, attributes), inputs, outputs)


def check_rms_norm(target, inputs, axis=-1, slack=1.0):
    dtype = inputs["x"].dtype
    y, rstd = reference.rms_norm(**inputs, axis=axis)
    outputs = {"y": Near(y, dtype, slack), "rstd": Near(rstd, f64 if dtype == f64 else f32, slack)}
    attributes = f"axis = {axis}, eps = 1.0e-6, statistics"
    target.check(norm_graph("rms_norm", inputs, outputs, attributes), inputs, outputs)


def affine(shape, dtype=f32):
    return {"scale": random(shape, dtype, 1), "bias": random(shape, dtype, 2)}


@pytest.mark.parametrize("width", [*WIDTHS, 4096, 9001])
def test_widths(target, width):
    x = random((5, width))
    check_layer_norm(target, {"x": x, **affine(width)})
    check_rms_norm(target, {"x": x, "scale": random(width)})


@pytest.mark.parametrize(
    ("dtype", "parameters"), [(t, t) for t in FLOATS] + [(f16, f32), (bf16, f32)], ids=str
)
def test_types(target, dtype, parameters):
    x = random((2, 3, 157), dtype)
    check_layer_norm(target, {"x": x, **affine(157, parameters)})
    check_rms_norm(target, {"x": x, "scale": random(157, parameters)})


@pytest.mark.parametrize("present", [(), ("scale",), ("bias",)], ids=str)
def test_optional_parameters(target, present):
    inputs = {"x": random((4, 20))} | {name: affine(20)[name] for name in present}
    check_layer_norm(target, inputs, variance=True)


@pytest.mark.parametrize("axis", [0, 1, -2, 3])
@pytest.mark.parametrize("flat", [False, True])
def test_first_axis(target, axis, flat):
    x = random((2, 3, 4, 11))
    shape = (int(np.prod(x.shape[axis:])),) if flat else x.shape[axis:]
    check_layer_norm(target, {"x": x, **affine(shape)}, axis=axis)
    check_rms_norm(target, {"x": x, "scale": random(shape)}, axis=axis)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((7,), 0), ((0, 5), 1), ((3, 0), 1), ((2, 0, 3), 1), ((2, 1, 5), 1), ((2, 5, 1), 1)],
    ids=str,
)
def test_unit_and_empty_axes(target, shape, axis):
    check_layer_norm(target, {"x": random(shape)}, axis=axis)


def test_statistics_alone(target):
    x = random((6, 50))
    y, mean, rstd, _ = reference.layer_norm(x)
    graph = norm_graph("layer_norm", ["x"], ["y", "mean", "rstd"], "statistics")
    others = {"y": y.astype(f32), "mean": mean.astype(f32)}
    target.check(graph, {"x": x}, {"rstd": Near(rstd, f32)}, others)


def test_variance_at_a_large_mean(target):
    x = np.array([[30000, 30001, 30005], [10000, 10001, 10002]], f32)
    y, _, _ = check_layer_norm(target, {"x": x})
    expected = [[-0.9258191, -0.4629096, 1.3887287], [-1.2247356, 0, 1.2247356]]
    np.testing.assert_allclose(y, expected, atol=3e-7)


def test_a_spread_of_one_ulp(target):
    x = (2.0**24 + 2 * (random((4, 301)) > 1)).astype(f32)
    check_layer_norm(target, {"x": x})


def test_an_outlier_in_first_place(target):
    x = random((2, 4096))
    x[:, 0] = 1e6
    y = Near(reference.layer_norm(x)[0], f32, slack=0.25)
    target.check(norm_graph("layer_norm", ["x"], ["y"]), {"x": x}, {"y": y})


@pytest.mark.parametrize("dtype", [f32, f64])
def test_a_long_sum_of_like_terms(target, dtype):
    x = np.full((1, 65_537), 1000.1, dtype)
    graph = norm_graph("rms_norm", ["x"], ["y"], "eps = 0.0")
    target.check(graph, {"x": x}, {"y": Near(np.ones(x.shape), dtype)})


@pytest.mark.slow_on_cuda
def test_one_huge_row(tuned):
    check_layer_norm(tuned, {"x": 100 + random((1, 3_000_001))}, slack=4)


def test_special_rows(target):
    x = np.array([[7, 7, 7], [1, np.inf, 2], [np.nan, 1, 2]], f32)
    inputs = {"x": x, **affine(3)}
    y = np.stack([inputs["bias"], *np.full((2, 3), np.nan, f32)])
    (result,) = target.check(norm_graph("layer_norm", inputs, ["y"]), inputs, {"y": Near(y, f32)})
    assert_same_bits(result[0], inputs["bias"])
    check_layer_norm(target, {"x": x[:1]}, eps=0.0)


def test_squares_in_half_precision(target):
    inputs = {"x": np.array([300, -400], f16)}
    y = np.array([0.8485281, -1.1313708], f16)
    target.check(norm_graph("rms_norm", inputs, ["y"], "eps = 1.0e-6"), inputs, {"y": y})


def test_cast_before_scale_rounds_twice(target):
    inputs = {"x": random((4, 99), bf16), "scale": random(99, bf16)}
    unscaled = reference.rms_norm(inputs["x"])[0].astype(bf16)
    y = (unscaled.astype(f32) * inputs["scale"].astype(f32)).astype(bf16)
    assert (y != reference.rms_norm(**inputs)[0].astype(bf16)).any()
    graph = norm_graph("rms_norm", inputs, ["y"], "eps = 1.0e-6, cast_before_scale")
    target.check(graph, inputs, {"y": y})


@pytest.mark.slow_on_cuda
def test_a_row_does_not_depend_on_its_batch(target):
    # Large enough for threads and for streaming stores.
    inputs = {"x": random((3000, 768)), **affine(768)}
    function = target.function(norm_graph("layer_norm", inputs, ["y"]), inputs, {"y": inputs["x"]})
    (whole,) = function(*inputs.values(), threads=3)
    Near(reference.layer_norm(**inputs)[0], f32, slack=4).check(whole)
    (alone,) = function(inputs["x"][1234:1235], inputs["scale"], inputs["bias"])
    assert_same_bits(alone[0], whole[1234])


def test_scale_is_checked_at_launch(tuned):
    inputs = {"x": random((2, 3, 4)), "scale": random((4, 3))}
    graph = norm_graph("layer_norm", inputs, ["y"], "axis = 1")
    message = "dimension 0 of 'scale' is 4, but must equal dimension 1 of 'x', which is 3"
    with pytest.raises(CallError, match=message):
        tuned.function(graph, inputs, {"y": inputs["x"]})(*inputs.values())


@pytest.mark.parametrize("width", [9, 100, 5000])
def test_a_row_that_starts_far_from_its_mean(tuned, width):
    x = random((6, width)) + f32.type(1000)
    x[:, 0] = 1000 + np.array([2, 2.6, 3, 100, 1e4, 1e6])
    check_layer_norm(tuned, {"x": x})


def test_squares_that_overflow_only_about_the_first_element(target):
    check_layer_norm(target, {"x": np.array([[1.2e19, 1.2e19, 0, 0, 0, 0, 0, 0]], f32)})
