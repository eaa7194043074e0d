import re

import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import (
    FLOATS,
    CallError,
    Near,
    check_functions,
    f32,
    f64,
    function_text,
    random,
    sluice,
)

SOFTMAX = "%y = sluice.causal_softmax %x : $x"


def check(target, x):
    # The plain path adds in one chain, whose error grows with the width.
    target.check(SOFTMAX, {"x": x}, {"y": Near(reference.causal_softmax(x), x.dtype, 4)})


@pytest.mark.parametrize(
    "shape", [(1, 3), (2, 4), (2, 70, 70), (3, 1031), (2, 9001), (0, 0), (0, 2, 2)], ids=str
)
def test_shapes(target, shape):
    check(target, 4 * random(shape))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_types(tuned, dtype):
    check(tuned, random((2, 9, 140), dtype))


def test_the_mask_is_aligned_at_the_bottom_right(target):
    expected = np.array([[1 / 3, 1 / 3, 1 / 3, 0], [0.25] * 4], f32)
    target.check(SOFTMAX, {"x": np.zeros((2, 4), f32)}, {"y": expected})


def test_values_that_are_not_finite(target):
    x = np.where(np.tri(5, dtype=bool), random((5, 5)), np.nan).astype(f32)
    x[0, 0], x[1, 0], x[2, 1], x[3, 3], x[4] = -np.inf, -np.inf, np.inf, np.nan, x[4] - 1e30
    check(target, x)


@pytest.mark.parametrize("diagonal", [0, -2, 2**62])
def test_a_diagonal(target, diagonal):
    x = random((5, 3))
    expected = Near(reference.causal_softmax(x, diagonal), f32)
    target.check(
        "%y = sluice.causal_softmax %x diagonal %k : $x", {"x": x, "k": diagonal}, {"y": expected}
    )


def test_too_few_columns(native):
    x = random((3, 2))
    with pytest.raises(CallError, match="'x' has 3 rows and 2 columns, but a causal mask needs"):
        native.function(SOFTMAX, {"x": x}, {"y": x})(x)


def test_the_gradient_by_differences(target):
    check_gradients(target, SOFTMAX, {"x": random((2, 4, 11), f64)}, reference.causal_softmax)


def test_the_gradient_reads_nothing_masked(target):
    x, grad = np.array([[1, np.nan], [0, 0]], f32), np.array([[1, np.nan], [1, 0]], f32)
    functions = target.backward(SOFTMAX, {"x": x}, {"y": x}, ["x"])
    check_functions(functions, [x, grad], [Near([[0, 0], [0.25, -0.25]], f32)])


X, MASK, SUMS = "tensor<2x6x6xf32>", "tensor<6x6xi1>", "tensor<2x6xf32>"
ALL, ROW, PLANE = (f"affine_map<(b, i, j) -> ({axes})>" for axes in ("b, i, j", "b, i", "i, j"))
CONSTANTS = f"""%low = arith.constant 0xFF800000 : f32
    %lows = arith.constant dense<0xFF800000> : {X}
    %zero = arith.constant 0.0 : f32
    %all = tensor.empty() : {X}
    %each = tensor.empty() : {SUMS}"""


def generic(name, inputs, body):
    values, types, maps, arguments = (", ".join(each) for each in zip(*inputs, strict=True))
    return f"""
    %{name} = linalg.generic {{indexing_maps = [{maps}, {ALL}],
        iterator_types = ["parallel", "parallel", "parallel"]}}
        ins({values} : {types}) outs(%all : {X}) {{ ^bb0({arguments}, %out: f32):
      {body}
      linalg.yield %r : f32 }} -> {X}"""


def compared(predicate, lhs="%j", rhs="%i", choice="%v, %low"):
    return generic("z", [("%x", X, ALL, "%v: f32")], f"""%i = linalg.index 1 : index
      %j = linalg.index 2 : index
      %two = arith.constant 2 : index
      %further = arith.addi %i, %two : index
      %c = arith.cmpi {predicate}, {lhs}, {rhs} : index
      %r = arith.select %c, {choice} : f32""")  # fmt: skip


def selected(mask, choice="%v, %low"):
    inputs = [("%x", X, ALL, "%v: f32"), ("%mask", MASK, PLANE, "%c: i1")]
    return f"\n%ones = arith.constant dense<true> : {MASK}\n%mask = {mask} : {MASK}" + generic(
        "z", inputs, f"%r = arith.select %c, {choice} : f32"
    )


