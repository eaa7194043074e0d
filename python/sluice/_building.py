"""Whole graphs and models: `compile` and `load`."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal

from ._compiler import BAD_ID_POLICIES, compile_source, load_image, run_command
from ._graph import graph_name
from ._library import Library
from ._models import (
    FilePath,
    Model,
    Recipe,
    WeightFormat,
    Weights,
    listed,
    serving_flags,
    unreadable,
)
from ._native import Error
from ._types import one_of

_BYTECODE_MARK = b"ML\xefR"


def _read(path: FilePath) -> bytes:
    try:
        return Path(path).read_bytes()
    except (OSError, TypeError, ValueError) as error:
        raise unreadable(path, error) from None


def _printable(path: FilePath) -> str:
    return os.fsencode(path).decode(errors="replace")


def shape_flags(shapes: Mapping[str, str | Sequence[int | None]] | None) -> list[str]:
    def spell(shape: str | Sequence[int | None]) -> str:
        is_list = isinstance(shape, list | tuple)
        return (
            "x".join("?" if each is None else str(each) for each in shape)
            if is_list
            else str(shape)
        )

    return [f"--shape={argument}={spell(shape)}" for argument, shape in (shapes or {}).items()]


def compile(
    graph: bytes | FilePath,
    *,
    target: Literal["cpu", "cuda"] = "cpu",
    arch: str | Sequence[str] = (),
    entry: str | None = None,
    shapes: Mapping[str, str | Sequence[int | None]] | None = None,
    gradients: str | Sequence[str] = (),
    bad_ids: Literal["error", "skip"] = "error",
    plain: bool = False,
    weights_file: FilePath | None = None,
    padding: str | None = None,
    weights: WeightFormat = "float",
) -> Library:
    """Compiles an ONNX model, or a graph: a file, its text, or its bytecode.

    The options are those of the command. `shapes` fixes `?` sizes, as in `{"table": (None, 128)}`.
    `gradients` names the arguments of a backward function. If there are weights, the result is a
    `Model`. They come from `weights_file`, or else from the model itself. `padding` names an input
    that is 0 where no work is to be done, and `weights="int8"` packs the weights.
    """
    stored, flags, serving = None, shape_flags(shapes), serving_flags(padding, weights)
    is_onnx = False
    if hasattr(graph, "state_dict"):
        raise Error("to compile a PyTorch module, call sluice.torch.export(module, example)")
    if isinstance(graph, bytes):
        source, name = graph, "graph.mlirbc"
    elif isinstance(graph, str) and ("func.func" in graph or "\n" in graph):
        source, name = graph.encode(errors="replace"), "graph.mlir"
    elif not _names_onnx(graph):
        source, name = _read(graph), _printable(Path(graph).name)
    elif target != "cpu" or gradients:
        raise Error("for a GPU or for gradients, convert the model, and pass its weights yourself")
    else:
        name, is_onnx = _printable(Path(graph).name), True
        (source, stored), flags = _take_weights(os.fspath(graph), b"", flags), []
    may_store = source.startswith(_BYTECODE_MARK) or b"dense_resource" in source
    if may_store and not is_onnx and target == "cpu" and not gradients:
        rest, own = _take_weights(name, source, [])
        source, stored = rest, None if rest == source else own

    settings = {"target": target, "arch": listed(arch), "entry": entry, "grad": listed(gradients)}
    flags += [f"--{flag}={value}" for flag, value in settings.items() if value]
    flags += [f"--bad-ids={one_of('bad_ids', bad_ids, BAD_ID_POLICIES)}"]
    flags += serving + ["--plain"] * bool(plain)
    kernels = compile_source(source, name, flags)
    recipe = Recipe((lambda own: _rename(source, own)) if is_onnx else lambda _: source, flags)
    if stored := stored if weights_file is None else Weights(weights_file):
        return Model(kernels, stored, recipe)
    if any(each.weights_file for each in kernels.values()):
        raise Error(f"{name} has weights, so it needs a 'weights_file'")
    return Library(kernels)


def _take_weights(path: str, source: bytes, flags: Sequence[str]) -> tuple[bytes, Weights]:
    stored = Weights.in_memory()
    command = ["check", *flags, *stored.flags, "--", path]
    return run_command(command, source, [stored.descriptor]), stored


def _names_onnx(path: object) -> bool:
    return isinstance(path, str | os.PathLike) and os.fsdecode(path).lower().endswith(".onnx")


def _rename(source: bytes, name: str) -> bytes:
    """The importer writes one function, in MLIR's generic form."""
    return re.sub(
        rb'sym_name = "[^"]*"', f'sym_name = "{graph_name(name)}"'.encode(), source, count=1
    )


def load(path: FilePath, *, weights_file: FilePath | None = None) -> Library:
    """Opens a shared library that `sluice compile` wrote. Like an import, this trusts the file.

    If it has weights, the result is a `Model`. By default they are in the file beside the library.
    """
    kernels = load_image(_read(path), _printable(path))
    own = next((each.weights_file for each in kernels.values() if each.weights_file), None)
    if weights_file is None and own:
        weights_file = Path(path).with_name(os.fsdecode(own))
    return Library(kernels) if weights_file is None else Model(kernels, Weights(weights_file), None)
