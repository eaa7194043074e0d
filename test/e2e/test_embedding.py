import numpy as np
import pytest

import reference
from harness import ALL_TYPES, FLOATS, WIDTHS, CallError, Near, bf16, f16, f32, random, random_ids

W = np.array([[1, 10], [2, 20], [4, 40], [8, 80]], f32)
LOOKUP = "%y = sluice.embedding %table[%ids] {} : ($table, $ids) -> $y"


def attributes(**options):
    texts = [k if v is True else f"{k} = {v}" for k, v in options.items() if v is not False]
    return "{" + ", ".join(texts).replace("= inf", "= 0x7FF0000000000000 : f64") + "}"


def bag_graph(mode, inputs, **options):
    extras = "".join(f" {name} %{name}" for name in ("offsets", "weights") if name in inputs)
    types = ", ".join(f"${name}" for name in inputs)
    operands = f"%table[%ids]{extras} {attributes(**options)}"
    return f"%y = sluice.embedding_bag {mode} {operands} : ({types}) -> $y"


def bag_inputs(table, ids, offsets=None, weights=None):
    inputs = {"table": table, "ids": ids, "offsets": offsets, "weights": weights}
    return {
        k: x if isinstance(x, np.ndarray) else np.array(x, np.int64)
        for k, x in inputs.items()
        if x is not None
    }


def check_bag(target, mode, *operands, expected=None, **options):
    inputs = bag_inputs(*operands)
    dtype = inputs["table"].dtype
    if expected is None:
        y = Near(reference.embedding_bag(mode, **inputs, **options), dtype)
    else:
        y = np.array(expected, dtype)
    target.check(bag_graph(mode, inputs, **options), inputs, {"y": y})


def bag_error(target, *operands, threads=1, **options):
    inputs = bag_inputs(*operands)
    function = target.function(bag_graph("sum", inputs, **options), inputs, {"y": inputs["table"]})
    with pytest.raises(CallError) as error:
        function(*inputs.values(), threads=threads)
    return str(error.value)


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_lookup_copies_every_type(target, dtype):
    table, ids = random((9, 77), dtype), random_ids((2, 5), 9, np.int32)
    target.check(LOOKUP.format(""), {"table": table, "ids": ids}, {"y": table[ids]})


@pytest.mark.parametrize("shape", [(), (0,), (7,), (2, 0, 3), (2, 3, 4)], ids=str)
def test_lookup_ids_of_any_rank(target, shape):
    table, ids = random((3000, 40)), np.asarray(random_ids(shape, 3000))
    y = reference.embedding(table, ids)
    target.check(LOOKUP.format(""), {"table": table, "ids": ids}, {"y": y})


@pytest.mark.parametrize("zeroed", [False, True])
def test_lookup_at_padding(target, zeroed):
    ids = np.array([3, 0, 3])
    y = reference.embedding(W, ids, zeroed_id=-1 if zeroed else None)
    graph = LOOKUP.format(attributes(padding_idx=-1, zero_padding_output=zeroed))
    target.check(graph, {"table": W, "ids": ids}, {"y": y})


@pytest.mark.parametrize("norm_type", [1.0, 2.0, 3.5, float("inf")])
@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_lookup_max_norm(target, dtype, norm_type):
    table = (random((6, 45)) * np.array([[0.01], [1], [5], [0], [2], [0.3]])).astype(dtype)
    ids = np.array([0, 1, 2, 2, 3, 4, 5])
    y = Near(reference.embedding(table, ids, 1.5, norm_type), dtype)
    graph = LOOKUP.format(attributes(max_norm=1.5, norm_type=norm_type))
    target.check(graph, {"table": table, "ids": ids}, {"y": y})


def test_max_norm_with_repeated_ids(target):
    inputs = {"table": np.array([[6, 8]], f32), "ids": np.array([0, 0, 0])}
    target.check(LOOKUP.format("{max_norm = 5.0}"), inputs, {"y": Near([[3, 4]] * 3, f32)})


