"""Reductions, products and softmaxes that are spelled in `linalg`: half types round once, and long
sums stay accurate."""

import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import Near, bf16, element_type, f16, f32, f64, random

HALVES = pytest.mark.parametrize("dtype", [f16, bf16])

# Each adds up `%a`, which is never negative, into `%total`.
STEPS = {
    "add": "%next = arith.addf %a, %total : T",
    "subtract": "%b = arith.negf %a : T\n%next = arith.subf %total, %b : T",
    "fma": "%one = arith.constant 1.0 : T\n%next = math.fma %a, %one, %total : T",
    "select": """%zero = arith.constant 0.0 : T
        %counts = arith.cmpf ogt, %a, %zero : T
        %sum = arith.addf %total, %a : T
        %next = arith.select %counts, %sum, %total : T""",
    "branch": """%zero = arith.constant 0.0 : T
        %counts = arith.cmpf ogt, %a, %zero : T
        %next = scf.if %counts -> T {
          %sum = arith.addf %total, %a : T
          scf.yield %sum : T
        } else {
          scf.yield %total : T
        }""",
    "loop": """%c0 = arith.constant 0 : index
        %c1 = arith.constant 1 : index
        %c2 = arith.constant 2 : index
        %half = arith.constant 0.5 : T
        %next = scf.for %k = %c0 to %c2 step %c1 iter_args(%so = %total) -> T {
          %sum = math.fma %a, %half, %so : T
          scf.yield %sum : T
        }""",
}
ROUND_TRIP = """%wide = arith.extf %total : T to f32
    %term = arith.extf %a : T to f32
    %sum = arith.addf %wide, %term : f32
    %next = arith.truncf %sum : f32 to T"""


def reduction(step, dtype, axes):
    return f"""%y = linalg.reduce ins(%x : $x) outs(%start : $start) dimensions = {axes}
        (%a: T, %total: T) {{
          {step}
          linalg.yield %next : T
        }}""".replace("T", element_type(dtype))


def check_sum(target, step, x, axes, slack=1.0):
    sums = x.astype(f64).sum(tuple(axes))
    start = np.ones(sums.shape, x.dtype)
    graph = reduction(step, x.dtype, axes)
    target.check(graph, {"x": x, "start": start}, {"y": Near(sums + 1, x.dtype, slack)})


@HALVES
@pytest.mark.parametrize("step", [*STEPS.values(), ROUND_TRIP], ids=[*STEPS, "round-trip"])
def test_a_sum_of_halves(target, dtype, step):
    check_sum(target, step, np.abs(random((3, 5000), dtype)), [1])


@pytest.mark.parametrize("axes", [[0], [1], [0, 2], [0, 1, 2]])
def test_a_sum_of_halves_along_any_axes(target, axes):
    check_sum(target, STEPS["add"], np.ones((300, 301, 2), bf16), axes)


@HALVES
def test_a_sum_of_half_rows_from_zero(target, dtype):
    graph = f"""%zero = arith.constant 0.0 : {element_type(dtype)}
        %start = linalg.fill ins(%zero : {element_type(dtype)}) outs(%shape : $y) -> $y
        %y = linalg.reduce {{ arith.addf }} ins(%x : $x) outs(%start : $y) dimensions = [1]"""
    inputs = {"x": np.ones((2, 4096), dtype), "shape": np.ones(2, dtype)}
    target.check(graph, inputs, {"y": np.full(2, 4096, dtype)})


@HALVES
@pytest.mark.parametrize("op", ["matmul", "matvec", "dot", "conv_1d"])
def test_products_of_halves(target, dtype, op):
    shapes = {"matmul": ((3, 900), (900, 20)), "matvec": ((3, 900), 900), "dot": (900, 900)}
    a, b = (random(shape, dtype, k) for k, shape in enumerate(shapes.get(op, (910, 900))))
    y = np.correlate(a.astype(f64), b.astype(f64)) if op == "conv_1d" else a.astype(f64) @ b
    start = np.zeros(np.shape(y), dtype)
    graph = f"%y = linalg.{op} ins(%a, %b : $a, $b) outs(%start : $y) -> $y"
    target.check(graph, {"a": a, "b": b, "start": start}, {"y": Near(y, dtype, 4)})


@HALVES
def test_reductions_of_halves_that_are_no_sums(target, dtype):
    x = (1 + random((2, 3000), f64) / 64).astype(dtype)
    inputs = {"x": x, "start": np.ones(2, dtype)}
    graph = reduction("%next = arith.mulf %a, %total : T", dtype, [1])
    target.check(graph, inputs, {"y": Near(x.astype(f64).prod(1), dtype, 16)})

    step = """%first = math.exp %total : T
        %second = math.exp %a : T
        %sum = arith.addf %first, %second : T
        %next = math.log %sum : T"""
    y = np.log(np.exp(x.astype(f64)).sum(1) + np.e)
    target.check(reduction(step, dtype, [1]), inputs, {"y": Near(y, dtype, 1000)})


def test_a_term_that_is_converted_still_rounds(target):
    graph = """%y = linalg.reduce ins(%x : $x) outs(%start : $start) dimensions = [0]
        (%a: f32, %total: bf16) {
          %term = arith.truncf %a : f32 to bf16
          %next = arith.addf %total, %term : bf16
          linalg.yield %next : bf16
        }"""
    inputs = {"x": np.array([257, -256], f32), "start": np.zeros((), bf16)}
    target.check(graph, inputs, {"y": np.zeros((), bf16)})


