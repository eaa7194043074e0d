"""Whole models as their users write them, each with batches of inputs."""

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from recommender_jobs import CAPPED_HEIGHTS, DLRM_LENGTHS

ENCODER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
Inputs = tuple[Tensor, ...]


@dataclass
class Job:
    module: nn.Module
    draw: Callable[[], Inputs]
    turns: int = 4
    """How many batches take turns. With tables, enough that their rows leave the second cache."""
    hub_name: str | None = None
    """For a peer that converts the model itself."""
    padding: str | None = None
    """The name of the last input, if that is a mask with padding."""
    is_int8: bool = False
    input_sets: list[Inputs] = field(init=False)

    def __post_init__(self) -> None:
        self.module.eval().requires_grad_(False)
        self.input_sets = [self.draw() for _ in range(self.turns)]


def layers(*widths: int, is_last_linear: bool = False) -> nn.Sequential:
    parts = [x for pair in pairwise(widths) for x in (nn.Linear(*pair), nn.ReLU())]
    return nn.Sequential(*parts[: -1 if is_last_linear else None])


class Bag(nn.EmbeddingBag):
    def __init__(self, height: int, width: int, mode: str = "sum") -> None:
        super().__init__(height, width, mode=mode)
        nn.init.normal_(self.weight, std=0.1)

    def forward(self, ids: Tensor) -> Tensor:
        # ONNX's form of a bag is a loop, which its runtimes are slow at.
        if torch.onnx.is_in_onnx_export():
            rows = F.embedding(ids, self.weight)
            return rows.sum(1) if self.mode == "sum" else rows.mean(1)
        return super().forward(ids)


class Ranker(nn.Module):
    """The DLRM paper's model for Criteo Kaggle."""

    def __init__(self, height: int = 100_000) -> None:
        super().__init__()
        self.bottom, self.top = (
            layers(13, 512, 256, 64, 16),
            layers(367, 512, 256, 1, is_last_linear=True),
        )
        self.bags = nn.ModuleList(Bag(height, 16) for _ in range(26))
        self.register_buffer("pairs", torch.tril_indices(27, 27, -1), persistent=False)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        own = self.bottom(dense)
        vectors = torch.stack([own, *(bag(ids[k]) for k, bag in enumerate(self.bags))], 1)
        dots = torch.bmm(vectors, vectors.transpose(1, 2))[:, self.pairs[0], self.pairs[1]]
        return self.top(torch.cat([own, dots], 1)).sigmoid()


class CrossRanker(nn.Module):
    """MLPerf's DLRM-DCNv2, with at most 100000 rows in a table."""

    def __init__(self) -> None:
        super().__init__()
        width = 128 * (len(CAPPED_HEIGHTS) + 1)
        self.bottom = layers(13, 512, 256, 128)
        self.bags = nn.ModuleList(Bag(height, 128) for height in CAPPED_HEIGHTS)
        crosses = ((nn.Linear(width, 512, bias=False), nn.Linear(512, width)) for _ in range(3))
        self.crosses = nn.ModuleList(nn.Sequential(*each) for each in crosses)
        self.top = layers(width, 1024, 1024, 512, 256, 1, is_last_linear=True)

    def forward(self, dense: Tensor, ids: Tensor) -> Tensor:
        pooled = (bag(own) for bag, own in zip(self.bags, ids.split(DLRM_LENGTHS, 1), strict=True))
        x = first = torch.cat([self.bottom(dense), *pooled], 1)
        for cross in self.crosses:
            x = first * cross(x) + x
        return self.top(x).sigmoid()


class Candidates(nn.Module):
    """One user against many items. The user's features are repeated, as they were in training."""

    def __init__(self) -> None:
        super().__init__()
        self.history, self.items, self.tags = (
            Bag(100_000, 64, "mean"),
            nn.Embedding(100_000, 64),
            Bag(10_000, 32),
        )
        self.user, self.top = layers(96, 512, 256), layers(352, 512, 256, 1, is_last_linear=True)

    def forward(self, profile: Tensor, history: Tensor, items: Tensor, tags: Tensor) -> Tensor:
        count = items.shape[0]
        user = torch.cat([profile.expand(count, -1), self.history(history.expand(count, -1))], 1)
        return self.top(torch.cat([self.user(user), self.items(items), self.tags(tags)], 1))


