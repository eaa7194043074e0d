"""What `sluice compile` writes, used as a C programmer would."""

import re
import shutil
import subprocess

import numpy as np
import pytest
import safetensors.numpy as safetensors

from harness import ROOT, assert_same_bits, sluice
from test_fusion import add_rms_inputs, bag_norm_inputs, bert_inputs

EXAMPLES = sorted((ROOT / "examples").glob("*.mlir"))
BAG_NORM = ROOT / "examples/bag_norm.mlir"
STRICT = ["-pedantic-errors", "-Wall", "-Wextra", "-Werror"]


def output_of(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("graph", EXAMPLES, ids=lambda path: path.stem)
def test_headers_stand_alone(tmp_path, graph):
    sluice("compile", graph, "-o", tmp_path)
    name = graph.stem
    files = {f"{name}.h", f"lib{name}.a", f"lib{name}.so", f"{name}Config.cmake"}
    assert {path.name for path in tmp_path.iterdir()} == files
    # As on a machine with no DLPack.
    header = tmp_path / f"{name}.h"
    header.write_text(header.read_text().replace("<dlpack/dlpack.h>", "<absent/dlpack.h>"))
    (tmp_path / "use.c").write_text(
        f'#include "{name}.h"\nSluiceContext c = SLUICE_CONTEXT_INIT;\n'
    )
    for compiler in (["cc", "-std=c99"], ["c++", "-x", "c++", "-std=c++11"]):
        output_of(*compiler, *STRICT, "-fsyntax-only", "use.c", cwd=tmp_path)


def test_the_shared_library_is_small_and_needs_only_libc(tmp_path):
    sluice("compile", BAG_NORM, "-o", tmp_path, "--arch", "x86-64-v3,x86-64-v4")
    library = tmp_path / "libbag_norm.so"
    assert library.stat().st_size <= 200_000
    needed = re.findall(r"NEEDED.*\[(.*)\]", output_of("readelf", "-d", library))
    assert "libc.so.6" in needed and set(needed) <= {
        "libc.so.6",
        "libm.so.6",
        "libpthread.so.0",
        "libdl.so.2",
    }
    exported = output_of("nm", "-D", "--defined-only", "-j", library).split()
    assert {name for name in exported if not name.startswith("bag_norm_")} == {"sluice_library"}


@pytest.mark.parametrize("kind", ["static", "shared"])
def test_the_c_example_through_the_cmake_package(tmp_path, kind):
    sluice("compile", BAG_NORM, "-o", tmp_path / "first place")
    shutil.move(tmp_path / "first place", tmp_path / "moved here")
    settings = [f"-DCMAKE_PREFIX_PATH={tmp_path / 'moved here'}", f"-DLINKAGE={kind}"]
    output_of("cmake", "-G", "Ninja", "-S", ROOT / "examples/c", "-B", tmp_path / "b", *settings)
    output_of("cmake", "--build", tmp_path / "b")
    printed = output_of(tmp_path / "b/pool_bags")
    assert "agrees with plain C" in printed
    assert "ids[7] is 20000, but 'table' has 20000 rows" in printed


def test_two_libraries_and_awkward_names_in_one_program(tmp_path):
    graph = """func.func @main(%int: tensor<?xf32>, %context: f32, %a.b: i1, %NULL: index)
        -> tensor<?xf32> {
      %zero = arith.constant 0.0 : f32
      %v = arith.select %a.b, %context, %zero : f32
      %size_t = sluice.pad constant %int low [0] high [%NULL] fill %v : f32
          : tensor<?xf32> -> tensor<?xf32>
      return %size_t : tensor<?xf32>
    }"""
    for name in ("one", "2nd-graph"):
        (tmp_path / f"{name}.mlir").write_text(graph)
        sluice("compile", tmp_path / f"{name}.mlir", "-o", tmp_path)
    (tmp_path / "main.c").write_text("""#include "one.h"
        #include "2nd-graph.h"
        #include <stdio.h>
        int main(void) {
          float x[2] = {1, 2}, y[3], z[4];
          int64_t sizes[] = {2, 3, 4};
          DLTensor a = sluice_tensor(x, kDLFloat, 32, 1, sizes);
          DLTensor b = sluice_tensor(y, kDLFloat, 32, 1, sizes + 1);
          DLTensor c = sluice_tensor(z, kDLFloat, 32, 1, sizes + 2);
          if (one_main_run(NULL, &a, 7, 1, 1, &b) || n2nd_graph_main_run(NULL, &b, 9, 0, 1, &c))
            return 1;
          return printf("%g %g %g %g", z[0], z[1], z[2], z[3]) < 0;
        }""")
    libraries = ["-Wl,--whole-archive", "libone.a", "lib2nd-graph.a", "-Wl,--no-whole-archive"]
    output_of("cc", "-std=c99", *STRICT, "main.c", *libraries, "-pthread", cwd=tmp_path)
    assert output_of(tmp_path / "a.out") == "1 2 7 0"


def save_inputs(path, graph, arrays):
    names = re.findall(r"input +(\S+)", sluice("check", graph).stdout)
    safetensors.save_file(dict(zip(names, arrays, strict=True)), path)


def run_on(program, inputs, *flags):
    output = inputs.with_name("results.safetensors")
    sluice("run", program, "--input", inputs, "--output", output, *flags)
    return safetensors.load_file(output)["y"]


@pytest.mark.parametrize(
    ("name", "make_inputs"),
    [
        ("bag_norm", bag_norm_inputs),
        ("bert_embeddings", bert_inputs),
        ("add_rms_norm", add_rms_inputs),
    ],
)
def test_jit_and_aot_give_the_same_bits(tmp_path, name, make_inputs):
    graph, inputs = ROOT / "examples" / f"{name}.mlir", tmp_path / "in.safetensors"
    save_inputs(inputs, graph, make_inputs(300))
    # The library must pick the machine's best level, which is what the JIT uses.
    sluice("compile", graph, "-o", tmp_path, "--arch", "x86-64-v3,x86-64-v4")
    from_jit = run_on(graph, inputs, "--threads", 1)
    assert np.isfinite(from_jit.astype(np.float32)).all()
    assert_same_bits(run_on(tmp_path / f"lib{name}.so", inputs, "--threads", 3), from_jit)


def test_a_library_for_avx512_alone(tmp_path, has_avx512):
    sluice("compile", ROOT / "examples/tril.mlir", "-o", tmp_path, "--arch", "x86-64-v4")
    result = sluice("run", tmp_path / "libtril.so", "--input", "x=[[1,2]]", check=False)
    if has_avx512:
        assert "[[1, 0]]" in result.stdout
    else:
        assert result.stderr == "error: tril: was compiled for x86-64-v4, which this CPU lacks\n"


def test_a_library_that_is_cut_short(tmp_path):
    sluice("compile", BAG_NORM, "-o", tmp_path)
    library = tmp_path / "libbag_norm.so"
    library.write_bytes(library.read_bytes()[:5000])
    result = sluice("run", library, check=False)
    assert result.returncode == 1 and "cannot load" in result.stderr


def test_a_failed_compile_writes_nothing(tmp_path):
    (tmp_path / "libbag_norm.so").mkdir()
    result = sluice("compile", BAG_NORM, "-o", tmp_path, check=False)
    assert result.returncode == 1 and "libbag_norm.so: Is a directory" in result.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["libbag_norm.so"]


@pytest.mark.parametrize(
    "stem",
    [
        "int",
        "sluice_runtime4",
        'a"b #c ${d} $<e>',
        "x;y\\z",
        "-lm --o @f",
        "a */ b",
        "模型 é",
        "l\n",
    ],
)
def test_a_name_stays_a_name_in_c_and_cmake(tmp_path, stem):
    stem = stem.replace("/", "")
    entry = "sluice_runtime4" if stem == "sluice_runtime4" else r"*/ \"while\" // \0A#error"
    (graph := tmp_path / f"{stem}.mlir").write_text(f"""
        func.func @"{entry}"(%return: f32, %x-1: tensor<2xf32>) -> tensor<2xf32> {{
          %struct = tensor.splat %return : tensor<2xf32>
          return %struct : tensor<2xf32>
        }}""")
    sluice("compile", graph, "-o", out := tmp_path / "out")
    shutil.copy(out / f"{stem}.h", tmp_path / "graph.h")
    shutil.copy(out / f"{stem}Config.cmake", out / "graph.cmake")
    symbol = re.findall(r"SluiceStatus (\w+)_run\(", (tmp_path / "graph.h").read_text())[-1]
    package = re.search(r"Link (\w+)::static", (out / "graph.cmake").read_text())[1]
    (tmp_path / "main.c").write_text(f"""#include "graph.h"
        int main(void) {{
          float x[2] = {{0}}, y[2];
          int64_t two = 2;
          DLTensor a = sluice_tensor(x, kDLFloat, 32, 1, &two);
          DLTensor b = sluice_tensor(y, kDLFloat, 32, 1, &two);
          return {symbol}_run(NULL, 7, &a, &b) || y[1] != 7;
        }}""")
    for suffix in ("a", "so"):
        library = out / f"lib{stem}.{suffix}"
        output_of("cc", "-std=c99", *STRICT, "main.c", library, "-pthread", cwd=tmp_path)
        output_of(tmp_path / "a.out", env={"LD_LIBRARY_PATH": "."}, cwd=out)
    (tmp_path / "CMakeLists.txt").write_text(f"""cmake_minimum_required(VERSION 3.20)
        project(p C)
        include(out/graph.cmake)
        get_target_property(place {package}::static IMPORTED_LOCATION)
        file(WRITE place.txt "${{place}}")""")
    output_of("cmake", "-G", "Ninja", "-S", tmp_path, "-B", tmp_path / "b")
    assert (tmp_path / "place.txt").read_text().replace(r"\;", ";") == str(out / f"lib{stem}.a")
