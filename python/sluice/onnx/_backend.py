"""`onnx.backend`, on the CPU."""

import contextlib
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend import base

from .._compiler import compile_source, describe
from .._native import Error, Kernel, ShapeError
from ._model import Array, Model, ModelSource, OpenShape, shape_of

_MAX_PROGRAMS = 256
_NAME = "model.onnx"


class _Program(NamedTuple):
    kernel: Kernel
    sources: Sequence[str]

    def run(self, arrays: Mapping[str, Array]) -> tuple[Array, ...]:
        results = self.kernel.run(tuple(arrays[name] for name in self.sources))
        return results if isinstance(results, tuple) else (results,)


def _fixed(opened: OpenShape, shape: Sequence[int], extents: Container[int]) -> OpenShape:
    """Fixes the open extents that are among `extents`."""
    pairs = zip(opened, shape, strict=True)
    return tuple(n if own is None and n in extents else own for own, n in pairs)


class PreparedModel(base.BackendRep):
    """Extents that the model leaves open stay open, so a new batch size does not compile. New
    values of an input that gives a shape, axes or amounts do."""

    def __init__(self, model: ModelSource) -> None:
        self._model = Model(model)
        trial = describe(self._model.serialize({}, {}), _NAME)
        if trial["problems"]:
            raise Error(trial["problems"])
        self._structural: list[str] = trial["structural"]
        self._programs: dict[Hashable, _Program | None] = {}
        self._outputs = base.namedtupledict("Outputs", self._model.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a dictionary by name, or the only input. A
        dictionary may also have an input that has an initializer."""
        given = self._by_name(inputs)
        opened = {name: self._opened(name, array) for name, array in given.items()}
        # An open extent is not broadcast, and a 0 in a shape has a meaning of its own.
        is_empty = any(each.size == 0 for each in given.values())
        for fixes in () if is_empty else ((), (1,)):
            shapes = {name: _fixed(opened[name], x.shape, fixes) for name, x in given.items()}
            if program := self._program(shapes, given, may_postpone=True):
                with contextlib.suppress(ShapeError):
                    return tuple.__new__(self._outputs, program.run(self._model.weights | given))
        shapes = {name: _fixed(opened[name], x.shape, x.shape) for name, x in given.items()}
        program = self._program(shapes, given, may_postpone=False)
        assert program is not None
        return tuple.__new__(self._outputs, program.run(self._model.weights | given))

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        names = list(self._model.inputs)
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(names):
                raise Error(f"the model has the inputs {names}, but got {len(listed)}")
            inputs = dict(zip(names, listed, strict=True))
        if set(inputs) - set(self._model.defaults) != set(names):
            raise Error(f"the model has the inputs {names}, but got {list(inputs)}")
        try:
            return {name: np.asarray(inputs[name]) for name in sorted(inputs)}
        except (RuntimeError, TypeError, ValueError) as error:
            raise Error(f"an input is no array: {error}") from None

    def _opened(self, name: str, array: Array) -> OpenShape:
        info = self._model.inputs.get(name) or self._model.defaults[name]
        wanted = onnx.helper.tensor_dtype_to_np_dtype(info.type.tensor_type.elem_type).name
        if array.dtype.name != wanted:
            raise Error(f"'{name}' must have type {wanted}, but has type {array.dtype.name}")
        if (shape := shape_of(info)) is not None and len(shape) != array.ndim:
            raise Error(f"'{name}' must have rank {len(shape)}, but has rank {array.ndim}")
        return (None,) * array.ndim if shape is None else shape

    def _program(
        self, shapes: Mapping[str, OpenShape], given: Mapping[str, Array], may_postpone: bool
    ) -> _Program | None:
        values = {name: given[name] for name in self._structural if name in given}
        key = *shapes.items(), *((x.shape, x.tobytes()) for x in values.values()), may_postpone
        if key not in self._programs:
            found = describe(self._model.serialize(shapes, values), _NAME)
            if problem := found["problems"] or (not may_postpone and found["postponed"]):
                raise Error(problem)
            if len(self._programs) >= _MAX_PROGRAMS:
                self._programs = {}
            kernels = (
                {} if found["postponed"] else compile_source(found["graph"].encode(), _NAME, [])
            )
            self._programs[key] = _Program(kernels["model"], found["sources"]) if kernels else None
        return self._programs[key]


class Backend(base.Backend):
    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0] == "CPU"

    @classmethod
    def prepare(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> PreparedModel:
        """Raises `Error` with a line for every node that Sluice cannot run."""
        if not cls.supports_device(device):
            raise Error(
                f"the backend runs on the CPU; for {device}, convert the model and compile it"
            )
        return PreparedModel(model)

    @classmethod
    def is_compatible(cls, model: ModelSource, device: str = "CPU", **kwargs: Any) -> bool:
        try:
            cls.prepare(model, device)
        except Error:
            return False
        return True

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Any = None,
        **kwargs: Any,
    ) -> tuple[Any, ...]:
        helper, names = onnx.helper, [name for name in node.input if name]
        given = inputs if isinstance(inputs, Mapping) else dict(zip(names, inputs, strict=False))
        declared = [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(np.asarray(x).dtype), None
            )
            for name, x in given.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid("", kwargs.get("opset_version", onnx.defs.onnx_opset_version()))
        graph = helper.make_graph([node], "node", declared, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(given)
