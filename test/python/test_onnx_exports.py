"""Bags, rankers and encoders from PyTorch's two exporters, against the modules themselves."""

import io
import subprocess

import numpy as np
import pytest

torch = pytest.importorskip("torch")
onnx = pytest.importorskip("onnx")
pytest.importorskip("onnxscript")

from torch import nn

import sluice.onnx
from example_models import FAMILIES, Encoder, Ranker, sentences
from sluice._commands import TOOLS

pytestmark = pytest.mark.filterwarnings("ignore")
every_exporter = pytest.mark.parametrize("dynamo", [False, True], ids=["script", "export"])


def export(module, example, dynamo, open_axes=(0,), **options):
    module, names = module.eval(), [f"x{number}" for number in range(len(example))]
    axes = [[axis for axis in open_axes if axis < x.dim()] for x in example]
    if dynamo:
        shapes = [dict.fromkeys(each, torch.export.Dim.DYNAMIC) for each in axes]
        found = torch.onnx.export(module, example, dynamic_shapes=shapes, verbose=False, **options)
        return found.model_proto
    shapes = {
        x: {axis: f"{x}_{axis}" for axis in each} for x, each in zip(names, axes, strict=True)
    }
    file = io.BytesIO()
    torch.onnx.export(
        module, example, file, dynamo=False, input_names=names, dynamic_axes=shapes, **options
    )
    return onnx.load_from_string(file.getvalue())


def converted(model, folder):
    """The graph's text, and a function that has one library for all sizes."""
    graph, weights = sluice.onnx.convert(model, folder)
    library = sluice.compile(graph)
    stored = pytest.importorskip("safetensors.numpy").load_file(weights)
    return graph.read_text(), lambda *inputs: library(*(x.numpy() for x in inputs), **stored)


def assert_agree(function, module, *inputs):
    with torch.no_grad():
        np.testing.assert_allclose(function(*inputs), module(*inputs), 1e-4, 1e-5, strict=True)


class Bag(nn.Module):
    def __init__(self, mode, **settings):
        super().__init__()
        self.bag = nn.EmbeddingBag(10, 4, mode=mode, **settings)

    def forward(self, ids, offsets=None, weights=None):
        return self.bag(ids, offsets, weights)


def bag_inputs(form, lengths):
    count = sum(lengths)
    ids, offsets = torch.arange(count) * 3 % 10, torch.tensor([0, *lengths]).cumsum(0)
    if form == "matrix":
        return (torch.arange(3 * len(lengths)).view(-1, 3) * 7 % 10,)
    weights = [torch.linspace(-1, 2, count)] if form == "weighted" else []
    return ids, offsets if form == "last" else offsets[:-1], *weights


BAGS = [(mode, form) for mode in ("sum", "mean", "max") for form in ("ragged", "last", "matrix")]
BAGS = [(*bag, dynamo) for bag in (*BAGS, ("sum", "weighted")) for dynamo in (False, True)]
# The TorchScript exporter refuses a padding row.
BAGS.append(("mean", "padded", True))


@pytest.mark.parametrize("is_open", [True, pytest.param(False, marks=pytest.mark.full)])
@pytest.mark.parametrize(("mode", "form", "dynamo"), BAGS)
def test_an_embedding_bag_becomes_ours(tmp_path, mode, form, is_open, dynamo):
    module = Bag(
        mode, include_last_offset=form == "last", padding_idx=3 if form == "padded" else None
    )
    model = export(module, bag_inputs(form, [2, 1, 4]), dynamo, (0,) if is_open else ())
    text, function = converted(model, tmp_path)
    assert text.count(f"sluice.embedding_bag {mode}") == 1 and "sluice.embedding " not in text
    assert (" weights " in text) == (form == "weighted")
    assert "offsets %" not in text or form != "matrix" or not is_open
    for lengths in ([3, 0, 4], [1], [0, 5, 1, 1, 0]) if is_open else ([3, 0, 4],):
        assert_agree(function, module, *bag_inputs(form, lengths))


@every_exporter
def test_a_loop_that_is_nearly_a_bag_is_refused(dynamo):
    def nodes_of(graph):
        for node in graph.node:
            yield node
            yield from (x for each in node.attribute for x in nodes_of(each.g))

    model = export(Bag("sum"), bag_inputs("ragged", [2, 1, 4]), dynamo)
    next(x for x in nodes_of(model.graph) if x.op_type == "ReduceSum").op_type = "ReduceProd"
    with pytest.raises(sluice.Error, match=r"Loop '.*': the only loops"):
        sluice.onnx.prepare(model)


