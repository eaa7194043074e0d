"""The installed forms: the CMake package, and the Python package from a wheel, a folder and git."""

import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from safetensors.numpy import save_file

from harness import ROOT, SLUICE, random, sluice

MEAN_BAGS = ROOT / "examples/mean_bags.mlir"
USE_PACKAGE = '''
import importlib.metadata, pathlib, numpy as np, sluice
assert sluice.tril(np.ones((2, 2))).tolist() == [[1, 0], [1, 1]]
mean = sluice.load("out/libmean_bags.so")(np.array([0, 1]), np.array([0]), np.eye(2, dtype="f4"))
assert mean.tolist() == [[0.5, 0.5]]
assert (pathlib.Path(sluice.__file__).parent / "py.typed").exists()
assert sluice.__version__ == importlib.metadata.version("sluice")
model = sluice.compile("""func.func @f(%x: tensor<?x2xf32>, %w: tensor<2xf32> {sluice.weight})
    -> tensor<?x2xf32> {
  %y = sluice.rms_norm %x scale %w {eps = 0.0} : (tensor<?x2xf32>, tensor<2xf32>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32> }""", weights_file="w.safetensors")
model.save("served")
assert sluice.load("served/libmodel.so")(np.ones((1, 2), "f4")).tolist() == [[2, 3]]
print([each for each in importlib.metadata.requires("sluice") if "extra" not in each])
'''
USE_ENTRY_POINT = """
import torch
norm, x = torch.nn.LayerNorm(8), torch.randn(3, 8)
y = torch.compile(norm, backend="sluice", options={"strict": True, "report": True})(x)
torch.testing.assert_close(y, norm(x))
"""
COUNT_ALLOCATIONS = r"""
#include <stdio.h>
void *__libc_malloc(size_t), *__libc_memalign(size_t, size_t);
static _Atomic long count;
void *malloc(size_t size) { return ++count, __libc_malloc(size); }
void *aligned_alloc(size_t to, size_t size) { return ++count, __libc_memalign(to, size); }
__attribute__((destructor)) static void report(void) { printf("%ld allocations\n", count); }
"""


def run(*command, folder=None, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "PYTHONPATH"} | variables
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def build_examples(prefix, folder):
    run("cmake", "-S", ROOT / "examples/cpp", "-B", folder, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", folder)
    run(SLUICE, "compile", MEAN_BAGS, "-o", folder)
    assert run(folder / "load_library", folder / "libmean_bags.so") == "mean: 3 4\n"
    assert not any(part in run("ldd", folder / "load_library") for part in ("LLVM", "sluice"))
    check_server(folder)


def check_server(folder):
    widths = {"users": 64, "items": 128, "tags": 32}
    save_file({k: random((500, width)) for k, width in widths.items()}, folder / "f32.safetensors")
    sluice("quantize", "f32.safetensors", "-o", "int8.safetensors", cwd=folder)
    sluice("compile", ROOT / "examples/serve.mlir", "--bad-ids=skip", "-o", folder)
    (folder / "count.c").write_text(COUNT_ALLOCATIONS)
    run("cc", "-shared", "-fPIC", "count.c", "-o", "count.so", folder=folder)
    command = folder / "serve", "libserve.so", "int8.safetensors", "3"
    counts = []
    for requests in ("10", "2000"):
        output = run(*command, requests, folder=folder, LD_PRELOAD="./count.so")
        counts.append(int(re.search(r"(\d+) allocations", output)[1]))
    assert re.search(r"6000 requests .* p50 [\d.]+ us, p99 [\d.]+ us, [1-9]\d+ bad ids", output)
    assert counts[0] == counts[1] > 0


def test_programs_build_against_a_moved_installation(tmp_path):
    run("cmake", "--install", SLUICE.parents[1], "--prefix", tmp_path / "first")
    prefix = (tmp_path / "first").rename(tmp_path / "moved here")
    build_examples(prefix, tmp_path / "out")
    lines = run(tmp_path / "out/jit").splitlines()
    assert lines[:2] == ["tril: 1 0 3 4", "triu: 1 2 0 4"] and "cannot be cropped" in lines[2]
    assert "@mean_bags" in run(prefix / "bin/sluice-opt", MEAN_BAGS)
    assert "table" in run(prefix / "bin/sluice", "check", MEAN_BAGS)
    assert "lit-test" in run(prefix / "bin/sluice-lsp-server", "--help")
    for plugin in prefix.glob("lib*/SluicePlugin.so"):
        assert "@mean_bags" in run("mlir-opt-22", f"--load-dialect-plugin={plugin}", MEAN_BAGS)


@pytest.mark.full
def test_the_runtime_installs_alone(tmp_path):
    run("cmake", "-S", ROOT, "-B", tmp_path / "build", "-DSLUICE_RUNTIME_ONLY=ON")
    run("cmake", "--build", tmp_path / "build")
    run("cmake", "--install", tmp_path / "build", "--prefix", tmp_path / "prefix")
    build_examples(tmp_path / "prefix", tmp_path / "out")
    assert not (tmp_path / "out/jit").exists()


def check_package(python, source, folder, *venv_flags):
    run(python, "-m", "venv", *venv_flags, folder)
    run(folder / "bin/pip", "install", "-q", source)
    run(folder / "bin/sluice", "compile", MEAN_BAGS, "-o", "out", folder=folder)
    assert "llvm.func" in run(folder / "bin/sluice-opt", MEAN_BAGS, "--sluice-cpu-pipeline")
    save_file({"w": np.float32([2, 3])}, folder / "w.safetensors")
    # No compiler or linker is on the path.
    cache = {"SLUICE_CACHE_DIR": str(folder), "PATH": str(folder / "bin")}
    assert (
        run(folder / "bin/python", "-c", USE_PACKAGE, folder=folder, **cache) == "['numpy>=1.26']\n"
    )
    (package,) = folder.glob("lib/*/site-packages/sluice")
    needed = run("ldd", *package.glob("bin/*"), *package.glob("*.so"))
    assert not any(name in needed for name in ("LLVM", "MLIR", "libz", "libpython"))


@pytest.mark.full
def test_a_wheel_needs_no_llvm_and_registers_its_backend(tmp_path):
    if not (python := os.environ.get("SLUICE_PEERS_PYTHON")):
        pytest.skip("PyTorch is missing: set SLUICE_PEERS_PYTHON, or use ./dev test --full")
    run(ROOT / "dev", "wheel", tmp_path, PYTHON=python)
    (wheel,) = tmp_path.glob("*manylinux*.whl")
    check_package(python, wheel, tmp_path / "clean")
    folder = tmp_path / "with-peers"
    check_package(python, wheel, folder, "--system-site-packages")
    report = run(folder / "bin/python", "-c", USE_ENTRY_POINT, SLUICE_CACHE_DIR=str(folder))
    assert "1 x layer_norm" in report
    assert "--outputs" in run(folder / "bin/sluice-onnx", "--help")


@pytest.mark.full
def test_pip_installs_from_git(tmp_path):
    """The repository is a copy, so that it has the changes that are not committed yet."""
    copy = tmp_path / "repository"
    for name in run("git", "ls-files", "-co", "--exclude-standard", folder=ROOT).splitlines():
        if (ROOT / name).exists():
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, copy / name)
    identity = "-c", "user.name=test", "-c", "user.email="
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "Copy"]):
        run("git", *command, folder=copy)
    check_package(sys.executable, f"git+{copy.as_uri()}", tmp_path / "clean")
