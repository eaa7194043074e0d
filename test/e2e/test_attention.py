import numpy as np
import pytest

from gradients import check_gradients
from harness import CallError, Near, assert_same_bits, bf16, f16, f32, f64, random
from sequence_reference import attention, offsets_of

BOOL = np.dtype(bool)


def text(inputs, attributes=""):
    extras = "".join(f" {name} %{name}" for name in ("mask", "offsets") if name in inputs)
    types = ", ".join(f"${name}" for name in inputs)
    return f"%y = sluice.attention %q, %k, %v{extras} {{{attributes}}} : ({types}) -> $y"


def operands(batch, queries, keys, depth, width, dtype=f32, shared=None):
    shared = batch if shared is None else shared
    shapes = (*batch, queries, depth), (*shared, keys, depth), (*shared, keys, width)
    return {
        x: random(shape, dtype, k) for k, (x, shape) in enumerate(zip("qkv", shapes, strict=True))
    }


def check(target, inputs, attributes="", **settings):
    expected = Near(attention(**inputs, **settings), inputs["q"].dtype, slack=2)
    return target.check(text(inputs, attributes), inputs, {"y": expected})[0]


@pytest.mark.parametrize(
    ("sizes", "dtype", "causal"),
    [
        (((2, 3), 5, 7, 8, 8), f32, False),
        (((2,), 70, 270, 20, 33), f32, False),
        (((), 200, 200, 16, 5), f32, True),
        (((2,), 67, 20, 3, 64), f64, True),
        (((2,), 17, 131, 32, 32), f16, True),
        (((1, 2), 1, 40, 64, 1), bf16, False),
        (((2,), 3, 0, 4, 4), f32, False),
        (((0,), 3, 3, 4, 4), f32, True),
    ],
    ids=str,
)
def test_dense(target, sizes, dtype, causal):
    check(target, operands(*sizes, dtype), "causal" * causal, causal=causal)


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((2, 1, 1, 140), BOOL),
        ((1, 2, 70, 140), f32),
        ((2, 1, 70, 140), BOOL),
        ((1, 1, 70, 1), BOOL),
    ],
    ids=str,
)
def test_masks(target, shape, dtype):
    inputs = operands((2, 2), 70, 140, 8, 8) | {"mask": random(shape, dtype)}
    check(target, inputs, "scale = 0.7", scale=0.7)


def test_heads_share_keys(target):
    check(target, operands((2, 6), 5, 9, 4, 4, shared=(1, 2)), "grouped_heads")


@pytest.mark.parametrize("zero_rows", ["blind", "none", "undefined"])
def test_queries_without_a_softmax(target, zero_rows):
    inputs = operands((), 4, 6, 4, 4) | {"mask": np.ones((4, 6), bool)}
    inputs["mask"][1], inputs["q"][2] = False, np.nan
    y = check(target, inputs, f"zero_rows = #sluice<zero_rows {zero_rows}>", zero_rows=zero_rows)
    assert np.isnan(y[:, 0]).tolist() == [
        False,
        zero_rows == "none",
        zero_rows != "undefined",
        False,
    ]


def test_a_hidden_key_that_is_nan_does_no_harm(target):
    inputs = operands((), 20, 20, 4, 4) | {"mask": np.arange(20)[None] != 3}
    inputs["k"][[3, 19]] = np.nan
    assert np.isfinite(check(target, inputs, "causal", causal=True)[:19]).all()


def test_scores_far_apart(target):
    inputs = operands((), 3, 300, 2, 4) | {"mask": np.linspace(-4e4, 4e4, 300, dtype=f32)[None]}
    check(target, inputs)


@pytest.mark.parametrize("causal", [False, True])
@pytest.mark.parametrize("mask", [None, (7, 1, 1, 150), (1, 2, 150, 150)], ids=str)
def test_ragged(target, causal, mask):
    offsets = offsets_of([0, 5, 64, 0, 140, 1, 0], np.int32 if causal else np.int64)
    inputs = operands((2,), 210, 210, 8, 12) | ({"mask": random(mask)} if mask else {})
    check(target, inputs | {"offsets": offsets}, "causal" * causal, causal=causal)


