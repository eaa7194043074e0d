"""Races whole models, each called from Python. See docs/performance.md."""

import argparse
import logging
import tempfile
import warnings
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from contenders import check, repeat
from machine import cpu_name, restart_with_peer_settings
from model_jobs import JOBS, Job
from model_peers import PEERS, with_backend, with_sluice
from turns import take_turns


def count_operations(job: Job) -> int:
    """Those of the products, as the model is written."""
    with (
        torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH),
        FlopCounterMode(display=False) as counter,
    ):
        job.module(*job.input_sets[0])
    return int(counter.get_total_flops())


def check_result(who: str, job: Job, result: torch.Tensor, expected: torch.Tensor) -> None:
    if job.padding:
        result, expected = (each[job.input_sets[0][-1] == 1] for each in (result, expected))
    if not job.is_int8:
        return check(who, [result], [expected])
    if not (cosine := torch.cosine_similarity(result.flatten(), expected.flatten(), 0)) > 0.8:
        raise AssertionError(
            f"{who}: the result has a cosine of only {cosine:.2f} with that in f32"
        )


def race(name: str, folder: Path, options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    torch.compiler.reset()
    job = JOBS[name]()
    makers = {"sluice": with_backend if options.backend else with_sluice} | {
        x: PEERS[x] for x in options.peers
    }
    contenders = {who: made for who, make in makers.items() if (made := make(job, folder))}
    expected, operations = job.module(*job.input_sets[0]), count_operations(job)
    for threads in options.threads:
        torch.set_num_threads(threads)
        runners = {}
        for who, (start, convert) in contenders.items():
            call, turns = start(threads), list(map(convert, job.input_sets))
            check_result(who, job, torch.from_numpy(np.array(call(*turns[0]))), expected)
            runners[who] = repeat(call, turns)
            # The first call for each row of a mapped table is a page fault.
            runners[who](len(turns))
        times = take_turns(runners, options.rounds)
        ours = times.pop("sluice")
        cells = [name, str(threads), f"{1e6 * ours:.0f}", f"{operations / ours / 1e9:.0f}"]
        cells += [f"{1e6 * times[who]:.0f}" if who in times else "" for who in options.peers]
        print(f"| {' | '.join(cells)} | {min(times.values()) / ours:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(JOBS))
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument(
        "--backend",
        action="store_true",
        help="time torch.compile with Sluice's backend, not export",
    )
    options = parser.parse_args()
    if unknown := set(options.rows) - set(JOBS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    restart_with_peer_settings()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    print(f"{cpu_name()}; PyTorch {torch.__version__}; times in µs\n")
    print(f"| Model | Threads | Sluice | GFLOP/s | {' | '.join(options.peers)} | Over the best |")
    print("| --- |" + " ---: |" * (len(options.peers) + 4))
    for name in options.rows or JOBS:
        with tempfile.TemporaryDirectory() as folder, torch.no_grad():
            race(name, Path(folder), options)


if __name__ == "__main__":
    main()
