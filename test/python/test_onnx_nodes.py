"""ONNX's own node tests, from the installed package, for every op that Sluice translates."""

import warnings

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

from onnx.backend.test.loader import load_model_tests

import sluice.onnx

TYPES = "BOOL FLOAT16 BFLOAT16 FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64"
TYPES = {getattr(onnx.TensorProto, name) for name in TYPES.split()}


def to_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def is_covered(node):
    if node.op_type != "Attention":
        return node.op_type in sluice.onnx.SUPPORTED_OPS
    settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    is_plain = not settings.get("softcap") and all(
        settings.get(f"{side}_window_size", -1) == -1 for side in ("left", "right")
    )
    return is_plain and not any([*node.input[4:], *node.output[1:]])


def find_cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = load_model_tests(kind="node")
    for case in sorted(cases, key=lambda each: each.name):
        if "_expanded" in case.name:
            continue
        nodes = case.model.graph.node
        if all(is_covered(node) and not node.domain for node in nodes):
            yield case


CASES = list(find_cases())


def is_refused(case):
    """Strings, sequences, optionals, floats of 8 bits or fewer, and random numbers."""
    graph = case.model.graph
    types = {each.type.tensor_type.elem_type for each in (*graph.input, *graph.output)}
    is_random = "training_dropout" in case.name and "zero_ratio" not in case.name
    return is_random or not types <= TYPES


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_node(case):
    for inputs, outputs in case.data_sets:
        inputs = [to_array(each) for each in inputs]
        if is_refused(case):
            with pytest.raises(sluice.Error, match=r"not supported|no tensor|random"):
                sluice.onnx.prepare(case.model).run(inputs)
            continue
        found = sluice.onnx.prepare(case.model).run(inputs)
        for actual, expected in zip(found, map(to_array, outputs), strict=True):
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind in "biu":
                np.testing.assert_array_equal(actual, expected)
                continue
            # ONNX's runner allows bfloat16 two steps.
            rtol = max(case.rtol, 2**-6) if expected.dtype.name == "bfloat16" else case.rtol
            np.testing.assert_allclose(
                actual.astype(float), expected.astype(float), rtol, case.atol
            )
