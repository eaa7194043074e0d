"""Serves an encoder from many threads, with bad requests among the good ones, and prints its memory
as time goes on. Then runs models of ten times the usual size."""

import argparse
import resource
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

import sluice
import sluice.torch
from model_jobs import Ranker

WORDS, WIDTH = 1000, 128


class Encoder(nn.Module):
    def __init__(self, layers: int) -> None:
        super().__init__()
        self.words = nn.Embedding(WORDS, WIDTH)
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, batch_first=True) for _ in range(layers)
        )

    def forward(self, ids: Tensor, mask: Tensor) -> Tensor:
        x = self.words(ids)
        for layer in self.layers:
            x = layer(x, src_key_padding_mask=mask == 0)
        return x


def sentences(batch: int, tokens: int) -> tuple[Tensor, Tensor]:
    return torch.randint(WORDS, (batch, tokens)), torch.ones(batch, tokens, dtype=torch.int64)


def export_encoder(layers: int) -> Any:
    return sluice.torch.export(Encoder(layers).eval(), sentences(2, 8), padding="mask")


def resident_megabytes() -> float:
    return int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6


def serve(seconds: float, threads: int, pause: float) -> None:
    model, is_over = export_encoder(2), threading.Event()
    requests = [sentences(1 + number % 7, 1 + number * 5 % 64) for number in range(32)]
    answers = [model(*each) for each in requests]

    def ask(first: int) -> int:
        number = first
        while not is_over.wait(pause):
            number += 1
            ids, mask = requests[number % len(requests)]
            assert torch.equal(model(ids, mask), answers[number % len(requests)])
            try:
                model(*[(ids + WORDS, mask), (ids, mask * 2), (ids.float(), mask)][number % 3])
            except sluice.Error:
                continue
            raise AssertionError("a bad request was answered")
        return number - first

    with ThreadPoolExecutor(threads) as pool:
        counts = pool.map(ask, range(threads))
        for tenth in range(1, 11):
            time.sleep(seconds / 10)
            print(f"after {seconds * tenth / 10:.0f} s: {resident_megabytes():.1f} MB", flush=True)
        is_over.set()
        print(f"{sum(counts)} good requests, and as many bad ones")


def with_tables(count: int) -> Callable[[], object]:
    tables = [torch.randn(1000, 16) for _ in range(count)]
    ids, offsets = torch.randint(1000, (count * 1024,)), torch.arange(count * 256 + 1) * 4
    return lambda: sluice.embedding_bag_collection(ids, tables, offsets, "sum")


def with_layers(count: int) -> Callable[[], object]:
    model, inputs = export_encoder(count), sentences(8, 64)
    return lambda: model(*inputs)


def with_tokens(count: int) -> Callable[[], object]:
    model, inputs = export_encoder(2), sentences(1, count)
    return lambda: model(*inputs)


def with_samples(count: int) -> Callable[[], object]:
    def draw(batch: int) -> tuple[Tensor, Tensor]:
        return torch.randn(batch, 13), torch.randint(1000, (26, batch, 1))

    model, inputs = sluice.torch.export(Ranker(1000).eval(), draw(4)), draw(count)
    return lambda: model(*inputs)


def scale() -> None:
    """The times are those of one thread's processor, so that other programs do not count."""
    sluice.set_num_threads(1)
    print("| Size | First call, with the compile, s | A call, ms | Memory that it adds, MB |")
    print("| --- | ---: | ---: | ---: |")
    for name, make, sizes in (
        ("layers", with_layers, (3, 24)),
        ("tables", with_tables, (100, 1000)),
        ("tokens", with_tokens, (410, 4096)),
        ("samples", with_samples, (2000, 20000)),
    ):
        for size in sizes:
            before, start = resident_megabytes(), time.perf_counter()
            call = make(size)
            call()
            first, start = time.perf_counter() - start, time.thread_time()
            call()
            later, added = 1e3 * (time.thread_time() - start), resident_megabytes() - before
            print(f"| {size} {name} | {first:.1f} | {later:.1f} | {added:.0f} |", flush=True)
            del call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--threads", type=int, default=16)
    parser.add_argument(
        "--pause", type=float, default=0, help="seconds between a thread's requests"
    )
    options = parser.parse_args()
    serve(options.seconds, options.threads, options.pause)
    scale()


if __name__ == "__main__":
    main()
