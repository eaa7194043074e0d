"""What the commands may replace, and what they name the files that they write."""

import json
import os
import shutil
import stat
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy as safetensors

from harness import ROOT, SLUICE, assert_same_bits, error_of, random, sluice

X = random((4, 4))
TRIL = ROOT / "examples/tril.mlir"
RUN = ("run", TRIL, "--input", "x=[[1,2]]", "--output")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def test_no_input_is_replaced():
    np.save("x.npy", X)
    for name in ("m", "unused", "shard", "other-shard"):
        safetensors.save_file({"x": X, "more": X}, f"{name}.safetensors")
    shards = {"x": "shard.safetensors", "more": "other-shard.safetensors"}
    Path("index.json").write_text(json.dumps({"weight_map": shards}))
    Path("soft.npy").symlink_to("x.npy")
    os.link("x.npy", "hard.npy")
    for name in ("graph", "g.h"):
        shutil.copy(TRIL, name)
    before = contents()
    run = ("run", "graph", "--input")
    for command in [
        *((*run, "x=x.npy", "--output", to) for to in ("./x.npy", "soft.npy", "hard.npy", "graph")),
        (*run, "m.safetensors", "--output", "m.safetensors"),
        (*run, "x=m.safetensors:x", "--output", "y=m.safetensors"),
        (*run, "x=x.npy", "--input", "unused.safetensors", "--output", "unused.safetensors"),
        (*run, "index.json", "--output", "other-shard.safetensors"),
        ("quantize", "m.safetensors", "-o", "./m.safetensors"),
        ("compile", "g.h", "-o", "."),
    ]:
        assert "is an input, and would be lost" in error_of(*command), command
    with Path("x.npy").open("rb") as file:
        assert "is an input" in error_of(*run, "x=/dev/stdin", "--output", "x.npy", stdin=file)
    opt = subprocess.run([SLUICE.with_name("sluice-opt"), "graph", "-o", "graph"], stderr=-1)
    assert opt.returncode == 1 and b"would be lost" in opt.stderr
    assert contents() == before


@pytest.mark.parametrize("name", ["tril.h", "libtril.a", "libtril.so", "trilConfig.cmake"])
def test_a_compile_replaces_only_its_own_files(name):
    sluice("compile", TRIL, "-o", ".")
    sluice("compile", TRIL, "-o", ".", "--plain")
    Path(name).write_text("mine")
    before = contents()
    assert "Sluice did not write it" in error_of("compile", TRIL, "-o", ".")
    assert contents() == before


def test_a_replaced_file_keeps_its_mode():
    safetensors.save_file({"x": X}, "m.safetensors")
    commands = {
        "y.npy": (*RUN, "y.npy"),
        "p.safetensors": ("quantize", "m.safetensors", "-o", "p.safetensors"),
        "libtril.so": ("compile", TRIL, "-o", "."),
    }
    for (name, command), mode in zip(commands.items(), (0o600, 0o664, 0o750), strict=True):
        sluice(*command)
        Path(name).chmod(mode)
        sluice(*command)
        assert stat.S_IMODE(Path(name).stat().st_mode) == mode


def test_an_output_has_the_format_of_its_suffix():
    safetensors.save_file({"x": X}, "m.safetensors")
    for name in ("y.npz", "y.csv", "y=y.JSON"):
        assert "the format is .npy or .safetensors, not ." in error_of(*RUN, name)
    assert "the format is .safetensors" in error_of("quantize", "m.safetensors", "-o", "p.npz")
    assert "named like a file" in error_of("compile", TRIL, "-o", "libtril.so")
    assert list(contents()) == [Path("m.safetensors")]
    for name in ("y", "Y.NPY"):
        sluice(*RUN, name)
        assert np.load(name).tolist() == [[1, 0]]


def test_a_folder_with_an_equals_sign():
    for folder in ("lr=0.1", "runs/lr=0.1", "y=2"):
        Path(folder).mkdir(parents=True)
        safetensors.save_file({"x": X}, path := f"{folder}/m.safetensors")
        for given, written in ((path, f"{folder}/a.npy"), (f"x={path}", f"y={folder}/b.npy")):
            sluice("run", TRIL, "--input", given, "--output", written)
        for name in "ab":
            assert_same_bits(np.load(f"{folder}/{name}.npy"), np.tril(X))
    Path("2").mkdir()
    assert "may be a path, or give 'y' a file" in error_of(*RUN, "y=2/a.npy")


@pytest.mark.parametrize("stem", ["features", "stdint", "m"])
def test_no_file_hides_one_of_the_systems(stem):
    Path(f"{stem}.mlir").write_text(f"""
        func.func @{stem}(%st_mtime: f32, %sa_handler: i8, %EOF: i1) -> (f32, i8, i1) {{
          return %st_mtime, %sa_handler, %EOF : f32, i8, i1
        }}""")
    header, static, *_ = map(Path, sluice("compile", f"{stem}.mlir", "-o", "out").stdout.split())
    Path("main.c").write_text(f"""#include <math.h>
        #include <signal.h>
        #include <stdio.h>
        #include <sys/stat.h>
        #include "{header.name}"
        int main(int count, char **words) {{
          float x;
          int8_t n, flag;
          DLTensor a = sluice_tensor(&x, kDLFloat, 32, 0, 0);
          DLTensor b = sluice_tensor(&n, kDLInt, 8, 0, 0);
          DLTensor c = sluice_tensor(&flag, SLUICE_DL_BOOL, 8, 0, 0);
          return {stem}_run(NULL, cosf(count - 1), -7, 1, &a, &b, &c) || x != 1 || n != -7 || !flag;
        }}""")
    subprocess.run(["cc", "-Iout", "-Lout", "main.c", static, "-pthread", "-lm"], check=True)
    subprocess.run("./a.out", check=True)


def test_the_typed_call_needs_no_header():
    sluice("compile", TRIL, "-o", ".")
    for library, flags in (("libtril.so", ["-D"]), ("libtril.a", [])):
        assert " T tril_run\n" in subprocess.check_output(["nm", *flags, library], text=True)
