"""Compiles graphs with the `sluice` command and calls them through the C ABI."""

import ctypes as ct
import functools
import json
import mmap
import os
import re
import resource
import subprocess
import tempfile
from pathlib import Path
from string import Template

import ml_dtypes
import numpy as np

import capi

ROOT = Path(__file__).resolve().parents[2]
SLUICE = Path(os.environ.get("SLUICE_BIN", ROOT / "build/bin")) / "sluice"

f16, bf16, f32, f64 = map(np.dtype, (np.float16, ml_dtypes.bfloat16, np.float32, np.float64))
FLOATS = [f16, bf16, f32, f64]
INTEGERS = [np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)]
ALL_TYPES = [*FLOATS, *INTEGERS, np.dtype(bool)]
# Around every vector width, unroll factor and strip size.
WIDTHS = [1, 3, 8, 15, 33, 100, 128, 263, 1031]
POISON = 0xA5


class CallError(Exception):
    def __init__(self, status, context):
        super().__init__(context.message.decode())
        self.status = status


def random(shape, dtype=f32, seed=0):
    generator = np.random.default_rng([seed, *np.atleast_1d(shape).astype(int)])
    if dtype in FLOATS:
        return np.asarray(generator.standard_normal(shape)).astype(dtype)
    if dtype == np.dtype(bool):
        return np.asarray(generator.random(shape) < 0.5)
    limits = np.iinfo(dtype)
    return generator.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def random_ids(shape, height, dtype=np.int64, seed=0):
    return np.random.default_rng(seed).integers(height, size=shape).astype(dtype)


def element_type(dtype):
    name = np.dtype(dtype).name.replace("bfloat", "bf").replace("float", "f")
    return "i1" if name == "bool" else name.replace("int", "i")


def type_of(value, dynamic=False):
    """A Python int stands for an `index`, and a NumPy scalar for a scalar of its type."""
    if isinstance(value, int):
        return "index"
    if isinstance(value, np.generic):
        return element_type(value.dtype)
    extents = "".join("?x" if dynamic else f"{extent}x" for extent in value.shape)
    return f"tensor<{extents}{element_type(value.dtype)}>"


def function_text(name, body, inputs, outputs, dynamic=False, others=None):
    """In `body`, `$x` stands for the type of the input, output or other array `x`. The input `x` is
    in-out if there is an output `new_x`."""
    types = {key: type_of(x, dynamic) for key, x in {**inputs, **outputs, **(others or {})}.items()}
    parameters = ", ".join(
        f"%{key}: {types[key]}" + " {sluice.inout}" * (f"new_{key}" in outputs) for key in inputs
    )
    results = ", ".join(types[key] for key in outputs)
    return (
        f"func.func @{name}({parameters}) -> ({results}) {{\n{Template(body).substitute(types)}\n"
        f"return {', '.join('%' + key for key in outputs)} : {results}\n}}\n"
    )


class Guarded:
    """An array that ends at a page that faults, and whose row gaps hold a known byte."""

    def __init__(self, shape, dtype, gap=0):
        strides, span = [], 1
        for axis, extent in enumerate(reversed(shape)):
            strides.insert(0, span + (gap if axis else 0))
            span += strides[0] * max(extent - 1, 0)
        size = span * dtype.itemsize if all(shape) else 0
        usable = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE + mmap.PAGESIZE
        self.bytes = np.frombuffer(mmap.mmap(-1, usable + mmap.PAGESIZE), np.uint8)[:usable]
        end = ct.c_void_p(self.bytes.ctypes.data + usable)
        assert ct.CDLL(None).mprotect(end, ct.c_size_t(mmap.PAGESIZE), 0) == 0
        self.bytes[:] = POISON
        byte_strides = [stride * dtype.itemsize for stride in strides]
        self.array = np.ndarray(shape, dtype, self.bytes, usable - size, byte_strides)

    def take(self):
        """The array's contents, after checking that nothing around it was written."""
        contents = self.array.copy()
        self.array.view(f"u{self.array.itemsize}")[...] = int.from_bytes(
            bytes([POISON]) * self.array.itemsize, "little"
        )
        assert (self.bytes == POISON).all(), "memory outside an output was written"
        return contents