def stored(mask):
    return selected(f"arith.constant dense<{str(mask.tolist()).lower()}>")


NAMED = f"\n%y = linalg.softmax dimension(2) ins(%z : {X}) outs(%all : {X}) -> {X}"
SPELT_OUT = f"""
    %lowest = linalg.fill ins(%low : f32) outs(%each : {SUMS}) -> {SUMS}
    %most = linalg.reduce {{arith.maximumf}} ins(%z : {X}) outs(%lowest : {SUMS}) dimensions = [2]
    %mosts = linalg.broadcast ins(%most : {SUMS}) outs(%all : {X}) dimensions = [2]
    %below = arith.subf %z, %mosts : {X}
    %powers = math.exp %below : {X}
    %zeros = linalg.fill ins(%zero : f32) outs(%each : {SUMS}) -> {SUMS}
    %sum = linalg.reduce {{arith.addf}} ins(%powers : {X}) outs(%zeros : {SUMS}) dimensions = [2]
    %sums = linalg.broadcast ins(%sum : {SUMS}) outs(%all : {X}) dimensions = [2]
    %y = arith.divf %powers, %sums : {X}"""
MASKS = {
    "sle": (compared("sle"), 0),
    "slt": (compared("slt", rhs="%further"), 1),
    "sge": (compared("sge", "%further", "%j"), 2),
    "ugt": (compared("ugt", choice="%low, %v"), 0),
    "flipped": (compared("sle", "%further", "%j", "%low, %v"), 1),
    "tril": (selected("sluice.tril %ones diagonal 1"), 1),
    "triu": (selected("sluice.triu %ones diagonal 1", "%low, %v"), 0),
    "constant": (stored(np.tri(6, k=2, dtype=bool)), 2),
    "added": (f"\n%mask = sluice.triu %lows diagonal 1 : {X}\n%z = arith.addf %x, %mask : {X}", 0),
}


def kernel_text(body):
    x = np.zeros((2, 6, 6), f32)
    text = function_text("f", CONSTANTS + body, {"x": x}, {"y": x})
    return re.findall(r"^\t\w+", sluice("compile", "-", "--emit=asm", input=text).stdout, re.M)


@pytest.mark.parametrize("softmax", [NAMED, SPELT_OUT], ids=["named", "spelt-out"])
@pytest.mark.parametrize("mask", MASKS)
def test_plain_ops_become_the_same_kernel(native, mask, softmax):
    masking, diagonal = MASKS[mask]
    own = (
        f"\n%k = arith.constant {diagonal} : index\n%y = sluice.causal_softmax %x diagonal %k : {X}"
    )
    assert kernel_text(masking + softmax) == kernel_text(own)
    x = random((2, 6, 6))
    expected = Near(reference.causal_softmax(x, diagonal), f32)
    native.check(CONSTANTS + masking + softmax, {"x": x}, {"y": expected}, forms=[False])


def test_a_row_that_plain_ops_hide_altogether_is_nan(target):
    x = np.zeros((2, 6, 6), f32)
    (y,) = target.function(CONSTANTS + compared("slt") + NAMED, {"x": x}, {"y": x}, False)(x)
    assert np.isnan(y[:, 0]).all() and y[0, 2].tolist() == [0.5, 0.5, 0, 0, 0, 0]


@pytest.mark.parametrize(
    "visible",
    [np.tri(6, dtype=bool).T, np.tri(6, dtype=bool) ^ np.eye(6, k=-3, dtype=bool)],
    ids=["upper", "holed"],
)
def test_other_masks_are_left_alone(target, visible):
    def forward(x):
        return reference.causal_softmax(np.where(visible, x, -np.inf), 6)

    inputs, body = {"x": random((2, 6, 6))}, CONSTANTS + stored(visible) + SPELT_OUT
    target.check(body, inputs, {"y": Near(forward(**inputs), f32)}, forms=[False])
    check_gradients(target, body, inputs, forward, forms=[False])


def test_no_rows_need_no_scratch(tuned):
    x = np.zeros((2, 0, 2**40), f32)
    assert tuned.function(SOFTMAX, {"x": x}, {"y": x}).workspace_size(x) == 0
