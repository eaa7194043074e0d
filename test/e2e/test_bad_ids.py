"""`--bad-ids skip`: an id outside its table is padding, and is counted."""

import numpy as np
import pytest

import reference
from collections_text import collection, named
from harness import CallError, Near, check_functions, f32, function_text, random
from test_updates import Step

TABLE = random((5, 36))
IDS = np.array([7, 0, 4, -1, 2**40, 5, 1, 3, -(2**63)])
OFFSETS = np.array([0, 3, 6, 6])
# For the reference, the bad ids become a row of padding.
GOOD = (IDS >= 0) & (IDS < 5)
PADDED, PADDED_IDS = np.vstack([TABLE, np.zeros((1, 36), f32)]), np.where(GOOD, IDS, 5)


def bag(mode):
    op = f"%y = sluice.embedding_bag {mode} %table[%ids] offsets %offsets"
    return op + " : ($table, $ids, $offsets) -> $y"


def check(target, body, inputs, outputs, count, others=None):
    text = "".join(
        function_text(f"f{d:d}", body, inputs, outputs, d, others) for d in (False, True)
    )
    functions = target.compile(text, "--bad-ids", "skip").values()
    check_functions(functions, inputs.values(), outputs.values())
    assert [function.bad_ids for function in functions] == [count, count]
    return list(functions)


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_bags(target, mode):
    body = bag(mode)
    expected = reference.embedding_bag(mode, PADDED, PADDED_IDS, OFFSETS, padding_idx=5)
    inputs = {"table": TABLE, "ids": IDS, "offsets": OFFSETS}
    pool = check(target, body, inputs, {"y": Near(expected, f32)}, 5)[1]
    assert not pool(TABLE[:0], IDS, OFFSETS)[0].any() and pool.bad_ids == len(IDS)
    with pytest.raises(CallError, match="offsets must not fall"):
        pool(TABLE, IDS, np.array([0, 3, 2]))


def test_a_lookup_with_two_readers_counts_once(target):
    body = """%rows = sluice.embedding %table[%ids] : ($table, $ids) -> $rows
        %twice = arith.addf %rows, %rows : $rows
        %y = sluice.rms_norm %rows {eps = 1.0e-6} : ($rows) -> $rows"""
    rows = PADDED[PADDED_IDS]
    outputs = {"twice": 2 * rows, "y": Near(reference.rms_norm(rows)[0], f32)}
    check(target, body, {"table": TABLE, "ids": IDS}, outputs, 5, {"rows": rows})


def test_a_collection_and_its_update(tuned):
    tables, offsets = [TABLE, random((4, 36))], np.array([0, 3, 6, 6, 9])
    step = Step("sgd", tables, IDS, offsets, ["mean"])
    body = step.body + collection(["mean"], named("t", tables), step.inputs)
    check(tuned, body, step.inputs, step.outputs | {"y": Near(step.pooled, f32)}, 5)


def test_a_skipped_id_has_no_gradient(tuned):
    body = bag("mean")
    inputs, grad = {"table": TABLE, "ids": IDS, "offsets": OFFSETS}, random((4, 36))
    text = function_text("f", body, inputs, {"y": grad})
    backward = tuned.compile(text, "--bad-ids", "skip", "--grad", "table")["f_backward"]
    expected = np.stack([grad[0], grad[3], 0 * grad[0], grad[3], grad[0]]) / 2
    check_functions([backward], [*inputs.values(), grad], [Near(expected, f32)])
    assert backward.bad_ids == 0
