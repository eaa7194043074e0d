"""The CUDA runtime, through the C ABI and the `sluice` command."""

import ctypes as ct
import json
import os
import subprocess

import numpy as np
import pytest

import capi
from device import (
    IS_REAL,
    STAND_IN,
    OnDevice,
    capturing,
    driver,
    fresh_counters,
    library,
    simulator_only,
)
from harness import ROOT, CallError, assert_same_bits, f32, random, sluice

BAD_DEVICE, WORKSPACE_TOO_SMALL, OUT_OF_MEMORY, UNSUPPORTED = 5, 7, 8, 9
TABLE, GOOD, BAD = random((5, 4)), np.array([4, 0]), np.array([1, 7])
GRAPH = """func.func @lookup(%table: tensor<?x4xf32>, %ids: tensor<?xi64>, %n: index)
    -> tensor<?x4xf32> {
  %tall = sluice.pad constant %table low [0, 0] high [%n, 0] : tensor<?x4xf32> -> tensor<?x4xf32>
  %y = sluice.embedding %tall[%ids] : (tensor<?x4xf32>, tensor<?xi64>) -> tensor<?x4xf32>
  return %y : tensor<?x4xf32>
}"""


@pytest.fixture(scope="module")
def lookup(cuda):
    return cuda.compile(GRAPH)["lookup"]


@pytest.fixture
def context():
    context = capi.Context()
    yield context
    context.close()


def arguments(ids=GOOD, padding=1):
    return [OnDevice(TABLE), OnDevice(ids), np.array(padding), OnDevice(np.zeros((2, 4), f32))]


def refusal(function, *tensors, **settings):
    with pytest.raises(CallError) as error:
        function.call(*tensors, **settings)
    return error.value.status, str(error.value)


def test_a_bad_id_is_reported_once_by_synchronize(lookup, context):
    bad, good = arguments(BAD), arguments()
    lookup.start(context, *bad)
    assert context.synchronize() == capi.OUT_OF_RANGE
    assert context.message == b"lookup: ids[1] is 7, but 'tall' has 6 rows (test.mlir:4)"
    lookup.start(context, *good)
    assert (context.synchronize(), context.message) == (0, b"")
    assert_same_bits(good[-1].fetch(), TABLE[GOOD])


def test_a_later_call_reports_it_and_runs_nothing(lookup, context):
    bad, good = arguments(BAD), arguments()
    lookup.start(context, *bad)
    driver("cuStreamSynchronize", 0)
    with pytest.raises(CallError, match=r"ids\[1\] is 7"):
        lookup.start(context, *good)
    assert context.synchronize() == 0
    assert not good[-1].fetch().any()


def test_each_context_has_its_own_record(lookup, context):
    bad = arguments(BAD)
    lookup.start(context, *bad)
    lookup.call(*arguments())
    assert context.synchronize() == capi.OUT_OF_RANGE


def test_a_null_context_waits(lookup):
    lookup.call(*arguments())
    for ids, status in ((BAD, capi.OUT_OF_RANGE), (GOOD, 0)):
        given = arguments(ids)
        assert lookup.entry.call(None, lookup.pack(given), len(given)) == status


@simulator_only
def test_a_call_neither_allocates_nor_waits(lookup, context):
    given = arguments()
    lookup.start(context, *given)
    counters = fresh_counters()
    lookup.start(context, *given)
    assert (counters.launches, counters.allocations, counters.waits) == (2, 0, 0)


@simulator_only
def test_release_frees_all_that_the_context_grew(lookup, native, context):
    on_cpu = native.compile(GRAPH)["lookup"]
    calls = [arguments(padding=rows) for rows in (1, 100, 2, 1000)]
    counters = fresh_counters()
    for given in calls:
        lookup.start(context, *given)
    host = [TABLE, GOOD, np.array(1), np.zeros((2, 4), f32)]
    assert on_cpu.entry.call(ct.addressof(context), lookup.pack(host), 4) == 0
    # The record, its flag, and three sizes of workspace.
    assert counters.live_allocations == 5
    context.close()
    assert counters.live_allocations == 0
    assert not (context.release or context.device_state or any(context.own_workspace))


@simulator_only
def test_release_waits_only_for_what_may_be_running(lookup, context):
    given = arguments()
    for synchronizes in (True, False):
        lookup.start(context, *given)
        assert not synchronizes or context.synchronize() == 0
        counters = fresh_counters()
        context.close()
        assert counters.waits == (0 if synchronizes else 1)