class Transformer(nn.Module):
    def __init__(self, name: str, kind: str, result: str) -> None:
        import transformers

        transformers.logging.disable_progress_bar()
        super().__init__()
        self.model, self.result = getattr(transformers, kind).from_pretrained(name), result

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Any:
        return self.model(input_ids=input_ids, attention_mask=attention_mask)[self.result]


def tokens(count: int, length: int) -> Inputs:
    return torch.randint(1000, 30000, (count, length)), torch.ones(count, length, dtype=torch.int64)


def draw_lengths(count: int, mean: int, longest: int) -> Tensor:
    """Log-normal, as those of sentences and of histories are, with at least one of the longest."""
    spread = math.log(longest / mean) / 2
    lengths = (mean * (spread * torch.randn(count) - spread**2 / 2).exp()).round().clamp(1, longest)
    lengths[0] = longest
    return lengths.long()


def offsets_of(lengths: Tensor) -> Tensor:
    return F.pad(lengths.cumsum(0), (1, 0))


def mixed_tokens() -> Inputs:
    """32 sentences with 577 tokens in all, the longest of which has 41."""
    while (lengths := draw_lengths(32, 18, 41)).sum() != 577:
        pass
    mask = (torch.arange(41) < lengths[:, None]).long()
    return tokens(32, 41)[0] * mask, mask


def cross_ids(samples: int) -> Tensor:
    sizes = zip(CAPPED_HEIGHTS, DLRM_LENGTHS, strict=True)
    return torch.cat([torch.randint(height, (samples, count)) for height, count in sizes], 1)


# The rows of one model follow each other, and share it.
_last_module = functools.lru_cache(1)(lambda kind, *args: kind(*args))


def ranker(samples: int) -> Job:
    def draw() -> Inputs:
        return torch.randn(samples, 13), torch.randint(100_000, (26, samples, 4))

    return Job(_last_module(Ranker), draw, max(4096 // samples, 4))


def cross_ranker(samples: int) -> Job:
    return Job(
        _last_module(CrossRanker), lambda: (torch.randn(samples, 13), cross_ids(samples)), 16
    )


def candidates() -> Job:
    def draw() -> Inputs:
        user = torch.randn(1, 32), torch.randint(100_000, (1, 50))
        return *user, torch.randint(100_000, (256,)), torch.randint(10_000, (256, 4))

    return Job(Candidates(), draw, 64)


def encoder(length: int | None, is_int8: bool = False) -> Job:
    """Without a `length`, it takes the mixed batch."""
    module = _last_module(Transformer, ENCODER, "AutoModel", "last_hidden_state")
    if length is None:
        return Job(module, mixed_tokens, 4, ENCODER, "attention_mask", is_int8)
    return Job(module, partial(tokens, 1, length), hub_name=ENCODER, is_int8=is_int8)


def reranker() -> Job:
    return Job(
        Transformer(RERANKER, "AutoModelForSequenceClassification", "logits"),
        partial(tokens, 8, 64),
    )


def classifier() -> Job:
    module = nn.Sequential(Bag(30522, 256, "mean"), nn.LayerNorm(256), nn.Linear(256, 16))
    return Job(module, lambda: tokens(32, 24)[:1], 64)


def product(rows: int, shape: Sequence[int] = (768, 768)) -> Job:
    return Job(nn.Linear(*shape, bias=False), lambda: (torch.randn(rows, shape[0]),), 1)


JOBS: dict[str, Callable[[], Job]] = {
    **{f"ranker-{samples}": partial(ranker, samples) for samples in (1, 16, 256)},
    **{f"encoder-{length}": partial(encoder, length) for length in (16, 128)},
    "encoder-mixed": partial(encoder, None),
    **{f"int8-{length or 'mixed'}": partial(encoder, length, True) for length in (16, 128, None)},
    "dcn-64": partial(cross_ranker, 64),
    "candidates": candidates,
    "reranker": reranker,
    "classifier": classifier,
    **{f"product-{rows}": partial(product, rows) for rows in (1, 16, 128, 2048)},
}
