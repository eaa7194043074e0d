"""Small frameworks whose tensors live on the simulated GPU."""

import contextlib
import ctypes as ct
import math
import os
import subprocess
import sys
import tempfile
from types import SimpleNamespace as Parts

import numpy as np

import capi
from sluice import _compiler
from sluice._commands import TOOLS

POINTER = ct.c_void_p
KINDS = {0: "i", 1: "u", 2: "f"}
stream = None
_driver = None
_kept = []

_new_capsule = ct.PYFUNCTYPE(ct.py_object, POINTER, ct.c_char_p, POINTER)(
    ("PyCapsule_New", ct.pythonapi)
)
_open_capsule = ct.PYFUNCTYPE(POINTER, ct.py_object, ct.c_char_p)(
    ("PyCapsule_GetPointer", ct.pythonapi)
)


def driver(name, *arguments):
    words = [ct.c_uint64(each) if isinstance(each, int) else each for each in arguments]
    assert getattr(_driver, name)(*words) == 0, name


def start(simulator):
    """The simulator runs a kernel's LLVM IR, so each compile also writes that."""
    global _driver
    _driver, context, run = ct.CDLL(simulator), POINTER(), _compiler.run_command
    driver("cuInit", 0)
    driver("cuDevicePrimaryCtxRetain", ct.byref(context), 0)
    driver("cuCtxPushCurrent_v2", context)

    def run_and_emit(arguments, source):
        _kept.append(file := tempfile.NamedTemporaryFile())  # noqa: SIM115
        flags = arguments[1 : arguments.index("--for-parent")]
        command = [TOOLS / "sluice", "compile", "-", "--emit=llvm", *flags]
        subprocess.run(command, input=source, stdout=file, check=True)
        os.environ["SLUICE_SIM_IR"] = file.name
        return run(arguments, source)

    _compiler.run_command = run_and_emit


def new_stream():
    driver("cuStreamCreate", ct.byref(made := POINTER()), 1)
    return made.value


def count_waits():
    return (ct.c_int64 * 13).in_dll(_driver, "sluice_simulator_counters")[11]


def count_allocations():
    return (ct.c_int64 * 13).in_dll(_driver, "sluice_simulator_counters")[9]


def last_stream():
    return POINTER.in_dll(_driver, "sluice_simulator_last_stream").value


class Managed(ct.Structure):
    _fields_ = (("tensor", capi.DLTensor), ("manager", POINTER), ("release", POINTER))


class Versioned(ct.Structure):
    _fields_ = (("header", ct.c_uint64 * 4), ("tensor", capi.DLTensor))


def allocate(like):
    shape = like.shape[: like.ndim]
    driver("cuMemAlloc_v2", ct.byref(data := POINTER()), math.prod(shape) * like.dtype.bits // 8)
    made = capi.DLTensor.from_buffer_copy(like)
    _kept.append(extents := (ct.c_int64 * len(shape))(*shape))
    made.data, made.device_type, made.shape, made.strides = data, capi.CUDA, extents, None
    return made


class Basic:
    """It has only Python's side of DLPack."""

    consumer_stream = 1

    def __init__(self, source):
        self.tensor = source
        if isinstance(source, np.ndarray):
            capsule = source.__dlpack__()
            self.tensor = allocate(capi.DLTensor.from_address(_open_capsule(capsule, b"dltensor")))
            driver("cuMemcpyHtoDAsync_v2", self.tensor.data, source.ctypes.data, source.nbytes, 0)

    def __dlpack_device__(self):
        return capi.CUDA, 0

    def __dlpack__(self, stream=None, max_version=None):
        assert stream == self.consumer_stream
        _kept.append(managed := Managed(self.tensor))
        return _new_capsule(ct.addressof(managed), b"dltensor", None)

    def numpy(self):
        tensor = self.tensor
        kind = f"{KINDS[tensor.dtype.code]}{tensor.dtype.bits // 8}"
        array = np.empty(tensor.shape[: tensor.ndim], kind)
        driver("cuMemcpyDtoHAsync_v2", array.ctypes.data, tensor.data, array.nbytes, 0)
        return array


def from_dlpack(other):
    _kept.append(capsule := other.__dlpack__())
    return Basic(capi.DLTensor.from_address(_open_capsule(capsule, b"dltensor")))


def pose_as(package):
    """A type of tensor, in a module with just what Sluice asks of JAX or of CuPy."""
    global stream
    stream = new_stream()

    class Tensor(Basic):
        consumer_stream = -1 if package == "cupy" else 1

    def adopt(other):
        _kept.append(capsule := other.__dlpack__(stream=stream))
        return Tensor(capi.DLTensor.from_address(_open_capsule(capsule, b"dltensor")))

    sys.modules[package] = Parts(
        Array=Tensor,
        core=Parts(Tracer=Parts),
        numpy=Parts(from_dlpack=adopt),
        ndarray=Tensor,
        empty=lambda shape, dtype: Tensor(np.empty(shape, dtype)),
        cuda=Parts(Device=contextlib.nullcontext, get_current_stream=lambda: Parts(ptr=stream)),
    )
    return Tensor


@ct.PYFUNCTYPE(ct.c_int, ct.POINTER(capi.DLTensor), ct.POINTER(POINTER), POINTER, POINTER)
def _allocate(prototype, made, user, report):
    _kept.append(versioned := Versioned((1, 0, 0, 0), allocate(prototype[0])))
    made[0] = ct.addressof(versioned)
    return 0


@ct.PYFUNCTYPE(ct.c_int, ct.POINTER(Versioned), ct.POINTER(POINTER))
def _adopt(versioned, made):
    tensor = Streamed(versioned[0].tensor)
    ct.pythonapi.Py_IncRef(ct.py_object(tensor))
    made[0] = id(tensor)
    return 0


@ct.PYFUNCTYPE(ct.c_int, ct.py_object, ct.POINTER(capi.DLTensor))
def _borrow(tensor, borrowed):
    borrowed[0] = tensor.tensor
    return 0


@ct.PYFUNCTYPE(ct.c_int, ct.c_int, ct.c_int32, ct.POINTER(POINTER))
def _current_stream(device_type, device_id, found):
    found[0] = stream
    return 0


_FUNCTIONS = (_allocate, None, _adopt, _borrow, _current_stream)
_EXCHANGE = (POINTER * 7)(1, None, *(ct.cast(each, POINTER) for each in _FUNCTIONS))


class Streamed(Basic):
    """It has the C exchange table too, as PyTorch's and Paddle's tensors do."""

    __dlpack_c_exchange_api__ = _new_capsule(ct.addressof(_EXCHANGE), b"dlpack_exchange_api", None)
