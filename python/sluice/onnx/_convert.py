"""Writes a model, or a part of it, as a graph and its weights."""

import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .._native import Error
from .._types import BOOL, dtype_named
from ._folding import Array
from ._importer import Importer
from ._model import ModelSource, Part


def _write_safetensors(file: BinaryIO, tensors: Mapping[str, Array]) -> None:
    # With the widest elements first, every tensor is aligned, and can be used where it is mapped.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    header, offset = {}, 0
    for name, array in ordered:
        dtype = dtype_named(array.dtype)
        header[name] = {
            "dtype": "BOOL" if dtype == BOOL else dtype.text.upper().replace("UI", "U"),
            "shape": array.shape,
            "data_offsets": [offset, offset := offset + array.nbytes],
        }
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % 64)
    file.write(len(text).to_bytes(8, "little") + text)
    for _, array in ordered:
        file.write(np.ascontiguousarray(array).view(np.uint8).data)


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

    With `inputs` or `outputs`, only the part between those tensors is taken. `shapes` replaces the
    shapes that the model gives its inputs. `name` defaults to that of the model's file.
    """
    part, shapes = Part(model, inputs, outputs), shapes or {}
    name = name or (Path(model).stem if isinstance(model, str | os.PathLike) else "model")
    if unknown := sorted(set(shapes) - {each.name for each in part.inputs}):
        raise Error(f"a shape is given for '{unknown[0]}', which is no input")
    given = [
        x._replace(shape=tuple(shapes[x.name])) if x.name in shapes else x for x in part.inputs
    ]
    importer = Importer(part, name, given, {})
    importer.raise_problems()
    graph = importer.graph
    # A graph that would not compile is an error now, while its names are the model's.
    graph.compile("cpu")
    pairs = zip(graph.arguments, importer.sources, strict=True)
    weights = {each.name: source for each, source in pairs if not isinstance(source, str)}
    paths = Path(folder, f"{name}.mlir"), Path(folder, f"{name}.safetensors")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        # Earlier files stay until both new ones are whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".sluice-") as drafts:
            Path(drafts, paths[0].name).write_text(graph.text())
            with Path(drafts, paths[1].name).open("wb") as file:
                _write_safetensors(file, weights)
            for path in paths:
                Path(drafts, path.name).replace(path)
    except OSError as error:
        raise Error(f"cannot write to {folder}: {error.strerror}") from None
    return paths
