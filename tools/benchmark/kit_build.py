"""Builds the device kit: a folder of compiled libraries and a script that checks and races them."""

import argparse
import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import torch

from kit_cases import all_cases

HERE = Path(__file__).resolve().parent
SCRIPTS = [
    "capi.py",
    "contenders.py",
    "kit_cases.py",
    *(each.name for each in HERE.glob("*workloads.py")),
]


def compile_library(command: list[str], graph: str, library: Path) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "workload.mlir"
        source.write_text(graph)
        subprocess.run([*command, str(source), "-o", folder], check=True, stdout=subprocess.DEVNULL)
        shutil.copy(Path(folder) / "libworkload.so", library)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=["*"], metavar="CASE", help="such as 'bag-*'")
    parser.add_argument("-o", dest="folder", type=Path, default=HERE.parents[1] / "build/kit")
    parser.add_argument("--target", choices=["cuda", "cpu"], default="cuda")
    parser.add_argument("--arch", help="the default is sm_90, or x86-64-v3")
    parser.add_argument("--shrink", type=int, default=1, help="divide the batches by this")
    parser.add_argument("--sluice", type=Path, default=HERE.parents[1] / "build/bin/sluice")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    is_cuda = options.target == "cuda"
    arch = options.arch or ("sm_90" if is_cuda else "x86-64-v3")
    command = [str(options.sluice), "compile", "--target", options.target, "--arch", arch]
    (options.folder / "libraries").mkdir(parents=True, exist_ok=True)
    for script in SCRIPTS:
        shutil.copy(HERE / script, options.folder)
    shutil.copy(HERE / "kit_run.py", options.folder / "run.py")

    libraries: dict[str, dict[str, str]] = {}
    # Only the graphs are needed here, so the tensors get no memory.
    with torch.device("meta"), ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = []
        for name, case in all_cases(options.shrink).items():
            if not any(fnmatch(name, pattern) for pattern in options.cases):
                continue
            workload = case.make()
            for number, schedule in enumerate(["default", *(case.schedules if is_cuda else ())]):
                path = libraries.setdefault(name, {})[schedule] = f"libraries/{name}.{number}.so"
                flags = workload.flags + (["--schedule", schedule] if number else [])
                jobs.append(
                    pool.submit(
                        compile_library, command + flags, workload.graph, options.folder / path
                    )
                )
        for done, job in enumerate(jobs, 1):
            job.result()
            if done % 50 == 0:
                print(f"compiled {done} of {len(jobs)}", flush=True)
    if not libraries:
        raise SystemExit(f"no case matches {' '.join(options.cases)}")

    manifest = {"target": options.target, "shrink": options.shrink, "libraries": libraries}
    (options.folder / "manifest.json").write_text(json.dumps(manifest, indent=1))
    size = sum(path.stat().st_size for path in options.folder.rglob("*"))
    print(f"{options.folder}: {size / 1e6:.0f} MB. Copy it, and there run: python3 run.py")


if __name__ == "__main__":
    main()