@simulator_only
def test_each_captured_graph_has_a_workspace_of_its_own(lookup, context):
    calls, replays = [arguments(), arguments(GOOD[::-1].copy())], []
    lookup.start(context, *arguments(padding=0))
    counters = fresh_counters()
    for given in calls:
        given[2] = np.array(100)
        with capturing() as (context.stream, replay):
            lookup.start(context, *given)
        replays.append(replay)
    # The words that stop updates, and no workspace of the context's.
    assert (counters.allocations, counters.launches) == (1, 0)
    for replay, given in zip(replays, calls, strict=True):
        replay()
        assert_same_bits(given[-1].fetch(), TABLE[given[1].array])


def test_a_stream_of_the_callers(lookup):
    stream, given = ct.c_void_p(), arguments()
    driver("cuStreamCreate", ct.byref(stream), 1)
    lookup.call(*given, stream=stream)
    driver("cuStreamDestroy_v2", stream)
    assert_same_bits(given[-1].fetch(), TABLE[GOOD])


def test_with_no_current_context_the_primary_one_serves(lookup, context):
    given, current = arguments(), ct.c_void_p()
    driver("cuCtxPopCurrent_v2", ct.byref(current))
    try:
        lookup.start(context, *given)
        assert context.synchronize() == 0
        after = ct.c_void_p()
        driver("cuCtxGetCurrent", ct.byref(after))
        assert not after
    finally:
        driver("cuCtxPushCurrent_v2", current)
    assert_same_bits(given[-1].fetch(), TABLE[GOOD])


@simulator_only
def test_a_context_serves_one_cuda_context(lookup, context):
    given, other = arguments(), ct.c_void_p()
    lookup.start(context, *given)
    driver("cuDevicePrimaryCtxRetain", ct.byref(other), 1)
    driver("cuCtxPushCurrent_v2", other)
    try:
        with pytest.raises(CallError, match="serves another CUDA context"):
            lookup.start(context, *given)
    finally:
        driver("cuCtxPopCurrent_v2", ct.byref(other))


def test_memory_in_the_wrong_place(lookup):
    message = "lookup: 'table' must be in CUDA memory, but has DLPack device type 1"
    assert refusal(lookup, TABLE, *arguments()[1:]) == (BAD_DEVICE, message)
    given = arguments()
    given[2] = OnDevice(given[2])
    assert "'n' must be in CPU memory" in refusal(lookup, *given)[1]
    given = arguments()
    given[1].tensor.device_id = 1
    message = "lookup: 'ids' is on CUDA device 1, but the call runs on 0"
    assert refusal(lookup, *given) == (BAD_DEVICE, message)


def test_workspace(lookup):
    host = np.zeros(4096, np.uint8)
    status, message = refusal(lookup, *arguments(), workspace=host.ctypes.data, workspace_size=4096)
    assert (status, message) == (
        BAD_DEVICE,
        "lookup: the workspace must be in the memory of the GPU",
    )
    memory, given = OnDevice(host), arguments()
    address = memory.address.value + 1
    assert refusal(lookup, *given, workspace=address, workspace_size=9)[0] == WORKSPACE_TOO_SMALL
    lookup.call(*given, workspace=address, workspace_size=4095)
    assert_same_bits(given[-1].fetch(), TABLE[GOOD])
    assert refusal(lookup, *arguments(padding=2**40))[0] == OUT_OF_MEMORY


@simulator_only
def test_a_card_that_is_too_old(lookup, monkeypatch):
    monkeypatch.setenv("SLUICE_SIM_CAPABILITY", "75")
    message = "lookup: was compiled for sm_80 and later, but this GPU is sm_75"
    assert refusal(lookup, *arguments()) == (UNSUPPORTED, message)
    monkeypatch.setenv("SLUICE_SIM_CAPABILITY", "120")
    lookup.call(*arguments())


@pytest.fixture
def command(tmp_path):
    """The graph's file, flags for its inputs, and an environment with a driver."""
    library()
    graph, ir = tmp_path / "g.mlir", tmp_path / "g.ll"
    graph.write_text(GRAPH)
    ir.write_text(sluice("compile", graph, "--target", "cuda", "--emit", "llvm").stdout)
    np.save(tmp_path / "table.npy", TABLE)
    stand_in = {"LD_LIBRARY_PATH": str(STAND_IN.parent), "SLUICE_SIM_IR": str(ir)}
    flags = ["--input", f"table={tmp_path}/table.npy", "--input", "n=1"]
    return graph, flags, os.environ | ({} if IS_REAL else stand_in)


