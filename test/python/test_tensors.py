"""Frameworks, layouts and `out`."""

import sys
import tracemalloc

import numpy as np
import pytest

import sluice

BASE = np.arange(6 * 8, dtype=np.float32).reshape(6, 8)
RECORDS = np.zeros((6, 8), [("flag", "u1"), ("value", "f4")])
RECORDS["value"] = BASE
LAYOUTS = {
    "columns": BASE[:, 1:6],
    "rows": BASE[::2],
    "broadcast rows": np.broadcast_to(BASE[0], (3, 8)),
    "broadcast columns": np.broadcast_to(BASE[:, :1], (6, 4)),
    "transposed": BASE.T,
    "stepped": BASE[:, ::3],
    "backwards": BASE[::-1],
    "big-endian": BASE.astype(">f4"),
    "misaligned": np.frombuffer(b"\0" + BASE.tobytes(), np.float32, offset=1).reshape(6, 8),
    "field": RECORDS["value"],
    "empty": BASE[:0, ::-2],
}


class Foreign:
    """A tensor of some other library, which knows only the oldest form of the protocol."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("x", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_gives_the_right_answer(x):
    np.testing.assert_array_equal(sluice.tril(x, 1), np.tril(x, 1))


@pytest.mark.parametrize("offset", [0, 3], ids=["aligned", "misaligned"])
def test_contiguous_rows_are_not_copied(offset):
    x = np.frombuffer(bytearray(8_000_000 + offset), np.float32, offset=offset)
    x[:] = 1
    x, out = x.reshape(2000, 1000)[::2, :500], np.empty((1000, 600), np.float32)[:, :500]
    sluice.tril(x[:1], out=out[:1])
    tracemalloc.start()
    sluice.tril(x, out=out)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000
    np.testing.assert_array_equal(out, np.tril(x))


@pytest.mark.parametrize("name", "bool int8 uint16 int32 uint64 float16 bfloat16 float64".split())
def test_each_type_in_each_framework(name):
    torch, jax = pytest.importorskip("torch"), pytest.importorskip("jax")
    x = BASE.astype(getattr(jax.numpy, name).dtype)
    with jax.enable_x64():
        for tensor in (x, jax.numpy.array(x), torch.tensor(BASE).to(getattr(torch, name))):
            y = sluice.triu(tensor)
            assert (type(y), y.dtype) == (type(tensor), tensor.dtype)
            assert y.tolist() == np.triu(x).tolist()


def test_other_libraries_and_mixed_kinds():
    torch = pytest.importorskip("torch")
    np.testing.assert_array_equal(sluice.tril(Foreign(BASE)), np.tril(BASE))
    np.testing.assert_array_equal(sluice.tril(Foreign(BASE.T)), np.tril(BASE.T))
    assert torch.equal(sluice.embedding(torch.tensor([2]), BASE), torch.tensor(BASE[2:3]))


def test_pytorchs_views_that_are_not_what_their_memory_holds():
    torch = pytest.importorskip("torch")
    negated = torch.complex(torch.ones(2, 1), torch.ones(2, 1)).conj().imag
    assert sluice.tril(negated).tolist() == [[-1], [-1]]
    freed = torch.ones(4, 2, 2)[1]
    freed.untyped_storage().resize_(0)
    with pytest.raises(sluice.Error, match="its storage has been freed"):
        sluice.tril(freed)


def test_a_large_result_starts_on_a_cache_line():
    results = [sluice.tril(np.ones((70, 70 + n), np.float32)) for n in range(8)]
    assert all(y.ctypes.data % 64 == 0 and y.flags.writeable for y in results)


def test_out_may_have_any_layout():
    torch = pytest.importorskip("torch")
    for out in (np.zeros((8, 6), "f4").T, np.zeros((6, 8), ">f4"), torch.zeros(6, 16)[:, ::2]):
        assert sluice.tril(BASE, out=out) is out
        assert out.tolist() == np.tril(BASE).tolist()


def test_autograd_sees_that_out_was_written():
    torch = pytest.importorskip("torch")
    saved = torch.ones(6, 8)
    product = saved * torch.ones((), requires_grad=True)
    sluice.tril(BASE, out=saved)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        product.sum().backward()


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros((6, 7), "f4"), r"must have shape \[6, 8\]"),
        (np.zeros((7, 6), "f4").T, r"must have shape \[6, 8\]"),
        (np.zeros((6, 8)), "must have type f32"),
        (BASE, "overlaps 'input'"),
        (np.frombuffer(BASE.tobytes(), "f4").reshape(6, 8), "read-only"),
        ((BASE, BASE), "gives 1 results, but 'out' has 2"),
        ("y", "'out' must be a tensor, but has type str"),
    ],
)
def test_a_bad_out_is_refused_untouched(out, message):
    before = np.copy(out)
    with pytest.raises(sluice.Error, match=message):
        sluice.tril(BASE, out=out)
    np.testing.assert_array_equal(out, before)


def test_a_jax_array_is_never_written():
    jax = pytest.importorskip("jax")
    with pytest.raises(sluice.Error, match="read-only"):
        sluice.tril(BASE, out=jax.numpy.zeros((6, 8)))


def test_a_jax_tracer_is_told_what_to_do():
    jax = pytest.importorskip("jax")
    x = jax.numpy.ones((2, 3, 3))
    for transform in (jax.jit, jax.vmap, jax.jacobian):
        with pytest.raises(sluice.Error, match="is a JAX tracer: call Sluice outside jit"):
            transform(lambda x: sluice.tril(x))(x)
    through_callback = jax.jit(lambda x: jax.pure_callback(sluice.tril, x, x))
    np.testing.assert_array_equal(through_callback(x), np.tril(x))


def test_calls_keep_no_reference():
    torch = pytest.importorskip("torch")
    array = BASE.copy()
    for x in (array, array.T, torch.tensor(BASE), Foreign(array)):
        before = sys.getrefcount(x), sys.getrefcount(array)
        for _ in range(10):
            y = sluice.tril(x)
            with pytest.raises(sluice.Error):
                sluice.embedding(np.array([9]), x)
        assert (sys.getrefcount(x), sys.getrefcount(array)) == before
        assert sys.getrefcount(y) == 2


@pytest.mark.parametrize("dtype", [">f4", ">i8"])
def test_contiguous_rows_in_the_other_byte_order(dtype):
    x, place = np.arange(6).reshape(2, 3).astype(dtype), np.zeros((2, 3), dtype)
    np.testing.assert_array_equal(sluice.tril(x), np.tril(x))
    np.testing.assert_array_equal(sluice.triu(x, out=place), np.triu(x))
