"""Pretrained models, from Hugging Face."""

import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import sluice.torch
from served import build_program, serve_once
from sluice._commands import TOOLS
from test_manual import ROOT, blocks

pytestmark = pytest.mark.full
ENCODER, RERANKER = "sentence-transformers/all-MiniLM-L6-v2", "cross-encoder/ms-marco-MiniLM-L6-v2"
TEXTS = ["A sluice is a channel for water, with a gate at its head.", "It fuses ops.", "Good day"]


@pytest.mark.parametrize(
    ("name", "norms"),
    [(ENCODER, 13), ("distilbert/distilgpt2", 13)],
)
def test_outputs_and_gradients_through_the_backend(name, norms):
    torch.compiler.reset()
    model, reports = transformers.AutoModel.from_pretrained(name).eval(), []
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    compiled = torch.compile(
        model, backend=sluice.torch.backend, options={"report": reports.append}
    )
    for texts in (TEXTS, TEXTS[1:]):
        batch, found = tokenizer(texts, padding=True, return_tensors="pt"), []
        for each in (compiled, model):
            y = each(**batch).last_hidden_state
            grads = torch.autograd.grad(y.sin().mean(), list(model.parameters()), allow_unused=True)
            found.append([y, *grads])
        torch.testing.assert_close(*found, rtol=1e-3, atol=1e-4)
    for report in reports:
        assert sum("layer_norm" in region.ops for region in report.taken) == norms


def serve_from_c(folder, inputs, expected):
    served = serve_once(build_program(folder), [each.numpy() for each in inputs], expected.shape)
    np.testing.assert_allclose(served.result, expected, rtol=0, atol=1e-4)
    weights = (folder / "model.weights.safetensors").stat().st_size
    assert served.peak_bytes < weights + served.workspace_bytes + 10e6
    assert (folder / "libmodel.so").stat().st_size < 500e3


def tokenize(name, *texts):
    batch = transformers.AutoTokenizer.from_pretrained(name)(
        *texts, padding=True, return_tensors="pt"
    )
    return {key: batch[key] for key in ("input_ids", "attention_mask", "token_type_ids")}


def test_the_manual_exports_an_encoder():
    (example,) = blocks(ROOT / "docs/models.md", "py")
    exec(example, names := {"sluice": sluice})
    batch = names["batch"]
    expected = names["encoder"](**batch)
    hidden = expected.last_hidden_state * batch["attention_mask"][..., None]
    torch.testing.assert_close(names["hidden"], hidden, rtol=0, atol=1e-4)
    torch.testing.assert_close(names["pooled"], expected.pooler_output, rtol=0, atol=1e-4)


def test_an_onnx_file_compiles_whole(tmp_path):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    subprocess.run([TOOLS / "sluice", "compile", path, "-o", tmp_path], check=True)
    model, module = (
        sluice.load(tmp_path / "libmodel.so"),
        transformers.AutoModel.from_pretrained(ENCODER),
    )
    for texts in ([""], [TEXTS[0] * 7, *TEXTS] * 2, TEXTS):
        inputs = tokenize(ENCODER, texts)
        expected = module(**inputs).last_hidden_state.detach()
        torch.testing.assert_close(model(**inputs), expected, rtol=0, atol=1e-4)
    serve_from_c(tmp_path, inputs.values(), expected)


def test_padding_and_int8_on_a_real_encoder():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = tokenize(ENCODER, [TEXTS[0] * 7, *TEXTS])
    exact = sluice.compile(path)(**inputs) * inputs["attention_mask"][..., None]
    assert torch.equal(sluice.compile(path, padding="attention_mask")(**inputs), exact)
    small = sluice.compile(path, padding="attention_mask", weights="int8")
    assert torch.cosine_similarity((found := small(**inputs)).sum(1), exact.sum(1)).min() > 0.99
    alone = small(**tokenize(ENCODER, TEXTS[1:2]))[0]
    assert torch.equal(alone, found[2, : len(alone)])


def test_a_cross_encoder_runs_from_c(tmp_path):
    module = transformers.AutoModelForSequenceClassification.from_pretrained(RERANKER)
    sluice.torch.export(module, kwargs=tokenize(RERANKER, TEXTS[:2], TEXTS[1:])).save(tmp_path)
    inputs = tokenize(RERANKER, ["What is a sluice?"] * 3, TEXTS)
    serve_from_c(tmp_path, inputs.values(), module(**inputs).logits.detach())


def test_the_example_agrees_with_onnx_runtime():
    pytest.importorskip("onnxruntime")
    printed = subprocess.check_output([sys.executable, ROOT / "examples/minilm.py"], text=True)
    assert "agrees with ONNX Runtime" in printed
    assert "Sunday morning.\n    is nearest to: The loaf" in printed
