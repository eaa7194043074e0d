"""What the runtime refuses, through the C ABI."""

import ctypes as ct

import numpy as np
import pytest

from harness import CallError, assert_same_bits, describe, f32, random

INVALID_ARGUMENT, BAD_TYPE, BAD_SHAPE, BAD_LAYOUT, BAD_DEVICE = range(1, 6)
WORKSPACE_TOO_SMALL, OUT_OF_MEMORY = 7, 8
X = random((3, 4))


@pytest.fixture(scope="module")
def entries(native):
    return native.compile("""
        func.func @negate(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
          %y = arith.negf %x : tensor<?x4xf32>
          return %y : tensor<?x4xf32>
        }
        func.func @two_kernels(%x: tensor<?x4xf32>, %n: index) -> tensor<?x4xf32> {
          %tall = sluice.pad constant %x low [0, 0] high [%n, 0]
              : tensor<?x4xf32> -> tensor<?x4xf32>
          %ids = arith.constant dense<[2, 0]> : tensor<2xi32>
          %y = sluice.embedding %tall[%ids] : (tensor<?x4xf32>, tensor<2xi32>) -> tensor<?x4xf32>
          return %y : tensor<?x4xf32>
        }""")


def altered(array, **fields):
    tensor = describe(array)
    for name, value in fields.items():
        setattr(tensor, name, (ct.c_int64 * 2)(*value) if isinstance(value, list) else value)
    return tensor


def refusal(function, *tensors, **settings):
    with pytest.raises(CallError) as error:
        function.call(*tensors, **settings)
    return error.value.status, str(error.value)


BAD_INPUTS = {
    "'x' must have type f32, but has type f64": (BAD_TYPE, X.astype(np.float64)),
    "'x' must have shape [?, 4], but has shape [3, 5]": (BAD_SHAPE, random((3, 5))),
    "'x' must have shape [?, 4], but has shape [12]": (BAD_SHAPE, X.ravel()),
    "'x' must have rank 2, but has rank -1": (BAD_SHAPE, altered(X, ndim=-1)),
    "dimension 0 of 'x' is -3, not in [0, 2^56)": (BAD_SHAPE, altered(X, shape=[-3, 4])),
    "output 'y' must have shape [2, 4], but has shape [3, 4]": (BAD_SHAPE, X[:2]),
    "stride 1 of 'x' must be 1, as rows are contiguous, but is 3": (BAD_LAYOUT, random((4, 3)).T),
    "stride 0 of 'x' must be 0 or more, but is -4": (BAD_LAYOUT, X[::-1]),
    "'x' spans more than 2^53 elements": (BAD_LAYOUT, altered(X, strides=[2**62, 1])),
    "'x' must be in CPU memory, but has DLPack device type 2": (
        BAD_DEVICE,
        altered(X, device_type=2),
    ),
    "the data of 'x' is a null pointer": (INVALID_ARGUMENT, altered(X, data=None)),
    "the shape of 'x' is a null pointer": (INVALID_ARGUMENT, altered(X, shape=None)),
}


@pytest.mark.parametrize("message", BAD_INPUTS)
def test_bad_input_leaves_the_output_alone(entries, message):
    status, x = BAD_INPUTS[message]
    y = np.zeros_like(X)
    seen_status, seen = refusal(entries["negate"], x, y)
    assert seen_status == status
    assert seen.startswith("negate: ") and message.removeprefix("output ") in seen
    assert not y.any()


def test_counts(entries):
    negate = entries["negate"]
    assert refusal(negate, X) == (INVALID_ARGUMENT, "negate: expects 2 arguments, but got 1")
    assert "num_threads must be 0 or more" in refusal(negate, X, X.copy(), num_threads=-1)[1]
    assert negate.entry.call(None, None, 2) == INVALID_ARGUMENT


def test_overlap(entries):
    negate, memory = entries["negate"], np.ones((4, 8), f32)
    for y in (memory[:3, :4], memory[1:, :4], memory[:3, 3:7]):
        expected = (BAD_LAYOUT, "negate: output 'y' overlaps 'x' in memory")
        assert refusal(negate, memory[:3, :4], y) == expected
    for stride in (0, 3):
        y = altered(memory[:3, :4], strides=[stride, 1])
        assert f"output 'y' overlaps itself: stride 0 is {stride}" in refusal(negate, X, y)[1]
    negate.call(memory[:, :4], memory[:, 4:])
    assert memory.tolist() == [[1] * 4 + [-1] * 4] * 4


def test_only_an_input_may_start_at_any_byte(entries):
    x, y = np.frombuffer(bytearray(b"\0" + X.tobytes()), f32, offset=1).reshape(3, 4), 0 * X
    entries["negate"].call(x, y)
    assert_same_bits(y, -X)
    expected = (BAD_LAYOUT, "negate: 'y' must be aligned to 4 bytes, but is off by 1")
    assert refusal(entries["negate"], X, x) == expected


def test_ordinary_views(entries):
    y = np.zeros_like(X)
    entries["negate"].call(np.broadcast_to(X[0], X.shape), y)
    assert_same_bits(y, np.tile(-X[0], (3, 1)))
    entries["negate"].call(altered(X[:2], strides=None, byte_offset=16), y[:2])
    assert_same_bits(y[:2], -X[1:])
    entries["negate"].call(*[altered(X[:0], data=None, strides=[-7, 9])] * 2)


def test_workspace(entries):
    function, y = entries["two_kernels"], np.zeros((2, 4), f32)
    inputs = X, np.array(100)
    size = function.workspace_size(*inputs)
    memory = np.zeros(size + 1, np.uint8)
    function.call(*inputs, y, workspace=memory.ctypes.data + 1, workspace_size=size)
    assert_same_bits(y, X[[2, 0]])
    status, message = refusal(function, *inputs, y, workspace=memory.ctypes.data, workspace_size=9)
    assert status == WORKSPACE_TOO_SMALL and f"must have {size} bytes" in message
    message = refusal(function, *inputs, y, workspace=y.ctypes.data - 8, workspace_size=size)[1]
    assert "the workspace overlaps" in message
    assert refusal(function, X, np.array(2**48), y)[0] == OUT_OF_MEMORY