@every_exporter
def test_a_ranker(tmp_path, dynamo):
    def batch(size):
        return torch.randn(size, 5), torch.randint(20, (size, 3, 2))

    torch.manual_seed(0)
    module = Ranker()
    text, function = converted(export(module, batch(4), dynamo), tmp_path)
    assert text.count("sluice.embedding_bag") == 3
    for size in (1, 7):
        assert_agree(function, module, *batch(size))


@every_exporter
@pytest.mark.parametrize(("family", "attention"), FAMILIES)
def test_an_encoder(tmp_path, family, attention, dynamo):
    torch.manual_seed(0)
    module = Encoder(family, attention)
    _, function = converted(export(module, sentences(2, 5), dynamo, (0, 1)), tmp_path)
    for size in ((1, 1), (3, 9), (1, 20)):
        assert_agree(function, module, *sentences(*size))


def test_the_commands_take_a_model(tmp_path):
    def command(*arguments):
        done = subprocess.run(
            [TOOLS / "sluice", *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    module, inputs = Ranker(), (torch.randn(4, 5), torch.randint(20, (4, 3, 2)))
    model = export(module, inputs, dynamo=False)
    onnx.save(
        model, tmp_path / "ranker.onnx", save_as_external_data=True, size_threshold=0, location="w"
    )
    np.savez(tmp_path / "batch.npz", x0=inputs[0], x1=inputs[1])
    assert "input   x1" in command("check", "ranker.onnx")
    assert "tensor<4x5xf32>" in command("check", "ranker.onnx", "--shape", "x0=4x?")
    assert "median" in command("bench", "ranker.onnx", "--input", "batch.npz", "--seconds", "0.01")
    command("run", "ranker.onnx", "--input", "batch.npz", "--output", "y.npy")
    assert_agree(lambda *_: np.load(tmp_path / "y.npy"), module, *inputs)
    assert "is an input" in command("run", "ranker.onnx", "--input", "batch.npz", "--output", "w")

    for _ in range(2):
        assert command("compile", "ranker.onnx", "-o", "out").endswith(
            "ranker.weights.safetensors\n"
        )
    weights = tmp_path / "out/ranker.weights.safetensors"
    command(
        "run", "out/libranker.so", "--input", "batch.npz", "--input", weights, "--output", "z.npy"
    )
    np.testing.assert_array_equal(np.load(tmp_path / "z.npy"), np.load(tmp_path / "y.npy"))
    tuned = weights.read_bytes()[:-4] + bytes(4)
    weights.write_bytes(tuned)
    assert "Sluice did not write it" in command("compile", "ranker.onnx", "-o", "out")
    assert weights.read_bytes() == tuned


@pytest.mark.parametrize(
    ("dynamo", "opset"), [(False, 17), (True, 18), pytest.param(True, 23, marks=pytest.mark.full)]
)
@pytest.mark.parametrize("attention", ["sdpa", pytest.param("eager", marks=pytest.mark.full)])
def test_encoders_drop_their_padding(dynamo, opset, attention, tmp_path):
    module = Encoder("bert", attention)
    model = export(module, sentences(3, 7), dynamo, (0, 1), opset_version=opset)
    onnx.save(model, path := tmp_path / "encoder.onnx")
    mask = model.graph.input[1].name
    assert_agree(sluice.compile(path, padding=mask), module, *sentences(4, 6))
    flags = "--padding", mask, "--weights", "int8", "-o", tmp_path / "out"
    printed = subprocess.check_output([TOOLS / "sluice", "compile", path, *flags], text=True)
    assert "relative RMS error" in printed and "all weights:" in printed
    small = sluice.load(tmp_path / "out/libencoder.so")
    inputs = sentences(4, 6)
    assert torch.cosine_similarity(small(*inputs), module(*inputs)).min() > 0.999


def test_a_quantised_model_is_refused(tmp_path):
    quantization = pytest.importorskip("onnxruntime.quantization")
    model = export(nn.Linear(32, 32), (torch.ones(2, 3, 32),), dynamo=False)
    quantization.quantize_dynamic(model, path := tmp_path / "small.onnx")
    with pytest.raises(sluice.Error, match="Start from its float file, and compile that with --w"):
        sluice.compile(path)
