import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import FLOATS, CallError, Near, bf16, check_functions, f32, f64, random
from test_norms import affine, norm_graph

LAYOUTS = pytest.mark.parametrize("last", [False, True], ids=["first", "last"])


def arranged(x, last):
    return np.ascontiguousarray(np.moveaxis(x, 1, -1)) if last else x


def graph(inputs, results, groups, last, *more):
    attributes = [*more, *["channels_last"] * last, *([f"groups = {groups}"] if groups else [])]
    return norm_graph(
        "group_norm" if groups else "instance_norm", inputs, results, ", ".join(attributes)
    )


def check(target, x, groups, last, parameters=f32, variance=False):
    inputs = {"x": arranged(x, last), **(affine(x.shape[1], parameters) if parameters else {})}
    y, mean, rstd, var = reference.group_norm(
        **inputs, groups=groups or x.shape[1], channels_last=last
    )
    wide = f64 if x.dtype == f64 else f32
    outputs = {
        "y": Near(y, x.dtype, 4),
        "mean": Near(mean, wide),
        "spread": Near(var if variance else rstd, wide, 4),
    }
    target.check(
        graph(inputs, outputs, groups, last, "statistics", *["variance"] * variance),
        inputs,
        outputs,
    )


@pytest.mark.slow_on_cuda
@LAYOUTS
@pytest.mark.parametrize(
    ("shape", "groups"),
    [
        ((3, 6), 2),
        ((2, 6, 131), 3),
        ((2, 40, 5, 9), 4),
        ((1, 4, 2, 3, 70), 1),
        ((2, 3, 4, 5), None),
    ],
    ids=str,
)
@pytest.mark.usefixtures("allow_spills")
def test_shapes(target, shape, groups, last):
    check(target, random(shape), groups, last)


@LAYOUTS
@pytest.mark.parametrize(
    ("dtype", "parameters"), [(t, t) for t in FLOATS] + [(bf16, f32), (f32, None)], ids=str
)
@pytest.mark.slow_on_cuda
@pytest.mark.usefixtures("allow_spills")
def test_types(tuned, dtype, parameters, last):
    check(tuned, random((2, 12, 3, 11), dtype), 2, last, parameters, variance=True)


@LAYOUTS
@pytest.mark.parametrize("shape", [(0, 4, 3), (2, 4, 0, 3), (2, 0, 3), (2, 2, 1)], ids=str)
@pytest.mark.slow_on_cuda
def test_empty_and_single(tuned, shape, last):
    check(tuned, random(shape), 2, last)


@LAYOUTS
@pytest.mark.slow_on_cuda
def test_a_large_mean(target, last):
    check(target, (random((2, 6, 4, 70)) + 30000).astype(f32), 2, last)


@LAYOUTS
def test_an_activation_fuses(target, last):
    x = arranged(random((2, 4, 3, 9)), last)
    body = graph({"x": x}, ["n"], 2, last) + "\n%y = math.tanh %n : $y"
    expected = np.tanh(reference.group_norm(x, 2, channels_last=last)[0])
    target.check(body, {"x": x}, {"y": Near(expected, f32)}, {"n": x})


def test_channels_must_form_groups(native):
    x = random((1, 6, 2))
    function = native.function(graph({"x": x}, ["y"], 4, False), {"x": x}, {"y": x})
    with pytest.raises(CallError, match="'x' has 6 channels, which do not form 4 equal groups"):
        function(x)


@LAYOUTS
@pytest.mark.parametrize(
    ("shape", "groups"), [((3, 6), 2), ((2, 4, 2, 3), 2), ((1, 2, 67), None)], ids=str
)
@pytest.mark.slow_on_cuda
def test_gradients_by_differences(target, shape, groups, last):
    inputs = {"x": arranged(random(shape, f64), last), **affine(shape[1], f64)}

    def forward(**inputs):
        return reference.group_norm(**inputs, groups=groups or shape[1], channels_last=last)[0]

    check_gradients(target, graph(inputs, ["y"], groups, last), inputs, forward)


@LAYOUTS
@pytest.mark.slow_on_cuda
def test_gradients_of_halves(tuned, last):
    inputs = {"x": arranged(random((2, 4, 9), bf16), last), **affine(4)}
    body = graph(inputs, ["y"], 2, last)
    check_gradients(
        tuned, body, inputs, lambda **x: reference.group_norm(**x, groups=2, channels_last=last)[0]
    )


def test_the_gradient_on_four_axes(target):
    x, grad = (np.array(each, f32).reshape(1, 1, 2, 2) for each in ([1, 2, 4, 9], [0, 0, 0, 1]))
    expected = np.reshape([0.0469587, 0.0042689, -0.0811107, 0.0298831], x.shape)
    functions = target.backward(graph({"x": x}, ["y"], 1, False), {"x": x}, {"y": x}, ["x"])
    check_functions(functions, [x, grad], [Near(expected, f32, 0.1)])


@pytest.mark.parametrize("shape", [(1, 1, 512, 512), (1, 1, 2**18, 1)], ids=str)
def test_a_large_image_with_an_odd_first_pixel(native, shape):
    x = np.full(shape, 0.7, f32)
    x[0, 0, 0, 0] = 0
    check(native, x, 1, last=True)
