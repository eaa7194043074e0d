"""The CUDA target for the end-to-end tests: on the stand-in driver of `test/simulator`, or on a
real card if SLUICE_TEST_GPU is 1."""

import atexit
import contextlib
import ctypes as ct
import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import capi
from harness import (
    POISON,
    SLUICE,
    CallError,
    Function,
    Target,
    assert_same_bits,
    compile_into,
    describe,
    sluice,
    without_nans,
)

IS_REAL = os.environ.get("SLUICE_TEST_GPU") == "1"
STAND_IN = SLUICE.parents[1] / "test/simulator/libcuda.so.1"
simulator_only = pytest.mark.skipif(IS_REAL, reason="it asks the simulator, and this is a real GPU")


class Direction(ct.Structure):
    _fields_ = tuple((name, ct.c_int64) for name in ("accesses", "bytes", "sectors"))


class Counters(ct.Structure):
    NUMBERS = "launches blocks block_threads allocations live_allocations waits live_libraries"
    _fields_ = (
        ("loads", Direction),
        ("stores", Direction),
        *((name, ct.c_int64) for name in NUMBERS.split()),
        ("powers", ct.c_int64),
        ("shared_bytes", ct.c_int64),
    )


@functools.cache
def library():
    if not IS_REAL and not STAND_IN.exists():
        pytest.skip("the CUDA toolkit was missing at build time; ./dev test installs it")
    # Once loaded, the stand-in is what the runtime's dlopen finds under the driver's name.
    return ct.CDLL("libcuda.so.1" if IS_REAL else str(STAND_IN))


