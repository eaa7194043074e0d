import numpy as np
import pytest

import capi
import reference
from collections_text import collection, feature_major, named, update
from device import OnDevice, capturing, driver
from harness import CallError, Near, assert_matches, assert_same_bits, bf16, f16, f32, f64, random

OPTIMIZERS = ["sgd", "adagrad", "rowwise_adagrad", "adam"]


class Step:
    """One update, with what the reference gives for it."""

    def __init__(self, optimizer, tables, ids, offsets, modes=("sum",), weights=None, **settings):
        self.tables = named("t", tables)
        shapes = [table.shape[: 1 if optimizer == "rowwise_adagrad" else 2] for table in tables]
        states = [
            abs(random(shape, f64 if table.dtype == f64 else f32))
            for shape, table in zip(shapes, tables, strict=True)
            if optimizer != "sgd"
        ]
        betas = {"beta1": np.float64(0.75), "beta2": np.float64(0.5)} if optimizer == "adam" else {}
        states += [each * each for each in states if betas]
        batch = {"ids": ids, "offsets": offsets} | ({} if weights is None else {"weights": weights})
        layout = {"feature_tables": settings.get("feature_tables")}
        self.pooled = reference.embedding_bag_collection(modes, tables, **batch, **layout)
        grad = random(self.pooled.shape, f64 if f64 in [table.dtype for table in tables] else f32)
        self.updated = self.tables | named("s", states)
        self.inputs = self.updated | batch | {"grad": grad, "rate": np.float32(0.125)} | betas
        self.body = update(
            optimizer, modes, self.tables, named("s", states), self.inputs, **settings
        )
        settings["betas"] = list(betas.values())
        settings.pop("feature_tables", None)
        used = reference.lookups(modes, tables, **batch, **layout)
        after = reference.update_tables(optimizer, tables, states, used, grad, 0.125, **settings)
        self.outputs = {
            f"new_{name}": Near(new, old.dtype, 4)
            for (name, old), new in zip(self.updated.items(), after, strict=True)
        }

    def check(self, target, **options):
        return target.check(self.body, self.inputs, self.outputs, **options)


@pytest.mark.parametrize("optimizer", OPTIMIZERS)
def test_tables_of_several_kinds(target, optimizer):
    tables = [random((9, 40)), random((30, 3), bf16), random((20, 40)), random((4, 17), f16)]
    features, modes = [0, 1, 2, 3, 0], ["sum", "mean", "mean", "sum", "sum"]
    ids, offsets = feature_major([len(tables[k]) for k in features], 4, dtype=np.int32)
    step = Step(optimizer, tables, ids, offsets, modes, feature_tables=features)
    after = step.check(target, forms=[False])
    unread = np.setdiff1d(np.arange(20), ids[offsets[8] : offsets[12]])
    assert_same_bits(after[2][unread], tables[2][unread])


@pytest.mark.parametrize(
    ("optimizer", "settings"),
    [
        ("sgd", {}),
        ("adagrad", {"eps": 0.5}),
        ("rowwise_adagrad", {"weight_decay": 0.25}),
        ("rowwise_adagrad", {"weight_decay": 0.25, "decoupled": True}),
    ],
    ids=str,
)
def test_weights_settings_and_unknown_widths(tuned, optimizer, settings):
    ids, offsets = feature_major([7], 6)
    tables = [random((7, 133), f64 if optimizer == "adagrad" else f32)]
    weights = random(len(ids), tables[0].dtype)
    Step(optimizer, tables, ids, offsets, weights=weights, **settings).check(tuned)


def test_frequent_ids_give_the_same_bits_on_any_threads(native):
    tables = [random((3, 64)), random((5000, 64))]
    ids, offsets = feature_major([3, 5000], 600, longest=12)
    step = Step("rowwise_adagrad", tables, ids, offsets)
    for expected in step.outputs.values():
        expected.slack = 64
    after = step.check(native, forms=[False])
    function = native.function(step.body, step.inputs, step.outputs, dynamic=False)
    for threads in (2, 7):
        for one, other in zip(after, function(*step.inputs.values(), threads=threads), strict=True):
            assert_same_bits(one, other)


def test_a_run_of_several_chunks(tuned):
    tables = [random((2, 8)), random((2, 4))]
    ids = np.array([1] * 300 + [0] * 600 + [1] * 10)
    step = Step("sgd", tables, ids, np.array([0, 300, len(ids)]))
    for expected in step.outputs.values():
        expected.slack = 64
    step.check(tuned, forms=[False])


@pytest.mark.parametrize("optimizer", ["sgd", "rowwise_adagrad"])
def test_a_failed_call_changes_nothing(tuned, optimizer):
    tables = [random((5, 8)), random((6, 4))]
    ids, offsets = np.array([1, 2, 3, 4, 5, 0]), np.array([0, 2, 3, 5, 6])
    step = Step(optimizer, tables, ids, offsets)
    # The lookup comes after the update in the text, and its check must still come first.
    inputs = step.inputs | {"other": np.array([4])}
    body = step.body + "%found = sluice.embedding %t0[%other] : ($t0, $other) -> $found"
    function = tuned.function(body, inputs, step.outputs | {"found": tables[0][4:]})
    for changes, message in [
        ({"ids": np.array([1, 2, 3, 4, 5, 6])}, r"ids\[5\] is 6, but 't1' has 6 rows"),
        ({"offsets": np.array([0, 2, 3, 2**40, 6])}, "but 'ids' has 6 elements"),
        ({"offsets": np.array([0, 2, 3, 4, 5])}, "the last offset must be"),
        ({"other": np.array([5])}, r"other\[0\] is 5"),
    ]:
        with pytest.raises(CallError, match=message):
            function(*(inputs | changes).values())
        for kept, before in zip(function.updated, step.updated.values(), strict=True):
            assert_same_bits(kept.take(), before)
    assert_same_bits(function(*(inputs | {"other": np.array([1])}).values())[-1], tables[0][1:2])


