"""Small models of the kinds that people export."""

import pytest
import torch
from torch import nn


class Of(nn.Module):
    """A function of some layers and of the inputs."""

    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, *inputs):
        return self.function(*self.layers, *inputs)


class Ranker(nn.Module):
    """DLRM: dense features and bags, the products of all their pairs, and layers on top."""

    def __init__(self):
        super().__init__()
        self.bottom = nn.Sequential(
            nn.Linear(5, 16), nn.BatchNorm1d(16), nn.ReLU(), nn.Linear(16, 8)
        )
        self.bags = nn.ModuleList(nn.EmbeddingBag(20, 8, mode="sum") for _ in range(3))
        self.top = nn.Sequential(nn.Linear(14, 16), nn.ReLU(), nn.Linear(16, 1))
        self.register_buffer("pairs", torch.triu_indices(4, 4, 1))

    def forward(self, dense, ids):
        own = self.bottom(dense)
        vectors = torch.stack([own, *(bag(ids[:, k]) for k, bag in enumerate(self.bags))], 1)
        dots = torch.bmm(vectors, vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([own, dots], 1)).squeeze(1).sigmoid()


class Encoder(nn.Module):
    """With the masked mean and the norm of a sentence embedding."""

    def __init__(self, family, attention):
        super().__init__()
        transformers = pytest.importorskip("transformers")
        sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
        config = transformers.AutoConfig.for_model(
            family, vocab_size=50, intermediate_size=48, **sizes
        )
        self.model = transformers.AutoModel.from_config(config, attn_implementation=attention)

    def forward(self, ids, mask):
        states = self.model(input_ids=ids, attention_mask=mask).last_hidden_state
        mean = (states * mask[..., None]).sum(1) / mask.sum(1, keepdim=True).clamp(min=1)
        return nn.functional.normalize(mean + states[:, 0])


def sentences(count, length):
    mask = torch.arange(length) < torch.arange(length, length - count, -1).clamp(min=1)[:, None]
    return torch.randint(3, 50, (count, length)), mask.long()


OTHERS = [("bert", "eager"), ("roberta", "sdpa"), ("distilbert", "sdpa"), ("mpnet", "eager")]
OTHERS += [("albert", "sdpa"), ("electra", "sdpa"), ("xlm-roberta", "eager")]
FAMILIES = [("bert", "sdpa"), *(pytest.param(*x, marks=pytest.mark.full) for x in OTHERS)]