@pytest.mark.parametrize("width", WIDTHS)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bag_widths(target, mode, width):
    check_bag(target, mode, random((700, width)), random_ids(30, 700), [0, 1, 1, 9, 28])


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bag_types_with_padding(target, mode, dtype):
    table = random((5, 107), dtype)
    table[2] = np.nan
    ids, offsets = np.array([2, 2, 0, 2, 4, 2, 2, 1, 3], np.int32), [0, 5, 7, 9]
    check_bag(target, mode, table, ids, offsets, padding_idx=-3, include_last_offset=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("shape", [(12,), (3, 4)], ids=str)
def test_bag_weights(target, shape, dtype):
    offsets = np.array([0, 5], np.int32) if len(shape) == 1 else None
    operands = random((9, 70), dtype), random_ids(shape, 9), offsets, random(shape, dtype)
    check_bag(target, "sum", *operands, padding_idx=1)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bag_max_norm(target, mode):
    operands = random((6, 45)), random_ids(14, 6), [0, 4, 4]
    check_bag(target, mode, *operands, max_norm=6.5, padding_idx=5)


@pytest.mark.parametrize(
    ("table", "ids", "offsets"),
    [
        ((4, 3), (0,), [0, 0]),
        ((4, 3), (2,), []),
        ((4, 3), (2, 0), None),
        ((4, 3), (0, 2), None),
        ((4, 0), (2,), [0]),
        ((0, 3), (0,), [0]),
    ],
    ids=str,
)
@pytest.mark.parametrize("mode", ["mean", "max"])
def test_bag_empty_tensors(target, mode, table, ids, offsets):
    check_bag(target, mode, random(table), np.zeros(ids, np.int64), offsets)


def test_bag_many_rows_on_threads(target):
    offsets = np.sort(random_ids(700, 9000))
    offsets[0] = 0
    check_bag(target, "sum", random((5000, 64)), random_ids(9000, 5000), offsets)


def test_empty_bags_are_zero(target):
    operands = [0, 2, 3], [0, 2, 2, 3]
    check_bag(target, "mean", W, *operands, expected=[[2.5, 25], [0, 0], [8, 80], [0, 0]])
    check_bag(target, "max", -W, *operands, expected=[[-1, -10], [0, 0], [-8, -80], [0, 0]])


def test_2d_ids_ignore_the_last_offset_flag(target):
    expected = [[3, 30], [12, 120]]
    check_bag(target, "sum", W, [[0, 1], [2, 3]], expected=expected, include_last_offset=True)


def test_max_keeps_only_a_leading_nan(target):
    table = np.array([[np.nan, 1, -np.inf], [1, np.nan, -np.inf], [2, 2, -np.inf]], f32)
    check_bag(target, "max", table, [[0, 1, 2]], expected=[[np.nan, 2, -np.inf]])


def test_zero_weight_does_not_skip_a_row(target):
    with np.errstate(invalid="ignore"):
        check_bag(target, "sum", np.array([[np.inf, 1]], f32), [[0]], None, np.zeros((1, 1), f32))


@pytest.mark.parametrize("dtype", [f16, bf16], ids=str)
def test_halves_accumulate_in_f32(target, dtype):
    check_bag(target, "sum", np.ones((1, 9), dtype), [[0] * 4096], expected=[[4096] * 9])


@pytest.mark.parametrize(
    ("ids", "offsets", "has_last", "message"),
    [
        ([1, 4], [0], False, "ids[1] is 4, but 'table' has 4 rows"),
        ([-1], [0], False, "ids[0] is -1, but 'table' has 4 rows"),
        ([[0, 1], [2**40, 9]], None, False, f"ids[1, 0] is {2**40}, but 'table' has 4 rows"),
        ([0, 1, 2, 3], [0, 3, 1], False, "offsets[2] is 1, but offsets must not fall"),
        ([0, 1, 2, 3], [0, 1, 3], True, "offsets[2] is 3, but the last offset must be the size"),
        ([0, 1], [1], False, "offsets[0] is 1, but must be 0"),
        ([0, 1], [0, 3], False, "offsets[1] is 3, but 'ids' has 2 elements"),
        ([0, 1], [0, -1, 2], False, "offsets[1] is -1, but 'ids' has 2 elements"),
        ([0, 1], [0], True, "offsets[0] is 0, but the last offset must be the size"),
        ([0, 1], [], True, "'offsets' is empty, but must hold the last offset"),
    ],
)
def test_bad_ids_and_offsets(target, ids, offsets, has_last, message):
    assert message in bag_error(target, W, ids, offsets, include_last_offset=has_last)


def test_padding_idx_is_checked_against_the_table_at_launch(tuned):
    assert "padding_idx is -5, but 'table' has 4 rows" in bag_error(tuned, W, [[0]], padding_idx=-5)


def test_lookup_in_an_empty_table(target):
    inputs = {"table": random((0, 4)), "ids": np.array([0])}
    with pytest.raises(CallError, match=r"ids\[0\] is 0, but 'table' has 0 rows"):
        target.function(LOOKUP.format(""), inputs, {"y": W})(*inputs.values())


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_the_lowest_bad_position_is_named(tuned, threads):
    ids = random_ids((4000, 10), 5000)
    ids[1999, 9], ids[2000:] = 5001, 6000
    assert "ids[1999, 9] is 5001" in bag_error(tuned, random((5000, 64)), ids, threads=threads)


def test_offsets_that_are_looked_up_are_checked_for_every_bag(target):
    graph = """%offsets = sluice.embedding %all[%k] : ($all, $k) -> $offsets
        %y = sluice.embedding_bag sum %table[%ids] offsets %offsets {include_last_offset}
            : ($table, $ids, $offsets) -> $y"""
    table, offsets = random((8, 128)), np.arange(21)
    inputs = {"table": table, "ids": random_ids(20, 8), "all": np.stack([offsets] * 2)}
    inputs["k"] = np.array(2)
    function = target.function(graph, inputs, {"y": table}, others={"offsets": offsets})
    with pytest.raises(CallError, match="k is 2, but 'all' has 2 rows"):
        function(*inputs.values())


def test_of_two_lookups_in_a_bag_the_earlier_id_is_named(target):
    graph = """%rows = sluice.embedding %table[%inner] : ($table, $inner) -> $table
        %y = sluice.embedding_bag sum %rows[%ids] : ($table, $ids) -> $table"""
    inputs = {"table": W, "inner": np.array([99, 0, 1, 2]), "ids": np.array([[0, 77, 1, 2]])}
    with pytest.raises(CallError, match=r"inner\[0\] is 99"):
        target.function(graph, inputs, {"y": W})(*inputs.values())


def test_of_two_bad_first_offsets_the_first_bags_is_named(target):
    graph = """%a = sluice.embedding_bag sum %table[%ids] offsets %open
            : ($table, $ids, $open) -> $y
        %b = sluice.embedding_bag sum %table[%ids] offsets %closed {include_last_offset}
            : ($table, $ids, $closed) -> $y
        %y = arith.addf %a, %b : $y"""
    table, closed = random((8, 128)), np.arange(21).clip(1)
    inputs = {"table": table, "ids": random_ids(20, 8), "open": closed[:-1], "closed": closed}
    with pytest.raises(CallError, match=r"open\[0\] is 1"):
        target.function(graph, inputs, {"y": table})(*inputs.values())
