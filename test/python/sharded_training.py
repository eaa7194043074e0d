"""What each process of `test_sharding.py` runs."""

import copy
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import checkpoint
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    set_model_state_dict,
)
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close

import sluice
import sluice.torch as st
from feature_batches import CONFIGS, SUMS, WHOLE, make_batch

SHARDINGS = {"table": "table", "row": "row", "mixed": {"items": "row", "flags": 1}}


def own_samples():
    """Of 9. The shares differ, and with four processes one is empty."""
    cuts = {2: [0, 4, 9], 4: [0, 3, 3, 4, 9]}[dist.get_world_size()]
    return slice(*cuts[dist.get_rank() :][:2])


def make_pair(sharding, configs=CONFIGS, optimizer="rowwise_adagrad", **options):
    """The module of one process, and a sharded one with the same values."""
    torch.manual_seed(0)
    whole = st.EmbeddingBagCollection(configs, optimizer, 0.5, **options)
    sharded = st.ShardedEmbeddingBagCollection(
        configs, optimizer, 0.5, sharding=sharding, average_gradients=False, **options
    )
    sharded.load_state_dict(whole.state_dict())
    return whole, sharded


def assert_same_state(sharded, whole, **tolerances):
    for key, value in sharded.state_dict().items():
        value = value.full_tensor() if hasattr(value, "full_tensor") else value
        assert_close(value, whole.state_dict()[key], **tolerances)


def take_step(whole, sharded, seed, excess=0):
    own = own_samples()
    grad = torch.randn(9, 21, generator=torch.Generator().manual_seed(seed))
    expected = whole(*make_batch(9, seed, excess))
    pooled = sharded(*make_batch(9, seed, excess, own))
    assert_close(pooled, expected[own])
    expected.backward(grad)
    pooled.backward(grad[own])


def check_training(sharding):
    whole, sharded = make_pair(sharding)
    for seed in range(3):
        take_step(whole, sharded, seed)
    assert_same_state(sharded, whole)


def check_weights_and_bits(sharding):
    whole, sharded = make_pair(sharding, SUMS, "adagrad")
    gradients = []
    for module, part in ((whole, slice(None)), (sharded, own_samples())):
        ids, offsets = make_batch(9, 0, part=part)
        # Weights that follow from the ids are the same in any part of the batch.
        of_ids = torch.linspace(-1, 2, 50).requires_grad_()
        module(ids, offsets, of_ids[ids]).sum().backward()
        gradients.append(of_ids.grad)
    dist.all_reduce(gradients[1])
    assert_close(*gradients)
    assert_same_state(sharded, whole, rtol=0, atol=0)


def check_bad_ids():
    whole, sharded = make_pair("row")
    ids, offsets = make_batch(2, 1)
    ids[0] += 99 * (dist.get_rank() == 1)
    with pytest.raises(sluice.Error, match=r"on process 1: ids\[0\] is \d+, but 'users' has 23"):
        sharded(ids, offsets)
    with pytest.raises(sluice.Error, match="on process 0: 'per_sample_weights' must be a tensor"):
        sharded(ids * 0, offsets, [1.0] if dist.get_rank() == 0 else None)
    take_step(whole, copy.deepcopy(sharded), 0)

    whole, sharded = make_pair(SHARDINGS["mixed"], bad_ids="skip")
    take_step(whole, sharded, 0, excess=9)
    assert_same_state(sharded, whole)
    sluice.take_bad_id_count()
    sharded(*make_batch(9, 0, 9, own_samples()))
    count = torch.tensor(sluice.take_bad_id_count())
    dist.all_reduce(count)
    whole(*make_batch(9, 0, 9))
    assert count == sluice.take_bad_id_count() > 0


class Model(torch.nn.Module):
    def __init__(self, seed, *step, **options):
        super().__init__()
        torch.manual_seed(seed)
        kind = (
            st.ShardedEmbeddingBagCollection if "sharding" in options else st.EmbeddingBagCollection
        )
        self.head, self.bags = torch.nn.Linear(21, 1), kind(CONFIGS, *step, **options)

    def forward(self, part=WHOLE):
        return self.head(self.bags(*make_batch(8, 0, part=part))).square().mean()


def equal_share():
    return slice(dist.get_rank(), None, dist.get_world_size())


