"""Packed tables and fused optimisers, against PyTorch and FBGEMM."""

import copy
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
from sharded_training import CONFIGS, SUMS, Jagged, make_batch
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
        (lambda: update([table], "adam"), "'optimizer' must be one of"),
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


def tensors_of(module, name):
    return [each for key, each in module.state_dict().items() if key.endswith(name)]


@pytest.mark.parametrize("optimizer", ["sgd", "adagrad"])
def test_the_module_trains_as_pytorch_does(optimizer):
    module = st.EmbeddingBagCollection(CONFIGS, optimizer, 0.5)
    tables = [each.clone().requires_grad_() for each in tensors_of(module, "weight")]
    theirs = (
        torch.optim.SGD(tables, 0.5)
        if optimizer == "sgd"
        else torch.optim.Adagrad(tables, 0.5, eps=1e-8)
    )
    features = [(t, c.pooling) for t, c in zip(tables, CONFIGS, strict=True) for _ in c.features]
    for step in range(3):
        ids, offsets = make_batch(6, step).flat()
        module.lr = theirs.param_groups[0]["lr"] = 0.5 / (1 + step)
        expected = embedding_bag_collection(
            ids, [t for t, _ in features], offsets, [m for _, m in features]
        )
        pooled = module(ids, offsets)
        assert_close(pooled, expected)
        theirs.zero_grad()
        for each in (pooled, expected):
            (each - 1).square().sum().backward()
        theirs.step()
    assert_close(tensors_of(module, "weight"), tables)
    assert sum(each.numel() for each in module.parameters()) == 0


@pytest.mark.parametrize("decay", ["NONE", "L2", "DECOUPLE"])
def test_rowwise_adagrad_agrees_with_fbgemm(python, decay):
    # Its library stays out of the process of the other tests.
    if subprocess.run([sys.executable, "-m", "pip", "-q", "show", "fbgemm-gpu-cpu"]).returncode:
        pytest.skip("FBGEMM is missing")
    python(f"""
        import torch, sluice.torch as st
        import fbgemm_gpu.split_table_batched_embeddings_ops_training as fb
        amount = 0.0 if "{decay}" == "NONE" else 0.125
        place = fb.EmbeddingLocation.HOST, fb.ComputeDevice.CPU
        # On the CPU, it leaves out the decay of a table that has only one feature.
        theirs = fb.SplitTableBatchedEmbeddingBagsCodegen(
            [(9, 8, *place), (5, 4, *place)], optimizer=fb.OptimType.EXACT_ROWWISE_ADAGRAD,
            learning_rate=0.25, weight_decay=amount, weight_decay_mode=fb.WeightDecayMode.{decay},
            feature_table_map=[0, 0, 1, 1], stochastic_rounding=False)
        ours = st.EmbeddingBagCollection(
            [st.TableConfig("a", 9, 8, ["x", "y"]), st.TableConfig("b", 5, 4, ["z", "w"])],
            "rowwise_adagrad", 0.25, weight_decay=amount, decoupled="{decay}" == "DECOUPLE")
        tables = [each.weight for each in ours.embedding_bags.children()]
        for table, own in zip(theirs.split_embedding_weights(), tables):
            table.data.copy_(own)
        for _ in range(3):
            ids, grad, weights = torch.randint(5, (24,)), torch.randn(3, 24), torch.randn(24)
            found = []
            for module in (ours, theirs):
                own = weights.clone().requires_grad_()
                pooled = module(ids, torch.arange(0, 25, 2), own)
                pooled.backward(grad)
                found.append((pooled, own.grad))
            torch.testing.assert_close(*found)
        torch.testing.assert_close(tables, theirs.split_embedding_weights())
    """)


