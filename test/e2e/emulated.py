"""The AArch64 target for the end-to-end tests, under qemu."""

import ctypes as ct
import functools
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pytest

import capi
from device import scratch_folder
from harness import POISON, ROOT, CallError, Function, Target, compile_into, describe

COMPILER, SYSTEM = "aarch64-linux-gnu-gcc", "/usr/aarch64-linux-gnu"
WITH_DOTS, WITHOUT_DOTS = "neoverse-n1", "cortex-a72"
DESCRIBE, CALL, OUTPUT_SHAPES, WORKSPACE_SIZE = range(4)


def qemu(cpu=WITH_DOTS):
    if not (shutil.which("qemu-aarch64") and shutil.which(COMPILER)):
        pytest.skip("qemu-user or the cross-compiler is missing; ./dev test installs them")
    return ["qemu-aarch64", "-cpu", cpu, "-L", SYSTEM]


class Caller:
    """The other end of `remote_caller.c`."""

    def __init__(self, cpu):
        # Forked workers share the scratch folder, and one must not link what another is starting.
        command, program = qemu(cpu), Path(tempfile.mkdtemp(dir=scratch_folder())) / "remote_caller"
        source = Path(__file__).with_name("remote_caller.c")
        subprocess.run([COMPILER, "-O1", f"-I{ROOT}/include", source, "-o", program], check=True)
        self.process = subprocess.Popen(
            [*command, program], stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )

    def send(self, *items):
        for item in items:
            is_word = isinstance(item, int)
            self.process.stdin.write(bytes(ct.c_int64(item if is_word else len(item))))
            self.process.stdin.write(b"" if is_word else item)
        self.process.stdin.flush()

    def word(self):
        if not (data := self.process.stdout.read(8)):
            caller.cache_clear()
            raise AssertionError(f"qemu ended with status {self.process.wait()}")
        return ct.c_int64.from_buffer_copy(data).value

    def bytes(self):
        return self.process.stdout.read(self.word())


caller = functools.cache(Caller)


def span_of(array):
    """Its address and size, gaps included."""
    first, end = np.lib.array_utils.byte_bounds(array)
    return first, (end - first if array.size else 0)


class EmulatedFunction(Function):
    def __init__(self, entry, cpu, path, number):
        super().__init__(entry)
        self.cpu, self.path, self.number = cpu, path, number

    def request(self, kind, arrays, num_threads=0, workspace=None, workspace_size=0):
        """Gives the outputs' shapes, and the size of the workspace."""
        remote = caller(self.cpu)
        remote.send(self.path, kind, self.number, num_threads)
        remote.send(bytes([POISON]) * workspace_size, len(arrays))
        for array in arrays:
            tensor = describe(array)
            extents = (
                np.int64(each[: array.ndim]).tobytes() for each in (tensor.shape, tensor.strides)
            )
            remote.send(bytes(tensor), *extents, ct.string_at(*span_of(array)))
        shapes = [remote.bytes() for _ in self.results if kind == OUTPUT_SHAPES]
        status, size, self.bad_ids, message = (
            remote.word(),
            remote.word(),
            remote.word(),
            remote.bytes(),
        )
        for array in arrays:
            contents = remote.bytes()
            ct.memmove(span_of(array)[0], contents, len(contents))
        if status != 0:
            raise CallError(status, capi.Context(message=message))
        return [tuple(np.frombuffer(each, np.int64).tolist()) for each in shapes], size

    def call(self, *tensors, **settings):
        self.request(CALL, tensors, **settings)

    def output_shapes(self, *inputs):
        return self.request(OUTPUT_SHAPES, inputs)[0]

    def workspace_size(self, *inputs, **settings):
        return self.request(WORKSPACE_SIZE, inputs, **settings)[1]


def read_entry(remote):
    name, entry = remote.bytes(), capi.Entry.from_buffer_copy(remote.bytes())
    arguments = (capi.Argument * (entry.num_inputs + entry.num_outputs))()
    for index in range(len(arguments)):
        own_name = remote.bytes()
        arguments[index] = capi.Argument.from_buffer_copy(remote.bytes())
        arguments[index].name, arguments[index].shape = own_name, None
    entry.name, entry.arguments = name, arguments
    return entry


class ArmTarget(Target):
    def __init__(self, *flags, cpu=WITH_DOTS):
        super().__init__("--arch", "aarch64", *flags)
        self.cpu = cpu

    def compile(self, text, *more):
        remote, folder = caller(self.cpu), Path(tempfile.mkdtemp(dir=scratch_folder()))
        (folder / "test.mlir").write_text(text)
        compile_into(folder, folder / "test.mlir", *self.flags, *more)
        path = bytes(folder / "libtest.so") + b"\0"
        remote.send(path, DESCRIBE)
        entries = [read_entry(remote) for _ in range(remote.word())]
        return {
            entry.name.decode(): EmulatedFunction(entry, self.cpu, path, number)
            for number, entry in enumerate(entries)
        }
