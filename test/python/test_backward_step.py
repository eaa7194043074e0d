"""A collection that is given an optimiser steps its tables inside the backward pass."""

import copy
import io
import operator
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

import sluice.torch as st
from cases import embedding_bag_collection
from feature_batches import CONFIGS, SUMS, make_batch, tensors_of
from sluice import Error

ONE_ID = torch.tensor([0]), torch.tensor([0, 1])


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
        ids, offsets = make_batch(6, step)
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
        module(*make_batch(4, seed)).sum().backward()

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
    twice, gradients = copy.deepcopy(once), []
    for module, parts in ((once, [slice(5)]), (twice, [slice(2), slice(2, 5)])):
        of_ids = torch.linspace(-1, 2, 50).requires_grad_()
        batches = [make_batch(5, 0, part=each) for each in parts]
        pooled = torch.cat([module(ids, offsets, of_ids[ids]) for ids, offsets in batches])
        (pooled - 1).square().sum().backward()
        gradients.append(of_ids.grad)
    assert_close((gradients[0], once.state_dict()), (gradients[1], twice.state_dict()))


def test_only_a_pass_that_wants_the_tables_steps_them():
    model, batch = torch.nn.ModuleList([st.EmbeddingBagCollection(SUMS, "sgd")]), make_batch(4, 0)
    before = copy.deepcopy(model.state_dict())
    weights = torch.ones(len(batch[0]), dtype=torch.bfloat16, requires_grad=True)
    assert torch.autograd.grad(model[0](*batch, weights).sum(), weights)[0].any()
    model.requires_grad_(False)[0](*batch, weights).sum().backward()
    model.requires_grad_()[0].lr = float("nan")
    with pytest.raises(Error, match="'lr' must be 0 or more"):
        model[0](*batch).sum().backward()
    assert_close(model.state_dict(), before, rtol=0, atol=0)


@pytest.mark.parametrize("optimizer", [None, "sgd"])
def test_a_traced_module_reads_its_ids(optimizer):
    module, (ids, offsets) = st.EmbeddingBagCollection(CONFIGS, optimizer), make_batch(3, 0)
    with torch.no_grad():
        traced = torch.jit.trace(module, (ids, offsets))
        assert_close(traced(ids // 2, offsets), module(ids // 2, offsets))


def test_no_step_is_taken_where_none_is_meant():
    module, batch = st.EmbeddingBagCollection(CONFIGS, "adagrad"), make_batch(4, 0)
    before = copy.deepcopy(module.state_dict())
    torch.autograd.grad(module(*batch).sum(), list(module.parameters()))
    module.embedding_bags.requires_grad_(False)
    module(*batch).sum().backward()
    module.embedding_bags.requires_grad_()
    module.eval()(*batch).sum().backward()
    for spoilt in (torch.inf, torch.nan):
        grad = torch.ones(4, 21)
        grad[3, 20] = spoilt
        module.train()(*batch).backward(grad)
    assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_a_frozen_table_stays_and_the_others_train():
    free = st.EmbeddingBagCollection(CONFIGS, "adagrad")
    frozen, before = copy.deepcopy(free), copy.deepcopy(free.state_dict())
    frozen.embedding_bags["items"].requires_grad_(False)
    for module in (free, frozen):
        module(*make_batch(4, 0)).sum().backward()
    expected = {k: before[k] if "items" in k else x for k, x in free.state_dict().items()}
    assert_close(frozen.state_dict(), expected, rtol=0, atol=0)


def test_misuse_is_refused_before_a_step():
    module, batch = st.EmbeddingBagCollection(CONFIGS, "sgd"), make_batch(4, 0)
    before, scaler = copy.deepcopy(module.state_dict()), torch.amp.GradScaler("cpu")
    with pytest.raises(Error, match="a GradScaler's scale would multiply"):
        (scaler.scale(module(*batch) + 1).mean() / 4).backward()
    assert scaler.scale(torch.ones(1, requires_grad=True) * 2) == 2**17
    with pytest.raises(Error, match="'users' is also used outside its collection"):
        (module(*batch)[:, :8] @ module.embedding_bags["users"].weight.T).sum().backward()
    assert_close(module.state_dict(), before, rtol=0, atol=0)


def test_threads_lose_no_step():
    module = st.EmbeddingBagCollection([st.TableConfig("t", 1, 64)], "sgd", 1.0)
    module.load_state_dict({"embedding_bags.t.weight": torch.zeros(1, 64)})
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: module(*ONE_ID).sum().backward(), range(400)))
    assert (module.embedding_bags["t"].weight == -400).all()


@pytest.mark.filterwarnings("error")
def test_the_rate_follows_a_scheduler_and_is_saved():
    module, resumed = (
        st.EmbeddingBagCollection([st.TableConfig("t", 1, 1)], "sgd", 1.0) for _ in "ab"
    )
    module.load_state_dict({"embedding_bags.t.weight": torch.zeros(1, 1)})
    scheduler = torch.optim.lr_scheduler.ExponentialLR(module.fused_optimizer, 0.5)
    for _ in range(3):
        module(*ONE_ID).sum().backward()
        scheduler.step()
    torch.save(module.state_dict(), file := io.BytesIO())
    resumed.load_state_dict(torch.load(io.BytesIO(file.getvalue())))
    assert (resumed.embedding_bags["t"].weight.item(), resumed.lr) == (-1.75, 0.125)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_half_tables_keep_small_steps_and_resume_exactly(dtype):
    def train(module, steps):
        for _ in range(steps):
            module(*ONE_ID).sum().backward()
        return module.embedding_bags["t"].weight

    configs, ones = [st.TableConfig("t", 1, 1024, dtype=dtype)], torch.ones(1, 1024)
    first, second = (st.EmbeddingBagCollection(configs, "sgd", 2e-4) for _ in range(2))
    nearest = st.EmbeddingBagCollection(configs, "sgd", 2e-4, stochastic_rounding=False)
    for module in (first, nearest):
        module.load_state_dict({"embedding_bags.t.weight": ones})
        train(module, 100)
    second.load_state_dict(first.state_dict())
    assert torch.equal(train(first, 100), train(second, 100))
    assert train(first, 0).float().mean().item() == pytest.approx(0.96, abs=2e-3)
    assert (train(nearest, 0) == 1).all()


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpointed_calls_make_one_step_on_the_old_rows(use_reentrant):
    plain, found = st.EmbeddingBagCollection(CONFIGS, "adagrad", 0.5), []
    again = partial(checkpoint, use_reentrant=use_reentrant)
    for module, run in ((copy.deepcopy(plain), again), (plain, operator.call)):
        y = x = torch.ones(4, 21, requires_grad=True)
        for _ in range(2):
            y = run(lambda x, module=module: x * module(*make_batch(4, 0)) + 1, y)
        y.sum().backward()
        found.append((x.grad, module.state_dict()))
    assert_close(*found)


def test_a_trained_module_exports():
    module, (ids, offsets) = st.EmbeddingBagCollection(CONFIGS, "sgd").eval(), make_batch(3, 0)
    exported = st.export(module, (ids, offsets))
    assert_close(exported(ids // 2, offsets), module(ids // 2, offsets))