def guarded(value, gap):
    value = np.asarray(value)
    guard = Guarded(value.shape, value.dtype, gap)
    guard.array[...] = value
    return guard


def describe(array):
    strides = [stride // array.itemsize for stride in array.strides]
    return capi.describe(array.ctypes.data, array.dtype.name, array.itemsize, array.shape, strides)


def numpy_type(dtype):
    return np.dtype(capi.type_name(dtype))


class Function:
    def __init__(self, entry):
        self.entry = entry
        self.bad_ids = 0
        """Of the last call."""
        self.results = entry.arguments[entry.num_inputs : entry.num_inputs + entry.num_outputs]

    def _invoke(self, function, tensors, *answer, **settings):
        context = capi.Context(**settings)
        tensors = [describe(t) if isinstance(t, np.ndarray) else t for t in tensors]
        status = function(ct.addressof(context), capi.pack(tensors), len(tensors), *answer)
        context.close()
        self.bad_ids = context.bad_ids
        if status != 0:
            raise CallError(status, context)

    def call(self, *tensors, **settings):
        """Takes the inputs and the outputs as they are."""
        self._invoke(self.entry.call, tensors, **settings)

    def output_shapes(self, *inputs):
        shapes = [(ct.c_int64 * result.rank)() for result in self.results]
        places = (ct.c_void_p * len(shapes))(*map(ct.addressof, shapes))
        self._invoke(self.entry.output_shapes, inputs, places)
        return [tuple(shape) for shape in shapes]

    def workspace_size(self, *inputs, **settings):
        size = ct.c_size_t()
        self._invoke(self.entry.workspace_size, inputs, ct.addressof(size), **settings)
        return size.value

    def prepare(self, inputs, gap):
        """Guarded copies of the inputs, and guarded outputs. `updated` keeps the in-out inputs."""
        guards = [guarded(each, gap) for each in inputs]
        inputs = [each.array for each in guards]
        self.updated = [x for k, x in enumerate(guards) if self.entry.arguments[k].is_inout]
        outputs = [
            Guarded(shape, numpy_type(result.dtype), gap)
            for shape, result in zip(self.output_shapes(*inputs), self.results, strict=True)
        ]
        return inputs, outputs

    def __call__(self, *inputs, gap=0, threads=1):
        """Runs on guarded copies, with exactly the workspace that the entry asks for. Gives the
        in-out inputs, then the outputs."""
        inputs, outputs = self.prepare(inputs, gap)
        size = self.workspace_size(*inputs, num_threads=threads)
        workspace = Guarded((size,), np.dtype(np.uint8))
        self.call(
            *inputs,
            *(output.array for output in outputs),
            num_threads=threads,
            workspace=workspace.array.ctypes.data,
            workspace_size=size,
        )
        workspace.take()
        return [output.take() for output in self.updated + outputs]


def capped():
    """For a child process. ASan maps far more than it uses, and has a cap of its own."""
    if "ASAN_OPTIONS" not in os.environ:
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))


def sluice(*arguments, check=True, **options):
    command = [SLUICE, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=300, **options)
    assert not check or result.returncode == 0, result.stderr or f"status {result.returncode}"
    return result


@functools.cache
def running_command(cuda_home):
    environment = os.environ | ({"CUDA_HOME": cuda_home} if cuda_home else {})
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE}
    return subprocess.Popen([SLUICE, "--many-for-parent"], env=environment, text=True, **pipes)


