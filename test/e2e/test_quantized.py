import numpy as np
import pytest

import reference
from harness import FLOATS, CallError, Near, assert_same_bits, f32, f64, random, random_ids

both_widths = pytest.mark.parametrize("bits", [8, 4])


def packing(bits):
    return f"%packed = sluice.quantize %table bits {bits} : $table -> $packed"


def unpacking(bits):
    return f"%rows = sluice.dequantize %packed bits {bits} : $packed -> $rows\n"


def packed_table(height, width, bits):
    """Its bytes, and the f32 rows that they stand for."""
    packed = reference.quantize(random((height, width)), bits)
    return packed, reference.dequantize(packed, bits).astype(f32)


@pytest.mark.parametrize(
    ("bits", "row", "expected"),
    [
        (8, [-1, 0, 1, 2], "00 55 AA FF C1 C0 40 3C 00 00 80 BF"),
        (4, [-1, 0, 1, 2], "50 FA 66 32 00 BC"),
        (8, [3, 3, 3, 3], "00 00 00 00 00 00 00 00 00 00 40 40"),
        (4, [3, 3, 3, 3], "00 00 00 3C 00 42"),
    ],
)
def test_known_rows(tuned, bits, row, expected):
    packed = np.frombuffer(bytes.fromhex(expected), np.uint8)[None]
    tuned.check(packing(bits), {"table": np.array([row], f32)}, {"packed": packed}, forms=[True])


@both_widths
@pytest.mark.parametrize(("width", "dtype"), zip([2, 34, 128, 262], FLOATS, strict=True), ids=str)
def test_packing(target, bits, width, dtype):
    table = (random((9, width), f64) * np.logspace(-6, 3, 9)[:, None] + 1).astype(dtype)
    target.check(packing(bits), {"table": table}, {"packed": reference.quantize(table, bits)})


@pytest.mark.parametrize(
    ("bits", "cases"),
    [
        (8, [(np.nan, "not finite"), (-np.inf, "not finite"), (-3e38, "too large")]),
        (4, [(np.inf, "not finite"), (-7e4, "too large")]),
    ],
    ids=["8", "4"],
)
def test_what_cannot_be_packed(tuned, bits, cases):
    table = random((5, 40))
    pack = tuned.function(
        packing(bits), {"table": table}, {"packed": reference.quantize(table, bits)}
    )
    for value, problem in cases:
        table[3, 36:38] = abs(value), value
        with pytest.raises(CallError, match=f"row 3 of 'table' has .*{problem}"):
            pack(table)
    with pytest.raises(CallError, match=f"have {bits // 4 % 2 * 3} elements, but need"):
        pack(table[:, : bits // 4 % 2 * 3])


@both_widths
@pytest.mark.parametrize("width", [2, 30, 200])
def test_rows_lookups_and_odd_columns(target, bits, width):
    packed, rows = packed_table(11, width, bits)
    ids = random_ids((2, 3), 11, np.int32)
    body = (
        unpacking(bits)
        + """%found = sluice.embedding %rows[%ids] : ($rows, $ids) -> $found
        %cut = sluice.pad constant %rows low [0, -1] high [0, 2] : $rows -> $cut"""
    )
    outputs = {"rows": rows, "found": rows[ids], "cut": np.pad(rows[:, 1:], ((0, 0), (0, 2)))}
    target.check(body, {"packed": packed, "ids": ids}, outputs)


@both_widths
@pytest.mark.parametrize(
    ("mode", "width", "settings"),
    [
        ("sum", 128, {}),
        ("mean", 38, {"padding_idx": 2}),
        ("max", 6, {}),
        ("weighted", 526, {}),
        ("sum", 20, {"max_norm": 1.5}),
    ],
    ids=str,
)
def test_bags_are_those_of_the_unpacked_table(target, bits, mode, width, settings):
    packed, rows = packed_table(13, width, bits)
    inputs = {"packed": packed, "ids": random_ids(24, 13), "offsets": np.array([0, 1, 1, 4, 13])}
    operands, types = "offsets %offsets", "$ids, $offsets"
    if mode == "weighted":
        mode, inputs["weights"] = "sum", random(24)
        operands, types = operands + " weights %weights", types + ", $weights"
    attributes = ", ".join(f"{name} = {value}" for name, value in settings.items())
    body = unpacking(bits) + (
        f"%y = sluice.embedding_bag {mode} %rows[%ids] {operands} {{{attributes}}}"
        f" : ($rows, {types}) -> $y"
    )
    expected = reference.embedding_bag(mode, rows, *list(inputs.values())[1:], **settings)
    target.check(body, inputs, {"y": Near(expected, f32)}, {"rows": rows})


def test_a_bad_id_names_the_bytes_and_no_table_is_unpacked(tuned):
    packed, rows = packed_table(1000, 8, 4)
    body = unpacking(4) + "%y = sluice.embedding_bag sum %rows[%ids] : ($rows, $ids) -> $y"
    ids = np.array([[1], [1000]])
    pool = tuned.function(body, {"packed": packed, "ids": ids}, {"y": rows}, others={"rows": rows})
    with pytest.raises(CallError, match=r"ids\[1, 0\] is 1000, but 'packed' has 1000 rows"):
        pool(packed, ids)
    with pytest.raises(CallError, match="have 3 bytes, but a scale and a bias take 4"):
        pool(packed[:, :3], ids)
    assert pool.workspace_size(packed, ids) == 0
    assert_same_bits(pool(packed, ids[:1])[0], rows[1:2])