def test_a_bad_id_calls_off_the_step_of_its_own_replay_alone(cuda):
    step = Step("sgd", [random((5, 8))], np.array([1, 2, 3]), np.array([0, 2, 3]))
    function = cuda.function(step.body, step.inputs, step.outputs)
    given = {k: OnDevice(x.copy()) if x.ndim else np.array(x) for k, x in step.inputs.items()}
    context, ids = capi.Context(), given["ids"]
    with capturing() as (context.stream, replay):
        function.start(context, *given.values())
    for last, expected in ((9, step.inputs["t0"]), (3, step.outputs["new_t0"])):
        ids.array[-1] = last
        driver("cuMemcpyHtoDAsync_v2", ids.address, ids.host, ids.size, 0)
        replay()
        assert_matches(given["t0"].fetch(), expected)
    context.stream = None
    assert context.synchronize() == capi.OUT_OF_RANGE and b"ids[2] is 9" in context.message
    context.close()


@pytest.mark.slow_on_cuda
def test_a_rate_of_nan_calls_the_step_off(tuned):
    step = Step("adagrad", [random((6, 20))], *feature_major([6], 3))
    inputs = step.inputs | {"rate": np.float32("nan")}
    unchanged = {f"new_{name}": each for name, each in step.updated.items()}
    tuned.check(step.body, inputs, unchanged, forms=[False])


@pytest.mark.parametrize(("dtype", "start"), [(bf16, -1.5), (f16, 1.5), (f16, 2**-20)], ids=str)
def test_seeds_round_at_random_without_bias(target, dtype, start):
    table = np.full((32, 131), start, dtype)
    away = np.nextafter(table[0, 0], table[0, 0] * dtype.type(2)).astype(f64)
    inputs = {"t": table, "ids": np.arange(32), "offsets": np.array([0, 32])}
    inputs |= {"grad": np.full((1, 131), start - away, f32), "rate": np.float32(0.25)}
    body = update("sgd", ["sum"], ["t"], [], inputs | {"seeds": None})
    step = target.function(body, inputs | {"seeds": np.array([0])}, {"new_t": table})
    (first,), (again,), (other,) = (
        step(*inputs.values(), np.array([seed]), threads=threads)
        for seed, threads in ((7, 1), (7, 3), (1 << 40, 1))
    )
    assert_same_bits(first, again)
    moved = [each.astype(f64) == away for each in (first, other)]
    assert (moved[0] | (first == table)).all()
    assert [moved[0].mean(), (moved[0] & moved[1]).mean()] == pytest.approx(
        [1 / 4, 1 / 16], abs=0.025
    )


def test_the_rest_of_the_graph_sees_the_old_rows(target):
    ids, offsets = feature_major([6], 3)
    step = Step("sgd", [random((6, 20))], ids, offsets)
    body = step.body + collection(["sum"], step.tables, step.inputs)
    body += """%diagonal = tensor.generate {
        ^bb0(%k: index):
          %element = tensor.extract %t0[%k, %k] : $t0
          tensor.yield %element : f32
        } : tensor<6xf32>"""
    outputs = {"y": Near(step.pooled, f32), "diagonal": step.tables["t0"].diagonal()}
    target.check(body, step.inputs, step.outputs | outputs, forms=[False])


@pytest.mark.slow_on_cuda
def test_no_samples(tuned):
    step = Step("adagrad", [random((3, 4))], np.zeros(0, np.int64), np.zeros(1, np.int64))
    assert_same_bits(step.check(tuned)[0], step.tables["t0"])


def test_updated_inputs_must_not_overlap(native):
    step = Step("sgd", [random((4, 2)), random((4, 2), seed=1)], np.arange(2), np.arange(3))
    function = native.function(step.body, step.inputs, step.outputs)
    first, _, ids, offsets, grad, rate = map(np.asarray, step.inputs.values())
    for second, gradient, message in [
        (first, grad, "the updated input 't0' overlaps 't1'"),
        (first.copy(), first[:2].reshape(1, 4), "the updated input 't0' overlaps 'grad'"),
        (np.broadcast_to(first[0].copy(), (4, 2)), grad, "input 't1' overlaps itself"),
    ]:
        with pytest.raises(CallError, match=message):
            function.call(first, second, ids, offsets, gradient, rate)


def test_the_workspace_does_not_grow_with_the_table(native):
    ids, offsets = feature_major([100], 2000, longest=20)
    step = Step("rowwise_adagrad", [random((100, 8))], ids, offsets)
    function = native.function(step.body, step.inputs, step.outputs)
    rest = [np.asarray(each) for each in list(step.inputs.values())[2:]]

    def size(height):
        table = capi.describe(0, "float32", 4, (height, 8), (8, 1))
        return function.workspace_size(table, capi.describe(0, "float32", 4, [height], [1]), *rest)

    assert size(10**8) < 1.05 * size(10**6)
