"""Writes a model, or a part of it, as a graph and its weights."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .._native import Error
from .._types import BOOL, dtype_named
from ._folding import Array
from ._importer import Importer
from ._model import ModelSource, Part

_MAX_HEADER_BYTES = 100 << 20


def _header(entries: Iterable[tuple[str, str, Sequence[int], int]]) -> bytes:
    """Of a .safetensors file. Each entry is a name, a type, a shape and a number of bytes."""
    header, offset = {}, 0
    for name, dtype, shape, size in entries:
        places = [offset, offset := offset + size]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": places}
    text = json.dumps(header).encode()
    text += b" " * (-(8 + len(text)) % 64)
    return len(text).to_bytes(8, "little") + text


def _write_safetensors(file: BinaryIO, tensors: Mapping[str, Array]) -> None:
    def type_of(array: Array) -> str:
        dtype = dtype_named(array.dtype)
        return "BOOL" if dtype == BOOL else dtype.text.upper().replace("UI", "U")

    # With the widest elements first, every tensor is aligned, and can be used where it is mapped.
    ordered = sorted(tensors.items(), key=lambda item: -item[1].itemsize)
    file.write(_header((name, type_of(x), x.shape, x.nbytes) for name, x in ordered))
    for _, array in ordered:
        file.write(np.ascontiguousarray(array).view(np.uint8).data)


def _is_own_graph(path: Path) -> bool:
    """True for a lone function that names each result by an attribute, as `Graph` writes one."""
    first, _, rest = path.read_bytes().partition(b"\n")
    is_own_head = re.fullmatch(rb'func\.func @\S+\(.*\{sluice\.name = "\S+"\}\) \{', first)
    return bool(is_own_head) and b"func.func" not in rest


def _are_own_weights(path: Path) -> bool:
    """True if the header is byte for byte one of ours, and our graph is beside it. The
    safetensors package, and `sluice quantize`, lay their headers out differently."""
    with path.open("rb") as file:
        start = file.read(8)
        header = start + file.read(min(int.from_bytes(start, "little"), _MAX_HEADER_BYTES))
    try:
        entries = [
            (name, each["dtype"], each["shape"], each["data_offsets"][1] - each["data_offsets"][0])
            for name, each in json.loads(header[8:]).items()
        ]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return False
    graph = path.with_suffix(".mlir")
    return header == _header(entries) and graph.is_file() and _is_own_graph(graph)


def _require_replaceable(
    path: Path, is_own: Callable[[Path], bool], inputs: Sequence[Path]
) -> None:
    """The user named only the folder, so a file there is replaced only if we wrote it."""
    if not path.is_file():
        return
    if any(each.exists() and path.samefile(each) for each in inputs):
        raise Error(f"{path} is an input, and would be lost; use another folder or name")
    if path.stat().st_size > 0 and not is_own(path):
        raise Error(
            f"{path} would be replaced, but Sluice did not write it; use another folder or name"
        )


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
    if Path(folder).suffix in (".mlir", ".safetensors") and not Path(folder).is_dir():
        raise Error(f"'{folder}' is named like a file, but the output is a folder of two")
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
        _require_replaceable(paths[0], _is_own_graph, part.files)
        _require_replaceable(paths[1], _are_own_weights, part.files)
        Path(folder).mkdir(parents=True, exist_ok=True)
        # Earlier files stay until both new ones are whole.
        with tempfile.TemporaryDirectory(dir=folder, prefix=".sluice-") as drafts:
            Path(drafts, paths[0].name).write_text(graph.text())
            with Path(drafts, paths[1].name).open("wb") as file:
                _write_safetensors(file, weights)
            for path in paths:
                if path.is_file():
                    shutil.copymode(path, Path(drafts, path.name))
                Path(drafts, path.name).replace(path)
    except OSError as error:
        raise Error(f"cannot write to {folder}: {error.strerror}") from None
    return paths
