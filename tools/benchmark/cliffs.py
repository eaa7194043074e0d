"""Sweeps each family over a fixed grid, and lists the points that are behind PyTorch eager."""

import argparse
import itertools
import os
import resource
import statistics
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch

import contenders
from cliff_grid import FAMILIES, Point, growth_points, points_of
from machine import ROOT, cpu_name, restart_with_peer_settings
from race_report import format_table
from turns import take_turns

# Below this ratio a point is measured again for longer, and is behind if it stays there.
NOISE = 0.9
# A compile that takes this many times its family's median has jumped.
JUMP = 3


@dataclass
class Measurement:
    label: str
    ratio: float
    seconds: float
    compile_seconds: float
    workspace_bytes: int


class Sweep:
    def __init__(self, options: argparse.Namespace, folder: Path) -> None:
        self.options = options
        self.folders = (folder / str(number) for number in itertools.count())
        self.overheads = take_turns(contenders.idle_runners(), 5)

    def measure(self, point: Point, all_threads: list[int]) -> list[Measurement]:
        torch.manual_seed(0)
        workload = point.make()
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        flags = ["--arch", self.options.arch]
        entry = contenders.compile_sluice(self.options.sluice, workload, next(self.folders), flags)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        compile_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        found = []
        for threads in all_threads:
            torch.set_num_threads(threads)
            runners, _ = contenders.check_against_eager(entry, workload, threads)
            for rounds, seconds in ((3, 0.002), (9, 0.01)):
                times = take_turns(runners, rounds, seconds)
                # Calls too short to tell from their overhead are compared with it.
                is_short = min(times.values()) < 4 * max(self.overheads.values())
                ours, eager = (times[k] - self.overheads[k] * (not is_short) for k in times)
                if eager / ours >= NOISE:
                    break
            label = f"{point.label}, {threads} thread{'s' * (threads > 1)}"
            workspace = contenders.workspace_bytes(entry, workload.input_sets[0], threads)
            found.append(Measurement(label, eager / ours, ours, compile_seconds, workspace))
        return found

    def sweep_family(self, name: str) -> list[str]:
        found = []
        for point in points_of(name):
            if self.options.only in point.label:
                found += self.measure(point, self.options.threads)
        usual = statistics.median(each.compile_seconds for each in found)
        for each in found:
            if each.ratio < NOISE or self.options.only:
                print(f"  {name} {each.label}: {each.ratio:.2f} at {1e6 * each.seconds:.1f} µs")
            if each.compile_seconds > JUMP * usual:
                print(f"  {name} {each.label}: compiles in {each.compile_seconds:.2f} s")
        if self.options.only:
            return [name]
        (small,), (large,) = (self.measure(point, [1]) for point in growth_points(name))
        ratios = [each.ratio for each in found]
        return [
            name,
            str(len(found)),
            str(sum(ratio < NOISE for ratio in ratios)),
            f"{min(ratios):.2f}",
            f"{statistics.median(ratios):.1f}",
            f"{max(each.compile_seconds for each in found):.2f}",
            f"{large.seconds / small.seconds:.1f}",
            f"{large.workspace_bytes / small.workspace_bytes:.1f}" if small.workspace_bytes else "",
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help=", ".join(FAMILIES))
    parser.add_argument("--only", default="", help="print the points whose label holds this text")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2][: os.cpu_count()])
    parser.add_argument("--arch", default="native")
    parser.add_argument("--sluice", type=Path, default=ROOT / "build/bin/sluice")
    options = parser.parse_args()
    if unknown := set(options.families) - set(FAMILIES):
        parser.error(f"no such family: {', '.join(sorted(unknown))}")
    restart_with_peer_settings()
    print(f"{cpu_name()}; PyTorch {torch.__version__}. Points behind eager:")
    lines, start = [], time.perf_counter()
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        sweep = Sweep(options, Path(folder))
        for name in options.families or FAMILIES:
            if any(options.only in point.label for point in points_of(name)):
                print(f"[{time.perf_counter() - start:.0f} s] {name}", file=sys.stderr, flush=True)
                lines.append(sweep.sweep_family(name))
                sys.stdout.flush()
    header = ["Family", "Points", "Behind", "Lowest", "Median", "Longest compile, s"]
    if not options.only:
        print(f"\n{format_table([*header, 'Time at 10x', 'Workspace at 10x'], lines)}", end="")


if __name__ == "__main__":
    main()
