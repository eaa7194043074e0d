"""The functions of f32 that run in vectors: their stated error, and their special values."""

import numpy as np
import pytest

from harness import f32, f64

ERROR = 4e-7
TINY = np.finfo(f32).tiny
SPECIAL = np.array(
    [0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 3, -3, 1e-42, 3e38, -3e38, np.inf, -np.inf, np.nan], f32
)
FUNCTIONS = "exp exp2 expm1 log log2 log10 log1p sin cos tan".split()


def samples(count, seed):
    """Floats of every size, and many of usual sizes and near 1."""
    generator = np.random.default_rng(seed)
    anywhere = generator.integers(2**32, size=count, dtype=np.uint32).view(f32)
    spread = [generator.standard_normal(count) * scale for scale in (1, 40, 5e4)]
    near_one = 1 + generator.standard_normal(count) / 8
    near_zeros = np.arange(count) * np.pi / 2
    return np.concatenate([anywhere, *(x.astype(f32) for x in (*spread, near_one, near_zeros))])


def assert_within_error(actual, exact):
    rounded = exact.astype(f32)
    # Within the error of the largest float, a result may be that or an infinity.
    is_clear = ~(np.abs(np.abs(exact) / np.finfo(f32).max - 1) < ERROR)
    wanted = np.where(np.isinf(rounded), rounded, exact)
    np.testing.assert_allclose(actual[is_clear].astype(f64), wanted[is_clear], ERROR, TINY)
    is_zero = exact == 0
    np.testing.assert_array_equal(np.signbit(actual[is_zero]), np.signbit(exact[is_zero]))


@pytest.mark.parametrize("name", FUNCTIONS)
@np.errstate(all="ignore")
def test_functions(vectorized, name):
    x = np.concatenate([SPECIAL, samples(20001, seed=1)])
    (actual,) = vectorized.function(f"%y = math.{name} %x : $x", {"x": x}, {"y": x})(x)
    assert_within_error(actual, getattr(np, name)(x.astype(f64)))


@np.errstate(all="ignore")
def test_powers(vectorized):
    bases, exponents = (each.ravel() for each in np.meshgrid(SPECIAL, SPECIAL))
    many = samples(20001, seed=2)
    shuffled = np.random.default_rng(3).permutation(many)
    x = np.concatenate([bases, np.abs(many), many])
    z = np.concatenate([exponents, shuffled, np.round(shuffled)])
    function = vectorized.function("%y = math.powf %x, %z : $x", {"x": x, "z": z}, {"y": x})
    assert_within_error(function(x, z)[0], x.astype(f64) ** z.astype(f64))


def test_whole_powers_are_exact(target):
    x = np.array([2, -2, 3, -1, 0, 10, -1], f32)
    n = np.array([10, 3, 0, 2**24 + 1, -1, 5, -(2**40)], np.int64)
    expected = np.array([1024, -8, 1, -1, np.inf, 1e5, 1], f32)
    target.check("%y = math.fpowi %x, %n : $x, $n", {"x": x, "n": n}, {"y": expected})
