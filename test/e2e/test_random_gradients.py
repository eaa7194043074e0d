"""Each random graph's backward function against differences of its forward one."""

import numpy as np
import pytest

from device import CudaTarget
from harness import Near, Target, assert_matches, f64, function_text, random
from random_graph import RandomGraphWithLeaders

STEP = 1e-6


def check_graph(target, seed):
    graph = RandomGraphWithLeaders(seed)
    if not graph.outputs:
        return
    text = function_text("f", "\n".join(graph.lines), graph.inputs, graph.outputs, graph.dynamic)
    print(text)
    try:
        functions = target.compile(text, "--grad", "in0")
    except AssertionError as error:
        # The results may come from other inputs.
        assert "no result of 'f' has a gradient for 'in0'" in str(error)
        return
    forward, backward = functions["f"], functions["f_backward"]
    x, *others = graph.inputs.values()
    for actual, expected in zip(forward(x, *others), graph.outputs.values(), strict=True):
        assert_matches(actual, Near(expected, f64, slack=1000))

    arguments = backward.entry.arguments[len(graph.inputs) : backward.entry.num_inputs]
    names = [each.name.decode().removesuffix("_grad") for each in arguments]
    grads = {name: random(graph.outputs[name].shape, f64, 1) for name in names}
    (found,) = backward(x, *others, *grads.values(), gap=2, threads=3)

    def loss_at(point):
        results = dict(zip(graph.outputs, forward(point, *others), strict=True))
        return sum((results[name] * grad).sum() for name, grad in grads.items())

    direction = random(x.shape, f64, 2)
    slope = (loss_at(x + STEP * direction) - loss_at(x - STEP * direction)) / (2 * STEP)
    scale = max(np.abs(found * direction).sum(), 1)
    assert (found * direction).sum() == pytest.approx(slope, abs=1e-6 * scale)


@pytest.mark.parametrize("seed", range(40))
@pytest.mark.parametrize("flags", [[], ["--plain"]], ids=["native", "plain"])
def test_random_gradients(flags, seed):
    check_graph(Target(*flags), seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(40, 500))
def test_many_random_gradients(native, seed):
    check_graph(native, seed)


@pytest.mark.full
@pytest.mark.parametrize("seed", range(80))
def test_random_gradients_on_cuda(seed):
    check_graph(CudaTarget(may_spill=True), seed)
