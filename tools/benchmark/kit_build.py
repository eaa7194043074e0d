"""Builds the device kit: a folder of compiled libraries and a script that checks and races them."""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import torch

import sluice
from kit_cases import all_cases, with_open_sizes
from kit_package import CHECKS

HERE = Path(__file__).resolve().parent
SCRIPTS = [
    "capi.py",
    "contenders.py",
    *(f"kit_{part}.py" for part in ("cases", "checks", "package", "peers", "race", "worker")),
    *(each.name for each in HERE.glob("*workloads.py")),
]


# These also run from PTX alone, which the driver then compiles.
FROM_PTX = ("check-ln-2048-open", "check-bag-sgd", "check-attention", "check-bag-int4")


def compile_library(command: list[str], graph: str, library: Path, is_ptx: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder) / "workload.mlir"
        source.write_text(graph)
        # A toolkit without `ptxas` gives no machine code.
        settings = os.environ | ({"CUDA_HOME": folder} if is_ptx else {})
        subprocess.run(
            [*command, str(source), "-o", folder],
            check=True,
            stdout=subprocess.DEVNULL,
            env=settings,
        )
        shutil.copy(Path(folder) / "libworkload.so", library)


def add_package(folder: Path, compiler: Path, names: list[str]) -> None:
    """Copies the Python package, and runs its checks on the CPU to collect their kernels."""
    package = folder / "package/sluice"
    shutil.copytree(
        Path(sluice.__file__).parent, package, ignore=shutil.ignore_patterns("bin", "__pycache__")
    )
    (package / "bin").mkdir()
    Path(shutil.copy(HERE / "kit_compiler.py", package / "bin/sluice")).chmod(0o755)
    write_manifest(folder, "cpu", 1, {})
    settings = os.environ | {"SLUICE_KIT_COMPILER": str(compiler.resolve())}
    command = [sys.executable, "-B", str(folder / "kit_worker.py"), *names]
    printed = subprocess.run(
        command, env=settings, check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    if '"failed"' in printed:
        raise SystemExit(f"the package's checks fail on the CPU:\n{printed}")


def write_manifest(
    folder: Path, target: str, shrink: int, cases: dict[str, dict[str, str]]
) -> None:
    manifest = {"target": target, "shrink": shrink, "cases": cases}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=1))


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
    for part in ("libraries", "package"):
        shutil.rmtree(options.folder / part, ignore_errors=True)
    (options.folder / "libraries").mkdir(parents=True)
    for script in SCRIPTS:
        shutil.copy(HERE / script, options.folder)
    shutil.copy(HERE / "kit_run.py", options.folder / "run.py")

    def is_wanted(name: str) -> bool:
        return any(fnmatch(name, pattern) for pattern in options.cases)

    cases = all_cases(options.shrink)
    cases |= {name.replace("check-", "ptx-"): cases[name] for name in FROM_PTX if is_cuda}
    libraries: dict[str, dict[str, str]] = {
        name: {} for name in filter(is_wanted, [*cases, *CHECKS])
    }
    # Only the graphs are needed here, so the tensors get no memory.
    with torch.device("meta"), ThreadPoolExecutor(os.cpu_count()) as pool:
        jobs = []
        for name in libraries.keys() & cases.keys():
            case = cases[name]
            workload = case.make()
            variants: dict[str, tuple[str, list[str]]] = {"default": (workload.graph, [])}
            if case.schedules and case.may_be_open:
                variants["open"] = with_open_sizes(case.make).graph, []
            for schedule in case.schedules if is_cuda else ():
                variants[schedule] = workload.graph, ["--schedule", schedule]
            for number, (variant, (graph, flags)) in enumerate(variants.items()):
                path = libraries[name][variant] = f"libraries/{name}.{number}.so"
                own, is_ptx = command + workload.flags + flags, name.startswith("ptx-")
                jobs.append(pool.submit(compile_library, own, graph, options.folder / path, is_ptx))
        for done, job in enumerate(jobs, 1):
            job.result()
            if done % 50 == 0:
                print(f"compiled {done} of {len(jobs)}", flush=True)
    if not libraries:
        raise SystemExit(f"no case matches {' '.join(options.cases)}")

    if names := [name for name in libraries if name in CHECKS]:
        add_package(options.folder, options.sluice, names)
    # The verdict comes first, and the races last.
    stages = {"check": 0, "ptx": 1, "python": 2}
    order = sorted(libraries, key=lambda name: stages.get(name.partition("-")[0], len(stages)))
    write_manifest(options.folder, options.target, options.shrink, {n: libraries[n] for n in order})
    size = sum(path.stat().st_size for path in options.folder.rglob("*"))
    print(f"{options.folder}: {size / 1e6:.0f} MB. Copy it, and there run: python3 run.py")


if __name__ == "__main__":
    main()
