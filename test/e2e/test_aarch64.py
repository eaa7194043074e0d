"""Cross-compiled libraries: their code, and whole programs under qemu."""

import re
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

import reference
from emulated import COMPILER, WITH_DOTS, WITHOUT_DOTS, qemu
from harness import ROOT, Near, error_of, f32, random, sluice
from test_int8 import product_text, rounded_product
from test_random_graphs import manual_graphs

EXAMPLES = ROOT / "examples"
ARM = "--arch", "aarch64"
RUN_PRODUCT = """#include "f.h"
#include <stdio.h>
int main(void) {
  static float x[ROWS * DEPTH], y[ROWS * WIDTH];
  int64_t shapes[] = {ROWS, DEPTH, ROWS, WIDTH};
  DLTensor in = sluice_tensor(x, kDLFloat, 32, 2, shapes);
  DLTensor out = sluice_tensor(y, kDLFloat, 32, 2, shapes + 2);
  SluiceContext context = SLUICE_CONTEXT_INIT;
  SluiceModel *model = NULL;
  context.num_threads = 3;
  return !fread(x, sizeof x, 1, stdin) || f_open(&context, "w.safetensors", &model) ||
         f_run(&context, model, &in, &out) || !fwrite(y, sizeof y, 1, stdout);
}"""


def inner_loops(graph, *flags, **options):
    """Each run of code from a label to the last branch back to it, that holds no other such run."""
    text = sluice("compile", graph, "--emit", "asm", *ARM, *flags, **options).stdout
    labels = {found[1]: found.end() for found in re.finditer(r"^(\.LBB\w+):$", text, re.M)}
    ends = {labels[found[1]]: found.end() for found in re.finditer(r"\s(\.LBB\w+)$", text, re.M)}
    runs = [(start, end) for start, end in ends.items() if start < end]
    return [text[a:b] for a, b in runs if not any(a < start and end < b for start, end in runs)]


def spills_a_vector(loop):
    return re.search(r"\t(ldr|str|ldp|stp|ldur|stur)\tq\d+.*\[sp", loop)


@pytest.mark.parametrize("name", ["add_rms_norm", "bag_norm", "bert_embeddings", "serve"])
def test_inner_loops_are_vectors_that_stay_in_registers(name):
    loops = inner_loops(EXAMPLES / f"{name}.mlir")
    assert any(re.search(r"fmla\tv\d+\.4s", loop) for loop in loops)
    assert not any(spills_a_vector(loop) or "\tbl\t" in loop for loop in loops)


OP_EXAMPLES = {re.findall(r"= sluice\.(\w+)", graph)[0]: graph for graph in manual_graphs()}
# Their examples have no row longer than a vector.
NARROW = {"is_same_shape", "tril", "zero_pad1d", "zero_pad2d", "zero_pad3d"}


@pytest.mark.parametrize("op", sorted(OP_EXAMPLES.keys() - NARROW))
def test_each_op_has_vector_loops_that_neither_spill_nor_call(op):
    loops = inner_loops("-", input=OP_EXAMPLES[op])
    assert any(re.search(r"\t(v\d+\.|q\d+)", loop) for loop in loops)
    assert not any("\tbl\t" in loop for loop in loops)
    # A rank's rotations keep more values alive than there are registers.
    assert op == "matrix_rank" or not any(map(spills_a_vector, loops))


@pytest.mark.parametrize(("weights", "step"), [("float", "fmla"), ("int8", "sdot")])
def test_the_tiles_of_a_product_fill_the_registers(weights, step):
    loops = inner_loops(EXAMPLES / "ranker.mlir", "--weights", weights)
    totals = {loop: set(re.findall(rf"{step}\t(v\d+)\.4s", loop)) for loop in loops}
    assert max(map(len, totals.values())) == 24
    assert not any(spills_a_vector(loop) for loop, own in totals.items() if own or "smull" in loop)


@pytest.mark.full
@pytest.mark.parametrize("library", ["libranker.a", "./libranker.so"])
def test_the_c_example_serves_a_model(tmp_path, library):
    command = qemu()
    sluice("compile", EXAMPLES / "ranker.mlir", *ARM, "-o", tmp_path)
    build = [COMPILER, "-O2", EXAMPLES / "c/rank.c", "-I.", library, "-Wl,-rpath,.", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    assert b"agrees with plain C" in subprocess.check_output([*command, "a.out"], cwd=tmp_path)


@pytest.mark.parametrize(("rows", "depth", "width"), [(1, 16, 64), (203, 1101, 130)])
def test_int8_has_the_same_bits_with_and_without_dot_products(tmp_path, rows, depth, width):
    commands = qemu(WITH_DOTS), qemu(WITHOUT_DOTS)
    x, columns = random((rows, depth)), random((width, depth), seed=1)
    (tmp_path / "f.mlir").write_text(product_text(depth, width, True))
    (tmp_path / "main.c").write_text(RUN_PRODUCT)
    save_file({"w": reference.quantize(columns, 8)}, tmp_path / "w.safetensors")
    sluice("compile", "f.mlir", *ARM, "--weights=int8", "-o", ".", cwd=tmp_path)
    sizes = f"-DROWS={rows}", f"-DDEPTH={depth}", f"-DWIDTH={width}"
    subprocess.run([COMPILER, *sizes, "main.c", "libf.a", "-lm"], cwd=tmp_path, check=True)
    first, second = (
        subprocess.check_output([*each, "a.out"], input=x.tobytes(), cwd=tmp_path)
        for each in commands
    )
    assert first == second
    Near(rounded_product(x, columns), f32, slack=8).check(
        np.frombuffer(first, f32).reshape(rows, width)
    )


def test_refusals(tmp_path):
    graph = EXAMPLES / "tril.mlir"
    assert "cannot run code for aarch64" in error_of("run", graph, *ARM, "--input", "x=[[1]]")
    both = "--arch", "aarch64,x86-64-v3"
    assert "compile once for each" in error_of("compile", graph, *both, "-o", tmp_path)


@pytest.mark.full
def test_the_runtime_and_its_loader_build_for_an_arm_host(tmp_path):
    qemu()
    settings = [
        "-DSLUICE_RUNTIME_ONLY=ON",
        "-DCMAKE_SYSTEM_NAME=Linux",
        "-DCMAKE_SYSTEM_PROCESSOR=aarch64",
        f"-DCMAKE_C_COMPILER={COMPILER}",
        "-DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++",
    ]
    subprocess.run(["cmake", "-S", ROOT, "-B", tmp_path, *settings], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    assert b"AArch64" in subprocess.check_output(
        ["readelf", "-h", tmp_path / "runtime/libsluice_loader.a"]
    )
