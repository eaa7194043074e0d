"""Checks every family of ops and the Python package, gives a verdict, and then races. It needs only
Python and PyTorch. The cases run in another process, so a fault or a hang costs only its own."""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from fnmatch import fnmatch
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
# It is part of both `main_kernel0` and `main_backward_kernel0`.
OUR_KERNELS = "main_"
PEERS = ("eager", "compiled", "packed", "fbgemm")
HEADER = """
| Workload | Sluice, µs | Of a copy | With open shapes | Over eager | Over compiled | Over packed \
| Over FBGEMM | A better schedule |
| --- | ---: | ---: | ---: | ---: | ---: | ---: | ---: | --- |"""

Outcome = dict[str, Any]


def table_row(name: str, times: dict[str, float]) -> str:
    own, copy = times["default"], times["copy"]
    best = min(times.keys() - {"copy", "open", *PEERS}, key=times.__getitem__)
    cells = [name, f"{own:.1f}", f"{copy / own:.0%}"]
    cells += [f"{copy / times['open']:.0%}" if "open" in times else ""]
    cells += [f"{times[peer] / own:.2f}" if peer in times else "" for peer in PEERS]
    cells += [f"{best}: {copy / times[best]:.0%}" if times[best] < 0.99 * own else ""]
    return f"| {' | '.join(cells)} |"


def worker_command(options: argparse.Namespace) -> list[str]:
    flags = {
        "--no-race": options.no_race or options.sanitize,
        "--no-compile": options.no_compile,
        "--kernels": options.kernels,
    }
    command = [sys.executable, str(HERE / "kit_worker.py"), *filter(flags.get, flags)]
    if not options.sanitize:
        return command
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        sys.exit("compute-sanitizer is not on the path")
    # PyTorch's pool would hide the ends of the tensors.
    os.environ["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
    settings = ["--tool", options.sanitize, "--error-exitcode", "1"]
    return [sanitizer, *settings, "--kernel-name", f"kns={OUR_KERNELS}", *command]


def read_worker(worker: "subprocess.Popen[str]", patience: float) -> Iterator[Outcome]:
    """Ends a worker that stays silent for too long."""
    assert worker.stdout
    while True:
        watchdog = threading.Timer(patience, os.killpg, (worker.pid, signal.SIGKILL))
        watchdog.daemon = True
        watchdog.start()
        line = worker.stdout.readline()
        watchdog.cancel()
        if not line:
            return
        if line.startswith(('{"case"', '{"machine"')):
            yield json.loads(line)
        else:
            print(line, end="", flush=True)


def run_cases(command: list[str], names: list[str], patience: float) -> Iterator[Outcome]:
    waiting = list(names)
    while waiting:
        has_started, has_failed = False, False
        worker = subprocess.Popen(
            command + waiting, stdout=subprocess.PIPE, text=True, process_group=0
        )
        try:
            for outcome in read_worker(worker, patience):
                has_started, has_failed = True, "failed" in outcome
                if "case" in outcome:
                    waiting.remove(outcome["case"])
                yield outcome
        except BaseException:
            os.killpg(worker.pid, signal.SIGKILL)
            raise
        status = worker.wait()
        if not has_started:
            sys.exit("the cases cannot start")
        if status != 0 and not (has_failed and status == 1):
            reason = "it hung, or was killed" if status == -signal.SIGKILL else f"status {status}"
            yield {
                "case": waiting.pop(0) if waiting else "the end",
                "failed": f"the process ended: {reason}",
            }


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="such as 'bag-*'")
    parser.add_argument("--no-race", action="store_true", help="only check the results")
    parser.add_argument("--no-compile", action="store_true", help="do not race torch.compile")
    parser.add_argument("--kernels", action="store_true", help="print each launch's microseconds")
    parser.add_argument(
        "--json", type=Path, default=HERE / "results.jsonl", help="gets a line for each case"
    )
    parser.add_argument("--patience", type=float, default=120, help="seconds for one case")
    parser.add_argument(
        "--sanitize",
        choices=["memcheck", "racecheck", "synccheck"],
        help="only check, under this tool of compute-sanitizer; the default cases are 'check-*'",
    )
    return parser.parse_args()


def main() -> None:
    options, start = parse_options(), time.monotonic()
    patterns = options.cases or ["check-*" if options.sanitize else "*"]
    known = json.loads((HERE / "manifest.json").read_text())["cases"]
    names = [name for name in known if any(fnmatch(name, pattern) for pattern in patterns)]
    if not names:
        sys.exit(f"no case matches {' '.join(patterns)}")
    checks = [name for name in names if name.startswith("check-")]
    failures: list[str] = []
    has_rows = False
    with options.json.open("w", buffering=1) as results:
        for outcome in run_cases(worker_command(options), names, options.patience):
            print(json.dumps(outcome), file=results)
            name = outcome.get("case")
            lines = [outcome["machine"]] if name is None else []
            for key in ("failed", "skipped", "kernels"):
                lines += [f"{name}: {key}: {outcome[key]}"] if key in outcome else []
            failures += [outcome["case"]] if "failed" in outcome else []
            if "times" in outcome:
                lines += [HEADER] * (not has_rows) + [table_row(outcome["case"], outcome["times"])]
                has_rows = True
            if checks and name == checks[-1]:
                agreed, seconds = len(checks) - len(failures), time.monotonic() - start
                lines += [f"Verdict: {agreed} of {len(checks)} checks agree, in {seconds:.0f} s"]
            for line in lines:
                print(line, flush=True)
    print(f"\n{len(set(names) - set(failures))} of {len(names)} cases have no fault")
    if failures:
        sys.exit(f"failed: {', '.join(failures)}")


if __name__ == "__main__":
    main()
