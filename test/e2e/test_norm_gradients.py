import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import (
    FLOATS,
    Near,
    assert_same_bits,
    bf16,
    check_functions,
    f32,
    f64,
    random,
    random_ids,
)
from test_norms import affine, norm_graph


@pytest.mark.parametrize(("shape", "axis"), [((7,), 0), ((3, 11), -1), ((2, 2, 3, 4), 2)], ids=str)
def test_row_norms_by_differences(target, shape, axis):
    inputs = {"x": random(shape, f64), **affine(shape[axis:], f64)}
    body = norm_graph("layer_norm", inputs, ["y"], f"axis = {axis}")
    check_gradients(target, body, inputs, lambda **x: reference.layer_norm(**x, axis=axis)[0])
    del inputs["bias"]
    body = norm_graph("rms_norm", inputs, ["y"], f"axis = {axis}, eps = 1.0e-6")
    check_gradients(target, body, inputs, lambda **x: reference.rms_norm(**x, axis=axis)[0])


@pytest.mark.parametrize("wanted", ["x", "scale", "bias"])
@pytest.mark.slow_on_cuda
def test_one_gradient_alone(target, wanted):
    inputs = {"x": random((3, 9), f64), **affine(9, f64)}
    body = norm_graph("layer_norm", inputs, ["y"])
    check_gradients(target, body, inputs, lambda **x: reference.layer_norm(**x)[0], [wanted])


def check_layer_norm(target, x, parameters=f32, slack=4):
    inputs, grad = {"x": x, **affine(x.shape[-1], parameters)}, random(x.shape, x.dtype, 3)
    expected = reference.layer_norm_gradients(x, inputs["scale"], grad)
    functions = target.backward(
        norm_graph("layer_norm", inputs, ["y"]), inputs, {"y": grad}, inputs
    )
    nears = [Near(y, each.dtype, slack) for y, each in zip(expected, inputs.values(), strict=True)]
    check_functions(functions, [*inputs.values(), grad], nears)


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(
    "shape", [(1, 1), (1100, 33), (2, 35, 128), (9, 1031), (3, 9001), (0, 8)], ids=str
)
def test_sizes(tuned, shape):
    check_layer_norm(tuned, random(shape))


@pytest.mark.parametrize(("dtype", "parameters"), [(t, t) for t in FLOATS] + [(bf16, f32)], ids=str)
@pytest.mark.slow_on_cuda
def test_types(tuned, dtype, parameters):
    check_layer_norm(tuned, random((40, 157), dtype), parameters)


def test_a_large_mean(tuned):
    check_layer_norm(tuned, (random((5, 64)) + 30000).astype(f32))


def test_a_rows_gradient_does_not_depend_on_its_batch(tuned):
    inputs, grad = {"x": random((70, 100)), **affine(100)}, random((70, 100), seed=1)
    body = norm_graph("layer_norm", inputs, ["y"])
    (function,) = tuned.backward(body, inputs, {"y": grad}, inputs, forms=[True])
    x, scale, bias = inputs.values()
    assert_same_bits(
        function(x, scale, bias, grad)[0][41:], function(x[41:], scale, bias, grad[41:])[0]
    )


def test_statistics_take_no_gradient(native):
    inputs = {"x": random((3, 9), f64)}
    outputs = {"y": inputs["x"], "mean": np.zeros(3), "rstd": np.zeros(3)}
    (function,) = native.backward(
        norm_graph("layer_norm", inputs, outputs, "statistics"),
        inputs,
        outputs,
        inputs,
        forms=[True],
    )
    assert [each.name for each in function.entry.arguments[:3]] == [b"x", b"y_grad", b"x_grad"]


def test_a_residual_stream(target):
    inputs = {"x": random((4, 6), f64), "r": random((4, 6), f64, 1), "scale": random(6, f64)}
    body = """%sum = arith.addf %x, %r : $x
        %y = sluice.rms_norm %sum scale %scale {eps = 1.0e-6} : ($x, $scale) -> $y"""

    def forward(x, r, scale):
        return x + r, reference.rms_norm(x + r, scale)[0]

    check_gradients(target, body, inputs, forward, names=("sum", "y"))


@pytest.mark.slow_on_cuda
def test_a_bag_and_its_norm(target):
    inputs = {"table": random((6, 5), f64), "ids": random_ids((4, 3), 6), **affine(5, f64)}
    body = """%x = sluice.embedding_bag mean %table[%ids] : ($table, $ids) -> $y
        %y = sluice.layer_norm %x scale %scale bias %bias : ($y, $scale, $bias) -> $y"""

    def forward(table, ids, scale, bias):
        return reference.layer_norm(reference.embedding_bag("mean", table, ids), scale, bias)[0]

    check_gradients(target, body, inputs, forward)
