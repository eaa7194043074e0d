"""Races attention and the jagged ops against PyTorch and FBGEMM. See docs/performance.md."""

import argparse
import logging
import warnings
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any

import fbgemm_gpu  # noqa: F401
import torch
import torch.nn.functional as F
from torch import Tensor

import sluice.torch
from contenders import check, repeat
from machine import cpu_name, restart_with_peer_settings
from model_jobs import draw_lengths, offsets_of
from turns import take_turns

Calls = dict[str, Callable[[], Tensor]]
"""By contender. All but Sluice's may give their result in a layout of their own."""


def heads_of(*shape: int) -> list[Tensor]:
    """A query, a key and a value, each with its heads side by side, as a model's products give."""
    *batch, heads, length, width = shape
    return [torch.randn(*batch, length, heads, width).transpose(-2, -3) for _ in range(3)]


def dense(*shape: int, kind: str = "") -> Calls:
    operands, settings = heads_of(*shape), dict[str, Any](is_causal=kind == "causal")
    if kind == "keys":
        settings["attn_mask"] = torch.rand(shape[0], 1, 1, shape[2]) < 0.8
    elif kind == "bias":
        settings["attn_mask"] = torch.randn(1, shape[1], shape[2], shape[2])
    elif kind == "one query":
        operands[0] = operands[0][:, :, :1]
    return {
        name: partial(module.scaled_dot_product_attention, *operands, **settings)
        for name, module in (("sluice", sluice.torch), ("pytorch", F))
    }


def ragged(lengths: Tensor, heads: int, width: int, is_causal: bool = False) -> Calls:
    """Each peer gets its operands in the form that it likes, and no time is taken for that."""
    offsets, longest = offsets_of(lengths), int(lengths.max())
    packed = heads_of(heads, int(lengths.sum()), width)
    spans = [[x[None, :, begin:end] for x in packed] for begin, end in pairwise(offsets.tolist())]
    nested = [torch.nested.nested_tensor_from_jagged(x.transpose(0, 1), offsets) for x in packed]
    padded = [x.to_padded_tensor(0.0, (len(lengths), longest, heads, width)) for x in nested]
    padded, nested = ([x.transpose(1, 2) for x in each] for each in (padded, nested))
    # With padding on the right, a causal mask needs no other.
    mask = None if is_causal else (torch.arange(longest) < lengths[:, None])[:, None, None]
    attend = partial(F.scaled_dot_product_attention, is_causal=is_causal)
    query, key, value = packed
    calls: Calls = {
        "sluice": partial(
            sluice.torch.scaled_dot_product_attention,
            query,
            key,
            value,
            is_causal=is_causal,
            offsets=offsets,
        ),
        "one by one": lambda: torch.cat([attend(*each)[0] for each in spans], 1),
        "padded": partial(attend, *padded, mask),
    }
    return calls if is_causal else calls | {"nested": partial(attend, *nested)}


def jagged(op: str, width: int) -> Calls:
    offsets = offsets_of(draw_lengths(512, 50, 200))
    values = torch.randn(int(offsets[-1]), width).squeeze(1)
    if op == "jagged_to_padded_dense":
        arguments: Any = values, [offsets], [200]
    else:
        arguments = torch.randn(512, 200, width), [offsets], len(values)
    return {
        name: partial(getattr(module, op), *arguments)
        for name, module in (("sluice", sluice.torch), ("fbgemm", torch.ops.fbgemm))
    }


def pooled(mode: str) -> Calls:
    offsets = offsets_of(draw_lengths(512, 50, 200))
    values, ids = torch.randn(int(offsets[-1]), 64), torch.arange(int(offsets[-1]))
    return {
        "sluice": partial(sluice.torch.pool_segments, values, offsets, mode),
        "segment_reduce": partial(torch.segment_reduce, values, mode, offsets=offsets),
        "bag": partial(F.embedding_bag, ids, values, offsets[:-1], mode=mode),
    }


ROWS: dict[str, Callable[[], Calls]] = {
    "dense-16": partial(dense, 1, 12, 16, 32),
    "dense-128": partial(dense, 8, 12, 128, 32),
    "dense-512": partial(dense, 2, 12, 512, 64),
    "dense-1024-wide": partial(dense, 1, 4, 1024, 128),
    "dense-8192": partial(dense, 1, 2, 8192, 64),
    "causal-1024": partial(dense, 1, 12, 1024, 64, kind="causal"),
    "masked-100": partial(dense, 8, 12, 100, 64, kind="keys"),
    "biased-256": partial(dense, 4, 12, 256, 64, kind="bias"),
    "one-query": partial(dense, 64, 4, 100, 32, kind="one query"),
    "sentences": lambda: ragged(draw_lengths(32, 18, 41), 12, 32),
    "passages": lambda: ragged(draw_lengths(16, 90, 256), 12, 64),
    "histories": lambda: ragged(draw_lengths(128, 50, 200), 2, 32, is_causal=True),
    "to-padded": partial(jagged, "jagged_to_padded_dense", 64),
    "to-padded-1d": partial(jagged, "jagged_to_padded_dense", 1),
    "to-jagged": partial(jagged, "dense_to_jagged_forward", 64),
    "to-jagged-narrow": partial(jagged, "dense_to_jagged_forward", 1),
    **{f"pool-{mode}": partial(pooled, mode) for mode in ("sum", "mean", "max")},
}


def race(name: str, options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    calls = ROWS[name]()
    ours, first_peer, *_ = calls.values()
    check("Sluice", [ours()], [first_peer()])
    for threads in options.threads:
        torch.set_num_threads(threads)
        times = take_turns({who: repeat(call, [()]) for who, call in calls.items()}, options.rounds)
        own = times.pop("sluice")
        peers = ", ".join(f"{who} {each / own:.2f}" for who, each in times.items())
        print(f"| {name} | {threads} | {1e6 * own:.0f} | {peers} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    restart_with_peer_settings()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print(f"{cpu_name()}; PyTorch {torch.__version__}; times in µs\n")
    print("| Workload | Threads | Sluice | Each peer's time over that |")
    print("| --- | ---: | ---: | --- |")
    with torch.no_grad():
        for name in options.rows or ROWS:
            race(name, options)


if __name__ == "__main__":
    main()
