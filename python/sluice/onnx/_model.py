"""A model's weights, and the rest of it, which is all that the compiler needs to see."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from .._native import Error

ModelSource = onnx.ModelProto | str | os.PathLike[str]
Array = NDArray[Any]
OpenShape = tuple[int | None, ...]

# The compiler reads no weight with more elements than this, but for an exporter's row of ones.
_LARGE = 1 << 16


def require_path(path: Any) -> str:
    if not isinstance(path, str | os.PathLike):
        raise Error(f"expects a model or its file, but got {type(path).__name__}")
    return os.fsdecode(path)


def _load(path: str) -> onnx.ModelProto:
    try:
        return onnx.load(path, format="protobuf")
    except (OSError, onnx.checker.ValidationError) as error:
        raise Error(f"cannot read {path}: {getattr(error, 'strerror', error)}") from None
    except (DecodeError, ValueError):
        raise Error(f"{path} is no ONNX model, or is cut short") from None


def shape_of(info: onnx.ValueInfoProto) -> OpenShape | None:
    """None if even the rank is unknown."""
    tensor = info.type.tensor_type
    extents = (x.dim_value if x.HasField("dim_value") else -1 for x in tensor.shape.dim)
    return tuple(n if n >= 0 else None for n in extents) if tensor.HasField("shape") else None


class Model:
    """It has its own copy of everything, so the files and the `ModelProto` may change."""

    def __init__(self, source: ModelSource) -> None:
        model = source if isinstance(source, onnx.ModelProto) else _load(require_path(source))
        graph, self._outline = model.graph, onnx.ModelProto(ir_version=model.ir_version)
        self._outline.opset_import.extend(model.opset_import)
        own = self._outline.graph
        for field in ("node", "input", "output"):
            getattr(own, field).extend(getattr(graph, field))
        stored = {each.name: each for each in graph.initializer}
        stored |= {
            node.output[0]: attribute.t
            for node in graph.node
            for attribute in node.attribute
            if node.op_type == "Constant" and node.output and attribute.HasField("t")
        }
        self.weights = {name: _to_array(tensor) for name, tensor in stored.items()}
        for each in graph.initializer:
            bare = onnx.TensorProto(name=each.name, data_type=each.data_type, dims=each.dims)
            own.initializer.append(bare if np.prod(each.dims) > _LARGE else each)
        declared = {each.name: each for each in own.input}
        self.inputs = {k: each for k, each in declared.items() if k not in self.weights}
        self.defaults = {k: each for k, each in declared.items() if k in self.weights}
        self.outputs = [each.name for each in own.output]

    def serialize(self, shapes: Mapping[str, OpenShape], values: Mapping[str, Array]) -> bytes:
        """With `shapes` for the inputs that are fed, and some of those as constant `values`."""
        model = onnx.ModelProto()
        model.CopyFrom(self._outline)
        graph = model.graph
        for each in graph.input:
            if each.name in shapes:
                kind = each.type.tensor_type.elem_type
                each.type.CopyFrom(onnx.helper.make_tensor_type_proto(kind, shapes[each.name]))
        for number in reversed(range(len(graph.initializer))):
            if graph.initializer[number].name in shapes:
                del graph.initializer[number]
        graph.initializer.extend(onnx.numpy_helper.from_array(x, k) for k, x in values.items())
        return bytes(model.SerializeToString())


def _to_array(tensor: onnx.TensorProto) -> Array:
    if onnx.external_data_helper.uses_external_data(tensor):
        raise Error(f"the data of '{tensor.name}' is in a file that was not loaded")
    try:
        return onnx.numpy_helper.to_array(tensor)
    except (KeyError, TypeError, ValueError) as error:
        raise Error(f"cannot read '{tensor.name}': {error}") from None
