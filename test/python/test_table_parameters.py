"""By default the tables of a collection are parameters, and train as `nn.EmbeddingBag`s do."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.testing import assert_close

import sluice.torch as st
from cases import IDS, embedding_bag_collection
from feature_batches import CONFIGS, make_batch
from sluice import Error


class Model(nn.Module):
    """The same parameters, looked up by Sluice or by PyTorch."""

    def __init__(self, is_ours):
        super().__init__()
        torch.manual_seed(0)
        self.is_ours = is_ours
        self.bags, self.head = st.EmbeddingBagCollection(CONFIGS), nn.Linear(21, 8)

    def pool(self, ids, offsets):
        if self.is_ours:
            return self.bags(ids, offsets)
        features = [each for each in CONFIGS for _ in each.features]
        tables = [self.bags.embedding_bags[each.name].weight for each in features]
        pooled = embedding_bag_collection(ids, tables, offsets, [x.pooling for x in features])
        return pooled.to(tables[0].dtype)

    def forward(self, seed=0):
        hidden = self.head(self.pool(*make_batch(6, seed)))
        # The output head is tied to a table.
        return (hidden @ self.bags.embedding_bags["users"].weight.T - 1).square().mean()


def with_a_schedule_and_an_average(model):
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    scheduler = torch.optim.lr_scheduler.StepLR(optimizer, 2)
    average = torch.optim.swa_utils.AveragedModel(model)
    for seed in range(4):
        optimizer.zero_grad()
        model(seed).backward()
        optimizer.step()
        scheduler.step()
        average.update_parameters(model)
    return average.module


def with_scaling_accumulation_and_clipping(model):
    optimizer, scaler = torch.optim.SGD(model.parameters(), 0.5), torch.amp.GradScaler("cpu")
    for seed in range(3):
        scaler.scale(model(seed)).backward()
    scaler.unscale_(optimizer)
    nn.utils.clip_grad_norm_(model.parameters(), 0.1)
    scaler.step(optimizer)
    return model


def with_a_frozen_table(model):
    model.bags.embedding_bags["items"].weight.requires_grad_(False)
    model().backward()
    torch.optim.SGD(model.parameters(), 0.5).step()
    return model


def in_bfloat16(model):
    model.bfloat16()().backward()
    torch.optim.SGD(model.parameters(), 0.5).step()
    return model


@pytest.mark.parametrize(
    "train",
    [
        with_a_schedule_and_an_average,
        with_scaling_accumulation_and_clipping,
        with_a_frozen_table,
        in_bfloat16,
    ],
)
def test_training_habits(train):
    ours, theirs = (train(Model(is_ours)).state_dict() for is_ours in (True, False))
    assert_close(ours, theirs, **({"atol": 4e-3, "rtol": 0} if train is in_bfloat16 else {}))
    assert not torch.equal(
        *(x["bags.embedding_bags.flags.weight"].float() for x in (ours, Model(True).state_dict()))
    )


@pytest.mark.parametrize("samples", [0, 6])
@pytest.mark.parametrize("backend", [None, "aot_eager", "sluice"])
def test_sparse_gradients_have_the_used_rows(backend, samples):
    dense, sparse = (
        st.EmbeddingBagCollection(CONFIGS),
        st.EmbeddingBagCollection(CONFIGS, sparse=True),
    )
    sparse.load_state_dict(dense.state_dict())
    sparse.embedding_bags["flags"].sparse = False
    ids, offsets = make_batch(samples, 0)
    for module in (dense, sparse):
        run = torch.compile(module, backend=backend) if backend else module
        run(ids, offsets).square().sum().backward()
    users, _, flags = (each.grad for each in sparse.parameters())
    assert users._indices()[0].tolist() == ids[: offsets[samples]].unique().tolist()
    assert not flags.is_sparse
    assert_close(*([x.grad.to_dense() for x in each.parameters()] for each in (sparse, dense)))


@pytest.mark.parametrize("sparse", [False, True])
def test_a_thousand_tables_have_gradients(sparse):
    configs = [st.TableConfig(f"t{k}", 3, 4 << k % 2) for k in range(1000)]
    module, ids = st.EmbeddingBagCollection(configs, sparse=sparse), torch.arange(1000) % 3
    module(ids, torch.arange(1001)).sum().backward()
    means = torch.stack([each.grad.to_dense().mean(1) for each in module.parameters()])
    assert torch.equal(means, torch.eye(3)[ids])


def test_refusals():
    for call, message in [
        (lambda: st.EmbeddingBagCollection(CONFIGS)(IDS), "expects tensors of ids and offsets"),
        (lambda: st.EmbeddingBagCollection(CONFIGS * 2), "the table 'users' is named twice"),
        (lambda: st.EmbeddingBagCollection(CONFIGS, lr=0.1), "'lr' needs an 'optimizer'"),
        (lambda: st.EmbeddingBagCollection(CONFIGS, "sgd", weight_decay=1), "only rowwise_adagrad"),
        (lambda: st.EmbeddingBagCollection(CONFIGS, "sgd", sparse=True), "no gradient to make"),
        (lambda: st.TableConfig("type", 1, 1), "cannot name a table"),
        (lambda: st.TableConfig("a.b", 1, 1), "without a dot"),
        (lambda: st.ShardedEmbeddingBagCollection(CONFIGS), "init_process_group"),
    ]:
        with pytest.raises(Error, match=message):
            call()