def compile_into(folder, graph, *flags, env=None):
    """As `sluice compile`, in a process that serves many tests."""
    process = running_command(env and env["CUDA_HOME"])
    words = ["compile", graph, "-o", folder, "--verify-each", *flags]
    print(json.dumps(list(map(str, words))), file=process.stdin, flush=True)
    said = ""
    while (line := process.stderr.readline()) and not re.fullmatch(r"status -?\d+\n", line):
        said += line
    assert line == "status 0\n", said.strip() or line


def error_of(*arguments, **options):
    result = sluice(*arguments, check=False, **options)
    assert result.returncode == 1, f"status {result.returncode}: {result.stderr[:2000]}"
    assert result.stderr.startswith("error: ") and result.stderr.count("\n") <= 5
    return result.stderr


def assert_same_bits(actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if actual.tobytes() != expected.tobytes():
        np.testing.assert_array_equal(actual.astype(f64), expected.astype(f64))
        raise AssertionError("the values are equal, but their bits are not")


def without_nans(x):
    """Which NaN an operation on two of them gives is not promised."""
    return np.where(x != x, np.zeros_like(x), x)


class Near:
    """An f64 result that the compiled one, of `dtype`, must match within rounding."""

    def __init__(self, values, dtype, slack=1.0):
        self.values, self.dtype, self.slack = np.asarray(values, f64), np.dtype(dtype), slack
        self.shape = self.values.shape

    def check(self, actual):
        assert (actual.dtype, actual.shape) == (self.dtype, self.shape)
        # One rounding to the result type, and a few in the accumulation type at the data's scale.
        final = float(ml_dtypes.finfo(self.dtype).eps) / 2
        inner = 16 * self.slack * np.finfo(f64 if self.dtype == f64 else f32).eps
        scale = np.abs(self.values[np.isfinite(self.values)]).max(initial=1.0)
        np.testing.assert_allclose(actual.astype(f64), self.values, final, inner * scale)


def assert_matches(actual, expected):
    if isinstance(expected, Near):
        expected.check(actual)
    else:
        assert_same_bits(actual, expected)


def check_functions(functions, inputs, outputs):
    runs = [
        function(*inputs, gap=gap, threads=threads)
        for function in functions
        for gap, threads in ((0, 1), (3, 3))
    ]
    assert len(runs[0]) == len(outputs)
    for position, expected in enumerate(outputs):
        assert_matches(runs[0][position], expected)
        for other in runs[1:]:
            assert_same_bits(without_nans(other[position]), without_nans(runs[0][position]))
            assert_matches(other[position], expected)
    return runs[0]


class Target:
    def __init__(self, *flags):
        # A library would otherwise hold the code of several CPUs.
        self.flags = flags if {"--arch", "--target"} & set(flags) else (*flags, "--arch", "native")

    def compile(self, text, *flags):
        with tempfile.TemporaryDirectory() as folder:
            graph = Path(folder) / "test.mlir"
            graph.write_text(text)
            compile_into(folder, graph, *self.flags, *flags)
            entries = capi.load(Path(folder) / "libtest.so")
        return {name: Function(entry) for name, entry in entries.items()}

    def function(self, body, inputs, outputs, dynamic=True, others=None):
        return self.compile(function_text("f", body, inputs, outputs, dynamic, others))["f"]

    def check(self, body, inputs, outputs, others=None, forms=(False, True)):
        """Checks a graph with static sizes and with `?` sizes. Neither they, nor row strides, nor
        the thread count may change a bit."""
        text = "".join(function_text(f"f{d:d}", body, inputs, outputs, d, others) for d in forms)
        return check_functions(self.compile(text).values(), inputs.values(), outputs.values())

    def backward(self, body, inputs, outputs, wanted, others=None, forms=(False, True)):
        """The backward function for the `wanted` inputs, with static sizes and with `?` sizes."""
        text = "".join(function_text(f"f{d:d}", body, inputs, outputs, d, others) for d in forms)
        functions = self.compile(text, "--grad", ",".join(wanted))
        return [functions[f"f{d:d}_backward"] for d in forms]
