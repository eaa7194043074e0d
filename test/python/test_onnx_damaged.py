"""Models that are changed at random give a result or a short refusal, and soon.

For a longer run, set `SLUICE_FUZZ_SEEDS`. `SLUICE_BIN` names another build, such as `sanitize`.
"""

import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest

onnx = pytest.importorskip("onnx")

import sluice.onnx
from sluice._commands import TOOLS
from test_onnx_models import embeddings, parse, real
from test_onnx_nodes import CASES, to_array

COMMAND = Path(os.environ.get("SLUICE_BIN", TOOLS)) / "sluice"
NUMBERS = [0, 1, 2, 3, 7, -1, -2, -5, 33, 2**16 + 1, 2**31, 2**40, 2**56, 2**63 - 1, -(2**63)]


def check(path):
    done = subprocess.run([COMMAND, "check", path], capture_output=True, timeout=60)
    assert done.returncode in (0, 1), done.stderr
    assert done.returncode == 0 or done.stderr.startswith(b"error: "), done.stderr
    return done.stderr.decode(errors="replace")


def with_constants(case):
    """Inputs of integers become initializers, so that they can shape the graph."""
    model = onnx.ModelProto()
    model.CopyFrom(case.model)
    for declared, given in zip(case.model.graph.input, case.data_sets[0][0], strict=True):
        if getattr(array := to_array(given), "dtype", None) == np.int64 and array.size < 20:
            model.graph.input.remove(declared)
            model.graph.initializer.append(
                onnx.numpy_helper.from_array(np.asarray(array), declared.name)
            )
    return model


def change_shape(graph, draw):
    if not graph.input:
        return
    extents = draw.choice(graph.input).type.tensor_type.shape.dim
    if not extents or draw.random() < 0.3:
        extents.add(dim_value=draw.choice(NUMBERS[:4]))
    elif draw.random() < 0.3:
        del extents[0]
    elif draw.random() < 0.5:
        draw.choice(extents).dim_param = "n"
    else:
        draw.choice(extents).dim_value = draw.choice(NUMBERS)


def change_type(graph, draw):
    if graph.input:
        draw.choice(graph.input).type.tensor_type.elem_type = draw.randrange(18)


def change_constant(graph, draw):
    if graph.initializer:
        tensor = draw.choice(graph.initializer)
        values = np.array(draw.choices(NUMBERS, k=draw.choice([0, 1, 1, 2, 3, 4])), np.int64)
        values = values.astype(draw.choice(["int64"] * 5 + ["float32", "bool", "uint8"]))
        values = values[0] if values.size == 1 and draw.random() < 0.5 else values
        tensor.CopyFrom(onnx.numpy_helper.from_array(np.asarray(values), tensor.name))


def change_attribute(graph, draw):
    node = draw.choice(graph.node)
    name = draw.choice([each.name for each in node.attribute] + ["axis", "axes"])
    value = draw.choice([draw.choice(NUMBERS)] * 3 + [draw.choices(NUMBERS, k=2), np.inf, "x"])
    kept = [each for each in node.attribute if each.name != name]
    del node.attribute[:]
    node.attribute.extend([*kept, onnx.helper.make_attribute(name, value)])


def change_op(graph, draw):
    node = draw.choice(graph.node)
    node.op_type = draw.choice([*sorted(sluice.onnx.SUPPORTED_OPS), "Loop", "If"])
    del node.attribute[:]


def change_operands(graph, draw):
    node = draw.choice(graph.node)
    names = [each.name for each in (*graph.input, *graph.initializer)]
    names += ["", *(name for each in graph.node for name in each.output)]
    place = draw.randint(0, len(node.input))
    node.input[place : place + draw.randint(0, 1)] = draw.choices(names, k=draw.randint(0, 1))


CHANGES = [change_shape, change_type, change_constant, change_attribute, change_op, change_operands]


@pytest.mark.parametrize("seed", range(int(os.environ.get("SLUICE_FUZZ_SEEDS", 4))))
def test_random_changes(tmp_path, seed):
    draw = random.Random(seed)
    for _ in range(40):
        model = embeddings() if draw.random() < 0.2 else with_constants(draw.choice(CASES))
        for change in draw.choices(CHANGES, k=draw.randint(1, 3)):
            change(model.graph, draw)
        if draw.random() < 0.2:
            model.opset_import[0].version = draw.choice([1, 6, 11, 13, 18])
        data = bytearray(model.SerializeToString())
        if draw.random() < 0.1:
            data[draw.randrange(len(data))] = draw.randrange(256)
        (tmp_path / "model.onnx").write_bytes(data)
        check(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "the file is empty"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (b"<!DOCTYPE html>", "no ONNX model"),
        (None, "at most 2 GB"),
    ],
)
def test_what_is_no_model(tmp_path, contents, message):
    with (tmp_path / "model.onnx").open("wb") as file:
        file.truncate(3 << 30) if contents is None else file.write(contents)
    assert message in check(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../weights", "must be in the model's folder"),
        ("/weights", "must be in the model's folder"),
        ("missing", "No such file"),
        ("short", "takes 16 bytes, but the file holds 8"),
    ],
)
def test_bad_external_data(tmp_path, location, message):
    model = parse("(float[4] x) => (float[4] y) { y = Add(x, w) }", w=real(4))
    weight = model.graph.initializer[0]
    weight.ClearField("raw_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=location)
    (tmp_path / "short").write_bytes(bytes(8))
    (tmp_path / "model.onnx").write_bytes(model.SerializeToString())
    assert message in check(tmp_path / "model.onnx")
