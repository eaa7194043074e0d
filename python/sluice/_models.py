"""Graphs with their weights bound."""

import copy
import json
import os
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple, Self

from ._compiler import Kernels, run_command
from ._graph import graph_name
from ._library import Library
from ._native import Error, create_memory_file
from ._types import one_of

FilePath = str | os.PathLike[str]
WeightFormat = Literal["float", "int8"]
_INT8_FLAG = "--weights=int8"


def unreadable(path: object, error: Exception) -> Error:
    if isinstance(error, TypeError):
        return Error(f"expects the path of a file, but got a {type(path).__name__}")
    return Error(f"cannot read {path!s:.300}: {getattr(error, 'strerror', error)}")


def serving_flags(padding: str | None, weights: WeightFormat) -> list[str]:
    if padding is not None and not isinstance(padding, str):
        raise Error(f"'padding' must be the name of an input, but is {padding!r:.60}")
    flags = [] if padding is None else [f"--padding={graph_name(padding)}"]
    return flags + [_INT8_FLAG] * (one_of("weights", weights, ("float", "int8")) == "int8")


def listed(names: str | Sequence[str]) -> str:
    return names if isinstance(names, str) else ",".join(map(str, names))


class Stored(NamedTuple):
    """A tensor for a `.safetensors` file."""

    dtype: str
    shape: Sequence[int]
    data: memoryview


class Weights:
    """A `.safetensors` file. It is kept open, so that a model saves the weights that it runs on."""

    def __init__(self, path: FilePath) -> None:
        try:
            self.descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        except (OSError, TypeError, ValueError) as error:
            raise unreadable(path, error) from None
        weakref.finalize(self, os.close, self.descriptor)
        self.path, own = os.fsencode(path), f"/proc/self/fd/{self.descriptor}"
        self.flags = ["--for-parent", f"--parents-weights={own}"]

    @classmethod
    def in_memory(cls, tensors: Mapping[str, Stored] | None = None) -> Self:
        """It is in no folder, so nothing is left of it however the process ends."""
        with os.fdopen(create_memory_file(), "wb") as file:
            file.writelines(_serialize(tensors or {}))
            weights = cls(f"/proc/self/fd/{file.fileno()}")
        weights.path = f"/proc/self/fd/{weights.descriptor}".encode()
        return weights


def _serialize(tensors: Mapping[str, Stored]) -> list[Any]:
    """Tensors of whole cache lines come first, so that the rows of tables stay aligned."""
    names = sorted(tensors, key=lambda name: len(tensors[name].data) % 64 != 0)
    entries, end = {}, 0
    for name in names:
        dtype, shape, data = tensors[name]
        entries[name] = {
            "dtype": dtype,
            "shape": shape,
            "data_offsets": [end, end := end + len(data)],
        }
    header = json.dumps(entries).encode()
    header += b" " * (-(len(header) + 8) % 64)
    return [len(header).to_bytes(8, "little"), header, *(tensors[name].data for name in names)]


class Recipe(NamedTuple):
    """How to compile a model again."""

    source: Callable[[str], bytes]
    """Takes the name of its entry."""
    flags: Sequence[str]

    def pack(self, floats: Weights) -> tuple[Weights, str]:
        """The weights in 8 bits, and the report of their errors."""
        packed, source = Weights.in_memory(), f"--weights-to-pack={os.fsdecode(floats.path)}"
        command = ["check", *self.flags, *packed.flags, source, "--", "model.mlir"]
        report = run_command(command, self.source("model"), [floats.descriptor, packed.descriptor])
        return packed, report.decode(errors="replace")


class Model(Library):
    """A library whose weights are bound. Call it with the model's own inputs, from any thread."""

    def __init__(self, kernels: Kernels, weights: Weights, recipe: Recipe | None) -> None:
        self.weights_report = ""
        """If the weights were packed into 8 bits: the error of each, and the sizes."""
        if recipe and _INT8_FLAG in recipe.flags:
            weights, self.weights_report = recipe.pack(weights)
        super().__init__({name: kernel.open(weights.path) for name, kernel in kernels.items()})
        self._kernels, self._weights, self._recipe = kernels, weights, recipe

    def with_weights(self, path: FilePath) -> Self:
        """The same code, on the tensors of another `.safetensors` file."""
        other = copy.copy(self)
        Model.__init__(other, self._kernels, Weights(path), self._recipe)
        return other

    def save(
        self,
        folder: FilePath,
        name: str = "model",
        *,
        arch: str | Sequence[str] = (),
        target: Literal["cpu", "cuda"] = "cpu",
    ) -> None:
        """Writes what `sluice compile -o` does: a C header, the libraries and the weights."""
        if self._recipe is None:
            raise Error("a model that was loaded has no graph to compile; copy its files instead")
        if not isinstance(name, str) or not name or "/" in name:
            raise Error(f"'name' must be that of a file, without its folder, but is {name!r:.60}")
        replaced = ("--target=", "--arch=") if arch or target != "cpu" else ("--target=",)
        flags = [each for each in self._recipe.flags if not each.startswith(replaced)]
        flags += [f"--target={target}", *([f"--arch={listed(arch)}"] if arch else [])]
        flags += [*self._weights.flags, "-o", os.fspath(folder) or "."]
        source = self._recipe.source(name)
        run_command(["compile", *flags, "--", f"{name}.mlir"], source, [self._weights.descriptor])

    def __repr__(self) -> str:
        return f"<sluice.Model of {', '.join(self)}>"
