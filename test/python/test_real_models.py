"""Pretrained models, from Hugging Face."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")

import sluice.torch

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


def test_the_embedding_layer_of_an_exported_model(tmp_path):
    onnx, runtime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    model = onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))
    end = next(node.input[0] for node in model.graph.node if node.op_type == "MatMul")
    graph, weights = sluice.onnx.convert(model, tmp_path, outputs=[end])
    ids = np.arange(24).reshape(2, 12) * 1000
    inputs = {"input_ids": ids, "token_type_ids": ids // 1000 % 2}
    model.graph.output.append(onnx.helper.make_empty_tensor_value_info(end))
    session = runtime.InferenceSession(model.SerializeToString())
    (expected,) = session.run([end], inputs | {"attention_mask": np.ones_like(ids)})
    found = sluice.compile(graph)(**inputs, **load_file(weights))
    np.testing.assert_allclose(found, expected, atol=1e-5)