def check_beside_data_parallel(sharding):
    whole, sharded = Model(0, "sgd", 0.5), Model(0, "sgd", 0.5, sharding=sharding)
    sharded.load_state_dict(whole.state_dict())
    parallel = DistributedDataParallel(sharded)
    for _ in range(2):
        whole().backward()
        parallel(equal_share()).backward()
    assert_close(sharded.head.weight.grad, whole.head.weight.grad)
    assert_same_state(sharded, whole)


def check_replicas():
    for sparse in (False, True):
        whole, replica = Model(0, sparse=sparse), Model(dist.get_rank(), sparse=sparse)
        whole().backward()
        parallel = DistributedDataParallel(replica)
        parallel(equal_share()).backward()
        assert_close(*([x.grad.to_dense() for x in each.parameters()] for each in (replica, whole)))

    parallel = DistributedDataParallel(Model(0, "sgd"))
    with pytest.raises(sluice.Error, match="would drift apart"):
        parallel(equal_share())
    assert_close(parallel.eval()(), whole())


def check_a_gradient_that_is_not_finite(sharding):
    whole, sharded = make_pair(sharding)
    pooled = sharded(*make_batch(9, 0, part=own_samples()))
    grad = torch.ones_like(pooled)
    if dist.get_rank() == 0:
        grad[0, 0] = torch.inf
    pooled.backward(grad)
    assert_same_state(sharded, whole, rtol=0, atol=0)


def check_no_optimizer():
    sharded = st.ShardedEmbeddingBagCollection(CONFIGS, sharding="row")
    with pytest.raises(sluice.Error, match="To train them, name an 'optimizer'"):
        sharded(*make_batch(2, 0)).sum().backward()


def check_full_checkpoints(*step, **options):
    """A full checkpoint has all tensors, and loads from every process or from the first alone."""
    whole = Model(1, *step)
    whole().backward()
    for wrap in (lambda x: x, lambda x: torch.compile(DistributedDataParallel(x), backend="eager")):
        for broadcast in (False, True):
            wrapped = wrap(Model(2, *step, **options))
            given = {} if broadcast and dist.get_rank() else copy.deepcopy(whole.state_dict())
            full = StateDictOptions(full_state_dict=True, broadcast_from_rank0=broadcast)
            set_model_state_dict(wrapped, given, options=full)
            gathered = get_model_state_dict(wrapped, options=StateDictOptions(full_state_dict=True))
            assert_close(gathered, whole.state_dict(), rtol=0, atol=0)

        other = Model(3, *step, **options)
        set_model_state_dict(wrap(other), get_model_state_dict(wrapped))
        assert_same_state(other, whole, rtol=0, atol=0)


def save_or_load(folder, sharding):
    whole, sharded = make_pair(sharding)
    take_step(whole, sharded, 0)
    if not (folder / ".metadata").exists():
        checkpoint.save(sharded.state_dict(), checkpoint_id=folder)
        return
    loaded = st.ShardedEmbeddingBagCollection(
        CONFIGS, "rowwise_adagrad", 0.5, sharding=sharding, average_gradients=False
    )
    state = loaded.state_dict()
    checkpoint.load(state, checkpoint_id=folder)
    loaded.load_state_dict(state)
    take_step(whole, loaded, 1)
    assert_same_state(loaded, whole)


def main(rank, size, folder):
    torch.set_num_threads(1)
    store = dist.FileStore(str(folder / f"store-{size}"), size)
    dist.init_process_group(
        "gloo", store=store, rank=rank, world_size=size, timeout=timedelta(seconds=120)
    )
    for sharding in SHARDINGS.values():
        check_training(sharding)
        check_weights_and_bits(sharding)
        check_beside_data_parallel(sharding)
        check_a_gradient_that_is_not_finite(sharding)
        check_full_checkpoints("adagrad", sharding=sharding)
    check_full_checkpoints("adagrad")
    check_full_checkpoints()
    check_replicas()
    check_no_optimizer()
    check_bad_ids()
    # The second run cuts each table in another way than the first.
    save_or_load(folder / "one", "row" if size == 2 else SHARDINGS["mixed"])
    save_or_load(folder / "two", "table" if size == 2 else "row")
    dist.destroy_process_group()
