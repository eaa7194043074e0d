"""Races Sluice against FBGEMM and PyTorch on a recommender's tables. See docs/performance.md."""

import argparse
import gc
import logging
import math
import tempfile
from pathlib import Path

import torch

from compiler_costs import time_compile
from machine import cpu_name, restart_with_peer_settings
from recommender_jobs import JOBS, measure
from rows import ROWS
from workloads import function


def concatenated_bags(count: int) -> str:
    """Ordinary bags, of four widths and three kinds of table, and a norm."""
    arguments: dict[str, str] = {}
    lines, parts, ids = [], {}, "tensor<?xi64>"
    for k in range(count):
        width, bits = 16 << k % 4, (0, 8, 4)[k % 3]
        table, rows = f"%table{k}", f"tensor<?x{width}xf32>"
        stored = f"tensor<?x{width * bits // 8 + bits}xui8>" if bits else rows
        arguments |= {f"table{k}": stored, f"ids{k}": ids, f"offsets{k}": ids}
        if bits:
            lines.append(f"%rows{k} = sluice.dequantize {table} bits {bits} : {stored} -> {rows}")
        lines.append(
            f"%bag{k} = sluice.embedding_bag sum {f'%rows{k}' if bits else table}[%ids{k}] "
            f"offsets %offsets{k} : ({rows}, {ids}, {ids}) -> {rows}"
        )
        parts[f"%bag{k}"] = rows
    result = f"tensor<?x{sum(16 << k % 4 for k in range(count))}xf32>"
    names, types = ", ".join(parts), ", ".join(parts.values())
    lines.append(f"%all = tensor.concat dim(1) {names} : ({types}) -> {result}")
    lines.append(f"%y = sluice.layer_norm %all : ({result}) -> {result}")
    return function(arguments, "\n".join(lines), {"y": result})


def print_rows(name: str, is_skewed: bool, options: argparse.Namespace) -> None:
    torch.manual_seed(0)
    job = JOBS[name](is_skewed)
    for threads in options.threads:
        torch.set_num_threads(threads)
        times = measure(job, options.rounds)
        ours, fbgemm = times["sluice"], times["fbgemm"]
        pytorch = min(times["eager"], times.get("compiled", math.inf))
        cells = [name, "Zipf" if is_skewed else "uniform", str(threads)]
        cells += [f"{1e6 * each:.0f}" for each in (ours, fbgemm, pytorch)]
        cells += [f"{each / ours:.2f}" for each in (fbgemm, pytorch)]
        cells.append(f"{times['separate'] / ours:.2f}" if "separate" in times else "")
        print(f"| {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(JOBS))
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(JOBS):
        parser.error(f"no such row: {', '.join(sorted(unknown))}")
    restart_with_peer_settings()
    logging.disable(logging.WARNING)
    print(f"{cpu_name()}; PyTorch {torch.__version__}; times in µs\n")
    print(
        "| Workload | Ids | Threads | Sluice | FBGEMM | PyTorch | Over FBGEMM | Over PyTorch |",
        end="",
    )
    print(" Over separate bags |\n| --- | --- |" + " ---: |" * 7)
    with torch.no_grad():
        for name in options.rows or JOBS:
            # The race has the others with uniform ids.
            for is_skewed in (True,) if name in ROWS else (False, True):
                print_rows(name, is_skewed, options)
                gc.collect()
    with tempfile.TemporaryDirectory() as folder:
        for count in () if options.rows else (26, 500):
            (graph := Path(folder, "bags.mlir")).write_text(concatenated_bags(count))
            print(f"Compile of {count} tables: {time_compile(graph, Path(folder)):.2f} s")


if __name__ == "__main__":
    main()