def test_the_state_dict_resumes_training():
    def step(module, seed):
        module(make_batch(4, seed)).sum().backward()

    first, second = (st.EmbeddingBagCollection(CONFIGS, "rowwise_adagrad") for _ in range(2))
    step(first, 0)
    assert list(first.state_dict())[:2] == [
        "embedding_bags.users.weight",
        "embedding_bags.users.state",
    ]
    second.load_state_dict(first.state_dict())
    for module in (first, second):
        step(module, 1)
    assert_close(first.state_dict(), second.state_dict(), rtol=0, atol=0)
    with pytest.raises(RuntimeError, match=r"Unexpected key.*users.state"):
        st.EmbeddingBagCollection(CONFIGS).load_state_dict(first.state_dict())
    with pytest.raises(RuntimeError, match=r"users.state has shape \(23,\) in the checkpoint"):
        st.EmbeddingBagCollection(CONFIGS, "adagrad").load_state_dict(first.state_dict())

    states = tensors_of(first, "state")
    assert_close(tensors_of(first.bfloat16(), "state"), states, rtol=0, atol=0)
    step(first, 2)

    late = st.EmbeddingBagCollection(CONFIGS, "rowwise_adagrad", device="meta")
    with pytest.raises(RuntimeError, match="pass assign=True"):
        late.load_state_dict(first.state_dict())
    late.load_state_dict({k: x.bfloat16() for k, x in first.state_dict().items()}, assign=True)
    step(late, 3)
    assert (
        late.anchor.grad.device.type == "cpu"
        and late.embedding_bags["users"].state.dtype == torch.float32
    )


def test_two_calls_make_one_step_on_the_old_rows():
    once = st.EmbeddingBagCollection(SUMS, "adagrad", 0.5)
    twice, batch, gradients = copy.deepcopy(once), make_batch(5, 0), []
    for module, parts in (
        (once, [batch]),
        (twice, [batch.part(slice(2)), batch.part(slice(2, 5))]),
    ):
        of_ids = torch.linspace(-1, 2, 50).requires_grad_()
        pooled = torch.cat([module(*each.flat(), of_ids[each.values()]) for each in parts])
        (pooled - 1).square().sum().backward()
        gradients.append(of_ids.grad)
    assert_close((gradients[0], once.state_dict()), (gradients[1], twice.state_dict()))


def test_only_a_pass_that_wants_the_tables_steps_them():
    model, batch = torch.nn.ModuleList([st.EmbeddingBagCollection(SUMS)]), make_batch(4, 0)
    before = copy.deepcopy(model.state_dict())
    weights = torch.ones(len(batch.values()), dtype=torch.bfloat16, requires_grad=True)
    assert torch.autograd.grad(model[0](*batch.flat(), weights).sum(), weights)[0].any()
    model.requires_grad_(False)[0](*batch.flat(), weights).sum().backward()
    model.requires_grad_()[0].lr = float("nan")
    with pytest.raises(Error, match="'lr' must be 0 or more"):
        model[0](batch).sum().backward()
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_a_traced_module_reads_its_ids():
    module, (ids, offsets) = st.EmbeddingBagCollection(CONFIGS), make_batch(3, 0).flat()
    with torch.no_grad():
        traced = torch.jit.trace(module, (ids, offsets))
        assert_close(traced(ids // 2, offsets), module(ids // 2, offsets))


def test_the_module_takes_features_in_any_order():
    module, batch = st.EmbeddingBagCollection(CONFIGS), make_batch(3, 0)
    assert torch.equal(module(batch.permute([3, 1, 0, 2])), module(*batch.flat()))
    for call, message in [
        (lambda: module(Jagged({"users": [[1]]})), "lacks the feature 'item'"),
        (lambda: module(IDS), "expects tensors of ids and offsets"),
        (lambda: st.EmbeddingBagCollection(CONFIGS * 2), "the table 'users' is named twice"),
        (lambda: st.EmbeddingBagCollection(CONFIGS, weight_decay=0.1), "only rowwise_adagrad"),
        (lambda: st.TableConfig("type", 1, 1), "cannot name a table"),
        (lambda: st.TableConfig("a.b", 1, 1), "without a dot"),
        (lambda: st.ShardedEmbeddingBagCollection(CONFIGS), "init_process_group"),
    ]:
        with pytest.raises(Error, match=message):
            call()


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
