"""Works out, before a graph is written, the tensors that give shapes, axes and amounts."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray

from .._graph.sizes import Extent, Size, truncated_quotient
from .._native import Error

Array = NDArray[Any]

_FIRST_TOKEN = 0x5107CE << 36
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Div": np.frompyfunc(truncated_quotient, 2, 1),
    "Mul": operator.mul,
    "Neg": operator.neg,
    "Sub": operator.sub,
}
# For each op that only moves elements, the inputs that it moves.
_MOVED = dict.fromkeys(
    "Expand Flatten Gather Identity Reshape Slice Squeeze Transpose Unsqueeze".split(), slice(1)
) | {"Concat": slice(None), "Where": slice(1, 3)}


class NeedsFixedSizes(Error):
    """The model can be translated only once the extents of its inputs are known."""


class Folder:
    """Its arrays hold an open extent as a token: a number that no real tensor of sizes has. So
    ONNX's reference evaluator can move them about."""

    def __init__(self, opset: int) -> None:
        self._opset = opset
        self._sizes: dict[int, Size] = {}

    def encode(self, extents: Any) -> Array:
        def token(extent: Extent) -> int:
            if isinstance(extent, Size):
                self._sizes[number := _FIRST_TOKEN + len(self._sizes)] = extent
                return number
            return extent

        return np.array(np.frompyfunc(token, 1, 1)(extents), np.int64)

    def decode(self, array: Array) -> list[Any]:
        """Its elements in order."""
        return [self._sizes.get(each, each) for each in array.ravel().tolist()]

    def is_open(self, array: Array | None) -> bool:
        if array is None or array.dtype != np.int64:
            return False
        return bool(np.isin(array, list(self._sizes)).any())

    def fold(self, node: onnx.NodeProto, inputs: Sequence[Array | None]) -> list[Array]:
        given = {name: x for name, x in zip(node.input, inputs, strict=True) if x is not None}
        opened = {number for number, each in enumerate(inputs) if self.is_open(each)}
        if opened and node.op_type in _ARITHMETIC:
            arrays = [given[name] for name in node.input]
            operands = [np.array(self.decode(x), object).reshape(x.shape) for x in arrays]
            return [self.encode(_ARITHMETIC[node.op_type](*operands))]
        if not opened <= self._may_be_open(node, inputs):
            raise NeedsFixedSizes("it computes with an extent that is not fixed")
        # It takes longer to import than all the rest of ONNX.
        from onnx.reference import ReferenceEvaluator

        # Given a node alone, it would take the latest opset.
        untyped = onnx.helper.make_empty_tensor_value_info
        graph = onnx.helper.make_graph(
            [node], "node", list(map(untyped, given)), list(map(untyped, node.output))
        )
        try:
            results = ReferenceEvaluator(graph, opsets={"": self._opset}).run(None, given)
        except Exception as error:
            raise Error(f"it cannot be worked out: {str(error).partition(chr(10))[0]}") from None
        return [np.asarray(each) for each in results]

    def _may_be_open(self, node: onnx.NodeProto, inputs: Sequence[Any]) -> set[int]:
        if node.op_type == "Cast":
            return {0} if any(x.i == onnx.TensorProto.INT64 for x in node.attribute) else set()
        # Exporters compare extents with -1.
        if node.op_type == "Equal":
            return {1 - side for side in (0, 1) if (inputs[side] < 0).all()}
        return set(range(len(inputs))[_MOVED.get(node.op_type, slice(0))])
