import numpy as np
import pytest

import reference
from harness import ALL_TYPES, assert_same_bits, f32, random


@pytest.mark.parametrize("op", ["tril", "triu"])
@pytest.mark.parametrize("shape", [(5, 5), (2, 3, 70), (75, 6), (0, 3), (3, 0), (1, 1)], ids=str)
def test_any_diagonal(target, op, shape):
    x = random(shape)
    graph = f"%y = sluice.{op} %x diagonal %k : $x"
    for dynamic in (False, True):
        function = target.function(graph, {"x": x, "k": 0}, {"y": x}, dynamic)
        for diagonal in (-(2**63), *range(-76, 72, 7), -1, 0, 2, 2**63 - 1):
            assert_same_bits(function(x, diagonal)[0], reference.triangle(op, x, diagonal))


@pytest.mark.parametrize("op", ["tril", "triu"])
@pytest.mark.parametrize("diagonal", [-(2**63), -3, 2, 2**63 - 1])
def test_constant_diagonal(target, op, diagonal):
    x = random((4, 3))
    y = reference.triangle(op, x, diagonal)
    target.check(f"%y = sluice.{op} %x diagonal {diagonal} : $x", {"x": x}, {"y": y})


def test_a_mask_selects(target):
    x = np.array([[5, np.nan, np.inf], [-np.inf, 7, 1], [-0.0, 1, 2]], f32)
    y = np.array([[5, 0, 0], [-np.inf, 7, 0], [-0.0, 1, 2]], f32)
    target.check("%y = sluice.tril %x : $x", {"x": x}, {"y": y})


def check_block_diag(target, blocks, expected=None, **options):
    inputs = {f"b{number}": block for number, block in enumerate(blocks)}
    graph = f"%y = sluice.block_diag %{', %'.join(inputs)} : (${', $'.join(inputs)}) -> $y"
    y = reference.block_diag(*blocks) if expected is None else np.array(expected, f32)
    target.check(graph, inputs, {"y": y}, **options)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_type(target, dtype):
    x = random((70, 70), dtype)
    target.check("%y = sluice.triu %x : $x", {"x": x}, {"y": reference.triangle("triu", x)})
    check_block_diag(target, [random(shape, dtype) for shape in [(2, 67), (3,), (), (4, 35)]])


@pytest.mark.parametrize(
    "shapes",
    [
        [(2, 3)],
        [()],
        [(0, 2), (1, 1)],
        [(2, 0), (1, 1)],
        [(0,), (1, 1)],
        [(0, 0), (0, 3)],
        [(1, 1), (0, 2), (0, 1), (2, 2), (0, 4)],
        [(3, 3)] * 7,
    ],
    ids=str,
)
def test_block_shapes(target, shapes):
    check_block_diag(target, [random(shape, seed=n) for n, shape in enumerate(shapes)])


def test_empty_blocks_take_their_rows(target):
    blocks = [np.array(block, f32) for block in ([[1, 2]], [[]], [[3], [4]])]
    check_block_diag(target, blocks, [[1, 2, 0], [0, 0, 0], [0, 0, 3], [0, 0, 4]])


@pytest.mark.slow_on_cuda
def test_a_thousand_blocks(tuned):
    check_block_diag(tuned, [random((2, 2), seed=n) for n in range(1000)])
