import numpy as np
import pytest

import reference
from collections_text import collection, feature_major, head, named, types, values
from gradients import check_gradients, sparse_form
from harness import (
    CallError,
    Near,
    assert_same_bits,
    bf16,
    check_functions,
    f16,
    f32,
    f64,
    function_text,
    random,
    random_ids,
)


def mixed_tables():
    """The inputs, the text that unpacks some, and the tables that the features read."""
    inputs, text, tables = {}, "", {}
    kinds = [
        (7, 16, f32),
        (9, 16, f32),
        (5, 3, f16),
        (6, 40, 8),
        (4, 10, 4),
        (8, 10, 4),
        (3, 33, bf16),
    ]
    for k, (height, width, kind) in enumerate(kinds):
        if kind in (8, 4):
            inputs[f"p{k}"] = reference.quantize(random((height, width)), kind)
            tables[f"t{k}"] = reference.dequantize(inputs[f"p{k}"], kind).astype(f32)
            text += f"%t{k} = sluice.dequantize %p{k} bits {kind} : $p{k} -> $t{k}\n"
        else:
            inputs[f"t{k}"] = tables[f"t{k}"] = random((height, width), kind)
    return inputs, text, tables


@pytest.mark.parametrize("weighted", [False, True])
def test_tables_of_every_kind(target, weighted):
    inputs, text, tables = mixed_tables()
    features, arrays = [0, 1, 2, 3, 4, 5, 6, 1, 4], list(tables.values())
    modes = ["sum"] if weighted else ["sum", "sum", "mean"] * 3
    ids, offsets = feature_major([len(arrays[k]) for k in features], 5, dtype=np.int32)
    batch = {"ids": ids, "offsets": offsets} | ({"weights": random(len(ids))} if weighted else {})
    expected = reference.embedding_bag_collection(modes, arrays, **batch, feature_tables=features)
    body = text + collection(modes, tables, batch, feature_tables=features)
    target.check(body, inputs | batch, {"y": Near(expected, f32)}, tables)


def test_a_following_norm_is_fused(target):
    tables = named("t", [random((5 + k, 24), f64) for k in range(3)])
    ids, offsets = feature_major([5, 6, 7], 4)
    batch = {"ids": ids, "offsets": offsets}
    pooled = reference.embedding_bag_collection(["mean"], list(tables.values()), **batch)
    body = collection(["mean"], tables, batch) + "%z = sluice.layer_norm %y : ($y) -> $y"
    expected = Near(reference.layer_norm(pooled)[0], f64, 4)
    target.check(body, tables | batch, {"z": expected}, {"y": pooled})


def test_more_widths_than_classes(tuned):
    tables = named("t", [random((3, 1 + k)) for k in range(40)])
    ids, offsets = feature_major([3] * 40, 2, longest=3)
    batch = {"ids": ids, "offsets": offsets}
    expected = reference.embedding_bag_collection(["sum"], list(tables.values()), **batch)
    tuned.check(collection(["sum"], tables, batch), tables | batch, {"y": Near(expected, f32)})


def test_errors_name_the_table(target):
    tables = {"users": random((4, 8)), "items": random((6, 8)), "ads": random((3, 8))}
    ids, offsets = np.array([3, 0, 5, 5, 2, 1]), np.arange(7)
    inputs = tables | {"ids": ids, "offsets": offsets}
    body, pooled = collection(["sum"], tables, inputs), np.zeros((2, 24), f32)
    pool = target.function(body, inputs, {"y": pooled})
    for changes, message in [
        ({"ids": np.array([3, 0, 5, 6, 2, 1])}, r"ids\[3\] is 6, but 'items' has 6 rows"),
        ({"ids": np.array([3, 0, 5, 5, -1, 1])}, r"ids\[4\] is -1, but 'ads' has 3 rows"),
        ({"offsets": offsets[:-1]}, "has 6 entries, but needs 3 for each sample"),
        ({"offsets": np.array([0, 1, 2, 3, 4, 5, 5])}, "the last offset must be the size"),
        ({"offsets": np.array([0, 1, 2, 1, 4, 5, 6])}, "offsets must not fall"),
    ]:
        with pytest.raises(CallError, match=message):
            pool(*(inputs | changes).values())
    assert pool(*tables.values(), ids[:0], offsets[:1])[0].shape == (0, 24)


