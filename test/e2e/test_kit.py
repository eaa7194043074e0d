"""The device kit, built for the CPU so that its script runs without a card."""

import json
import os
import shutil
import subprocess

import pytest

from harness import ROOT, SLUICE


@pytest.fixture(scope="module")
def python():
    if not os.environ.get("SLUICE_PEERS_PYTHON"):
        pytest.skip("PyTorch is missing: set SLUICE_PEERS_PYTHON, or use ./dev test")
    return os.environ["SLUICE_PEERS_PYTHON"]


def build(python, folder, *flags):
    script = ROOT / "tools/benchmark/kit_build.py"
    subprocess.run([python, script, "--sluice", SLUICE, "-o", folder, *flags], check=True)


def run(python, folder, *flags):
    return subprocess.run([python, "run.py", *flags], cwd=folder, capture_output=True, text=True)


@pytest.mark.full
def test_the_script_checks_and_races(python, tmp_path):
    build(python, tmp_path, "--target", "cpu", "--shrink", "256")
    result = run(python, tmp_path, "--no-compile", "--json", "times.json")
    assert result.returncode == 0, result.stderr
    cases = len(json.loads((tmp_path / "manifest.json").read_text())["libraries"])
    assert f"{cases} of {cases} cases agree" in result.stdout
    assert set(json.loads((tmp_path / "times.json").read_text())["bag-dram"]) == {
        "default",
        "copy",
        "eager",
    }


def test_the_script_finds_a_wrong_kernel(python, tmp_path):
    build(
        python, tmp_path, "--target", "cpu", "--shrink", "256", "bag-dram", "check-bag-max-3-open"
    )
    result = run(python, tmp_path, "--no-compile")
    assert result.returncode == 0 and "2 of 2 cases agree" in result.stdout, result.stderr

    # The same signature, but it takes the maximum.
    wrong = tmp_path / "libraries/check-bag-max-3-open.0.so"
    shutil.copy(wrong, tmp_path / "libraries/bag-dram.0.so")
    result = run(python, tmp_path, "--no-race", "bag-dram")
    assert result.returncode == 1 and "values are wrong with default" in result.stderr


@pytest.mark.full
def test_the_race_against_torch_compile(python, tmp_path):
    build(python, tmp_path, "--target", "cpu", "--shrink", "256", "tril")
    assert run(python, tmp_path, "--json", "times.json").returncode == 0
    assert json.loads((tmp_path / "times.json").read_text())["tril"]["compiled"] > 0


@pytest.mark.full
def test_the_kit_for_a_gpu_is_small(python, tmp_path):
    build(python, tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 50e6
