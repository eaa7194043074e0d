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
    settings = os.environ | {"PYTHONPATH": str(SLUICE.parents[1] / "python")}
    subprocess.run(
        [python, script, "--sluice", SLUICE, "-o", folder, *flags], check=True, env=settings
    )


def run(python, folder, *flags):
    return subprocess.run([python, "run.py", *flags], cwd=folder, capture_output=True, text=True)


def read_results(folder):
    outcomes = map(json.loads, (folder / "results.jsonl").read_text().splitlines())
    return {each["case"]: each for each in outcomes if "case" in each}


@pytest.mark.full
def test_the_script_checks_and_races(python, tmp_path):
    build(python, tmp_path / "built", "--target", "cpu", "--shrink", "256")
    folder = (tmp_path / "built").rename(tmp_path / "moved")
    result = run(python, folder, "--no-compile")
    assert result.returncode == 0, result.stdout + result.stderr
    results = read_results(folder)
    assert f"{len(results)} of {len(results)} cases have no fault" in result.stdout
    assert result.stdout.index("Verdict") < result.stdout.index("| Workload")
    assert results["python-reduce-overhead"] == {"case": "python-reduce-overhead"}
    assert set(results["bag-int8"]["times"]) == {
        "default",
        "open",
        "copy",
        "eager",
        "packed",
        "fbgemm",
    }


@pytest.mark.full
def test_a_wrong_kernel_a_crash_and_a_hang_cost_only_their_cases(python, tmp_path):
    names = ["check-ln-3", "check-tril-3", "check-bag-max-3-open", "bag-dram"]
    build(python, tmp_path, "--target", "cpu", "--shrink", "256", *names)
    libraries = tmp_path / "libraries"
    # The same signature, but it takes the maximum.
    shutil.copy(libraries / "check-bag-max-3-open.0.so", libraries / "bag-dram.0.so")
    for name, fault in (("check-ln-3", "abort"), ("check-tril-3", "pause")):
        source = f"int {fault}(void); __attribute__((constructor)) void f(void) {{ {fault}(); }}"
        command = ["cc", "-w", "-shared", "-fPIC", "-xc", "-", "-o", libraries / f"{name}.0.so"]
        subprocess.run(command, input=source, text=True, check=True)
    result = run(python, tmp_path, "--no-race", "--patience", "30")
    assert result.returncode == 1 and "Verdict: 1 of 3 checks agree" in result.stdout
    results = read_results(tmp_path)
    assert "status -6" in results["check-ln-3"]["failed"]
    assert "hung" in results["check-tril-3"]["failed"]
    assert "failed" not in results["check-bag-max-3-open"]
    assert "values are wrong with default" in results["bag-dram"]["failed"]


def test_a_check_runs(python, tmp_path):
    build(python, tmp_path, "--target", "cpu", "check-encoder")
    assert "Verdict: 1 of 1 checks agree" in run(python, tmp_path).stdout


@pytest.mark.full
def test_the_race_against_torch_compile(python, tmp_path):
    build(python, tmp_path, "--target", "cpu", "--shrink", "256", "tril")
    assert run(python, tmp_path).returncode == 0
    assert read_results(tmp_path)["tril"]["times"]["compiled"] > 0


@pytest.mark.full
def test_the_kit_for_a_gpu_is_small(python, tmp_path):
    build(python, tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 60e6
