"""The graphs in the manual compile, its C and C++ run, and its links hold."""

import os
import re
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

import device
from harness import ROOT, SLUICE, random, sluice

TRIL = ROOT / "examples/tril.mlir"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GRAPHS = {
    f"{page.stem}-{number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"```mlir\n(.*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_in_the_manual_compile(name):
    assert (
        ".kernel0"
        in sluice("compile", "-", "--emit=llvm", "--verify-each", input=GRAPHS[name]).stdout
    )


# What the examples take as given.
CPP_SETTING = """#include <sluice/compiler.h>
#include <sluice/ops.h>
#include <sluice/tables.h>
int main() {
  float data[] = {1, 2, 3, 4}, room[4];
  int64_t shape[] = {2, 2};
  SluiceContext context = SLUICE_CONTEXT_INIT;
  DLTensor scale = sluice_tensor(data, kDLFloat, 32, 1, shape);
  DLTensor input = sluice_tensor(data, kDLFloat, 32, 2, shape);
  DLTensor mine = sluice_tensor(room, kDLFloat, 32, 2, shape);
  const DLTensor *arguments[] = {&input, &mine};
  int count = 2;
"""
C_SETTING = """#include "tril.h"
int cuInit(unsigned), cuDevicePrimaryCtxRetain(void **, int), cuCtxPushCurrent_v2(void *);
int cuMemAlloc_v2(void **, size_t);
int main(void) {
  int64_t shape[] = {2, 2};
  void *primary, *device_x, *device_y, *stream = 0;
  if (cuInit(0) || cuDevicePrimaryCtxRetain(&primary, 0) || cuCtxPushCurrent_v2(primary) ||
      cuMemAlloc_v2(&device_x, 16) || cuMemAlloc_v2(&device_y, 16))
    return 1;
"""


def run_examples(folder, language, setting, command, **variables):
    """One that has a status must end with it at 0."""
    manual = "".join(page.read_text() for page in PAGES)
    blocks = re.findall(rf"```{language}\n(.*?)```", manual, re.S)
    assert blocks
    # `test_manual.py` runs the whole programs.
    for block in (each for each in blocks if "int main" not in each):
        ending = "return status;" * ("status =" in block)
        (folder / f"main.{language}").write_text(f"{setting}{block}{ending}}}\n")
        subprocess.run([command[0], f"main.{language}", *command[1:]], cwd=folder, check=True)
        subprocess.run("./a.out", cwd=folder, env=os.environ | variables, check=True)


def test_cpp_in_the_manual_runs(tmp_path):
    shutil.copy(TRIL, tmp_path / "g.mlir")
    save_file({"items": random((3, 8), np.uint8)}, tmp_path / "packed.safetensors")
    libraries = SLUICE.parents[1] / "lib"
    command = ["c++", "-std=c++20", f"-I{ROOT}/include", f"-L{libraries}", "-lsluice"]
    run_examples(tmp_path, "cpp", CPP_SETTING, command, LD_LIBRARY_PATH=str(libraries))


@device.simulator_only
def test_c_in_the_manual_runs(tmp_path):
    device.library()
    flags = ("compile", TRIL, "--target=cuda")
    sluice(*flags, "-o", tmp_path)
    (tmp_path / "gpu.ll").write_text(sluice(*flags, "--emit=llvm").stdout)
    command = ["cc", "libtril.a", device.STAND_IN, "-lm"]
    driver = {"LD_LIBRARY_PATH": str(device.STAND_IN.parent), "SLUICE_SIM_IR": "gpu.ll"}
    run_examples(tmp_path, "c", C_SETTING, command, **driver)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in (re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles)


def test_the_architecture_page_shows_real_ir():
    page = (ROOT / "docs/architecture.md").read_text()
    stages = re.findall(r"After `(sluice-[\w-]+)`.*?```text\n(.*?)```", page, re.S)
    assert stages
    for name, shown in stages:
        command = [
            SLUICE.with_name("sluice-opt"),
            "--sluice-cpu-pipeline",
            f"--mlir-print-ir-after={name}",
        ]
        real = subprocess.run(
            command, input=GRAPHS["architecture-0"], capture_output=True, text=True
        ).stderr
        for line in shown.splitlines():
            assert re.search(".*".join(re.escape(x.strip()) for x in line.split("...")), real), line
