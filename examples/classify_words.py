"""Trains a bag-of-words classifier with hierarchical softmax, in Sluice and in plain PyTorch.

It reads the definitions of WordNet (Princeton University; Debian's `wordnet-base`), and learns of
which broader noun each defines a kind: "a member of the genus Canis ..." is a canine.
"""

import argparse
import re
import sys
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn

import sluice.torch

BUCKETS, WIDTH, BATCH = 2**20, 128, 256
TABLE_RATE, TREE_RATE = 0.05, 0.1
MIN_CLASS_SIZE = 5

Batch = tuple[Tensor, Tensor, Tensor]


def read_definitions(path: Path) -> tuple[list[list[int]], list[int]]:
    """The hashed words and pairs of words of each definition, and its class."""
    examples = []
    for line in path.read_text(encoding="latin-1").splitlines():
        pointers, _, definition = line.partition(" | ")
        if broader := re.search(r" @i? (\d{8}) n ", pointers):
            words = re.findall(r"[a-z]+", definition.lower())
            terms = words + [" ".join(pair) for pair in pairwise(words)]
            examples.append(([zlib.crc32(term.encode()) % BUCKETS for term in terms], broader[1]))
    sizes = Counter(name for _, name in examples)
    classes = {name: k for k, name in enumerate(n for n in sizes if sizes[n] >= MIN_CLASS_SIZE)}
    kept = [(ids, classes[name]) for ids, name in examples if name in classes]
    return [ids for ids, _ in kept], [label for _, label in kept]


def make_batches(texts: list[list[int]], labels: list[int]) -> Iterator[Batch]:
    for numbers in torch.randperm(len(texts)).split(BATCH):
        chosen = numbers.tolist()
        ids = torch.tensor([each for k in chosen for each in texts[k]])
        offsets = torch.tensor([0, *(len(texts[k]) for k in chosen)]).cumsum(0)
        yield ids, offsets, torch.tensor([labels[k] for k in chosen])


class WithSluice(nn.Module):
    """The table takes its step during the backward pass."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        table = sluice.torch.TableConfig("terms", BUCKETS, WIDTH, pooling="mean")
        self.bags = sluice.torch.EmbeddingBagCollection([table], "adagrad", TABLE_RATE)
        self.tree = sluice.torch.HSigmoidLoss(WIDTH, classes, exact_path=True)
        self.optimizer = torch.optim.Adagrad(self.tree.parameters(), TREE_RATE)

    def forward(self, ids: Tensor, offsets: Tensor, labels: Tensor) -> Tensor:
        losses: Tensor = self.tree(self.bags(ids, offsets), labels)
        return losses.mean()


class WithPyTorch(nn.Module):
    """It starts from the same values."""

    def __init__(self, other: WithSluice) -> None:
        super().__init__()
        start = {name: each.clone() for name, each in other.state_dict().items()}
        self.table = nn.Parameter(start["bags.embedding_bags.terms.weight"])
        self.weight, self.bias = (
            nn.Parameter(start["tree.weight"]),
            nn.Parameter(start["tree.bias"]),
        )
        of_table = {"params": [self.table], "lr": TABLE_RATE, "eps": other.bags.eps}
        self.optimizer = torch.optim.Adagrad(
            [of_table, {"params": [self.weight, self.bias]}], TREE_RATE
        )
        # The path from each leaf of a complete binary tree to its root.
        classes = other.tree.num_classes
        steps = torch.arange((2 * classes - 1).bit_length() - 1)
        places = (torch.arange(classes) + classes)[:, None] >> steps
        self.nodes, self.turns = (places // 2 - 1).clamp(min=0), (places % 2).float()
        self.is_on_path = (places > 1).float()

    def forward(self, ids: Tensor, offsets: Tensor, labels: Tensor) -> Tensor:
        x = F.embedding_bag(ids, self.table, offsets, sparse=True, include_last_offset=True)
        nodes = self.nodes[labels]
        logits = F.embedding(nodes, self.weight) @ x[:, :, None] + F.embedding(nodes, self.bias)
        total = F.binary_cross_entropy_with_logits(
            logits[..., 0], self.turns[labels], self.is_on_path[labels], reduction="sum"
        )
        return total / len(labels)


def train(model: WithSluice | WithPyTorch, batches: list[Batch]) -> tuple[float, float]:
    """Gives the mean loss, and the seconds."""
    start, total = time.perf_counter(), 0.0
    for batch in batches:
        model.optimizer.zero_grad()
        loss = model(*batch)
        loss.backward()
        model.optimizer.step()
        total += loss.item()
    return total / len(batches), time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--nouns", type=Path, default=Path("/usr/share/wordnet/data.noun"))
    options = parser.parse_args()
    if not options.nouns.exists():
        sys.exit(f"{options.nouns} is missing; install wordnet-base, or pass --nouns")
    torch.manual_seed(0)
    torch.sparse.check_sparse_tensor_invariants.disable()
    texts, labels = read_definitions(options.nouns)
    print(f"{len(texts)} definitions in {max(labels) + 1} classes\n")
    ours = WithSluice(max(labels) + 1)
    models = ours, WithPyTorch(ours)
    print("| Epoch | Loss, Sluice | Loss, PyTorch | Seconds, Sluice | Seconds, PyTorch |")
    print("| ---: | ---: | ---: | ---: | ---: |")
    for epoch in range(1, options.epochs + 1):
        batches = list(make_batches(texts, labels))
        losses, seconds = zip(*(train(model, batches) for model in models), strict=True)
        cells = [f"{each:.4f}" for each in losses] + [f"{each:.2f}" for each in seconds]
        print(f"| {epoch} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
