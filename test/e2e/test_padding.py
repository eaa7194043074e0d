"""`--padding`, on graphs. The tests of the Python package try it on whole models."""

import numpy as np
import pytest

import reference
from harness import CallError, Near, assert_same_bits, f32, function_text, random
from sequence_reference import attention

MASK = np.array(
    [[1, 1, 1, 0, 0, 0], [0, 0, 1, 1, 1, 1], [1, 0, 1, 0, 0, 1], [0] * 6, [1] * 6], np.int64
)
INPUTS = {"x": random((5, 6, 8)), "mask": MASK, "w": random((8, 8)) / 3}
REAL = MASK[..., None] == 1

PRODUCT = """
%c0 = arith.constant 0 : index
%c1 = arith.constant 1 : index
%b = tensor.dim %x, %c0 : $x
%l = tensor.dim %x, %c1 : $x
%zeros = arith.subf %x, %x : $x
%h = linalg.contract indexing_maps = [affine_map<(b, l, n, k) -> (b, l, k)>,
    affine_map<(b, l, n, k) -> (k, n)>, affine_map<(b, l, n, k) -> (b, l, n)>]
    ins(%x, %w : $x, $w) outs(%zeros : $x) -> $x
%real = arith.trunci %mask : $mask to $bools
%reals = arith.sitofp %mask : $mask to $floats
"""
ATTENTION = """
%keys = tensor.expand_shape %real [[0, 1], [2]] output_shape [%b, 1, %l]
    : $bools into tensor<?x1x?xi1>
%a = sluice.attention %h, %h, %x mask %keys {causal} : ($x, $x, $x, tensor<?x1x?xi1>) -> $x
%r = arith.addf %a, %x : $x
%y = sluice.layer_norm %r : ($x) -> $x
"""
SPREAD = "%m = linalg.broadcast ins(%reals : $floats) outs(%x : $x) dimensions = [2]\n"
ALIKE = "".join(
    f"""%n{axis} = tensor.dim %mask, %c{axis} : $mask
    %same{axis} = arith.cmpi eq, %n{axis}, %{extent} : index
    cf.assert %same{axis}, "the mask is not that of x"
    """
    for axis, extent in enumerate("bl")
)
SUM = "%y = sluice.reduce sum %z {axes = array<i64: 1>} : $x -> $y"
FIRST = """
%width = tensor.dim %w, %c1 : $w
%y = tensor.extract_slice %h[0, 0, 0] [%b, 1, %width] [1, 1, 1] : $x to tensor<?x1x?xf32>
%z = tensor.cast %y : tensor<?x1x?xf32> to $z
"""
H = INPUTS["x"].astype(float) @ INPUTS["w"]


def compiled(target, body, outputs, name="mask"):
    others = {"bools": MASK == 1, "floats": MASK.astype(f32)}
    text = function_text("f", PRODUCT + body, INPUTS, outputs, True, others)
    return target.compile(text, "--padding", name)["f"]


def test_any_mask(target):
    x = INPUTS["x"]
    attended = attention(H, H, x, REAL.transpose(0, 2, 1), causal=True)
    expected = Near(np.where(REAL, reference.layer_norm(attended + x)[0], 0), f32, slack=4)
    function = compiled(target, ATTENTION, {"y": x})
    (y,) = function(np.where(REAL, x, np.nan), MASK, INPUTS["w"], gap=3, threads=3)
    expected.check(y)
    alone = function(x[1:2, 2:], MASK[1:2, 2:], INPUTS["w"])[0]
    assert_same_bits(alone, y[1:2, 2:])
    for shape in [(0, 6), (2, 0), (2, 3)]:
        assert not function(random((*shape, 8)), np.zeros(shape, np.int64), INPUTS["w"])[0].any()


