"""Embeds thousands of real sentences with all-MiniLM-L6-v2, in f32 and in int8, beside the peers.

The text is the definitions and examples of WordNet 3.0, from Princeton University, in random order.
"""

import argparse
import logging
import random
import tempfile
import time
import warnings
from collections import defaultdict
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
import transformers

from machine import cpu_name, restart_with_peer_settings
from model_jobs import ENCODER, Inputs, Job, encoder
from model_peers import PEERS, with_sluice
from turns import wait_for_free_cores

WORDNET, BATCH = Path("/usr/share/wordnet"), 32
# The contenders take turns after this many batches, so that a noisy machine treats them alike.
TURN_BATCHES = 4


def read_sentences(count: int) -> list[str]:
    lines = (line for path in sorted(WORDNET.glob("data.*")) for line in path.open())
    glosses = (line.partition("| ")[2] for line in lines)
    parts = [part.strip(' "\n') for gloss in glosses for part in gloss.split('; "')]
    return random.Random(0).sample([each for each in parts if each.count(" ") >= 4], count)


def tokenize(sentences: list[str]) -> list[Inputs]:
    tokenizer = transformers.AutoTokenizer.from_pretrained(ENCODER)
    batches = (
        tokenizer(sentences[first : first + BATCH], padding=True, return_tensors="pt")
        for first in range(0, len(sentences), BATCH)
    )
    return [(each["input_ids"], each["attention_mask"]) for each in batches]


def embed_in_turns(
    calls: dict[str, tuple[Callable[..., Any], list[Sequence[Any]]]], batches: list[Inputs]
) -> tuple[dict[str, float], dict[str, torch.Tensor]]:
    """Each contender's seconds, and its sum of each sentence's tokens, which is not timed."""
    seconds, sums = defaultdict[str, float](float), defaultdict[str, list[torch.Tensor]](list)
    for first in range(0, len(batches), TURN_BATCHES):
        for who, (call, inputs) in calls.items():
            wait_for_free_cores()
            if first == 0:
                call(*inputs[0])
            for number in range(first, min(first + TURN_BATCHES, len(batches))):
                start = time.perf_counter()
                hidden = call(*inputs[number])
                seconds[who] += time.perf_counter() - start
                is_real = batches[number][1][..., None] == 1
                sums[who].append(torch.from_numpy(np.array(hidden)).where(is_real, 0).sum(1))
    return seconds, {who: torch.cat(each) for who, each in sums.items()}


def race(job: Job, folder: Path, options: argparse.Namespace, exact: dict[str, Any]) -> None:
    makers = {"sluice": with_sluice} | {who: PEERS[who] for who in options.peers}
    contenders = {who: made for who, make in makers.items() if (made := make(job, folder))}
    for threads in options.threads:
        torch.set_num_threads(threads)
        calls = {
            who: (start(threads), list(map(convert, job.input_sets)))
            for who, (start, convert) in contenders.items()
        }
        seconds, sums = embed_in_turns(calls, job.input_sets)
        reference = exact.setdefault("sums", sums["sluice"])
        for who, own in seconds.items():
            cosines = torch.cosine_similarity(sums[who].double(), reference.double())
            cells = [who, "int8" if job.is_int8 else "f32", threads, f"{len(cosines) / own:.0f}"]
            cells += [
                f"{own / seconds['sluice']:.2f}",
                f"{cosines.min():.4f}",
                f"{cosines.mean():.4f}",
            ]
            print(f"| {' | '.join(map(str, cells))} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=3000)
    parser.add_argument("--threads", type=int, nargs="+", default=[2])
    peers = ["ort", "openvino", "ct2"]
    parser.add_argument("--peers", nargs="*", choices=[*peers, "eager"], default=peers)
    options = parser.parse_args()
    restart_with_peer_settings()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    batches = tokenize(read_sentences(options.count))
    masks = torch.cat([mask.flatten() for _, mask in batches])
    print(
        f"{cpu_name()}; {options.count} sentences of {masks.sum() / options.count:.1f} tokens,",
        end=" ",
    )
    print(f"in batches of {BATCH} that are {1 - masks.float().mean():.0%} padding\n")
    print(
        "| Runtime | Weights | Threads | Sentences a second | Sluice's gain |"
        " Worst cosine | Mean cosine |"
    )
    print("| --- | --- |" + " ---: |" * 5)
    exact: dict[str, Any] = {}
    for is_int8 in (False, True):
        job = encoder(None, is_int8)
        job.input_sets = batches
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            race(job, Path(folder), options, exact)


if __name__ == "__main__":
    main()
