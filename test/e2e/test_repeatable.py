"""A row has the same bits on every run, thread count and batch."""

import numpy as np
import pytest

from harness import assert_same_bits, bf16, f32, random

BODIES = {
    "layer_norm": "%y = sluice.layer_norm %x {axis = 1} : ($x) -> $x",
    "rms_norm": "%y = sluice.rms_norm %x {eps = 0.1} : ($x) -> $x",
    "group_norm": "%y = sluice.group_norm %x {groups = 3} : ($x) -> $x",
    "channels_last": "%y = sluice.instance_norm %x {channels_last} : ($x) -> $x",
    "normalize": "%y = sluice.normalize %x {axis = 1} : $x",
    "softmax": "%y = sluice.causal_softmax %x : $x",
    "tanh": "%y = math.tanh %x : $x",
}


@pytest.mark.parametrize("dtype", [f32, pytest.param(bf16, marks=pytest.mark.full)], ids=str)
@pytest.mark.parametrize("name", BODIES)
def test_a_sample_does_not_depend_on_its_batch(native, name, dtype):
    # The whole batch is large enough for its result to stream.
    x = random((700, 21, 301), dtype)
    functions = native.backward(BODIES[name], {"x": x}, {"y": x}, ["x"], forms=[True])
    functions.append(native.function(BODIES[name], {"x": x}, {"y": x}))
    for function in functions:
        inputs = [x, np.ascontiguousarray(x[::-1])][: function.entry.num_inputs]
        (whole,) = function(*inputs, threads=5)
        for part, threads in ((np.s_[:], 2), (np.s_[33:34], 1), (np.s_[101:138], 3)):
            assert_same_bits(function(*(v[part] for v in inputs), threads=threads)[0], whole[part])