def test_many_tokens_on_many_threads(vectorized):
    function = compiled(vectorized, ATTENTION, {"y": INPUTS["x"]})
    x, w = random((40, 50, 200)), random((200, 200)) / 14
    for share in (0.01, 0.4, 1):
        mask = (np.random.default_rng(0).random((40, 50)) < share).astype(np.int64)
        h, real = x.astype(float) @ w, mask[..., None] == 1
        attended = attention(h, h, x, real.transpose(0, 2, 1), causal=True)
        (y,) = function(x, mask, w)
        Near(np.where(real, reference.layer_norm(attended + x)[0], 0), f32, slack=8).check(y)
        assert_same_bits(function(x, mask, w, threads=5)[0], y)
        assert_same_bits(function(x[:2], mask[:2], w, threads=5)[0], y[:2])


def test_a_sum_that_the_mask_shields(target):
    expected = Near((H * REAL).sum(1), f32)
    function = compiled(target, SPREAD + "%z = arith.mulf %h, %m : $x\n" + SUM, {"y": expected})
    expected.check(function(*INPUTS.values())[0])


def test_a_shield_that_does_not_hold(tuned):
    body = SPREAD + "%e = math.exp %m : $x\n%z = arith.mulf %h, %e : $x\n" + SUM
    with pytest.raises(CallError, match="'reduce' reads position 3 of sequence 0, which is not"):
        compiled(tuned, body, {"y": H[:, 0].astype(f32)})(*INPUTS.values())


def test_the_first_token_must_be_real(tuned):
    function = compiled(tuned, ALIKE + FIRST, {"z": INPUTS["x"][:, :1]})
    Near(H[::2, :1], f32).check(function(INPUTS["x"][::2], MASK[::2], INPUTS["w"])[0])
    with pytest.raises(CallError, match=r"position 0 of sequence 1, .* since 'mask' is 0 there"):
        function(*INPUTS.values())


def test_attention_that_sees_the_padding(tuned):
    body = "%twice = arith.addi %mask, %mask : $mask\n%all = arith.cmpi sge, %twice, %mask : $mask"
    function = compiled(tuned, body + ATTENTION.replace("%real", "%all"), {"y": INPUTS["x"]})
    with pytest.raises(CallError, match="attention in sequence 1 reads places where 'mask' is 0"):
        function(*INPUTS.values())


@pytest.mark.parametrize(
    ("body", "op"),
    [
        (
            "%y = sluice.reduce mean %h {axes = array<i64: 1>, keepdim} : $x -> $y",
            "reduce",
        ),
        ("%y = sluice.softmax %h {axis = 1} : $x", "softmax"),
        ("%y = sluice.attention %h, %h, %h : ($x, $x, $x) -> $x", "attention"),
        ("%y = sluice.tril %h : $x", "tril"),
    ],
)
def test_padding_that_would_reach_a_result(native, body, op):
    with pytest.raises(
        AssertionError, match=rf"mlir:\d+:\d+: '{op}' reads places where 'mask' is 0"
    ):
        compiled(native, ALIKE + body, {"y": INPUTS["x"]})


def test_a_mask_that_could_belong_to_either_input(native):
    with pytest.raises(AssertionError, match="whether 'mask' marks the padding of 'x' or of 'w'"):
        compiled(native, "%y = math.tanh %h : $x", {"y": INPUTS["x"]})


def test_bad_masks(tuned):
    function = compiled(tuned, ATTENTION, {"y": INPUTS["x"]})
    with pytest.raises(CallError, match=r"mask\[0, 0\] is neither 0 nor 1"):
        function(INPUTS["x"], MASK * 2, INPUTS["w"])
    with pytest.raises(CallError, match="is 4, but"):
        function(INPUTS["x"], MASK[:, :4], INPUTS["w"])


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("mast", "'mast' is no input of 'f', which has: x, mask, w"),
        ("x", r"must be \[batch, tokens\]"),
    ],
)
def test_bad_names(native, name, message):
    with pytest.raises(AssertionError, match=message):
        compiled(native, ATTENTION, {"y": INPUTS["x"]}, name)
