"""What earlier releases wrote still works. Nothing under test/compatibility may ever change."""

import subprocess

import numpy as np
import pytest

import capi
import reference
from device import CudaFunction, library
from gradients import near_difference, sparse_form
from harness import ROOT, SLUICE, Function, Near, check_functions, error_of, f32, random, sluice

FROZEN = ROOT / "test/compatibility/abi1"
# What release 0.1 made of `pool.mlir` there, and of a table.
RELEASED = ROOT / "test/compatibility/0.1"
POOL = {
    "table": random((6, 4)),
    "ids": np.array([[0, 5], [2, 2], [5, 3]]),
    "scale": random(4),
    "gain": f32.type(1.5),
}


def pool(table, ids, scale, gain):
    return reference.layer_norm(reference.wide(table)[ids].mean(1), scale)[0] * gain


def printed(path):
    command = [SLUICE.with_name("sluice-opt"), path]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", ["graphs.mlir", "graphs.mlirbc"])
def test_graphs_keep_their_meaning_and_signatures(name):
    assert printed(FROZEN / name) == printed(FROZEN / "graphs.mlir")
    lines = sluice("check", FROZEN / name).stdout.splitlines()
    found = [x.split() for x in lines if x.startswith(("  in", "  out")) or not x.startswith(" ")]
    frozen = [x.split() for x in (FROZEN / "signatures.txt").read_text().splitlines()]
    # Bytecode does not keep the names of values.
    for words in (*found, *frozen) if name.endswith("bc") else ():
        del words[1:2]
    assert found == frozen


def test_a_caller_with_the_old_header_links_with_a_new_library(tmp_path):
    (graph := tmp_path / "mean_bags.mlir").write_bytes((FROZEN / "graphs.mlir").read_bytes())
    sluice("compile", graph, "--entry", "mean_bags", "-o", tmp_path)
    for linked in (tmp_path / "libmean_bags.a", tmp_path / "libmean_bags.so"):
        command = ["cc", "-std=c99", FROZEN / "caller.c", linked, "-pthread", "-o", "caller"]
        subprocess.run(command, check=True, cwd=tmp_path)
        subprocess.run([tmp_path / "caller"], check=True, env={"LD_LIBRARY_PATH": str(tmp_path)})


def test_an_old_library_runs():
    inputs = ["ids=[0,1,1]", "offsets=[0,2]", "table=[[1,2],[3,6]]"]
    result = sluice("run", FROZEN / "libmean_bags.so", *(f"--input={each}" for each in inputs))
    assert "[[2, 4],\n [3, 6]]" in result.stdout


def test_a_library_of_a_newer_abi_is_refused_by_name(tmp_path):
    (tmp_path / "future.c").write_text("const int sluice_library[4] = {99};")
    subprocess.run(["cc", "-shared", "future.c", "-o", "future.so"], check=True, cwd=tmp_path)
    assert "future.so has ABI version 99, but this" in error_of("run", tmp_path / "future.so")


def test_a_released_library_and_its_gradients():
    entries = capi.load(RELEASED / "gradient/libpool.so")
    check_functions([Function(entries["pool"])], POOL.values(), [Near(pool(**POOL), f32)])
    grad = random((3, 4), f32, 7)
    of_table, of_scale = (reference.gradient(pool, POOL, x, [grad]) for x in ("table", "scale"))
    expected = [*sparse_form(of_table, [0, 2, 3, 5], 6, f32), near_difference(of_scale, f32)]
    check_functions([Function(entries["pool_backward"])], [*POOL.values(), grad], expected)


def test_a_released_cuda_library():
    library()
    entry = capi.load(RELEASED / "cuda/libpool.so")["pool"]
    function = CudaFunction(entry, RELEASED / "cuda/kernels.ll")
    check_functions([function], POOL.values(), [Near(pool(**POOL), f32)])


def test_a_released_static_library_links_beside_a_new_one(tmp_path):
    (graph := tmp_path / "fresh.mlir").write_bytes((RELEASED / "pool.mlir").read_bytes())
    sluice("compile", graph, "-o", tmp_path)
    values = {name: ", ".join(map(str, np.ravel(x).tolist())) for name, x in POOL.items()}
    (tmp_path / "main.c").write_text(f"""#include "pool.h"
        #include "fresh.h"
        #include <stdio.h>
        int main(void) {{
          float table[] = {{{values["table"]}}}, scale[] = {{{values["scale"]}}}, y[24];
          int64_t ids[] = {{{values["ids"]}}}, shapes[] = {{6, 4, 3, 2, 3, 4}};
          DLTensor t = sluice_tensor(table, kDLFloat, 32, 2, shapes);
          DLTensor i = sluice_tensor(ids, kDLInt, 64, 2, shapes + 2);
          DLTensor s = sluice_tensor(scale, kDLFloat, 32, 1, shapes + 1);
          DLTensor first = sluice_tensor(y, kDLFloat, 32, 2, shapes + 4), second = first;
          SluiceContext context = SLUICE_CONTEXT_INIT;
          second.data = y + 12;
          return pool_run(&context, &t, &i, &s, {values["gain"]}, &first) ||
                 fresh_pool_run(&context, &t, &i, &s, {values["gain"]}, &second) ||
                 fwrite(y, sizeof y, 1, stdout) != 1;
        }}""")
    old = RELEASED / "static"
    command = ["cc", "main.c", f"-I{old}", old / "libpool.a", "libfresh.a", "-pthread", "-lm"]
    subprocess.run(command, check=True, cwd=tmp_path)
    for y in np.frombuffer(subprocess.check_output(tmp_path / "a.out"), f32).reshape(2, 3, 4):
        Near(pool(**POOL), f32).check(y)


@pytest.mark.parametrize(("bits", "largest_error"), [(8, 0.004), (4, 0.07)])
def test_a_released_packed_file(tmp_path, bits, largest_error):
    (graph := tmp_path / "unpack.mlir").write_text(f"""
        func.func @unpack(%table: tensor<?x?xui8>) -> tensor<?x?xf32> {{
          %y = sluice.dequantize %table bits {bits} : tensor<?x?xui8> -> tensor<?x?xf32>
          return %y : tensor<?x?xf32>
        }}""")
    packed, other = (RELEASED / f"packed{each}.safetensors" for each in (bits, 12 - bits))
    sluice("run", graph, "--input", packed, "--output", tmp_path / "y.npy")
    table = np.sin(np.arange(48.0)).reshape(6, 8)
    np.testing.assert_allclose(np.load(tmp_path / "y.npy"), table, 0, largest_error)
    assert f"is a {12 - bits}-bit table" in error_of("run", graph, "--input", other)
