"""`sluice.torch.optim` against PyTorch's optimisers."""

import copy
from functools import partial

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.testing import assert_close

import sluice.torch as st
from feature_batches import CONFIGS, make_batch
from sluice import Error

PAIRS = {
    "sgd": (st.optim.SGD, torch.optim.SGD),
    "adagrad": tuple(
        partial(kind, lr_decay=0.1, initial_accumulator_value=0.5)
        for kind in (st.optim.Adagrad, torch.optim.Adagrad)
    ),
    "adam": (st.optim.Adam, torch.optim.SparseAdam),
}
KINDS = [st.optim.SGD, st.optim.Adagrad, st.optim.RowwiseAdagrad, st.optim.Adam]


def train(table, optimizer, seeds):
    for seed in seeds:
        optimizer.zero_grad()
        ids = torch.randint(40, (3, 9), generator=torch.Generator().manual_seed(seed))
        (table(ids) - 1).square().sum().backward()
        optimizer.step()
    return table.weight


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("kind", [nn.Embedding, st.Embedding])
@pytest.mark.parametrize("name", PAIRS)
def test_steps_are_those_of_pytorch(name, kind, sparse):
    tables, found = [kind(40, 19, sparse=sparse), nn.Embedding(40, 19, sparse=True)], []
    tables[1].load_state_dict(tables[0].state_dict())
    for table, make in zip(tables, PAIRS[name], strict=True):
        optimizer = make(table.parameters(), 0.05)
        scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
        train(table, optimizer, range(3))
        scheduler.step()
        found.append(train(table, optimizer, range(3, 5)))
    assert_close(*found)


def test_rowwise_adagrad_is_the_step_of_the_backward_pass():
    fused = st.EmbeddingBagCollection(CONFIGS, "rowwise_adagrad", 0.5, weight_decay=0.1)
    plain = st.EmbeddingBagCollection(CONFIGS, sparse=True)
    plain.load_state_dict(fused.state_dict(), strict=False)
    optimizer = st.optim.RowwiseAdagrad(plain.parameters(), 0.5, weight_decay=0.1)
    for seed in range(3):
        optimizer.zero_grad()
        for module in (fused, plain):
            (module(*make_batch(5, seed)) - 1).square().sum().backward()
        optimizer.step()
    assert_close(list(plain.parameters()), [x.weight for x in fused.embedding_bags.children()])


@pytest.mark.parametrize("shape", [(), (5,), (0, 3), (4, 3, 2)], ids=str)
@pytest.mark.parametrize("name", ["sgd", "adagrad"])
def test_parameters_of_any_shape_and_layout(name, shape):
    start = (
        torch.randn(shape[::-1]).permute(*reversed(range(len(shape)))) if shape else torch.randn(())
    )
    params = [nn.Parameter(start.clone()) for _ in range(2)]
    for param, make in zip(params, PAIRS[name], strict=True):
        param.grad = start.cos()
        make([param], 0.5).step()
    assert_close(*params)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", KINDS)
def test_training_resumes_with_the_same_bits(kind, dtype):
    table = nn.Embedding(40, 19, sparse=True, dtype=dtype)
    optimizer = kind(table.parameters(), 0.01)
    train(table, optimizer, range(2))
    other = copy.deepcopy(table)
    resumed = kind(other.parameters())
    resumed.load_state_dict(optimizer.state_dict())
    assert torch.equal(train(table, optimizer, range(2, 4)), train(other, resumed, range(2, 4)))


@pytest.mark.parametrize("name", ["adagrad", "adam"])
def test_a_checkpoint_of_pytorch_loads(name):
    table = nn.Embedding(40, 19, sparse=True)
    theirs = PAIRS[name][1](table.parameters(), 0.05)
    train(table, theirs, range(2))
    other = copy.deepcopy(table)
    ours = PAIRS[name][0](other.parameters())
    ours.load_state_dict(copy.deepcopy(theirs.state_dict()))
    assert_close(train(other, ours, [2]), train(table, theirs, [2]))


def test_half_parameters_keep_small_steps():
    param = nn.Parameter(torch.ones(4, 256, dtype=torch.bfloat16))
    param.grad, optimizer = torch.ones_like(param), st.optim.SGD([param], 1e-3)
    for _ in range(200):
        optimizer.step()
    assert param.float().mean().item() == pytest.approx(0.8, abs=5e-3)


def test_refusals():
    params = [nn.Parameter(torch.ones(2, 2))]
    with pytest.raises(Error, match="'lr' must be 0 or more"):
        st.optim.SGD(params, -1)
    with pytest.raises(Error, match="'betas' must be two numbers below 1"):
        st.optim.Adam(params, betas=(0.9, 1))
    with pytest.raises(Error, match="SGD has no 'momentum'"):
        st.optim.SGD([{"params": params, "momentum": 0.9}])
    with pytest.raises(Error, match="Adagrad has no 'maximize'"):
        st.optim.Adagrad(params).load_state_dict(
            torch.optim.Adagrad(params, maximize=True).state_dict()
        )
    with pytest.raises(Error, match=r"it has no 'sum' of shape \(2,\)"):
        st.optim.RowwiseAdagrad(params).load_state_dict(torch.optim.Adagrad(params).state_dict())
