"""Values that are written out on the command line, or as constants of a graph."""

import numpy as np
import pytest

from harness import assert_same_bits, error_of, f16, f32, function_text, sluice

MATRIX = np.array([[1, -2.5], [np.inf, 400]], f32)
WHOLE = np.array([1, -2, 1000], np.int32)


def command(folder, text, like):
    (graph := folder / "g.mlir").write_text(function_text("g", "", {"x": like}, {"x": like}, True))
    return "run", graph, "--input", f"x={text}", "--output", folder / "y.npy"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (" [[1, -2.5], [inf, 4e2]] ", MATRIX),
        ("[\r\n\t[\n  1,\n  -2.5\n ],\n [Infinity, 400]\n]\n", MATRIX),
        ("[[1, -2.5,], [+INF, 400.,],]", MATRIX),
        ("((1, \u22122.5),\u00a0(inf, 400))", MATRIX),
        (str(MATRIX), MATRIX),
        (repr(MATRIX), MATRIX),
        ("tensor([[  1.0000,  -2.5000],\n [     inf, 400.0000]], requires_grad=True)", MATRIX),
        ("[1. -2. 1e3]", WHOLE),
        ("[ True False  true]", np.array([True, False, True])),
        (" -Infinity", np.array(-np.inf, f32)),
        ("[65519, 1e-30]", np.array([65504, 0], f16)),
        ("[18446744073709551615]", np.array([2**64 - 1], np.uint64)),
    ],
)
def test_as_people_type_or_paste_them(tmp_path, text, expected):
    sluice(*command(tmp_path, text, expected))
    assert_same_bits(np.load(tmp_path / "y.npy"), expected)


@pytest.mark.parametrize(
    ("text", "dtype", "message"),
    [
        ("[70000]", f16, "'70000' does not fit in f16"),
        ("[-1e39]", f32, "does not fit in f32"),
        ("[300]", np.uint8, "does not fit in ui8"),
        ("[-1]", np.uint8, "does not fit in ui8"),
        ("[2]", bool, "does not fit in bool"),
        ("[1.5]", np.int32, "is not a value of type i32"),
        ("[--1]", f32, "is not a value"),
        ("[1,,2]", f32, "is not a value"),
        ("[1,5 2,5]", f32, "commas between some of its items"),
        ("[0. 1. ... 9.]", f32, "elements that were left out"),
        ("[1, 2", f32, "lacks its ']'"),
    ],
)
def test_what_has_no_clear_value_is_refused(tmp_path, text, dtype, message):
    assert message in error_of(*command(tmp_path, text, np.zeros(1, dtype)))


@pytest.mark.parametrize("constant", ["7.0e4 : f16", "dense<[1.0, -1.0e39]> : tensor<2xf32>"])
def test_a_constant_that_does_not_fit(tmp_path, constant):
    kind = constant.partition(" : ")[2]
    (graph := tmp_path / "g.mlir").write_text(
        f"func.func @g() -> {kind} {{\n%y = arith.constant {constant}\nreturn %y : {kind}\n}}"
    )
    assert "g.mlir:2:6: a number does not fit in" in error_of("check", graph)
