"""`onnx.backend`, on the CPU."""

import contextlib
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx.backend import base

from .._native import Error, Kernel, ShapeError
from ._folding import Array
from ._importer import Importer, find_structural
from ._model import Input, ModelSource, Part, to_dtype

_MAX_PROGRAMS = 256


class _Program(NamedTuple):
    kernel: Kernel
    sources: Sequence[str | Array]

    def run(self, inputs: Mapping[str, Array]) -> tuple[Array, ...]:
        results = self.kernel.run(
            tuple(inputs[x] if isinstance(x, str) else x for x in self.sources)
        )
        return results if isinstance(results, tuple) else (results,)


class PreparedModel(base.BackendRep):
    """Extents that the model leaves open stay open, so a new batch size does not compile. New
    values of an input that gives a shape, axes or amounts do."""

    def __init__(self, model: ModelSource) -> None:
        self._part = part = Part(model)
        trial = Importer(part, "model", part.inputs, {})
        trial.raise_problems(postponed_too=False)
        structural = find_structural(part)
        self._structural = [each.name for each in part.inputs if each.name in structural]
        self._programs: dict[Hashable, _Program | None] = {}
        self._outputs = base.namedtupledict("Outputs", part.outputs)

    def run(self, inputs: Any, **kwargs: Any) -> tuple[Any, ...]:
        """`inputs` is a list in the model's order, a dictionary by name, or the only input."""
        arrays = self._by_name(inputs)
        opened = [self._opened(each, arrays[each.name]) for each in self._part.inputs]
        # An open extent is not broadcast, and a 0 in a shape has a meaning of its own.
        is_empty = any(each.size == 0 for each in arrays.values())
        for fixes in () if is_empty else ((), (1,)):
            given = [self._fixed(each, arrays[each.name], fixes) for each in opened]
            if program := self._program(given, arrays, may_postpone=True):
                with contextlib.suppress(ShapeError):
                    return tuple.__new__(self._outputs, program.run(arrays))
        given = [self._fixed(each, arrays[each.name], arrays[each.name].shape) for each in opened]
        program = self._program(given, arrays, may_postpone=False)
        assert program is not None
        return tuple.__new__(self._outputs, program.run(arrays))

    def _by_name(self, inputs: Any) -> dict[str, Array]:
        names = [each.name for each in self._part.inputs]
        if not isinstance(inputs, Mapping):
            listed = inputs if isinstance(inputs, list | tuple) else [inputs]
            if len(listed) != len(names):
                raise Error(f"the model has the inputs {names}, but got {len(listed)}")
            inputs = dict(zip(names, listed, strict=True))
        if set(inputs) != set(names):
            raise Error(f"the model has the inputs {names}, but got {list(inputs)}")
        try:
            return {name: np.asarray(inputs[name]) for name in names}
        except (RuntimeError, TypeError, ValueError) as error:
            raise Error(f"an input is no array: {error}") from None

    @staticmethod
    def _opened(declared: Input, array: Array) -> Input:
        name, wanted = declared.name, to_dtype(declared.element_type).name
        if array.dtype.name != wanted:
            raise Error(f"'{name}' must have type {wanted}, but has type {array.dtype.name}")
        if declared.shape is None:
            return declared._replace(shape=(None,) * array.ndim)
        if len(declared.shape) != array.ndim:
            raise Error(f"'{name}' must have rank {len(declared.shape)}, but has rank {array.ndim}")
        return declared

    @staticmethod
    def _fixed(opened: Input, array: Array, extents: Container[int]) -> Input:
        """Fixes the open extents that are among `extents`."""
        pairs = zip(opened.shape or (), array.shape, strict=True)
        return opened._replace(
            shape=tuple(n if own is None and n in extents else own for own, n in pairs)
        )

    def _program(
        self, inputs: Sequence[Input], arrays: Mapping[str, Array], may_postpone: bool
    ) -> _Program | None:
        values = {name: arrays[name].copy() for name in self._structural}
        key = *inputs, *((each.shape, each.tobytes()) for each in values.values()), may_postpone
        if key not in self._programs:
            importer = Importer(self._part, "model", inputs, values)
            importer.raise_problems(postponed_too=not may_postpone)
            if len(self._programs) >= _MAX_PROGRAMS:
                self._programs = {}
            self._programs[key] = (
                None
                if importer.postponed
                else _Program(importer.graph.compile("cpu")["model"], importer.sources)
            )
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