def test_a_total_that_is_not_only_added_to_keeps_its_order(target):
    x, start = np.abs(random((2, 700))), np.ones(2, f32)
    steps = {
        "%next = arith.subf %a, %total : T": lambda total, a: a - total,
        """%sum = arith.addf %total, %a : T
           %limit = arith.constant 9.0 : T
           %fits = arith.cmpf olt, %sum, %limit : T
           %next = arith.select %fits, %sum, %a : T""": (
            lambda total, a: np.where(total + a < 9, total + a, a)
        ),
        """%limit = arith.constant 2.0 : T
           %fits = arith.cmpf olt, %a, %limit : T
           %sum = arith.addf %total, %a : T
           %next = arith.select %fits, %sum, %a : T""": (
            lambda total, a: np.where(a < 2, total + a, a)
        ),
    }
    for step, function in steps.items():
        y = start
        for column in x.T:
            y = function(y, column)
        target.check(reduction(step, f32, [1]), {"x": x, "start": start}, {"y": y})


def test_sums_that_are_not_finite(target):
    x = np.ones((4, 1000), f32)
    x[0, 3], x[1, 300], x[2, [3, 900]], x[3, :] = np.inf, np.nan, [np.inf, -np.inf], 3e38
    inputs, y = {"x": x, "start": np.ones(4, f32)}, [np.inf, np.nan, np.nan, np.inf]
    target.check(reduction(STEPS["add"], f32, [1]), inputs, {"y": Near(y, f32)})


@pytest.mark.parametrize("dtype", [f32, bf16])
def test_a_loop_in_a_body(target, dtype):
    graph = """%y = tensor.generate {
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          %zero = arith.constant 0.0 : T
          %count = tensor.dim %x, %c0 : $x
          %sum = scf.for %k = %c0 to %count step %c1 iter_args(%total = %zero) -> T {
            %a = tensor.extract %x[%k] : $x
            %next = arith.addf %total, %a : T
            scf.yield %next : T
          }
          tensor.yield %sum : T
        } : $y""".replace("T", element_type(dtype))
    x = np.full(100_000, 0.1, dtype)
    target.check(graph, {"x": x}, {"y": Near(x.astype(f64).sum(), dtype)})


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize("step", STEPS.values(), ids=STEPS)
def test_a_long_sum(target, step):
    check_sum(target, step, np.full((300_000, 2), 0.1, f32), [0], slack=2)


def test_more_ones_than_f32_can_count(native):
    check_sum(native, STEPS["add"], np.ones((20_000_000, 1), f32), [0])


@pytest.mark.slow_on_cuda
@pytest.mark.parametrize(
    ("shape", "axis"), [((1, 6_000_000), 1), ((3_000_000, 2), 0), ((2, 1_500_000, 2), 1)]
)
def test_long_sums_of_sluices_own_ops(target, shape, axis):
    x = np.full(shape, 0.1, f32)
    graph = f"%y = sluice.vector_norm %x {{p = 1.0, axes = array<i64: {axis}>}} : $x -> $y"
    target.check(graph, {"x": x}, {"y": Near(x.astype(f64).sum(axis), f32, 2)})


def softmax(x, axis):
    powers = np.exp(reference.wide(x) - reference.wide(x).max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


def softmax_graph(axis):
    return f"%y = linalg.softmax dimension({axis}) ins(%x : $x) outs(%x : $x) -> $x"


@pytest.mark.parametrize("dtype", [f16, bf16, f32])
@pytest.mark.parametrize(("shape", "axis"), [((3, 1024), 1), ((2, 600, 5), 1), ((70,), 0)])
def test_softmax(target, dtype, shape, axis):
    x = (3 * random(shape)).astype(dtype)
    target.check(softmax_graph(axis), {"x": x}, {"y": Near(softmax(x, axis), dtype, 0.1)})


def test_a_softmax_in_plain_ops_whose_sum_is_no_f16(target):
    graph = """%lowest = arith.constant dense<0xFC00> : tensor<f16>
        %zero = arith.constant dense<0.0> : tensor<f16>
        %most = linalg.reduce { arith.maximumf } ins(%x : $x) outs(%lowest : tensor<f16>)
            dimensions = [0]
        %mosts = linalg.broadcast ins(%most : tensor<f16>) outs(%x : $x) dimensions = [0]
        %below = arith.subf %x, %mosts : $x
        %powers = math.exp %below : $x
        %sum = linalg.reduce { arith.addf } ins(%powers : $x) outs(%zero : tensor<f16>)
            dimensions = [0]
        %sums = linalg.broadcast ins(%sum : tensor<f16>) outs(%x : $x) dimensions = [0]
        %y = arith.divf %powers, %sums : $x"""
    target.check(graph, {"x": np.ones(2**17, f16)}, {"y": np.full(2**17, 2**-17, f16)})


@pytest.mark.parametrize("dtype", [bf16, f32])
@pytest.mark.parametrize("axis", [0, 1])
def test_the_gradient_of_softmax(target, dtype, axis):
    inputs = {"x": random((5, 11), dtype)}
    check_gradients(target, softmax_graph(axis), inputs, lambda x: softmax(x, axis))


def test_the_gradient_of_a_product_of_halves(target):
    inputs = {"a": random((2, 3), bf16), "b": random((3, 600), bf16), "c": random((2, 600), bf16)}
    graph = "%y = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $c"
    check_gradients(target, graph, inputs, lambda a, b, c: a @ reference.wide(b), ["a"])