def test_a_sequence_has_the_same_bits_in_any_batch(tuned):
    inputs = operands((2,), 250, 250, 8, 8) | {"offsets": offsets_of([30, 150, 70])}
    inputs["v"][:, :30] = np.nan
    function = tuned.function(text(inputs), inputs, {"y": inputs["v"]})
    alone = function(*(inputs[name][:, 30:180] for name in "qkv"), offsets_of([150]))[0]
    assert_same_bits(function(*inputs.values(), threads=2)[0][:, 30:180], alone)
    assert np.isfinite(alone).all()


@pytest.mark.parametrize(
    ("offsets", "message"),
    [
        ([1, 4, 9], r"offsets\[0\] is 1, but must be 0"),
        ([0, 4, 8], r"offsets\[2\] is 8, but the last offset must be the number of rows of 'q'"),
        ([0, 5, 3, 9], r"offsets\[2\] is 3, but offsets must not fall"),
        ([0, -(2**63), 9], r"offsets\[1\] is -9223372036854775808, but 'q' has 9 rows"),
        ([0, 2**62, 4, 9], r"offsets\[1\] is 4611686018427387904, but 'q' has 9 rows"),
        ([0], r"offsets\[0\] is 0, but the last offset"),
        ([], "'offsets' is empty"),
        ([0, 2, 9], "sequence 1 has 7 rows, but 'mask' covers only 6"),
    ],
)
def test_bad_offsets(tuned, offsets, message):
    inputs = operands((), 9, 9, 4, 4) | {"mask": random((1, 1, 6))}
    inputs["offsets"] = np.array(offsets, np.int64)
    with pytest.raises(CallError, match=message):
        tuned.function(text(inputs), inputs, {"y": inputs["v"]})(*inputs.values())


def test_a_mask_of_another_shape(native):
    inputs = operands((2,), 4, 5, 4, 4) | {"mask": random((2, 3, 5))}
    with pytest.raises(CallError, match="dimension 1 of 'mask' is 3, but the scores have 4"):
        native.function(text(inputs), inputs, {"y": inputs["q"]})(*inputs.values())


def test_memory_does_not_grow_with_the_square(native):
    inputs = operands((), 8192, 8192, 16, 16)
    function = native.function(text(inputs, "causal"), inputs, {"y": inputs["v"]})
    assert function.workspace_size(*inputs.values(), num_threads=1) < 1 << 18
    last = attention(inputs["q"][-9:], inputs["k"], inputs["v"], np.tri(9, 8192, 8183, dtype=bool))
    Near(last, f32).check(function(*inputs.values())[0][-9:])
    (backward,) = native.backward(text(inputs), inputs, {"y": inputs["v"]}, "qkv", forms=[True])
    assert backward.workspace_size(*inputs.values(), inputs["v"], num_threads=1) < 1 << 21


GRADIENT_CASES = {
    "plain": (operands((2,), 3, 5, 4, 3), "", {}),
    "long and causal": (operands((), 135, 133, 1, 2, f64), "causal", {"causal": True}),
    "shared heads": (operands((2, 4), 2, 3, 2, 2, shared=(1, 2)), "grouped_heads", {}),
    "bias": (operands((2, 2), 3, 4, 2, 2) | {"mask": random((1, 2, 3, 4))}, "", {}),
    "bias of keys": (operands((2,), 3, 4, 2, 2, f16) | {"mask": random((2, 1, 4), f16)}, "", {}),
    "blind query": (operands((), 3, 4, 2, 2) | {"mask": np.tri(3, 4, -1, dtype=bool)}, "", {}),
    "finite fill": (
        operands((), 3, 4, 2, 2) | {"mask": np.tri(3, 4, -1, dtype=bool)},
        "masked_score = -2.0",
        {"masked_score": -2.0},
    ),
    "ragged": (
        operands((2,), 9, 9, 2, 2)
        | {"mask": random((1, 1, 6, 6)), "offsets": offsets_of([3, 0, 6])},
        "causal",
        {"causal": True},
    ),
}


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("case", GRADIENT_CASES)
def test_gradients(target, case):
    inputs, attributes, settings = GRADIENT_CASES[case]
    check_gradients(
        target, text(inputs, attributes), inputs, lambda **x: attention(**x, **settings)
    )
