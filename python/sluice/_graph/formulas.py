"""Functions of one element that several frameworks have. Each is written so that its derivative is
the one that PyTorch gives, at a kink and at a large input too."""

import math

from .._types import F64
from .scalars import Scalar, Term


def relu(x: Scalar) -> Scalar:
    return (x <= 0).choose(0, x)


def leaky_relu(x: Scalar, slope: Term) -> Scalar:
    return (x > 0).choose(x, x * slope)


def clamp(x: Scalar, low: Term | None, high: Term | None) -> Scalar:
    if low is not None:
        x = (x < low).choose(low, x)
    return x if high is None else (x > high).choose(high, x)


def sigmoid(x: Scalar) -> Scalar:
    is_positive = x >= 0
    small = is_positive.choose(-x, x).call("exp")
    return is_positive.choose(1, small) / (1 + small)


def softplus(x: Scalar) -> Scalar:
    is_positive = x >= 0
    return is_positive.choose(x, 0) + is_positive.choose(-x, x).call("exp").call("log1p")


def gelu(x: Scalar, approximate: str = "none") -> Scalar:
    if approximate == "tanh":
        curve = (math.sqrt(2 / math.pi) * (x + 0.044715 * (x * x * x))).call("tanh")
    else:
        curve = (x * math.sqrt(0.5)).call("erf")
    return 0.5 * x * (1 + curve)


def sign(x: Scalar) -> Scalar:
    return (x > 0).choose(1, (x < 0).choose(-1, x))


def power(x: Scalar, exponent: Term) -> Scalar:
    if not isinstance(exponent, Scalar):
        if exponent in (1, 2, 3, 4):
            return math.prod([x] * (int(exponent) - 1), start=x)
        if exponent in (0.5, -0.5) and x.dtype.is_float:
            return x.call("sqrt" if exponent > 0 else "rsqrt")
    if not x.dtype.is_float:
        return _integer_power(x, exponent)
    return x.call("powf", exponent.to(x.dtype) if isinstance(exponent, Scalar) else exponent)


def _integer_power(x: Scalar, exponent: Term) -> Scalar:
    if not isinstance(exponent, Scalar):
        exponent = x.body.constant(exponent, x.dtype if exponent == int(exponent) else F64)
    if exponent.dtype.is_float:
        return x.to(F64).call("powf", exponent.to(F64))
    # By squaring, which is exact where f64 is not. Past six bits, only 0, 1 and -1 still fit.
    result, square = x.like(1), x
    for bit in range(6):
        result = ((exponent & 1 << bit) != 0).choose(result * square, result)
        square = square * square
    vanishes = ((exponent < 0) & (abs(x) != 1)) | ((exponent != 0) & (x == 0))
    return vanishes.choose(0, result)
