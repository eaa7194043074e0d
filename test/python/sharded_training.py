"""What each process of `test_sharding.py` runs, and the batches that it shares with one process."""

import copy
from datetime import timedelta
from itertools import accumulate, chain

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

import sluice
import sluice.torch as st

CONFIGS = [
    st.TableConfig("users", 23, 8),
    st.TableConfig("items", 50, 4, ["item", "history"], "mean"),
    # Fewer rows than processes.
    st.TableConfig("flags", 3, 5),
]
SUMS = [st.TableConfig(c.name, c.num_embeddings, c.embedding_dim, c.features) for c in CONFIGS]
SHARDINGS = {"table": "table", "row": "row", "mixed": {"items": "row", "flags": 1}}


class Jagged:
    """The part of TorchRec's `KeyedJaggedTensor` that the modules use."""

    def __init__(self, bags):
        self.bags = bags

    def keys(self):
        return list(self.bags)

    def permute(self, order):
        return Jagged({self.keys()[k]: self.bags[self.keys()[k]] for k in order})

    def values(self):
        return torch.tensor([*chain(*chain(*self.bags.values()))], dtype=torch.int64)

    def offsets(self):
        return torch.tensor([0, *accumulate(map(len, chain(*self.bags.values())))])

    def weights_or_none(self):
        return None

    def flat(self):
        return self.values(), self.offsets()

    def part(self, samples):
        return Jagged({name: bags[samples] for name, bags in self.bags.items()})


def make_batch(samples, seed, excess=0):
    generator = torch.Generator().manual_seed(seed)

    def bag(height):
        length = torch.randint(5, (), generator=generator)
        return torch.randint(height + excess, (length,), generator=generator).tolist()

    heights = {name: each.num_embeddings for each in CONFIGS for name in each.features}
    return Jagged({name: [bag(height) for _ in range(samples)] for name, height in heights.items()})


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
    assert not sharded.load_state_dict(whole.state_dict(), strict=False).missing_keys
    return whole, sharded


def assert_same_state(sharded, whole, **tolerances):
    for key, value in sharded.state_dict().items():
        value = value.full_tensor() if hasattr(value, "full_tensor") else value
        assert_close(value, whole.state_dict()[key], **tolerances)


def take_step(whole, sharded, seed, excess=0):
    batch, own = make_batch(9, seed, excess), own_samples()
    grad = torch.randn(9, 21, generator=torch.Generator().manual_seed(seed))
    expected, pooled = whole(batch), sharded(batch.part(own))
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
    batch, gradients = make_batch(9, 0), []
    for module, part in ((whole, batch), (sharded, batch.part(own_samples()))):
        # Weights that follow from the ids are the same in any part of the batch.
        of_ids = torch.linspace(-1, 2, 50).requires_grad_()
        module(*part.flat(), of_ids[part.values()]).sum().backward()
        gradients.append(of_ids.grad)
    dist.all_reduce(gradients[1])
    assert_close(*gradients)
    assert_same_state(sharded, whole, rtol=0, atol=0)


def check_bad_ids():
    whole, sharded = make_pair("row")
    ids, offsets = make_batch(2, 1).flat()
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
    sharded(make_batch(9, 0, 9).part(own_samples()))
    count = torch.tensor(sluice.take_bad_id_count())
    dist.all_reduce(count)
    whole(make_batch(9, 0, 9))
    assert count == sluice.take_bad_id_count() > 0


def check_beside_data_parallel(sharding):
    def make_model(kind, **options):
        torch.manual_seed(0)
        return torch.nn.Sequential(kind(CONFIGS, "sgd", 0.5, **options), torch.nn.Linear(21, 1))

    whole = make_model(st.EmbeddingBagCollection)
    sharded = make_model(st.ShardedEmbeddingBagCollection, sharding=sharding)
    sharded.load_state_dict(whole.state_dict(), strict=False)
    parallel = torch.nn.parallel.DistributedDataParallel(sharded)
    batch, size = make_batch(8, 0), dist.get_world_size()
    for _ in range(2):
        whole(batch).square().mean().backward()
        parallel(batch.part(slice(dist.get_rank(), None, size))).square().mean().backward()
    assert_close(sharded[1].weight.grad, whole[1].weight.grad)
    assert_same_state(sharded, whole)


def save_or_load(folder, sharding):
    from torch.distributed import checkpoint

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
    check_bad_ids()
    # The second run cuts each table in another way than the first.
    save_or_load(folder / "one", "row" if size == 2 else SHARDINGS["mixed"])
    save_or_load(folder / "two", "table" if size == 2 else "row")
    dist.destroy_process_group()
