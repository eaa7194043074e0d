"""Races Sluice against its peers, and writes a table and a chart. See docs/performance.md."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from machine import ROOT, cpu_name, instruction_sets, peer_environment
from race_report import PEERS, Result, draw_chart, format_report
from rows import ROWS


def run_heat(options: argparse.Namespace, isa: str, threads: int) -> Iterator[Result]:
    settings = {
        "rows": options.rows,
        "peers": options.peers,
        "rounds": options.rounds,
        "sluice": str(options.sluice),
        "arch": "native" if isa == instruction_sets()[0] else "x86-64-v3",
    }
    cores = sorted(os.sched_getaffinity(0))[:threads]
    with subprocess.Popen(
        [sys.executable, Path(__file__).with_name("heat.py"), json.dumps(settings)],
        env=peer_environment(isa),
        stdout=subprocess.PIPE,
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    ) as heat:
        for line in heat.stdout or ():
            yield Result(isa=isa, threads=threads, **json.loads(line))
    if heat.returncode:
        sys.exit(f"the heat for {isa} on {threads} thread(s) failed")


def parse_options() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2][:cores])
    parser.add_argument("--isa", nargs="+", choices=instruction_sets(), default=instruction_sets())
    parser.add_argument("--peers", nargs="+", choices=list(PEERS), default=list(PEERS))
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--sluice", type=Path, default=ROOT / "build/bin/sluice")
    parser.add_argument("-o", dest="folder", type=Path, default=ROOT / "build/race")
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    if not all(1 <= threads <= cores for threads in options.threads) or options.rounds < 1:
        parser.error(f"expects 1 to {cores} threads, and at least one round")
    options.rows = list(dict.fromkeys(options.rows or ROWS))
    return options


def main() -> None:
    options = parse_options()
    options.folder.mkdir(parents=True, exist_ok=True)
    heats = [(isa, threads) for isa in options.isa for threads in options.threads]
    results: list[Result] = []
    with (options.folder / "race.jsonl").open("w") as log:
        for heat in heats:
            for result in run_heat(options, *heat):
                results.append(result)
                print(json.dumps(vars(result)), file=log, flush=True)
                count = f"[{len(results)}/{len(heats) * len(options.rows)}]"
                print(count, result.describe(), file=sys.stderr, flush=True)
    targets = {name: ROWS[name].target for name in options.rows}
    report = format_report(cpu_name(), results, targets)
    (options.folder / "race.md").write_text(report)
    draw_chart(cpu_name(), results, options.folder / "race.svg")
    print(f"\n{report}\nWritten to {options.folder}: race.md, race.svg and race.jsonl")


if __name__ == "__main__":
    main()
