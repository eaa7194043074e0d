"""`sluice convert`, from Python."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path

import onnx

from .._building import shape_flags
from .._compiler import run_command
from ._model import ModelSource, require_path


def convert(
    model: ModelSource,
    folder: str | os.PathLike[str],
    *,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    name: str | None = None,
) -> tuple[Path, Path]:
    """Writes `NAME.mlir` and `NAME.safetensors`, and gives their paths.

    With `inputs` or `outputs`, only the part between those tensors is taken. `shapes` fixes the
    shapes of inputs. `name` defaults to that of the model's file.
    """
    if isinstance(model, onnx.ModelProto):
        path, source, name = "-", model.SerializeToString(), name or "model"
    else:
        path, source = require_path(model), b""
        name = name or Path(path).stem
    flags = [f"--inputs={each}" for each in inputs] + [f"--outputs={each}" for each in outputs]
    flags += ["-o", os.fspath(folder), f"--name={name}", *shape_flags(shapes)]
    run_command(["convert", *flags, "--", path], source)
    return Path(folder, f"{name}.mlir"), Path(folder, f"{name}.safetensors")
