"""The tables that the tests of collections share, and batches for them."""

from itertools import accumulate, chain

import torch

import sluice.torch as st

CONFIGS = [
    st.TableConfig("users", 23, 8),
    st.TableConfig("items", 50, 4, ["item", "history"], "mean"),
    # Fewer rows than processes.
    st.TableConfig("flags", 3, 5),
]
SUMS = [st.TableConfig(c.name, c.num_embeddings, c.embedding_dim, c.features) for c in CONFIGS]
WHOLE = slice(None)


def make_bags(samples, seed, excess=0, configs=CONFIGS):
    """For each feature, a list of ids for each sample."""
    generator = torch.Generator().manual_seed(seed)

    def bag(height):
        length = torch.randint(5, (), generator=generator)
        return torch.randint(height + excess, (length,), generator=generator).tolist()

    heights = [each.num_embeddings for each in configs for _ in each.features]
    return [[bag(height) for _ in range(samples)] for height in heights]


def make_batch(samples, seed, excess=0, part=WHOLE, configs=CONFIGS):
    """The ids and offsets of a part of the samples."""
    bags = [bag for feature in make_bags(samples, seed, excess, configs) for bag in feature[part]]
    ids = torch.tensor([*chain(*bags)], dtype=torch.int64)
    return ids, torch.tensor([0, *accumulate(map(len, bags))])


def tensors_of(module, name):
    return [each for key, each in module.state_dict().items() if key.endswith(name)]
