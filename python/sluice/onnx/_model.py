"""Reads a model, and finds the part of it between named tensors."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from .._native import Error
from .._types import BY_NAME, DType

ModelSource = onnx.ModelProto | str | os.PathLike[str]
DEFAULT_DOMAINS = ("", "ai.onnx")


class Input(NamedTuple):
    """With no `shape`, even the rank is unknown. Extents lose their names, which bind nothing."""

    name: str
    element_type: int
    shape: tuple[int | None, ...] | None


def to_dtype(element_type: int) -> DType:
    try:
        return BY_NAME[onnx.helper.tensor_dtype_to_np_dtype(element_type).name]
    except KeyError:
        names = {number: name for name, number in onnx.TensorProto.DataType.items()}
        raise Error(f"the type {names.get(element_type, element_type)} is not supported") from None


def _describe(info: onnx.ValueInfoProto) -> Input:
    tensor = info.type.tensor_type
    extents = tuple(
        each.dim_value if each.HasField("dim_value") and each.dim_value >= 0 else None
        for each in tensor.shape.dim
    )
    return Input(info.name, tensor.elem_type, extents if tensor.HasField("shape") else None)


def _read(path: str | os.PathLike[str]) -> onnx.ModelProto:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expects a model or its file, but got {type(path).__name__}")
    try:
        return onnx.load(os.fspath(path), load_external_data=False)
    except OSError as error:
        raise Error(f"cannot read {path}: {error.strerror}") from None
    except (DecodeError, ValueError):
        raise Error(f"{path} is no ONNX model, or is cut short") from None


def _files_of(path: Path, graph: onnx.GraphProto) -> list[Path]:
    """The model's own, and those of its external data."""
    tensors = [*graph.initializer, *(each.t for node in graph.node for each in node.attribute)]
    names = {x.value for tensor in tensors for x in tensor.external_data if x.key == "location"}
    return [path, *(path.parent / name for name in names)]


class Part:
    """The nodes that give `outputs` from `inputs` and from the model's own inputs and weights."""

    def __init__(
        self, source: ModelSource, inputs: Sequence[str] = (), outputs: Sequence[str] = ()
    ) -> None:
        model = source if isinstance(source, onnx.ModelProto) else _read(source)
        self._folder = None if isinstance(source, onnx.ModelProto) else Path(source).parent
        graph = model.graph
        self.files = _files_of(Path(source), graph) if isinstance(source, str | os.PathLike) else []
        self.opset = next((x.version for x in model.opset_import if x.domain in DEFAULT_DOMAINS), 1)
        self.weights = {each.name: each for each in graph.initializer if each.name not in inputs}
        self.outputs = list(outputs or (each.name for each in graph.output))
        if not self.outputs:
            raise Error("the model has no outputs")
        own = [each.name for each in graph.input if each.name not in self.weights]
        known = {*own, *(each.name for each in graph.initializer)}
        known.update(name for node in graph.node for name in node.output)
        if missing := [name for name in (*inputs, *self.outputs) if name not in known]:
            raise Error(f"the model has no tensor named {', '.join(map(repr, missing))}")

        needed, self.nodes = set(self.outputs), list[onnx.NodeProto]()
        for node in reversed(graph.node):
            if any(name in needed and name not in inputs for name in node.output if name):
                self.nodes.append(node)
                needed.update(node.input)
        self.nodes.reverse()
        if unused := [name for name in inputs if name not in needed]:
            raise Error(f"the outputs do not depend on {', '.join(map(repr, unused))}")
        is_whole = not inputs and not outputs
        names = dict.fromkeys([*inputs, *(name for name in own if is_whole or name in needed)])
        described = self._describe_tensors(model, infers=not set(names) <= set(own))
        self.inputs = [described.get(name, Input(name, 0, None)) for name in names]

    @staticmethod
    def _describe_tensors(model: onnx.ModelProto, infers: bool) -> dict[str, Input]:
        graph = (
            onnx.shape_inference.infer_shapes(model, data_prop=True) if infers else model
        ).graph
        described = {x.name: Input(x.name, x.data_type, tuple(x.dims)) for x in graph.initializer}
        infos = (*graph.value_info, *graph.output, *graph.input)
        return described | {each.name: _describe(each) for each in infos}

    def to_array(self, tensor: onnx.TensorProto) -> NDArray[Any]:
        to_dtype(tensor.data_type)
        if self._folder is None and onnx.external_data_helper.uses_external_data(tensor):
            raise Error(f"the data of '{tensor.name}' is in a file that was not loaded")
        try:
            return onnx.numpy_helper.to_array(tensor, str(self._folder or ""))
        except (OSError, ValueError, onnx.checker.ValidationError) as error:
            raise Error(f"cannot read '{tensor.name}': {error}") from None
