"""Calls a compiled model from a C program that has only libc and libm."""

import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray


class Served(NamedTuple):
    result: NDArray[np.float32]
    milliseconds: float
    """To open the model, and for that result."""
    workspace_bytes: int
    peak_bytes: int


def build_program(folder: Path) -> Path:
    """`folder` has a model that is named `model`."""
    source, program = Path(__file__).with_name("serve_once.c"), folder / "serve_once"
    command = ["cc", "-O2", source, f"-I{folder}", folder / "libmodel.a", "-lm", "-o", program]
    subprocess.run(list(map(str, command)), check=True)
    return program


def serve_once(program: Path, inputs: Sequence[NDArray[Any]], shape: Sequence[int]) -> Served:
    """`shape` is that of the model's one result."""
    paths = [program.with_name(f"tensor{number}") for number in range(len(inputs) + 1)]
    for path, tensor in zip(paths, [*inputs, np.zeros(shape, np.float32)], strict=True):
        path.write_bytes(np.array(tensor.shape, np.int64).tobytes() + tensor.tobytes())
    weights = program.with_name("model.weights.safetensors")
    milliseconds, workspace, peak = subprocess.check_output([program, weights, *paths]).split()
    result = np.fromfile(paths[-1], np.float32, offset=8 * len(shape)).reshape(shape)
    return Served(result, float(milliseconds), int(workspace), int(peak))