def concatenated_bags():
    """Ordinary bags of many forms, with a dense part among them."""
    inputs, text, tables = mixed_tables()
    others, parts = dict(tables), {}
    for k, (name, table) in enumerate(tables.items()):
        mode, settings = ["sum", "sum", "max", "mean", "sum", "sum", "mean"][k], {}
        operands = {f"ids{k}": random_ids((4, k + 1) if k in (3, 6) else 9, len(table), seed=k)}
        if k not in (3, 6):
            operands[f"offsets{k}"] = np.array([0, k, 6, 6])
        if k in (4, 5):
            operands[f"weights{k}"], settings = random(9, seed=k), {"padding_idx": 4 - k}
        words = "".join(f" {each[:-1]} %{each}" for each in list(operands)[1:])
        padding = f" {{padding_idx = {4 - k}}}" * bool(settings)
        bag = reference.embedding_bag(mode, table, *operands.values(), **settings)
        others[f"b{k}"], others[f"w{k}"] = bag.astype(table.dtype), bag.astype(f32)
        text += f"%b{k} = sluice.embedding_bag {mode} %{name}[%ids{k}]{words}{padding}"
        text += f" : ({types([name, *operands])}) -> $b{k}\n"
        if table.dtype != f32:
            text += f"%w{k} = arith.extf %b{k} : $b{k} to $w{k}\n"
        parts[f"b{k}" if table.dtype == f32 else f"w{k}"] = others[f"b{k}"]
        if k == 2:
            inputs["dense"] = parts["dense"] = random((4, 5))
        inputs |= operands
    text += f"%y = tensor.concat dim(1) {values(parts)} : ({types(parts)}) -> $y"
    return text, inputs, np.hstack([part.astype(f64) for part in parts.values()]), others


def test_concatenated_bags(target):
    body, inputs, expected, others = concatenated_bags()
    target.check(body, inputs, {"y": Near(expected, f32)}, others)


def test_concatenated_bags_keep_their_own_errors(tuned):
    body, inputs, expected, others = concatenated_bags()
    pool = tuned.function(body, inputs, {"y": expected.astype(f32)}, False, others)
    for name, message in [
        ("ids1", r"ids1\[0\] is 77, but 't1' has 9 rows"),
        ("ids5", r"ids5\[0\] is 77, but 'p5' has 8 rows"),
        ("offsets1", r"offsets1\[0\] is 77, but must be 0"),
    ]:
        spoilt = inputs[name].copy()
        spoilt[0] = 77
        with pytest.raises(CallError, match=message):
            pool(*(inputs | {name: spoilt}).values())


