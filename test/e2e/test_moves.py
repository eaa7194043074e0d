"""Transposes and slices with gaps, at sizes around those of their tiles and vectors."""

import numpy as np
import pytest

from harness import bf16, f32, f64, random


def transpose(order):
    loose = "tensor<" + "?x" * len(order) + "$element>"
    extents = "".join(
        f"%{axis} = arith.constant {axis} : index\n%n{axis} = tensor.dim %x, %{axis} : $x\n"
        for axis in order
    )
    return f"""{extents}
        %empty = tensor.empty({", ".join(f"%n{axis}" for axis in order)}) : {loose}
        %start = tensor.cast %empty : {loose} to $y
        %y = linalg.transpose ins(%x : $x) outs(%start : $y) permutation = {list(order)}"""


@pytest.mark.parametrize(
    ("shape", "order", "dtype", "element"),
    [
        ((128, 64), (1, 0), f32, "f32"),
        ((83, 131), (1, 0), f32, "f32"),
        ((3, 70), (1, 0), f32, "f32"),
        ((70, 3), (1, 0), f32, "f32"),
        ((0, 40), (1, 0), f32, "f32"),
        ((3, 33, 17), (0, 2, 1), bf16, "bf16"),
        ((19, 2, 67), (2, 1, 0), f64, "f64"),
        ((2, 20, 3, 18), (2, 3, 0, 1), np.dtype(np.int8), "i8"),
        ((21, 35), (1, 0), np.dtype(bool), "i1"),
    ],
    ids=str,
)
def test_transposes(target, shape, order, dtype, element):
    x = random(shape, dtype)
    target.check(transpose(order).replace("$element", element), {"x": x}, {"y": x.transpose(order)})


@pytest.mark.parametrize("step", [2, 3, 4, 7])
@pytest.mark.parametrize("dtype", [f32, bf16, np.dtype(np.int64)], ids=str)
def test_a_slice_reads_nothing_after_its_last_element(vectorized, step, dtype):
    x = random((3, 2 + 63 * step), dtype)
    body = f"%y = tensor.extract_slice %x[0, 1] [3, 64] [1, {step}] : $x to $y"
    vectorized.check(body, {"x": x}, {"y": x[:, 1::step]}, forms=[False])


def test_inserting_part_of_some_rows(target):
    x, part = random((7, 50)), random((3, 19))
    expected = x.copy()
    expected[1::2, 30:49] = part
    body = "%y = tensor.insert_slice %part into %x[1, 30] [3, 19] [2, 1] : $part into $x"
    target.check(body, {"x": x, "part": part}, {"y": expected}, forms=[False])
