"""Huge tensors, the real model, and the other builds."""

import os
import subprocess

import numpy as np
import pytest

from harness import ROOT, SLUICE, assert_same_bits, bf16

pytestmark = pytest.mark.full


def test_row_offset_past_2_to_the_32(native):
    x = np.empty((2**20 + 1, 4096), bf16)
    x.view(np.uint32)[:] = np.array([-1, 1], bf16).view(np.uint32)[0]
    y = np.empty_like(x)
    native.function("%y = sluice.layer_norm %x : ($x) -> $y", {"x": x}, {"y": y}).call(x, y)
    assert_same_bits(y[-1], y[0])
    assert_same_bits(y[0], x[0])


def test_the_real_model_agrees_with_pytorch():
    python = os.environ.get("SLUICE_PEERS_PYTHON")
    if not python:
        pytest.skip("PyTorch is missing: set SLUICE_PEERS_PYTHON, or use ./dev test --full")
    command = [python, ROOT / "examples/minilm.py", "--sluice", SLUICE]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("agrees with PyTorch") == 2


def test_the_runtime_builds_with_gcc_and_no_llvm(tmp_path):
    settings = ["-DSLUICE_RUNTIME_ONLY=ON", "-DCMAKE_CXX_COMPILER=g++"]
    subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *settings], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    assert "llvm" not in (tmp_path / "compile_commands.json").read_text().lower().replace(
        str(tmp_path).lower(), ""
    )
