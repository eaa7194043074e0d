"""Sluice's C ABI through ctypes, for the benchmark and the tests."""

import ctypes as ct
from collections.abc import Sequence
from pathlib import Path

INT, UINT, FLOAT, BFLOAT, BOOL = 0, 1, 2, 4, 6
CPU, CUDA = 1, 2
TENSOR, SCALAR, SHAPE = 0, 1, 2
OUT_OF_RANGE, DEVICE_ERROR = 6, 10
TYPE_CODES = {"bfloat": BFLOAT, "bool": BOOL, "float": FLOAT, "int": INT, "uint": UINT}


class DataType(ct.Structure):
    _fields_ = (("code", ct.c_uint8), ("bits", ct.c_uint8), ("lanes", ct.c_uint16))


class DLTensor(ct.Structure):
    _fields_ = (
        ("data", ct.c_void_p),
        ("device_type", ct.c_int32),
        ("device_id", ct.c_int32),
        ("ndim", ct.c_int32),
        ("dtype", DataType),
        ("shape", ct.POINTER(ct.c_int64)),
        ("strides", ct.POINTER(ct.c_int64)),
        ("byte_offset", ct.c_uint64),
    )


class DeviceState(ct.Structure):
    _fields_ = (
        ("runtime_version", ct.c_int64),
        ("synchronize", ct.CFUNCTYPE(ct.c_int, ct.c_void_p)),
    )


class Context(ct.Structure):
    _fields_ = (
        ("num_threads", ct.c_int32),
        ("parallel_for", ct.c_void_p),
        ("parallel_for_user", ct.c_void_p),
        ("stream", ct.c_void_p),
        ("workspace", ct.c_void_p),
        ("workspace_size", ct.c_size_t),
        ("message", ct.c_char * 512),
        ("release", ct.CFUNCTYPE(None, ct.c_void_p)),
        ("own_workspace", ct.c_uint64 * 2),
        ("device_state", ct.POINTER(DeviceState)),
        ("reserved", ct.c_uint64 * 14),
        ("bad_ids", ct.c_uint64),
    )

    def synchronize(self) -> int:
        state = self.device_state
        return int(state.contents.synchronize(ct.addressof(self))) if state else 0

    def close(self) -> None:
        if self.release:
            self.release(ct.addressof(self))


class Argument(ct.Structure):
    _fields_ = (
        ("name", ct.c_char_p),
        ("shape", ct.POINTER(ct.c_int64)),
        ("rank", ct.c_int32),
        ("dtype", DataType),
        ("kind", ct.c_int32),
        ("is_inout", ct.c_int32),
    )


Call = ct.CFUNCTYPE(ct.c_int, ct.c_void_p, ct.c_void_p, ct.c_int32)
Query = ct.CFUNCTYPE(ct.c_int, ct.c_void_p, ct.c_void_p, ct.c_int32, ct.c_void_p)


class Entry(ct.Structure):
    _fields_ = (
        ("abi_version", ct.c_int32),
        ("device_type", ct.c_int32),
        ("num_inputs", ct.c_int32),
        ("num_outputs", ct.c_int32),
        ("name", ct.c_char_p),
        ("arguments", ct.POINTER(Argument)),
        ("call", Call),
        ("output_shapes", Query),
        ("workspace_size", Query),
        ("bytes_moved", Query),
    )


class Library(ct.Structure):
    _fields_ = (
        ("abi_version", ct.c_int32),
        ("num_entries", ct.c_int32),
        ("entries", ct.POINTER(ct.POINTER(Entry))),
    )


def load(path: Path) -> dict[str, Entry]:
    library = Library.in_dll(ct.CDLL(str(path)), "sluice_library")
    entries = [library.entries[i].contents for i in range(library.num_entries)]
    return {entry.name.decode(): entry for entry in entries}


def type_name(dtype: DataType) -> str:
    """NumPy's, such as `float32`."""
    prefix = next(name for name, code in TYPE_CODES.items() if code == dtype.code)
    return prefix if prefix == "bool" else f"{prefix}{dtype.bits}"


def describe(
    address: int, type_name: str, item_bytes: int, shape: Sequence[int], strides: Sequence[int]
) -> DLTensor:
    """`type_name` is NumPy's, such as `float32`. Strides count elements."""
    extents = ct.c_int64 * len(shape)
    dtype = DataType(TYPE_CODES[type_name.rstrip("0123456789")], 8 * item_bytes, 1)
    return DLTensor(address, CPU, 0, len(shape), dtype, extents(*shape), extents(*strides), 0)


def pack(tensors: Sequence[DLTensor]) -> "ct.Array[ct._Pointer[DLTensor]]":
    return (ct.POINTER(DLTensor) * len(tensors))(*map(ct.pointer, tensors))
