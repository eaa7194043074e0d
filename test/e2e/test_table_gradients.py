import numpy as np
import pytest

import reference
from gradients import check_gradients, sparse_form
from harness import (
    FLOATS,
    CallError,
    Near,
    assert_same_bits,
    check_functions,
    f32,
    f64,
    random,
    random_ids,
)

W = np.array([[1, 10], [2, 20], [4, 40], [8, 80]], f32)


def lookup(attributes=""):
    return f"%y = sluice.embedding %table[%ids] {{{attributes}}} : ($table, $ids) -> $y"


def bag(mode, inputs, attributes=""):
    extras = [name for name in ("offsets", "weights") if name in inputs]
    operands = "".join(f" {name} %{name}" for name in extras)
    types = ", ".join(f"${name}" for name in ("table", "ids", *extras))
    op = f"%y = sluice.embedding_bag {mode} %table[%ids]{operands}"
    return f"{op} {{{attributes}}} : ({types}) -> $y"


def check_table(target, body, inputs, grad, expected, **options):
    functions = target.backward(body, inputs, {"y": grad}, ["table"], **options)
    return check_functions(functions, [*inputs.values(), grad], expected)


@pytest.mark.parametrize("shape", [(), (9,), (2, 3, 2)], ids=str)
def test_embedding_by_differences(target, shape):
    inputs = {"table": random((6, 5), f64), "ids": random_ids(shape, 6, np.int32)}
    check_gradients(target, lookup(), inputs, reference.embedding)


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
@pytest.mark.parametrize("form", ["offsets", "last", "2-D"])
def test_bags_by_differences(target, mode, form):
    inputs = {"table": random((7, 3), f64), "ids": random_ids((4, 3) if form == "2-D" else 12, 7)}
    if form != "2-D":
        inputs["offsets"] = np.array([0, 4, 4, 5, 12][: 5 if form == "last" else 4], np.int32)
    if mode == "sum":
        inputs["weights"] = random(inputs["ids"].shape, f64)
    padding = int(inputs["ids"].flat[4])
    attributes = f"padding_idx = {padding - 7}" + ", include_last_offset" * (form == "last")

    def forward(**inputs):
        return reference.embedding_bag(
            mode, **inputs, include_last_offset=form == "last", padding_idx=padding
        )

    check_gradients(target, bag(mode, inputs, attributes), inputs, forward)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.slow_on_cuda
def test_types_dense_and_sparse(tuned, dtype):
    ids, weights = random_ids((50, 6), 40), random((50, 6), dtype)
    inputs = {"table": random((90, 37), dtype), "ids": ids, "weights": weights}
    grad = random((50, 37), dtype)
    updates = reference.wide(weights)[..., None] * reference.wide(grad)[:, None]
    dense = reference.table_gradient(90, ids, updates)
    check_table(tuned, bag("sum", inputs), inputs, grad, [Near(dense, dtype)])
    sparse = sparse_form(dense, np.unique(ids), 90, dtype)
    check_table(tuned, bag("sum", inputs, "sparse"), inputs, grad, sparse)


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("height", [1, 255, 256, 70000])
def test_skewed_ids_and_several_chunks(target, height):
    ids = np.minimum(np.random.default_rng(0).zipf(1.3, 9001) - 1, height - 1) * 7919 % height
    grad, inputs = random((9001, 5)), {"table": np.zeros((height, 5), f32), "ids": ids}
    dense = reference.table_gradient(height, ids, grad)
    expected = sparse_form(dense, np.unique(ids), min(height, 9001), f32)
    check_table(target, lookup("sparse"), inputs, grad, expected)


def test_a_rows_bits_do_not_depend_on_other_ids(tuned):
    ids, grad = np.repeat([5, 2], [1000, 77]), random((1077, 8))
    table = np.zeros((9, 8), f32)
    (function,) = tuned.backward(
        lookup(), {"table": table, "ids": ids}, {"y": grad}, ["table"], forms=[True]
    )
    assert_same_bits(
        function(table, ids, grad)[0][5], function(table, ids[:1000], grad[:1000])[0][5]
    )


@pytest.mark.slow_on_cuda
def test_halves_are_summed_in_f32(tuned):
    inputs = {"table": np.zeros((2, 3), np.float16), "ids": np.ones(4096, np.int64)}
    expected = np.array([[0] * 3, [4096] * 3], np.float16)
    check_table(tuned, lookup(), inputs, np.ones((4096, 3), np.float16), [expected])


@pytest.mark.slow_on_cuda
def test_scaled_by_frequency(target):
    inputs = {"table": W, "ids": np.array([[0, 0, 0, 0, 2]])}
    expected = np.array([[1, 1], [0, 0], [1, 1], [0, 0]], f32)
    body = bag("sum", inputs, "scale_grad_by_freq")
    check_table(target, body, inputs, np.ones((1, 2), f32), [expected])
    ids, grad = random_ids((5, 4), 4), random((5, 4, 2))
    expected = Near(reference.table_gradient(4, ids, grad, 1, by_frequency=True), f32)
    body = lookup("scale_grad_by_freq, padding_idx = 1")
    check_table(target, body, {"table": W, "ids": ids}, grad, [expected])


