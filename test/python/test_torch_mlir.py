"""What torch-mlir emits compiles as it is, gives PyTorch's results, and becomes Sluice's ops."""

import subprocess

import pytest
import torch
from torch.testing import assert_close
from transformers import AutoModel

import sluice
from sluice._commands import TOOLS

pytest.importorskip("torch_mlir", reason="needs torch-mlir, which `./dev test` installs")
from torch_mlir import fx

from torch_mlir_modules import CASES, Function, build, to_linalg

pytestmark = [pytest.mark.full, pytest.mark.filterwarnings("ignore::FutureWarning")]


def raised(text):
    command = [TOOLS / "sluice-opt", "--sluice-linalg-pipeline", "-o", "/dev/null"]
    command += ["--mlir-print-ir-before=sluice-decompose"]
    return subprocess.run(command, input=text, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    ("name", "is_open"),
    [(name, k) for name, case in CASES.items() for k in (False, True)[: 1 + case.has_open_batch]],
)
def test_modules(name, is_open):
    module, inputs = build(CASES[name])
    text = to_linalg(module, inputs, is_open)
    assert f"sluice.{CASES[name].op} " in raised(text)
    inputs = [each[:3] for each in inputs] if is_open else inputs
    assert_close(sluice.compile(text)(*inputs), module(*inputs), rtol=1e-5, atol=2e-5)


def test_stored_tensors_become_weights(tmp_path):
    module, inputs = build(CASES["mlp"])
    model = sluice.compile(to_linalg(module, inputs))
    model.save(tmp_path)
    assert (tmp_path / "libmodel.so").stat().st_size < 200_000
    assert_close(sluice.load(tmp_path / "libmodel.so")(*inputs), model(*inputs), rtol=0, atol=0)


def test_a_bad_id_is_an_error():
    module, (ids,) = build(CASES["embedding"])
    ids[3, 5] = 5000
    with pytest.raises(IndexError, match=r"\[3, 5\] is 5000, but .* has 5000 rows"):
        sluice.compile(to_linalg(module, (ids,)))(ids)


@pytest.mark.parametrize(
    ("output_type", "advice"),
    [("torch", "linalg-on-tensors"), ("tosa", "tosa-to-linalg"), ("stablehlo", "to-linalg")],
)
def test_other_dialects_get_advice(output_type, advice):
    module, inputs = build(CASES["linear"])
    text = str(fx.export_and_import(module, *inputs, output_type=output_type))
    with pytest.raises(sluice.Error, match=advice):
        sluice.compile(text)


def test_a_real_encoder():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    encoder = AutoModel.from_pretrained(name, attn_implementation="eager").eval()
    # torch-mlir takes only the buffers that a checkpoint holds.
    encoder.embeddings._non_persistent_buffers_set.clear()
    module = Function(lambda ids, mask: encoder(ids, mask).last_hidden_state)
    module.encoder = encoder.requires_grad_(False)
    inputs = torch.randint(1000, (2, 16)), (torch.arange(16) < torch.tensor([[16], [9]])).long()
    model = sluice.compile(to_linalg(module, inputs))
    assert_close(model(*inputs), module(*inputs), rtol=1e-4, atol=1e-4)
