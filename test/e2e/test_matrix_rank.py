import numpy as np
import pytest

import reference
from harness import CallError, f32, f64, random


def graph(inputs, hermitian=False):
    extras = "".join(f" {name} %{name}" for name in inputs if name != "x")
    types = ", ".join(f"${name}" for name in inputs)
    return (
        f"%rank = sluice.matrix_rank %x{extras} {{{'hermitian' * hermitian}}} : ({types}) -> $rank"
    )


def check(target, x, expected, hermitian=False, **tolerances):
    inputs, expected = {"x": x, **tolerances}, np.array(expected, np.int64)
    target.check(graph(inputs, hermitian), inputs, {"rank": expected})


def with_values(values, rows, columns, seed=0):
    """A matrix with these singular values, and zeros for the rest."""
    left, right = (
        np.linalg.qr(random((n, n), f64, seed + k))[0] for k, n in enumerate((rows, columns))
    )
    return left[:, : len(values)] * values @ right[: len(values)]


def of_ranks(ranks, rows, columns):
    return np.array(
        [with_values(np.linspace(1, 0.01, r), rows, columns, k) for k, r in enumerate(ranks)]
    )


@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
@pytest.mark.parametrize(
    ("rows", "columns", "count"),
    [(1, 1, 2), (8, 8, 37), (13, 4, 6), (5, 21, 6), (32, 32, 3), (70, 40, 2)],
)
@pytest.mark.slow_on_cuda
def test_known_ranks(tuned, rows, columns, count, dtype):
    ranks = [(min(rows, columns) - 5 * k) % (min(rows, columns) + 1) for k in range(count)]
    check(tuned, of_ranks(ranks, rows, columns).astype(dtype), ranks)


def test_batch_axes_on_every_schedule(target):
    ranks = np.arange(6).reshape(2, 3) % 5
    check(target, of_ranks(ranks.ravel(), 6, 4).reshape(2, 3, 6, 4).astype(f32), ranks)
    check(target, of_ranks([17], 50, 51)[0], 17)


def test_a_large_matrix(native):
    check(native, of_ranks([512, 300], 512, 512).astype(f32), [512, 300])


def test_a_tiny_part_of_a_large_matrix(native):
    x = np.zeros((61, 70))
    x[0, 0], x[1:, 1:] = 1, 1e-200 * of_ranks([33], 60, 69)[0]
    check(native, x, 34, tol=np.float64(1e-208))


@pytest.mark.full
def test_a_large_matrix_on_the_gpu(cuda):
    """Wide enough for a team of several warps. The simulator takes six minutes for 512 x 512."""
    x = of_ranks([70], 100, 512)[0].astype(f32)
    function = cuda.function(graph({"x": x}), {"x": x}, {"rank": np.array(0)})
    assert function.run_once([x], gap=0) == [70]


@pytest.mark.parametrize(
    ("dtype", "scale"), [(f32, 1e-36), (f32, 1e37), (f64, 1e-300), (f64, 1e307)]
)
@pytest.mark.slow_on_cuda
def test_extreme_scales(tuned, dtype, scale):
    check(tuned, (of_ranks([6, 3], 6, 7) * scale).astype(dtype), [6, 3])


@pytest.mark.slow_on_cuda
def test_badly_scaled_rows_and_columns(tuned):
    x = random((5, 9, 9), f64) * 10.0 ** -np.arange(0, 27, 3)
    for each in (x, x.swapaxes(1, 2).copy()):
        check(tuned, each, reference.matrix_rank(each, rtol=3e-11), rtol=np.float64(3e-11))


@pytest.mark.parametrize("dtype", [f32, f64], ids=str)
@pytest.mark.slow_on_cuda
def test_nearly_singular(tuned, dtype):
    bound = np.finfo(dtype).eps * 16
    x = [with_values([1] * 15 + [bound * factor], 16, 16) for factor in (4, 0.25)]
    check(tuned, np.array(x, dtype), [16, 15])


@pytest.mark.parametrize(
    ("diagonal", "tolerances", "rank"),
    [
        ([1, 1e-9], {}, 1),
        ([1, 1e-9], {"atol": 0}, 1),
        ([1, 1e-9], {"tol": 0}, 2),
        ([1, 1e-9], {"rtol": 0}, 2),
        ([1, 1e-9], {"atol": 1e-12}, 2),
        ([1, 0.5], {"atol": 0.5}, 1),
        ([1, 0.5], {"rtol": 0.5}, 1),
        ([1000, 5], {"rtol": 0.01}, 1),
        ([1000, 5], {"atol": 1, "rtol": 0.001}, 2),
        ([1, 0], {"tol": 0}, 1),
        ([1, 1], {"atol": np.inf}, 0),
    ],
    ids=str,
)
@pytest.mark.slow_on_cuda
def test_scalar_tolerances(tuned, diagonal, tolerances, rank):
    check(
        tuned,
        np.diag(np.array(diagonal, f32)),
        rank,
        **{k: np.float64(v) for k, v in tolerances.items()},
    )


@pytest.mark.slow_on_cuda
def test_a_tie_does_not_count(tuned):
    sizes = np.arange(1, 200, dtype=f64)
    check(tuned, sizes[:, None, None] * np.diag([3, 1, 1])[:, ::-1], [1] * 199, atol=sizes)


@pytest.mark.slow_on_cuda
def test_no_square_underflows(tuned):
    check(tuned, np.diag([1, 1e-200, 0]), 2, tol=np.float32(0))


@pytest.mark.slow_on_cuda
def test_tensor_tolerances(target):
    x = np.array([np.diag([3, 0.2]), np.diag([3, 2]), np.zeros((2, 2))], f32)
    check(target, x, [1, 2, 0], atol=np.array(0.5, f32))
    check(target, x[0], [2, 1, 0], tol=np.array([0.01, 0.5, 4]))
    tolerances = {"atol": np.array([[0], [2.5]], f32), "rtol": np.array([0.1, 0.7, 0])}
    check(target, x, reference.matrix_rank(x, **tolerances), **tolerances)


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("side", [5, 50])
def test_hermitian_reads_the_lower_triangle(tuned, side):
    vectors = random((side, 3), f64)
    x = np.where(np.tri(side, dtype=bool), vectors * [1, -2, 3] @ vectors.T, np.nan)
    check(tuned, x, 3, hermitian=True)


@pytest.mark.parametrize(
    ("shape", "ranks"), [((0, 3), 0), ((2, 3, 0), [0, 0]), ((0, 2, 2), [])], ids=str
)
@pytest.mark.slow_on_cuda
def test_empty(target, shape, ranks):
    check(target, np.zeros(shape, f32), ranks)


@pytest.mark.slow_on_cuda
def test_errors(target):
    inputs = {"x": np.ones((40, 2, 2), f32), "atol": np.zeros(40, f32)}
    function = target.function(graph(inputs), inputs, {"rank": np.zeros(40, np.int64)})
    for shape in ((40, 2, 2), (40, 2, 1200)):
        x = np.ones(shape, f32)
        x[19, 0, 1], x[33, 0, 0] = np.inf, np.nan
        with pytest.raises(CallError, match=r"matrix 19 of 'x' holds a NaN or an infinity"):
            function(x, inputs["atol"])
    with pytest.raises(CallError, match=r"atol\[38\] is negative or NaN"):
        function(inputs["x"], np.arange(37, -3, -1).astype(f32))
    with pytest.raises(
        CallError, match="'atol' is 3, which does not broadcast with the batch's 40"
    ):
        function(inputs["x"], np.zeros(3, f32))