@pytest.mark.parametrize(("ids", "rows"), [([3, 1, 3, 0], [0, 3]), ([1, 1], []), ([], [])], ids=str)
def test_sparse_with_padding(target, ids, rows):
    inputs = {"table": W, "ids": np.array(ids, np.int64)}
    dense = np.array([[1, 1], [0, 0], [0, 0], [2, 2]])
    expected = sparse_form(dense, rows, len(ids), f32, slack=0)
    grad = np.ones((len(ids), 2), f32)
    check_table(target, lookup("padding_idx = 1, sparse"), inputs, grad, expected)


def test_order_of_a_sum(target):
    inputs = {"table": W[:1, :1], "ids": np.zeros(3, np.int64)}
    grad = np.array([[2**24], [1], [-(2**24)]], f32)
    check_table(target, lookup(), inputs, grad, [np.zeros((1, 1), f32)])


def test_the_cost_of_a_sparse_gradient_is_free_of_the_height(native):
    ids, grad = np.array([7, 7, 9]), np.ones((3, 16), f32)
    inputs = {"table": np.zeros((1, 16), f32), "ids": ids}
    (function,) = native.backward(lookup("sparse"), inputs, {"y": grad}, ["table"], forms=[True])
    for height in (10**6, 10**9):
        table = np.broadcast_to(inputs["table"], (height, 16))
        rows, values, count = np.empty(3, np.int64), np.empty((3, 16), f32), np.empty((), np.int64)
        function.call(table, ids, grad, rows, values, count)
        assert (count, rows.tolist(), values[:, 0].tolist()) == (2, [7, 9, -1], [2, 1, 0])
        assert function.workspace_size(table, ids, grad) < 64 << 10


@pytest.mark.slow_on_cuda
def test_a_table_that_is_read_twice(target):
    inputs = {
        "table": random((30, 4)),
        "ids": random_ids(6, 30),
        "more": random_ids((6, 2), 30, seed=1),
    }
    grad = random((6, 4))
    both = np.column_stack([inputs["ids"], inputs["more"]])
    dense = reference.table_gradient(30, both, np.repeat(grad, 3, axis=0))
    for second, expected in (
        ("sparse", sparse_form(dense, np.unique(both), 18, f32)),
        ("", [Near(dense, f32)]),
    ):
        body = f"""%a = sluice.embedding %table[%ids] {{sparse}} : ($table, $ids) -> $y
            %b = sluice.embedding_bag sum %table[%more] {{{second}}} : ($table, $more) -> $y
            %y = arith.addf %a, %b : $y"""
        check_table(target, body, inputs, grad, expected)


def test_max_goes_to_the_first_winner(target):
    nan = np.nan
    table = np.array([[1, nan, 1], [1, 5, nan], [0, 9, 2]], f32)
    inputs = {"table": table, "ids": np.array([0, 1, 2]), "offsets": np.array([0, 3])}
    expected = np.array([[1, 1, 0], [0, 0, 0], [0, 0, 1]], f32)
    check_table(target, bag("max", inputs), inputs, np.ones((2, 3), f32), [expected])


@pytest.mark.slow_on_cuda
def test_max_norm_scales_only_the_weights_gradient(target):
    inputs = {"table": np.array([[6, 8]], f32), "ids": np.zeros((1, 2), np.int64)}
    inputs["weights"] = np.array([[1, 2]], f32)
    grad = np.ones((1, 2), f32)
    body = bag("sum", inputs, "max_norm = 5.0")
    functions = target.backward(body, inputs, {"y": grad}, ["table", "weights"])
    check_functions(functions, [*inputs.values(), grad], [Near([[3, 3]], f32), Near([[7, 7]], f32)])


def test_no_bags(target):
    inputs = {"table": W, "ids": np.array([1, 2]), "offsets": np.zeros(0, np.int64)}
    check_table(target, bag("mean", inputs), inputs, np.zeros((0, 2), f32), [np.zeros_like(W)])


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(
    ("ids", "offsets", "message"),
    [
        ([1, 4], [0, 1], r"ids\[1\] is 4, but 'table' has 4 rows"),
        ([-1], [0, 1], r"ids\[0\] is -1, but 'table' has 4 rows"),
        ([0, 1, 2, 3], [0, 3, 1], r"offsets\[2\] is 1, but offsets must not fall"),
        ([0, 1], [1, 2], r"offsets\[0\] is 1, but must be 0"),
    ],
)
def test_bad_data_is_named_backward_too(target, ids, offsets, message):
    inputs = {"table": W, "ids": np.array(ids), "offsets": np.array(offsets)}
    grad = np.ones((len(offsets), 2), f32)
    for mode, attributes in (("mean", "sparse"), ("max", "")):
        body = bag(mode, inputs, attributes)
        (function,) = target.backward(body, inputs, {"y": grad}, ["table"], forms=[True])
        with pytest.raises(CallError, match=message):
            function(*inputs.values(), grad)


def test_the_incoming_gradient_must_fit(native):
    inputs = {"table": W, "ids": np.array([1, 2])}
    (function,) = native.backward(lookup(), inputs, {"y": W[:2]}, ["table"], forms=[True])
    with pytest.raises(CallError, match="dimension 0 of 'y_grad' is 3, but that of 'y' is 2"):
        function(*inputs.values(), W[:3])
