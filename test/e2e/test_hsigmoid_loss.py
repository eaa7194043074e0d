import numpy as np
import pytest

import reference
from gradients import DIFFERENCE_SLACK, check_gradients, sparse_form
from harness import (
    FLOATS,
    CallError,
    Near,
    check_functions,
    f32,
    f64,
    function_text,
    random,
    random_ids,
)


def graph(inputs, num_classes=None, *flags):
    extras = "".join(f" {name} %{name}" for name in list(inputs)[3:])
    attributes = ", ".join([*flags, *([f"num_classes = {num_classes}"] if num_classes else [])])
    types = ", ".join(f"${name}" for name in inputs)
    return f"""%loss, %pre_out = sluice.hsigmoid_loss %x, %label, %weight{extras} {{{attributes}}}
        : ({types}) -> ($loss, $pre_out)"""


def default_tree(classes, samples=6, width=5, dtype=f64):
    return {
        "x": random((samples, width), dtype),
        "label": random_ids((samples, 1), classes),
        "weight": random((classes - 1, width), dtype, 1),
        "bias": random((classes - 1, 1), dtype),
    }


def custom_tree(dtype=f64):
    table = np.array([[0, 2, -1, 5], [-1, 99, 1, 1], [3, 3, 0, 4]])
    inputs = default_tree(8, 3, dtype=dtype) | {
        "label": np.array([-5, 99, 0]),
        "bias": random(7, dtype),
    }
    return inputs | {"path_table": table, "path_code": random_ids((3, 4), 3)}


def check(target, inputs, classes=None, exact=False):
    results = reference.hsigmoid_loss(**inputs, num_classes=classes, exact_path=exact)
    outputs = {
        name: Near(y, inputs["x"].dtype)
        for name, y in zip(("loss", "pre_out"), results, strict=True)
    }
    return target.check(graph(inputs, classes, *["exact_path"] * exact), inputs, outputs)


@pytest.mark.parametrize(
    ("exact", "losses"),
    [
        (False, [2.980486, 3.294152, 1.294152, 2.113278, 1.863278]),
        (True, [2.287339, 2.601005, 0.601005, 2.113278, 1.863278]),
    ],
)
def test_worked_values(target, exact, losses):
    weight = np.array([[0.5], [-1], [2], [0.25]], f32)
    inputs = {"x": np.ones((5, 1), f32), "label": np.arange(5), "weight": weight}
    np.testing.assert_allclose(check(target, inputs, 5, exact)[0].ravel(), losses, atol=1e-6)


@pytest.mark.parametrize(("classes", "samples"), [(2, 3), (64, 9), (1000, 70), (5, 0)])
def test_default_trees(target, classes, samples):
    check(target, default_tree(classes, samples, 37, f32), classes)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("exact", [False, True])
@pytest.mark.slow_on_cuda
def test_custom_trees(tuned, dtype, exact):
    check(tuned, custom_tree(dtype), exact=exact)


def test_exact_probabilities_sum_to_one(tuned):
    inputs = default_tree(11, 11) | {"x": np.tile(random(5, f64), (11, 1)), "label": np.arange(11)}
    assert np.exp(-check(tuned, inputs, 11, exact=True)[0]).sum() == pytest.approx(1, abs=1e-14)


def test_the_clamp_passes_gradient(target):
    inputs = {
        "x": np.array([[100], [-100]], f32),
        "label": np.array([0, 0]),
        "weight": np.ones((1, 1), f32),
    }
    loss, pre_out = check(target, inputs, 2)
    assert loss[0] == 40 and pre_out[1] == pytest.approx(np.exp(-40), rel=1e-5)
    functions = target.backward(graph(inputs, 2), inputs, {"loss": loss, "pre_out": pre_out}, ["x"])
    check_functions(functions, [*inputs.values(), np.ones((2, 1), f32)], [Near([[1], [0]], f32)])


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(
    ("inputs", "classes"), [(default_tree(6), 6), (custom_tree(), None)], ids=["default", "custom"]
)
def test_gradients_by_differences(target, inputs, classes):
    def forward(**inputs):
        return reference.hsigmoid_loss(**inputs, num_classes=classes)[0]

    others = {"pre_out": np.zeros((len(inputs["x"]), 3 if classes else 4))}
    check_gradients(target, graph(inputs, classes), inputs, forward, names=["loss"], others=others)

    grad = random((len(inputs["x"]), 1), f64)
    dense = reference.gradient(forward, inputs, "weight", [grad])
    rows = np.flatnonzero(dense.any(1)) if classes else [0, 1, 2, 3, 4, 5]
    expected = sparse_form(dense, rows, len(dense), f64, DIFFERENCE_SLACK)
    functions = target.backward(
        graph(inputs, classes, "sparse"), inputs, {"loss": grad}, ["weight"], others
    )
    check_functions(functions, [*inputs.values(), grad], expected)


@pytest.mark.parametrize(
    ("inputs", "classes", "message"),
    [
        (
            default_tree(5, 3) | {"label": np.array([4, 5, -1])},
            5,
            r"label\[1\] is 5, but there are 5 classes",
        ),
        (
            custom_tree() | {"path_table": np.full((3, 4), 7)},
            None,
            r"path_table\[0, 0\] is 7, but 'weight' has 7 rows",
        ),
        (
            default_tree(5, 3) | {"label": np.array([0, 0])},
            5,
            "dimension 0 of 'label' is 2, but must equal",
        ),
        (default_tree(6, 3), 5, "'weight' has 5 rows, but 5 classes need 4"),
    ],
    ids=["label", "node", "batch", "weight"],
)
@pytest.mark.slow_on_cuda
def test_errors(target, inputs, classes, message):
    grad = np.zeros((3, 1))
    functions = target.compile(
        function_text("f", graph(inputs, classes), inputs, {"loss": grad}, True, {"pre_out": grad}),
        "--grad",
        "x,weight,bias",
    )
    for name, more in (("f", []), ("f_backward", [grad])):
        with pytest.raises(CallError, match=message):
            functions[name](*inputs.values(), *more)