def test_the_first_offset_of_every_bag_is_checked(tuned):
    table, ids, pooled = random((4, 16)), np.array([1, 2]), random((1, 16))
    offsets = named("offsets", [np.array([0])] * 140)
    parts = named("b", [pooled] * 140)
    body = "".join(
        f"%{part} = sluice.embedding_bag sum %t[%ids] offsets %{own} : ($t, $ids, ${own}) -> $b0\n"
        for part, own in zip(parts, offsets, strict=True)
    )
    body += f"%y = tensor.concat dim(1) {values(parts)} : ({types(parts)}) -> $y"
    inputs = {"t": table, "ids": ids} | offsets
    pool = tuned.function(body, inputs, {"y": np.tile(pooled, 140)}, False, parts)
    with pytest.raises(CallError, match=r"offsets139\[0\] is 1, but must be 0"):
        pool(*(inputs | {"offsets139": np.array([1])}).values())


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("weighted", [False, True])
def test_gradients(target, weighted):
    tables, features = named("t", [random((4, 3), f64), random((3, 2), f64)]), [0, 1, 0]
    modes = ["sum"] if weighted else ["mean", "sum", "sum"]
    ids, offsets = feature_major([4, 3, 4], 3)
    inputs = tables | {"ids": ids, "offsets": offsets}
    inputs |= {"weights": random(len(ids), f64)} if weighted else {}

    def forward(t0, t1, **batch):
        return reference.embedding_bag_collection(modes, [t0, t1], **batch, feature_tables=features)

    check_gradients(
        target, collection(modes, tables, inputs, feature_tables=features), inputs, forward
    )


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(("samples", "width"), [(0, 2), (1, 0)])
def test_gradients_of_nothing(tuned, samples, width):
    tables = named("t", [random((4, 3), f64), random((3, width), f64)])
    inputs = tables | {"ids": np.ones(2 * samples, np.int64), "offsets": np.arange(2 * samples + 1)}
    grad = random((samples, 3 + width), f64)
    expected = [np.zeros_like(table) for table in tables.values()]
    expected[0][1] += grad[:, :3].sum(0)
    functions = tuned.backward(collection(["sum"], tables, inputs), inputs, {"y": grad}, tables)
    check_functions(functions, [*inputs.values(), grad], expected)


def test_a_sparse_gradient(tuned):
    tables = named("t", [random((9, 2)), random((5, 3))])
    inputs = tables | {"ids": np.array([8, 1, 4, 4, 0]), "offsets": np.array([0, 1, 2, 4, 5])}
    grad, dense = random((2, 5)), np.zeros((5, 3))
    dense[4], dense[0] = 2 * grad[0, 2:], grad[1, 2:]
    body = collection(["sum"], tables, inputs, sparse=True)
    functions = tuned.backward(body, inputs, {"y": grad}, ["t1"])
    check_functions(functions, [*inputs.values(), grad], sparse_form(dense, [0, 4], 5, f32))


@pytest.mark.slow_on_cuda
def test_the_gradients_of_all_tables_in_one_buffer(target):
    tables = named("t", [random((9, 20)), random((2, 4)), random((5, 3), bf16), random((7, 20))])
    features, modes = [3, 0, 2, 0], ["sum", "mean", "sum", "sum"]
    ids, offsets = feature_major([7, 9, 5, 9], 3)
    inputs = tables | {"ids": ids, "offsets": offsets, "grad": random((3, 63))}
    text, operands = head(modes, tables, inputs)
    body = f"""%rows, %values, %bounds = sluice.table_gradients {text} grad %grad
        {{feature_tables = array<i64: 3, 0, 2, 0>}}
        : ({types(operands)}, $grad) -> ($rows, $values, $bounds)"""
    outputs = {"rows": ids, "values": random((1, 20)), "bounds": ids}
    rows, sums, bounds = target.function(body, inputs, outputs)(*inputs.values())

    used = reference.lookups(modes, list(tables.values()), ids, offsets, feature_tables=features)
    expected = sorted(reference.row_gradients(used, inputs["grad"]).items())
    assert bounds.tolist() == [sum(table < k for (table, _), _ in expected) for k in range(5)]
    for place, ((_, row), gradient) in enumerate(expected):
        assert rows[place] == row
        Near(gradient, f32).check(sums[place, : len(gradient)])


def test_five_hundred_tables_share_their_code(native):
    tables = named("t", [random((2 + k % 5, 8 << k % 2), seed=k) for k in range(500)])
    ids, offsets = feature_major([2] * 500, 2, longest=2)
    inputs = tables | {"ids": ids, "offsets": offsets}
    expected = reference.embedding_bag_collection(["sum"], list(tables.values()), ids, offsets)
    body = collection(["sum"], tables, inputs)
    pool = native.compile(function_text("f", body, inputs, {"y": expected.astype(f32)}))["f"]
    assert_same_bits(pool(*inputs.values())[0], expected.astype(f32))
