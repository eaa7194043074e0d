"""The Python examples and the commands in the manual run."""

import importlib.util
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# They install or build, or need what that made. Other tests run them.
ELSEWHERE = ("./dev", "pip ", "cmake ", "python3 ", "serve-build/")


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", page.read_text(), re.S)


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language)]
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@pytest.fixture(autouse=True)
def as_in_a_checkout(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("examples").symlink_to(ROOT / "examples")


def run_python_of(page, python):
    script = "\n".join(blocks(page, "python"))
    for peer in re.findall(r"^import (onnx|paddle|torch)\b", script, re.M):
        if not importlib.util.find_spec(peer):
            pytest.skip(f"{peer} is missing")
    return python(script)


@pages_with("python")
def test_page(python, page):
    output = run_python_of(page, python)
    assert all(shown in output for shown in blocks(page, "text"))


def write_sample_files():
    onnx, safetensors = pytest.importorskip("onnx"), pytest.importorskip("safetensors.numpy")
    table, ids = np.ones((9, 64), np.float32), np.arange(8)[None]
    np.save("table", table)
    np.save("ids", ids)
    np.savez("batch", ids=ids[0], offsets=[0, 3])
    for name in ("model", "tables"):
        safetensors.save_file({"words": table}, f"{name}.safetensors")
    model = onnx.parser.parse_model("""<opset_import: ["" : 17]>
        model (int64[1, 8] input_ids) => (float[1, 8, 1] y) <float[9, 1] w = {1,2,3,4,5,6,7,8,9}> {
            rows = Gather(w, input_ids)
            y = Exp(rows)
        }""")
    onnx.save(model, "model.onnx")


@pages_with("sh")
def test_commands(python, page):
    build = Path(os.environ["PYTHONPATH"]).parent
    if "--target cuda --input" in page.read_text() and not (build / "test/simulator").is_dir():
        pytest.skip("the CUDA toolkit was missing at build time; ./dev test installs it")
    Path("build").symlink_to(build)
    write_sample_files()
    for program in (each for each in blocks(page, "c") if "int main" in each):
        Path("main.c").write_text(program)
    # The commands may read what the page's Python has saved.
    if any(re.search(r"\.(save|savez|export)\(", each) for each in blocks(page, "python")):
        run_python_of(page, python)
    for graph in blocks(page, "mlir"):
        Path(re.search(r"@(\w+)", graph)[1] + ".mlir").write_text(graph)
    lines = [
        x for each in blocks(page, "sh") for x in each.splitlines() if not x.startswith(ELSEWHERE)
    ]
    # The stand-in for a GPU runs the LLVM IR of the one graph that the manual runs there.
    script = f"""PATH={build}/bin:$PATH
        sluice-onnx() {{ {sys.executable} -m sluice.onnx "$@"; }}
        sluice compile examples/tril.mlir --target cuda --shape 'x=?x2' --emit llvm > gpu.ll
        export LD_LIBRARY_PATH={build}/test/simulator SLUICE_SIM_IR=gpu.ll"""
    command = ["bash", "-exc", "\n".join([script, *lines])]
    result = subprocess.run(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)
    assert result.returncode == 0, result.stderr
