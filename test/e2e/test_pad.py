import itertools

import numpy as np
import pytest

import reference
from harness import ALL_TYPES, CallError, assert_same_bits, f32, random

MODES = ["constant", "reflect", "replicate", "circular"]
P = np.array([1, 2, 3, 4], f32)


def check_pad(target, mode, x, low, high, expected=None):
    y = reference.pad(mode, x, low, high) if expected is None else np.array(expected, x.dtype)
    target.check(f"%y = sluice.pad {mode} %x low {low} high {high} : $x -> $y", {"x": x}, {"y": y})


def is_valid(mode, extent, low, high):
    kept = extent - max(-low, 0) - max(-high, 0)
    limits = {"constant": True, "reflect": max(low, high) < extent, "replicate": extent > 0}
    return kept >= 0 and (max(low, high) <= 0 or limits.get(mode, kept > 0))


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("axis", [0, 1])
def test_every_small_amount_given_at_launch(target, mode, axis):
    def on_axis(value, other):
        return [value, other] if axis == 0 else [other, value]

    low, high = (", ".join(on_axis(name, "0")) for name in ("%low", "%high"))
    inputs = {"x": random((2, 2)), "low": 0, "high": 0}
    graph = f"%y = sluice.pad {mode} %x low [{low}] high [{high}] : $x -> $y"
    function = target.function(graph, inputs, {"y": inputs["x"]})
    for extent, low, high in itertools.product(range(5), range(-5, 10), range(-5, 10)):
        x = random(on_axis(extent, 2))
        if is_valid(mode, extent, low, high):
            expected = reference.pad(mode, x, on_axis(low, 0), on_axis(high, 0))
            assert_same_bits(function(x, low, high)[0], expected)
        else:
            with pytest.raises(CallError, match=rf"'x' has {extent} .* by \({low}, {high}\)"):
                function(x, low, high)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [
        ((), [], []),
        ((70,), [37], [69]),
        ((3, 5, 41), [0, 2, 3], [0, 4, 1]),
        ((2, 3, 4, 2, 9), [1, -1, 3, 0, -2], [1, 2, -1, 1, 5]),
        ((0, 4), [0, 1], [0, 2]),
        ((3, 4), [0, -1], [1, -3]),
    ],
    ids=str,
)
def test_any_rank(target, mode, shape, low, high):
    check_pad(target, mode, random(shape), low, high)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_type(target, dtype):
    x, fill = random((3, 70), dtype), random((1,), dtype, seed=3)[0]
    y = reference.pad("constant", x, [1, 35], [0, 2], fill)
    graph = "%y = sluice.pad constant %x low [1, 35] high [0, 2] fill %v : $v : $x -> $y"
    target.check(graph, {"x": x, "v": fill}, {"y": y})
    check_pad(target, "reflect", x, [0, 67], [2, 5])


@pytest.mark.parametrize(
    ("mode", "low", "high", "expected"),
    [
        ("circular", 2, 0, [3, 4, 1, 2, 3, 4]),
        ("circular", 6, 1, [3, 4, 1, 2, 3, 4, 1, 2, 3, 4, 1]),
        ("circular", -3, 2, [4, 4, 4]),
        ("reflect", -2, 3, [3, 4, 3, 2, 1]),
        ("reflect", 2, 1, [3, 2, 1, 2, 3, 4, 3]),
        ("replicate", -1, 2, [2, 3, 4, 4, 4]),
    ],
)
def test_known_values(target, mode, low, high, expected):
    check_pad(target, mode, P, [low], [high], expected)


def test_crop_and_fill_from_a_tensor(target):
    graph = """%fill = tensor.extract %v[] : $v
        %y = sluice.pad constant %x low [-1] high [2] fill %fill : f32 : $x -> $y"""
    target.check(graph, {"x": P, "v": np.array(9, f32)}, {"y": np.array([2, 3, 4, 9, 9], f32)})


def test_many_rows(target):
    expected = np.tile(np.array([3, 2, 1, 2, 3, 4, 3], f32), (70000, 1))
    check_pad(target, "reflect", np.tile(P, (70000, 1)), [0, 2], [0, 1], expected)


def test_huge_amounts_are_refused(tuned):
    graph = "%y = sluice.pad constant %x low [%n] high [%n] : $x -> $y"
    function = tuned.function(graph, {"x": P, "n": 0}, {"y": P})
    for amount in (2**63 - 1, -(2**63), 2**48 + 1):
        with pytest.raises(CallError, match=r"an amount must be within 2\^48"):
            function(P, amount)


@pytest.mark.parametrize(
    ("op", "low", "high"),
    [
        ("1d %x padding [-1, 2]", [0, 0, 0, 0, -1], [0, 0, 0, 0, 2]),
        ("1d %x padding [1, 2] {channels_last}", [0, 0, 0, 1, 0], [0, 0, 0, 2, 0]),
        ("2d %x padding [2]", [0, 0, 0, 2, 2], [0, 0, 0, 2, 2]),
        ("2d %x padding [1, 2, 3, 4] {channels_last}", [0, 0, 3, 1, 0], [0, 0, 4, 2, 0]),
        ("3d %x padding [1, 2, 3, 4, 5, 6]", [0, 0, 5, 3, 1], [0, 0, 6, 4, 2]),
        ("3d %x padding [1, 2, 3, 4, 5, 6] {channels_last}", [0, 5, 3, 1, 0], [0, 6, 4, 2, 0]),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_zero_pads(target, op, low, high):
    x = random((2, 2, 3, 2, 3))
    y = reference.pad("constant", x, low, high)
    target.check(f"%y = sluice.zero_pad{op} : $x -> $y", {"x": x}, {"y": y})
