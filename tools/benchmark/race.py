"""Races Sluice against PyTorch and Paddle. docs/performance.md gives the method."""

import argparse
import ctypes as ct
import math
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch
from torch._inductor import cpu_vec_isa

import capi
import contenders
from contenders import Runner
from peer_settings import restart_with_peer_settings
from rows import WORKLOADS
from workloads import Workload

ROOT = Path(__file__).resolve().parents[2]
TURN_SECONDS = 0.05
# Longer than any contender's threads spin, so that each turn starts with free cores.
REST_SECONDS = 0.01


@dataclass
class Result:
    sluice: float
    eager: float
    bare: float
    compiled: float = math.inf
    paddle: float = math.inf

    @property
    def ratio(self) -> float:
        return min(self.eager, self.compiled, self.paddle) / self.sluice


def seconds_per_call(run: Runner, calls: int) -> float:
    start = time.perf_counter()
    run(calls)
    return (time.perf_counter() - start) / calls


def race(runners: dict[str, Runner], rounds: int) -> dict[str, float]:
    calls = {}
    for name, run in runners.items():
        run(3)
        guess = math.ceil(TURN_SECONDS / 5 / seconds_per_call(run, 3))
        calls[name] = max(3, round(TURN_SECONDS / seconds_per_call(run, guess)))
    times: dict[str, list[float]] = {name: [] for name in runners}
    for _ in range(rounds):
        for name, run in runners.items():
            time.sleep(REST_SECONDS)
            run(1 + calls[name] // 4)
            times[name].append(seconds_per_call(run, calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


class Race:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folder = folder
        self.bare_loops = contenders.build_bare_loops(folder)
        # What a call from Python costs before any work. Each side's is taken off its times.
        nothing = torch.empty(0)
        trivial_c_function = ct.cast(ct.CDLL(None).abs, capi.Call)
        idle = {
            "sluice": contenders.repeat(trivial_c_function, [(1, 1, 0)]),
            "eager": contenders.repeat(torch.neg, [(nothing,)]),
            "compiled": contenders.repeat(torch.compile(lambda x: -x), [(nothing,)]),
        }
        self.overheads = race(idle, options.rounds) | {"bare": 0.0, "paddle": 0.0}

    def measure(self, entry: capi.Entry, workload: Workload, threads: int) -> Result:
        torch.set_num_threads(threads)
        torch.compiler.reset()
        peer_sets = [workload.peer_inputs(inputs) for inputs in workload.input_sets]
        expected = contenders.as_list(workload.peer(*peer_sets[0]))
        outputs = contenders.allocate_outputs(entry, workload.input_sets[0])
        written = sum(each.nbytes for each in outputs)
        runners = {
            "sluice": contenders.sluice_runner(entry, workload, outputs, threads),
            "eager": contenders.repeat(workload.peer, peer_sets),
            "bare": contenders.bare_runner(self.bare_loops, workload, written, threads),
        }
        contenders.check("Sluice", workload.trimmed(outputs), expected)
        if workload.compiles:
            compiled = torch.compile(lambda *inputs: workload.peer(*inputs), dynamic=False)
            contenders.check("torch.compile", contenders.as_list(compiled(*peer_sets[0])), expected)
            runners["compiled"] = contenders.repeat(compiled, peer_sets)
        if workload.paddle:
            jobs = [[workload.paddle(*inputs)] for inputs in workload.input_sets]
            runners["paddle"] = contenders.on_one_thread(contenders.repeat(lambda job: job(), jobs))
        times = race(runners, self.options.rounds)
        return Result(**{name: each - self.overheads[name] for name, each in times.items()})

    def run_row(self, name: str) -> list[Result]:
        torch.manual_seed(0)
        workload = WORKLOADS[name]()
        flags = ["--arch", self.options.arch]
        entry = contenders.compile_sluice(self.options.sluice, workload, self.folder / name, flags)
        return [self.measure(entry, workload, threads) for threads in self.options.threads]

    def time_cold_compile(self) -> float:
        command = [
            self.options.sluice,
            "compile",
            ROOT / "examples/bag_norm.mlir",
            "-o",
            self.folder,
        ]

        def compile_once(_: int) -> None:
            subprocess.run(command, check=True, stdout=subprocess.DEVNULL)

        return statistics.median(seconds_per_call(compile_once, 1) for _ in range(5))


def cpu_name() -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    fields = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(WORKLOADS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--arch", default="native")
    parser.add_argument("--sluice", type=Path, default=ROOT / "build/bin/sluice")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(WORKLOADS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    options.rows = list(dict.fromkeys(options.rows or WORKLOADS))
    return options


def main() -> None:
    options = parse_options()
    restart_with_peer_settings()
    # Once Paddle's copy of MKL is loaded, PyTorch's could no longer load its parts.
    torch.linalg.svdvals(torch.ones(2, 2) @ torch.ones(2, 2)).exp().erf()
    isa = cpu_vec_isa.pick_vec_isa()
    if not isa:
        sys.exit("torch.compile found no vector instruction set, so it would not run at its best")
    print(f"{cpu_name()}, {isa}; PyTorch {torch.__version__}; times in µs\n")
    print("| Workload | Threads | Sluice | Eager | Compiled | Paddle | Ratio | Of bare loop |")
    print("| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: |")
    ratios: dict[int, list[float]] = {threads: [] for threads in options.threads}
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        contest = Race(options, Path(folder))
        for name in options.rows:
            for threads, result in zip(options.threads, contest.run_row(name), strict=True):
                ratios[threads].append(result.ratio)
                seconds = (result.sluice, result.eager, result.compiled, result.paddle)
                times = (f"{1e6 * t:.1f}" if math.isfinite(t) else "" for t in seconds)
                print(
                    f"| {name} | {threads} | {' | '.join(times)} | {result.ratio:.2f} "
                    f"| {result.bare / result.sluice:.0%} |",
                    flush=True,
                )
        print()
        for threads, each in ratios.items():
            print(
                f"{threads} thread(s): geometric mean {statistics.geometric_mean(each):.2f}, "
                f"median {statistics.median(each):.2f}, lowest {min(each):.2f}"
            )
        print(f"Cold compile of bag_norm.mlir: {contest.time_cold_compile():.3f} s")


if __name__ == "__main__":
    main()
