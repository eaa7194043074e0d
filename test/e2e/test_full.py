"""Huge tensors, the real model, the other builds, and the sanitizers."""

import fcntl
import mmap
import os
import subprocess
import sys

import numpy as np
import pytest
import safetensors.numpy as safetensors

from harness import ROOT, SLUICE, assert_same_bits, bf16, f32

pytestmark = pytest.mark.full


def test_row_offset_past_2_to_the_32(native):
    x = np.empty((2**20 + 1, 4096), bf16)
    x.view(np.uint32)[:] = np.array([-1, 1], bf16).view(np.uint32)[0]
    y = np.empty_like(x)
    native.function("%y = sluice.layer_norm %x : ($x) -> $y", {"x": x}, {"y": y}).call(x, y)
    assert_same_bits(y[-1], y[0])
    assert_same_bits(y[0], x[0])


def test_the_runtime_builds_with_gcc_and_no_llvm(tmp_path):
    settings = ["-DSLUICE_RUNTIME_ONLY=ON", "-DCMAKE_CXX_COMPILER=g++"]
    subprocess.run(["cmake", "-G", "Ninja", "-S", ROOT, "-B", tmp_path, *settings], check=True)
    subprocess.run(["cmake", "--build", tmp_path], check=True)
    assert "llvm" not in (tmp_path / "compile_commands.json").read_text().lower().replace(
        str(tmp_path).lower(), ""
    )


def untouched(shape, dtype):
    """Zeros that take memory only where they are written."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    return np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), dtype).reshape(shape)


def test_one_row_past_2_to_the_31(native):
    x, y = untouched(2**31 + 77, np.int8), untouched(2**31 + 82, np.int8)
    x[[0, 2**31 - 1, 2**31, -2, -1]] = 1, 2, 3, 4, 5
    body = "%y = sluice.pad reflect %x low [3] high [2] : $x -> $y"
    native.function(body, {"x": x}, {"y": y}).call(x, y)
    assert y[[3, 2**31 + 2, 2**31 + 3]].tolist() == [1, 2, 3] and y[-4:].tolist() == [4, 5, 4, 0]


def test_more_than_2_to_the_31_rows(native):
    x, y = untouched((2**31 + 9, 1), np.int8), untouched((2**31 + 9, 1), np.int8)
    x[-1] = 21
    native.function("%y = arith.addi %x, %x : $x", {"x": x}, {"y": y}).call(x, y)
    assert y[-2:, 0].tolist() == [0, 42]


def test_a_mask_past_2_to_the_31(native):
    x, y = untouched((50000, 50000), np.int8), untouched((50000, 50000), np.int8)
    x[-2:, -2:] = 7
    native.function("%y = sluice.tril %x : $x", {"x": x}, {"y": y}).call(x, y)
    assert y[-2:, -2:].tolist() == [[7, 0], [7, 7]]


def test_a_table_past_4_gb_is_read_and_updated(native):
    table, ids = untouched((2**25 + 3, 64), f32), np.array([2**25 + 2, 5, 2**25 + 2], np.int32)
    table[-1], table[5] = 1, 10
    inputs = {"t": table, "ids": ids, "ends": np.array([0, 3]), "grad": np.ones((1, 64), f32)}
    body = """%y = sluice.embedding_bag_collection sum %t[%ids] offsets %ends
            : ($t, $ids, $ends) -> $y
        %rate = arith.constant 0.25 : f32
        %new_t = sluice.update_tables sum %t[%ids] offsets %ends by sgd grad %grad rate %rate
            : ($t, $ids, $ends, $grad, f32) -> $t"""
    y = np.zeros((1, 64), f32)
    native.function(body, inputs, {"new_t": table, "y": y}).call(*inputs.values(), y)
    assert (y[0, 0], table[-1, -1], table[5, 0], table[2, 0]) == (12, 0.5, 9.75, 0)


@pytest.mark.parametrize("name", ["fuzz-readers", "fuzz-launch", "race-callers"])
def test_under_sanitizers(tmp_path, name):
    build = SLUICE.parents[1]
    with (build / "sanitizers.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        subprocess.run(["cmake", "--build", build, "-t", f"sluice-{name}"], check=True)
    x = np.arange(6, dtype=f32).reshape(2, 3)
    np.save(tmp_path / "x.npy", np.asfortranarray(x))
    np.savez(tmp_path / "x.npz", x=x)
    np.savez_compressed(tmp_path / "small.npz", x=x, y=x > 2)
    safetensors.save_file({"x": x}, tmp_path / "x.safetensors", {"format": "np"})
    (tmp_path / "index.json").write_text('{"weight_map": {"x": "x.safetensors"}}')
    (tmp_path / "text").write_text("[[1, -2.5e3], [nan, 0x1p3]]")
    # A child inherits this process's peak memory, so only its allocations are limited.
    limits = ["-max_len=1000", "-rss_limit_mb=0", "-malloc_limit_mb=512", "-timeout=20"]
    flags = ["-seed=1", "-runs=200000", *limits, "."] * name.startswith("fuzz")
    subprocess.run([build / f"bin/sluice-{name}", *flags], check=True, cwd=tmp_path, timeout=900)


def test_the_command_under_sanitizers(tmp_path):
    subprocess.run(["cmake", "--preset", "sanitize"], check=True, cwd=ROOT)
    subprocess.run(["cmake", "--build", "--preset", "sanitize"], check=True, cwd=ROOT)
    # LLVM's library is not instrumented, so it would not unpoison what its headers poison.
    # A finding aborts, since status 1 is how the command reports bad input.
    environment = os.environ | {
        "SLUICE_BIN": str(ROOT / "build-sanitize/bin"),
        "ASAN_OPTIONS": "abort_on_error=1:allow_user_poisoning=0:allocator_may_return_null=1",
        "UBSAN_OPTIONS": "abort_on_error=1:print_stacktrace=1",
    }
    tests = [f"test/e2e/test_{name}.py" for name in ("damaged_input", "files", "quantize_command")]
    # ASan holds on to freed memory.
    command = [sys.executable, "-m", "pytest", "-q", "-k", "not memory_does_not_grow", *tests]
    subprocess.run(command, check=True, cwd=ROOT, env=environment)

    # This build is also the one that has no cross-compiler.
    for_arm = ["compile", "examples/tril.mlir", "--arch", "aarch64", "-o", tmp_path / "out"]
    done = subprocess.run(
        ["build-sanitize/bin/sluice", *for_arm], cwd=ROOT, env=environment, capture_output=True
    )
    assert done.returncode == 1 and b"install aarch64-linux-gnu-g++" in done.stderr
    assert not (tmp_path / "out").exists()
