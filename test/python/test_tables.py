"""The functions for packed tables and for updates in place."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close

import sluice
import sluice.torch as st
from cases import BOUNDS, IDS, embedding_bag_collection, real
from sluice import Error

ROOT = Path(__file__).parents[2]
both_widths = pytest.mark.parametrize(("bits", "name"), [(8, "byte"), (4, "4bit")])


@both_widths
def test_packing_gives_the_bytes_of_pytorch(bits, name):
    table = (real(3000, 24) * torch.logspace(-9, 3, 3000)[:, None] + real(3000, 1)).float()
    packed = getattr(torch.ops.quantized, f"embedding_bag_{name}_prepack")(table)
    assert torch.equal(sluice.quantize(table, bits), packed)
    unpacked = getattr(torch.ops.quantized, f"embedding_bag_{name}_unpack")(packed)
    assert_close(sluice.dequantize(packed, bits), unpacked)
    assert_close(sluice.embedding(IDS, packed, bits=bits), unpacked[IDS])
    weights = real(6).float()
    theirs = getattr(torch.ops.quantized, f"embedding_bag_{name}_rowwise_offsets")
    assert_close(
        sluice.embedding_bag(
            IDS, packed, BOUNDS, mode="sum", per_sample_weights=weights, bits=bits
        ),
        theirs(packed, IDS, BOUNDS, per_sample_weights=weights),
    )


def test_packed_tables_through_autograd_and_the_compiler():
    tables = [
        st.quantize(real(7, 6).requires_grad_(), 4),
        real(6, 3).half(),
        sluice.quantize(real(6, 5), 8),
    ]
    plain = [sluice.dequantize(tables[0], 4), tables[1].float(), sluice.dequantize(tables[2], 8)]
    offsets, weights = torch.tensor([0, 1, 4, 6]), real(6).float().requires_grad_()

    def ours(weights):
        pooled = st.embedding_bag_collection(
            IDS, tables, offsets, ["sum"] * 3, weights, bits=[4, 0, 8]
        )
        bags = st.embedding_bag(IDS, tables[0], offsets, mode="max", bits=4)
        return pooled.square().sum() + bags.sum() + st.dequantize(tables[2], 8).sum()

    expected = embedding_bag_collection(IDS, plain, offsets, "sum", weights).square().sum()
    expected += torch.nn.functional.embedding_bag(IDS, plain[0], offsets, mode="max").sum()
    expected += plain[2].sum()
    (gradient,) = torch.autograd.grad(expected, weights)
    compiled = [torch.compile(ours, backend=b, fullgraph=True) for b in ("aot_eager", st.backend)]
    for function in (ours, *compiled):
        total = function(weights)
        assert_close((total, *torch.autograd.grad(total, weights)), (expected, gradient))


def test_update_tables_in_numpy_needs_no_new_compile(compiles):
    table = np.ones((4, 3), np.float32)
    for count, rate in ((1, 0.5), (3, 0.25)):
        ids, offsets, grad = np.full(count, 2), np.array([0, count]), np.ones((1, 3), np.float32)
        assert sluice.update_tables(ids, [table], offsets, grad, rate) is None
    assert table[:, 0].tolist() == [1, 1, -0.25, 1] and len(compiles) == 1


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_update_tables_keeps_small_steps_by_default(compiles, dtype):
    def train(**settings):
        tables = [torch.ones(4, 256, dtype=each) for each in (torch.float32, dtype, dtype)]
        ids, offsets, grad = torch.zeros(3).long(), torch.arange(4), torch.full((1, 768), 0.01)
        for _ in range(1000):
            sluice.update_tables(ids, tables, offsets, grad, 0.01, **settings)
        return [each[0].float() for each in tables]

    rows = train()
    assert [each.mean().item() for each in rows] == pytest.approx([0.9] * 3, abs=0.01)
    assert not torch.equal(rows[1], rows[2]) and len(compiles) == 1
    assert train(seeds=None)[1].tolist() == [1] * 256


def test_refusals():
    table, ids, offsets = np.ones((4, 6), np.float32), np.array([1]), np.array([0, 1])
    grad, frozen = table[:1].copy(), table.copy()
    frozen.flags.writeable = False

    def update(tables, *args, **kwargs):
        sluice.update_tables(ids, tables, offsets, grad, 0.1, *args, **kwargs)

    for call, message in [
        (lambda: update([frozen]), "'tables0' is updated in place, so it must be writable"),
        (lambda: update([np.asfortranarray(table)]), "must have contiguous, aligned rows"),
        (lambda: update(table), "'tables' must be a list of tensors"),
        (lambda: update([]), "expects a table"),
        (lambda: update([table], "lamb"), "'optimizer' must be one of"),
        (lambda: update([table], "adam"), "expects a float rate and two betas for adam"),
        (lambda: update([table], seeds=np.arange(2)), "has 2 entries, but there are 1 tables"),
        (lambda: update([table], "adagrad"), "expects 1 states for adagrad"),
        (lambda: update([table], "adagrad", [table]), "'tables0' overlaps 'states0'"),
        (lambda: update([table], feature_tables=[1]), r"feature_tables in \[0, 1\)"),
        (lambda: update([table], mode="max"), "'mode' must be one of sum, mean"),
        (lambda: update([table], bad_ids="clip"), "'bad_ids' must be one of"),
        (lambda: sluice.quantize(table, 2), "'bits' must be 8 or 4"),
        (lambda: sluice.quantize(table * np.inf), "row 0 of 'weight' has a value that is not"),
        (lambda: sluice.embedding_bag(ids, table, offsets, bits=8), "must be uint8"),
        (
            lambda: sluice.embedding_bag_collection(ids, [table.view("u1")], offsets),
            "'bits' must say",
        ),
    ]:
        with pytest.raises(Error, match=message):
            call()
    assert (table == 1).all()


def test_a_graph_that_updates_and_skips():
    step = sluice.compile(ROOT / "examples/train_step.mlir", bad_ids="skip").forward
    assert [each.is_inout for each in step.inputs] == [True] * 4 + [False] * 4 and not step.outputs
    updated = [torch.ones(3, 64), torch.ones(2, 128), torch.zeros(3), torch.zeros(2)]
    step(*updated, torch.tensor([2, 9]), torch.arange(3), torch.ones(1, 192), 0.5)
    assert updated[0][:, 0].tolist() == [1, 1, 0.5] and updated[0]._version == 1

    sluice.take_bad_id_count()
    pooled = sluice.embedding_bag_collection(IDS, updated[:1], BOUNDS, bad_ids="skip")
    assert pooled[:, 0].tolist() == [1, 0, 1, 1]
    assert (sluice.take_bad_id_count(), sluice.take_bad_id_count()) == (3, 0)


@pytest.mark.full
def test_the_classifier_learns_as_it_does_in_pytorch():
    command = [sys.executable, ROOT / "examples/classify_words.py", "--epochs=2"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "is missing" in done.stderr:
        pytest.skip("WordNet is missing; ./dev test --full installs it")
    first, second = (
        [float(x) for x in row.split("|")[2:4]] for row in done.stdout.splitlines()[-2:]
    )
    assert second[0] < 0.7 * first[0] and second[0] == pytest.approx(second[1], rel=1e-2)
