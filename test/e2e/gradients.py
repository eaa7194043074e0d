"""Checks a backward function against finite differences of the f64 reference."""

import numpy as np

import reference
from harness import FLOATS, Near, check_functions, f64, random

# Differences of f64 values are good to about 1e-10, far from f64's own rounding.
DIFFERENCE_SLACK = 1e6


def near_difference(values, dtype, slack=4.0):
    return Near(values, dtype, DIFFERENCE_SLACK if dtype == f64 else slack)


def check_gradients(target, body, inputs, function, wanted=None, names=("y",), **options):
    """`function` takes the inputs by name, and gives the results that `names` name. By default all
    float inputs are differentiated."""
    wanted = wanted or [k for k, x in inputs.items() if np.asarray(x).dtype in FLOATS]
    dtype = options.pop("dtype", inputs[wanted[0]].dtype)
    results = function(**inputs)
    results = results if isinstance(results, tuple) else (results,)
    grads = [random(np.shape(y), dtype, 7 + k) for k, y in enumerate(results[: len(names)])]
    expected = [
        near_difference(reference.gradient(function, inputs, name, grads), inputs[name].dtype)
        for name in wanted
    ]
    functions = target.backward(
        body, inputs, dict(zip(names, grads, strict=True)), wanted, **options
    )
    return check_functions(functions, [*inputs.values(), *grads], expected)


def sparse_form(dense, rows, room, dtype, slack=4.0):
    """The three results that stand for these rows of a gradient."""
    padded = np.full(room, -1, np.int64)
    padded[: len(rows)] = rows
    values = np.zeros((room, dense.shape[1]))
    values[: len(rows)] = dense[rows]
    return [padded, Near(values, dtype, slack), np.array(len(rows), np.int64)]
