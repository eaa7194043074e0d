"""Pretrained models, from Hugging Face."""

import subprocess

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import sluice.torch
from sluice._commands import TOOLS

pytestmark = pytest.mark.full
TEXTS = ["A sluice is a channel for water, with a gate at its head.", "It fuses ops.", "Good day"]


@pytest.mark.parametrize(
    ("name", "norms"),
    [("sentence-transformers/all-MiniLM-L6-v2", 13), ("distilbert/distilgpt2", 13)],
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


def test_an_exported_model_compiles_whole(tmp_path):
    runtime = pytest.importorskip("onnxruntime")
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    subprocess.run([TOOLS / "sluice", "compile", path, "-o", tmp_path], check=True)
    library, session = sluice.load(tmp_path / "libmodel.so"), runtime.InferenceSession(path)
    weights = load_file(tmp_path / "model.weights.safetensors")
    tokenizer = transformers.AutoTokenizer.from_pretrained("sentence-transformers/all-MiniLM-L6-v2")
    for texts in ([""], TEXTS[:1], TEXTS, [TEXTS[0] * 7, *TEXTS] * 2):
        inputs = dict(tokenizer(texts, padding=True, return_tensors="np"))
        (expected,) = session.run(None, inputs)
        np.testing.assert_allclose(library(**inputs, **weights), expected, rtol=0, atol=1e-4)