def driver(name, *arguments):
    words = [ct.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    assert getattr(library(), name)(*words) == 0, name


@functools.cache
def open_device():
    context = ct.c_void_p()
    driver("cuInit", 0)
    driver("cuDevicePrimaryCtxRetain", ct.byref(context), 0)
    driver("cuCtxPushCurrent_v2", context)


@contextlib.contextmanager
def capturing():
    """Gives a new stream, and a function that afterwards replays what was launched on it."""
    open_device()
    stream, graph, runnable = ct.c_void_p(), ct.c_void_p(), ct.c_void_p()
    driver("cuStreamCreate", ct.byref(stream), 1)
    driver("cuStreamBeginCapture_v2", stream, 0)

    def replay():
        driver("cuGraphLaunch", runnable, 0)
        driver("cuStreamSynchronize", 0)

    yield stream, replay
    driver("cuStreamEndCapture", stream, ct.byref(graph))
    driver("cuGraphInstantiateWithFlags", ct.byref(runnable), graph, 0)
    driver("cuStreamDestroy_v2", stream)


def fresh_counters():
    counters = Counters.in_dll(library(), "sluice_simulator_counters")
    ct.memset(ct.addressof(counters), 0, ct.sizeof(counters))
    return counters


@functools.cache
def scratch_folder():
    folder = Path(tempfile.mkdtemp(prefix="sluice-tests-"))
    atexit.register(shutil.rmtree, folder)
    return folder


def toolkit():
    home = os.environ.get("CUDA_HOME")
    return Path(
        home or Path(shutil.which("ptxas") or "/usr/local/cuda/bin/ptxas").resolve().parents[1]
    )


def skip_without_toolkit():
    if not (toolkit() / "bin/ptxas").exists():
        pytest.skip("the CUDA toolkit is missing; ./dev test installs it")


@functools.cache
def strict_toolkit():
    """An environment in which the compiler's `ptxas` takes a spill for an error."""
    skip_without_toolkit()
    home = scratch_folder() / "toolkit"
    (home / "bin").mkdir(parents=True)
    (home / "nvvm").symlink_to(toolkit() / "nvvm")
    ptxas = shlex.quote(str(toolkit() / "bin/ptxas"))
    (home / "bin/ptxas").write_text(f'#!/bin/sh\nexec {ptxas} --warn-on-spills -Werror "$@"\n')
    (home / "bin/ptxas").chmod(0o755)
    return os.environ | {"CUDA_HOME": str(home)}


def count_registers(ptx, folder):
    """For each kernel, on sm_90. None may spill."""
    (source := folder / "kernels.ptx").write_text(ptx)
    flags = ["-v", "--warn-on-spills", "-Werror", "-arch", "sm_90", "-o", folder / "out"]
    done = subprocess.run([toolkit() / "bin/ptxas", *flags, source], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    found = re.findall(r"entry function '(\w+)'.*?Used (\d+) registers", done.stderr, re.S)
    return [int(count) for _, count in sorted(found)]


def toolkit_without_ptxas():
    """The simulator needs no machine code, which takes most of a compile."""
    home = scratch_folder() / "no-ptxas"
    home.mkdir(exist_ok=True)
    with contextlib.suppress(FileExistsError):
        (home / "nvvm").symlink_to(toolkit() / "nvvm")
    return os.environ | {"CUDA_HOME": str(home)}


class OnDevice:
    """A copy of a guarded array, in an allocation that ends where the array does. With a `lead`, it
    starts that many elements into the allocation, and so is misaligned."""

    def __init__(self, array, lead=0):
        open_device()
        self.array = array
        first, end = (
            np.lib.array_utils.byte_bounds(array) if array.size else (array.ctypes.data,) * 2
        )
        self.host, self.size = first - lead * array.itemsize, end - first + lead * array.itemsize
        self.address = ct.c_uint64()
        driver("cuMemAlloc_v2", ct.byref(self.address), max(self.size, 1))
        driver("cuMemcpyHtoDAsync_v2", self.address, self.host, self.size, 0)
        driver("cuStreamSynchronize", 0)
        self.tensor = describe(array)
        self.tensor.data = self.address.value + lead * array.itemsize
        self.tensor.device_type = capi.CUDA

    def fetch(self):
        driver("cuMemcpyDtoHAsync_v2", self.host, self.address, self.size, 0)
        driver("cuStreamSynchronize", 0)
        return self.array

    def __del__(self):
        driver("cuMemFree_v2", self.address)


class CudaFunction(Function):
    def __init__(self, entry, ir):
        super().__init__(entry)
        self.ir = ir

    def pack(self, tensors):
        return capi.pack([t.tensor if isinstance(t, OnDevice) else describe(t) for t in tensors])

    def start(self, context, *tensors):
        """Does not wait."""
        os.environ["SLUICE_SIM_IR"] = str(self.ir)
        if status := self.entry.call(ct.addressof(context), self.pack(tensors), len(tensors)):
            raise CallError(status, context)

    def call(self, *tensors, **settings):
        open_device()
        context = capi.Context(**settings)
        try:
            self.start(context, *tensors)
            if status := context.synchronize():
                raise CallError(status, context)
            self.bad_ids = context.bad_ids
        finally:
            context.close()

    def run_once(self, inputs, gap):
        inputs, outputs = self.prepare(inputs, gap)
        size = self.workspace_size(*inputs)
        workspace = OnDevice(np.full(size, POISON, np.uint8))
        arguments = [
            OnDevice(each, gap) if argument.kind == capi.TENSOR else each
            for each, argument in zip(inputs, self.entry.arguments[: len(inputs)], strict=True)
        ]
        results = [OnDevice(output.array, gap) for output in outputs]
        updated = [x for k, x in enumerate(arguments) if self.entry.arguments[k].is_inout]
        try:
            self.call(*arguments, *results, workspace=workspace.address.value, workspace_size=size)
        except CallError as error:
            for each in updated if error.status == capi.OUT_OF_RANGE else ():
                each.fetch()
            raise
        for each in updated + results:
            each.fetch()
        return [output.take() for output in self.updated + outputs]

    def __call__(self, *inputs, gap=0, threads=1):
        """Runs with the threads in each order. Both must give the same bits, or the same error."""
        outcomes = []
        for is_reversed in "10":
            os.environ["SLUICE_SIM_REVERSED"] = is_reversed
            try:
                outcomes.append(self.run_once(inputs, gap))
            except CallError as error:
                outcomes.append(error)
        backward, forward = outcomes
        if errors := [each for each in outcomes if isinstance(each, CallError)]:
            assert errors[0].status == capi.DEVICE_ERROR or str(backward) == str(forward)
            raise errors[0]
        for one, other in zip(backward, forward, strict=True):
            assert_same_bits(without_nans(one), without_nans(other))
        return forward


class CudaTarget(Target):
    def __init__(self, *flags, may_spill=False, assembles=True):
        super().__init__("--target", "cuda", *flags)
        self.may_spill, self.assembles = may_spill, assembles

    def environment(self):
        if not self.assembles:
            return toolkit_without_ptxas()
        return None if self.may_spill else strict_toolkit()

    def compile(self, text, *more):
        library()
        folder = Path(tempfile.mkdtemp(dir=scratch_folder()))
        graph, ir = folder / "test.mlir", folder / "test.ll"
        graph.write_text(text)
        flags = (*self.flags, *more)
        compile_into(folder, graph, *flags, env=self.environment())
        if not IS_REAL:
            ir.write_text(sluice("compile", graph, "--emit", "llvm", *flags).stdout)
        entries = capi.load(folder / "libtest.so")
        return {name: CudaFunction(entry, ir) for name, entry in entries.items()}