def test_run_moves_files_to_the_device_and_back(command, tmp_path):
    graph, flags, env = command
    sluice("compile", graph, "--target", "cuda", "-o", tmp_path)
    for source in ([graph, "--target", "cuda"], [tmp_path / "libg.so"]):
        y = tmp_path / "y.npy"
        sluice("run", *source, *flags, "--input", "ids=[4,0]", "--output", y, env=env)
        assert_same_bits(np.load(y), TABLE[GOOD])
        y.unlink()
        failed = sluice(
            "run", *source, *flags, "--input", "ids=[1,7]", "--output", y, env=env, check=False
        )
        assert failed.stderr == "error: lookup: ids[1] is 7, but 'tall' has 6 rows (g.mlir:4)\n"
        assert not y.exists()
    wrong = sluice("run", tmp_path / "libg.so", "--target", "cpu", check=False)
    assert "is compiled for 'cuda', not 'cpu'" in wrong.stderr


def test_bench(command):
    graph, flags, env = command
    flags += ["--target", "cuda", "--input", "ids=[4,0]", "--seconds", "0.02", "--json"]
    report = json.loads(sluice("bench", graph, *flags, env=env).stdout)
    assert report["target"] == "cuda" and report["bytes"] > 0 and report["samples"] >= 5


@simulator_only
def test_a_driver_with_no_device(command):
    graph, flags, env = command
    flags += ["--target", "cuda", "--input", "ids=[0]"]
    result = sluice("run", graph, *flags, env=env | {"SLUICE_SIM_DEVICES": "0"}, check=False)
    assert "error: lookup: needs a GPU, but the NVIDIA driver finds no GPU to use" in result.stderr


CALLER = """#include "on_cpu.h"
#include "on_gpu.h"
#include <stdio.h>

int main(void) {
  const int64_t in[] = {1, 4}, out[] = {1, 7};
  float x[4] = {1, 2, 3, 4}, y[7];
  SluiceContext context = SLUICE_CONTEXT_INIT;
  DLTensor a = sluice_tensor(x, kDLFloat, 32, 2, in), b = sluice_tensor(y, kDLFloat, 32, 2, out);
  if (on_cpu_pad_run(&context, &a, &b) != SLUICE_OK || y[0] != 3)
    return 1;
  a = sluice_cuda_tensor(x, kDLFloat, 32, 2, in, 0);
  b = sluice_cuda_tensor(y, kDLFloat, 32, 2, out, 0);
  if (on_gpu_pad_run(&context, &a, &b) != SLUICE_UNSUPPORTED)
    return 2;
  puts(context.message);
  if (sluice_context_synchronize(&context) != SLUICE_OK)
    return 3;
  sluice_context_release(&context);
  return 0;
}
"""


def test_one_c_program_runs_with_or_without_a_gpu(tmp_path):
    for name, target in (("on_cpu", "cpu"), ("on_gpu", "cuda")):
        graph = tmp_path / f"{name}.mlir"
        graph.write_text((ROOT / "examples/pad.mlir").read_text())
        sluice("compile", graph, "--target", target, "-o", tmp_path)
    (tmp_path / "main.c").write_text(CALLER)
    strict = ["-std=c99", "-pedantic-errors", "-Wall", "-Werror"]
    libraries = ["libon_cpu.a", "libon_gpu.a", "-pthread", "-lm", "-ldl"]
    subprocess.run(["cc", *strict, "main.c", *libraries, "-o", "main"], cwd=tmp_path, check=True)
    hidden = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    result = subprocess.run([tmp_path / "main"], capture_output=True, text=True, env=hidden)
    assert result.returncode == 0
    assert result.stdout.startswith("pad: needs a GPU, but ") and "NVIDIA driver" in result.stdout
    needed = subprocess.run(
        ["readelf", "-d", tmp_path / "libon_gpu.so"], capture_output=True, text=True
    )
    assert (
        "libc.so" in needed.stdout and "cuda" not in needed.stdout and "stdc++" not in needed.stdout
    )


def test_without_the_toolkit(tmp_path):
    env = os.environ | {"CUDA_HOME": str(tmp_path)}
    sluice("compile", ROOT / "examples/bag_norm.mlir", "--target", "cuda", "-o", tmp_path, env=env)
    contents = (tmp_path / "libbag_norm.so").read_bytes()
    assert b".target sm_80" in contents and contents.count(b"\x7fELF") == 1
    graph = tmp_path / "sine.mlir"
    graph.write_text("""func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
        %y = math.sin %x : tensor<4xf32>
        return %y : tensor<4xf32> }""")
    result = sluice("compile", graph, "--emit", "ptx", env=env, check=False)
    assert "'sinf' needs libdevice from the CUDA toolkit" in result.stderr
