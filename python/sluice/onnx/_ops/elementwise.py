import functools
import math
import operator
from typing import Any

import onnx

from ..._graph import formulas, shapes
from ..._graph.elementwise import Formula, apply, cast, full
from ..._graph.graph import Value
from ..._graph.scalars import Scalar
from ..._native import Error
from ..._types import BOOL, F64, DType
from .._model import to_dtype
from .._node import Node, translates


def _add(op: str, formula: Formula, dtype: DType | None = None, **defaults: Any) -> None:
    """The formula takes the inputs, then the attributes that `defaults` names."""

    @translates(op)
    def translate(node: Node) -> Value:
        operands = [node[0], *map(node.operand, range(1, node.num_inputs))]
        # Before opset 7, the second operand may line up with any axis of the first.
        axis, broadcasts = node.attribute("axis"), node.attribute("broadcast")
        if broadcasts and axis is not None and isinstance(other := operands[1], Value):
            after = operands[0].rank - shapes.axis_of(axis, operands[0].rank) - other.rank
            operands[1] = shapes.reshape(other, [*other.shape, *[1] * after])
        settings = [node.attribute(name, default) for name, default in defaults.items()]
        return apply(lambda *terms: formula(*terms, *settings), *operands, dtype=dtype)


def _math(function: str) -> Formula:
    return lambda x: x.call(function) if x.dtype.is_float else x.to(F64).call(function)


def _folding(combine: Formula) -> Formula:
    return lambda *terms: functools.reduce(combine, terms)


def _elu(x: Scalar, alpha: float) -> Scalar:
    return (x > 0).choose(x, alpha * x.call("expm1"))


def _hard_sigmoid(x: Scalar, alpha: float, beta: float) -> Scalar:
    return formulas.clamp(alpha * x + beta, 0, 1)


def _is_infinite(x: Scalar, negative: int, positive: int) -> Scalar:
    return ((x == -math.inf) & bool(negative)) | ((x == math.inf) & bool(positive))


def _modulo(x: Scalar, y: Any, truncates: int) -> Scalar:
    rest, divisor = x.remainder(y), x.like(y)
    if truncates:
        return rest
    floored = ((rest != 0) & ((rest < 0) ^ (divisor < 0))).choose(rest + divisor, rest)
    return floored.call("copysign", divisor) if x.dtype.is_float else floored


for _op in """Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Sin Sinh
    Sqrt Tan Tanh""".split():
    _add(_op, _math(_op.lower()))
_add("Abs", abs)
_add("Add", operator.add)
_add("And", operator.and_)
_add("BitwiseAnd", operator.and_)
_add("BitwiseNot", operator.invert)
_add("BitwiseOr", operator.or_)
_add("BitwiseXor", operator.xor)
_add("Celu", lambda x, alpha: alpha * _elu(x / alpha, 1), alpha=1.0)
_add("Div", operator.truediv)
_add("Elu", _elu, alpha=1.0)
_add("Equal", operator.eq, BOOL)
_add("Gelu", formulas.gelu, approximate="none")
_add("Greater", operator.gt, BOOL)
_add("GreaterOrEqual", operator.ge, BOOL)
_add("HardSigmoid", _hard_sigmoid, alpha=0.2, beta=0.5)
_add("HardSwish", lambda x: x * _hard_sigmoid(x, 1 / 6, 0.5))
_add("IsInf", _is_infinite, BOOL, detect_negative=1, detect_positive=1)
_add("IsNaN", lambda x: x != x, BOOL)
_add("LeakyRelu", formulas.leaky_relu, alpha=0.01)
_add("Less", operator.lt, BOOL)
_add("LessOrEqual", operator.le, BOOL)
_add("Max", _folding(Scalar.maximum))
_add("Mean", lambda *terms: _folding(operator.add)(*terms) / len(terms))
_add("Min", _folding(Scalar.minimum))
_add("Mish", lambda x: x * formulas.softplus(x).call("tanh"))
_add("Mod", _modulo, fmod=0)
_add("Mul", operator.mul)
_add("Neg", operator.neg)
_add("Not", operator.invert)
_add("Or", operator.or_)
_add("Pow", formulas.power)
_add("Reciprocal", lambda x: 1 / x)
_add("Relu", formulas.relu)
_add("Round", _math("roundeven"))
_add("Selu", lambda x, alpha, gamma: gamma * _elu(x, alpha), alpha=1.6732632, gamma=1.050701)
_add(
    "Shrink", lambda x, b, t: (x < -t).choose(x + b, (x > t).choose(x - b, 0)), bias=0.0, lambd=0.5
)
_add("Sigmoid", formulas.sigmoid)
_add("Sign", formulas.sign)
_add("Softplus", formulas.softplus)
_add("Softsign", lambda x: x / (1 + abs(x)))
_add("Sub", operator.sub)
_add("Sum", _folding(operator.add))
_add("Swish", lambda x, alpha: x * formulas.sigmoid(alpha * x), alpha=1.0)
_add("ThresholdedRelu", lambda x, alpha: (x > alpha).choose(x, 0), alpha=1.0)
_add("Xor", operator.xor)


@translates("PRelu")
def _prelu(node: Node) -> Value:
    x, slope = node[0], node[1]
    # Before opset 7 there is a slope for each channel.
    if node.opset < 7 and slope.rank == 1 and x.rank > 2:
        slope = shapes.reshape(slope, [*slope.shape, *[1] * (x.rank - 2)])
    return apply(formulas.leaky_relu, x, slope)


@translates("Clip")
def _clip(node: Node) -> Value:
    bounds = [
        node.attribute(name, node.operand(number)) for number, name in ((1, "min"), (2, "max"))
    ]
    return apply(formulas.clamp, node[0], *bounds)


@translates("Where")
def _where(node: Node) -> Value:
    chosen = node[1]
    return apply(Scalar.choose, node[0], chosen, node.operand(2), dtype=chosen.dtype)


@translates("Cast")
def _cast(node: Node) -> Value:
    wanted = node.attribute("to")
    number = onnx.TensorProto.DataType.Value(wanted) if isinstance(wanted, str) else wanted
    return cast(node[0], to_dtype(number))


@translates("CastLike")
def _cast_like(node: Node) -> Value:
    return cast(node[0], node[1].dtype)


@translates("Identity")
def _identity(node: Node) -> Value:
    return node[0]


@translates("Dropout", structural=[1, 2])
def _dropout(node: Node) -> list[Value]:
    if any(node.numbers(2) or ()) and any(node.numbers(1, "ratio") or [0.5]):
        raise Error("it draws random numbers")
    x = node[0]
    return [x, full(node.graph, 1, BOOL if node.opset >= 10 else x.dtype, x.shape)]
