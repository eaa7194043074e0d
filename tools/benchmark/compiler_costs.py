"""What compiling a graph costs, what it weighs, and a call of it from C that has no rows."""

import ctypes as ct
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

import capi
import contenders
from machine import ROOT
from served import build_program, serve_once
from turns import take_turns


def time_compile(graph: Path, folder: Path, repeats: int = 1, flags: Sequence[str] = ()) -> float:
    """Of the whole process."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        command = [
            str(ROOT / "build/bin/sluice"),
            "compile",
            str(graph),
            "-o",
            str(folder),
            "--arch=native",
        ]
        subprocess.run([*command, *flags], check=True, stdout=subprocess.DEVNULL)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def time_empty_call(entry: capi.Entry, folder: Path) -> float:
    no_ids, row = torch.empty(0, dtype=torch.int64), torch.ones(128)
    tensors = [no_ids, no_ids, torch.ones(10, 128), row, row, torch.empty(0, 128)]
    context, packed = capi.Context(), capi.pack([contenders.describe(each) for each in tensors])
    repeat = contenders.build_bare_loops(folder).bare_repeat

    def run(calls: int) -> None:
        if repeat(entry.call, ct.byref(context), packed, len(packed), ct.c_int64(calls)) != 0:
            raise RuntimeError(context.message.decode())

    return take_turns({"sluice": run}, 9)["sluice"]


def print_compiler_costs() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        seconds = time_compile(ROOT / "examples/bag_norm.mlir", folder, repeats=5)
        library = folder / "libbag_norm.so"
        call = time_empty_call(capi.load(library)["bag_norm"], folder)
        print(
            f"bag_norm.mlir compiles in {seconds:.2f} s to {library.stat().st_size / 1e3:.0f} KB."
        )
        print(f"A checked call of it from C, with an empty batch, takes {1e9 * call:.0f} ns.")


def print_encoder_costs() -> None:
    from huggingface_hub import hf_hub_download

    with tempfile.TemporaryDirectory() as name:
        folder, path = Path(name), hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
        seconds = time_compile(Path(path), folder, repeats=3)
        ids, program = np.arange(1000, 1016)[None], build_program(folder)
        runs = [serve_once(program, [ids, ids * 0 + 1, ids * 0], (1, 16, 384)) for _ in range(9)]
        library, weights = (
            (folder / x).stat().st_size for x in ("libmodel.so", "model.weights.safetensors")
        )
        opening = statistics.median(each.milliseconds for each in runs)
        print(f"MiniLM compiles in {seconds:.1f} s to {library / 1e3:.0f} KB.")
        print(f"Its weights take {weights / 1e6:.0f} MB.")
        print(f"From C, opening it and a first result take {opening:.0f} ms.")
        print(f"That program has at most {runs[0].peak_bytes / 1e6:.0f} MB in memory.")
