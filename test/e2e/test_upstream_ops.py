"""The arith, math, tensor and linalg ops that may stand between Sluice's own."""

import math

import numpy as np
import pytest

from harness import (
    FLOATS,
    CallError,
    Near,
    assert_matches,
    bf16,
    f16,
    f32,
    f64,
    function_text,
    random,
)

X = random((3, 37))


def every_value(dtype):
    return np.arange(65536).astype(np.uint16).view(dtype)


def round_once(x, dtype):
    """From f64, by search among all values of the type; NumPy's own cast may round twice."""
    finite = np.arange(np.array(np.inf, dtype).view(np.uint16)).astype(np.uint16).view(dtype)
    grid = np.append(finite.astype(f64), 2 * float(finite[-1]) - float(finite[-2]))
    above = np.clip(np.searchsorted(grid, np.abs(x)), 1, len(grid) - 1)
    middle = (grid[above - 1] + grid[above]) / 2
    is_up = (np.abs(x) > middle) | ((np.abs(x) == middle) & (above % 2 == 0))
    return (above - 1 + is_up + 0x8000 * np.signbit(x)).astype(np.uint16).view(dtype)


def assert_equal_or_nan(actual, expected):
    with np.errstate(invalid="ignore"):
        is_nan = np.isnan(expected.astype(f64))
        assert np.isnan(actual.astype(f64))[is_nan].all()
    assert_matches(actual[~is_nan], expected[~is_nan])


@pytest.mark.parametrize("half", [f16, bf16], ids=str)
@pytest.mark.parametrize("wide", [f32, f64], ids=str)
@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
def test_half_conversions_are_exact(target, half, wide):
    values = every_value(half)
    widened = values.astype(wide)
    widen = target.function("%y = arith.extf %x : $x to $y", {"x": values}, {"y": widened})
    assert_equal_or_nan(widen(values)[0], widened)

    # Every value, every tie between two, and the neighbours of each tie.
    finite = np.sort(widened[np.isfinite(widened)])
    ties = finite[:-1] / 2 + finite[1:] / 2
    nearby = [np.nextafter(ties, wide.type(limit)) for limit in (-np.inf, np.inf)]
    extremes = np.array(
        [np.inf, -np.inf, np.finfo(wide).max, np.finfo(wide).smallest_subnormal], wide
    )
    x = np.concatenate([finite, ties, *nearby, extremes])
    narrow = target.function("%y = arith.truncf %x : $x to $y", {"x": x}, {"y": values})
    assert_matches(narrow(x)[0], round_once(x.astype(f64), half))

    bits = np.dtype(f"u{wide.itemsize}")
    infinity, sign = np.array([np.inf, -0.0], wide).view(bits)
    nans = np.array([infinity + 1, sign - 1, sign + (sign - 1), sign + infinity + 1] * 9, bits)
    assert np.isnan(narrow(nans.view(wide))[0].astype(f32)).all()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_each_fused_op_rounds(target, dtype):
    x, z = random((5, 70), dtype), random((5, 70), dtype, seed=1)
    graph = """%product = arith.mulf %x, %z : $x
        %sum = arith.addf %product, %z : $x
        %y = arith.divf %sum, %x : $x"""
    target.check(graph, {"x": x, "z": z}, {"y": (x * z + z) / x})


FUNCTIONS = {
    "exp": np.exp, "tanh": np.tanh, "erf": np.vectorize(math.erf), "log": np.log,
    "log1p": np.log1p, "expm1": np.expm1, "sin": np.sin, "sqrt": np.sqrt, "absf": np.abs,
    "rsqrt": lambda x: 1 / np.sqrt(x), "floor": np.floor, "roundeven": np.rint, "cbrt": np.cbrt,
    "atan": np.arctan, "exp2": np.exp2, "asinh": np.arcsinh,
}  # fmt: skip


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("dtype", [f32, f64, bf16], ids=str)
def test_math_functions(tuned, dtype, name):
    special = [
        0,
        -0.0,
        np.inf,
        -np.inf,
        np.nan,
        1e-20,
        -1e-20,
        1e-40,
        88.5,
        89,
        -87,
        -104,
        1e30,
        -1e30,
    ]
    x = np.concatenate([special, 4 * random(500), np.logspace(-8, 2, 200)]).astype(dtype)
    (y,) = tuned.function(f"%y = math.{name} %x : $x", {"x": x}, {"y": x})(x)
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](x.astype(f64)).astype(dtype).astype(f64)
    tolerance = {f32: 1e-6, f64: 2e-15, bf16: 2**-7}[dtype]
    np.testing.assert_allclose(y.astype(f64), expected, tolerance, float(np.finfo(f32).tiny))


def test_compare_select_and_casts(target):
    graph = """%less = arith.cmpf olt, %x, %z : $x
        %least = arith.select %less, %x, %z : $less, $x
        %whole = arith.fptosi %least : $x to $whole
        %half = arith.sitofp %whole : $whole to $half
        %bits = tensor.bitcast %least : $x to $bits"""
    x, z = 900 * X, 900 * random(X.shape, seed=1)
    least = np.minimum(x, z)
    whole = least.astype(np.int32)
    outputs = {
        "less": x < z,
        "whole": whole,
        "half": whole.astype(bf16),
        "bits": least.view(np.uint32),
    }
    target.check(graph, {"x": x, "z": z}, outputs)


def test_broadcasts_and_named_ops(target):
    graph = """%columns = linalg.broadcast ins(%c : $c) outs(%x : $x) dimensions = [1]
        %rows = linalg.broadcast ins(%r : $r) outs(%x : $x) dimensions = [0]
        %filled = linalg.fill ins(%s : f32) outs(%x : $x) -> $x
        %sum = linalg.add ins(%columns, %rows : $x, $x) outs(%x : $x) -> $x
        %y = linalg.map { arith.mulf } ins(%sum, %filled : $x, $x) outs(%x : $x)"""
    c, r, s = random(3), random(37), np.float32(1.5)
    target.check(graph, {"x": X, "c": c, "r": r, "s": s}, {"y": (c[:, None] + r) * s})


def test_reductions_and_products_run_as_plain_loops(target):
    graph = """%product = linalg.matmul ins(%x, %w : $x, $w) outs(%init : $init) -> $init
        %y = linalg.reduce { arith.addf } ins(%product : $init) outs(%sums : $sums) dimensions = [1]
        %t = linalg.transpose ins(%x : $x) outs(%shape : $t) permutation = [1, 0]"""
    inputs = {"x": X, "w": random((37, 9)), "init": random((3, 9)), "sums": random(3), "shape": X.T}
    y = (X.astype(f64) @ inputs["w"] + inputs["init"]).sum(1) + inputs["sums"]
    target.check(graph, inputs, {"y": Near(y, f32), "t": X.T.copy()})


@pytest.mark.parametrize("width", [0, 1, 37, 5000])
def test_a_sum_of_rows_from_zero(target, width):
    graph = """%zero = arith.constant 0.0 : f32
        %start = linalg.fill ins(%zero : f32) outs(%shape : $shape) -> $shape
        %y = linalg.reduce { arith.addf } ins(%x : $x) outs(%start : $shape) dimensions = [1]"""
    x = np.abs(random((3, width)))
    target.check(graph, {"x": x, "shape": random(3)}, {"y": Near(x.astype(f64).sum(1), f32)})


def test_a_reshape_that_is_undone_is_still_checked(native):
    graph = """func.func @f(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
      %split = tensor.expand_shape %x [[0, 1]] output_shape [2, %n]
          : tensor<?xf32> into tensor<2x?xf32>
      %y = tensor.collapse_shape %split [[0, 1]] : tensor<2x?xf32> into tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    with pytest.raises(CallError, match="is 6, but is split into sizes whose product is 8"):
        native.compile(graph)["f"](random(6), 4)


def test_slices_and_concat(target):
    graph = """%a = tensor.extract_slice %x[1, 2] [2, 17] [1, 2] : $x to tensor<2x17xf32>
        %b = tensor.extract_slice %x[0, 30] [2, 5] [2, 1] : $x to tensor<2x5xf32>
        %y = tensor.concat dim(1) %a, %b : (tensor<2x17xf32>, tensor<2x5xf32>) -> $y
        %tall = tensor.concat dim(0) %x, %x : ($x, $x) -> $tall
        %column = tensor.extract_slice %x[0, 4] [3, 1] [1, 1] : $x to tensor<3xf32>
        %patched = tensor.insert_slice %column into %x[1, 3] [1, 3] [1, 4]
            : tensor<3xf32> into $x"""
    patched = X.copy()
    patched[1, 3:15:4] = X[:, 4]
    y = np.concatenate([X[1:, 2:36:2], X[::2, 30:35]], axis=1)
    target.check(graph, {"x": X}, {"y": y, "tall": np.concatenate([X, X]), "patched": patched})


def test_reshapes(target):
    x = random((2, 3, 10))
    graph = """%flat = tensor.collapse_shape %x [[0, 1, 2]] : $x into $flat
        %split = tensor.expand_shape %x [[0], [1], [2, 3]] output_shape [2, 3, 5, 2]
            : $x into $split
        %sizes = arith.constant dense<[4, 15]> : tensor<2xi64>
        %other = tensor.reshape %x(%sizes) : ($x, tensor<2xi64>) -> $other"""
    outputs = {"flat": x.ravel(), "split": x.reshape(2, 3, 5, 2), "other": x.reshape(4, 15)}
    target.check(graph, {"x": x}, outputs, forms=[False])


def test_reshape_by_sizes_known_at_launch(tuned):
    graph = """%sizes = tensor.from_elements %m, %n : tensor<2xindex>
        %y = tensor.reshape %x(%sizes) : ($x, tensor<2xindex>) -> $y"""
    function = tuned.function(graph, {"x": X, "m": 0, "n": 0}, {"y": X})
    assert_matches(function(X, 37, 3, gap=2)[0], X.reshape(37, 3))
    for sizes in ((5, 5), (-37, -3), (2**32, 2**32)):
        with pytest.raises(CallError, match=r"is 111, but is split into sizes|must be in"):
            function(X, *sizes)


def test_tensors_made_in_the_graph(target):
    graph = """%table = arith.constant dense<[[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]]> : tensor<2x3xbf16>
        %flags = arith.constant dense<[true, false, true]> : tensor<3xi1>
        %splat = tensor.splat %s : tensor<2x9xf32>
        %ramp = tensor.generate { ^bb0(%i: index):
            %v = arith.index_cast %i : index to i32
            tensor.yield %v : i32 } : tensor<21xi32>
        %framed = tensor.pad %splat low[1, 0] high[0, 2] { ^bb0(%i: index, %j: index):
            %one = arith.constant 1.0 : f32
            tensor.yield %one : f32 } : tensor<2x9xf32> to $framed
        %pair = tensor.from_elements %s, %s : tensor<2xf32>"""
    outputs = {
        "table": np.array([[1, 2, 3], [4, 5, 6]], bf16),
        "flags": np.array([True, False, True]),
        "ramp": np.arange(21, dtype=np.int32),
        "framed": np.pad(np.full((2, 9), 7, f32), ((1, 0), (0, 2)), constant_values=1),
        "pair": np.full(2, 7, f32),
    }
    target.check(graph, {"s": np.float32(7)}, outputs, forms=[False])


def test_arguments_scalars_and_repeats_as_results(tuned):
    function = tuned.compile("""
        func.func private @twice(%x: tensor<?xf32>) -> tensor<?xf32> {
          %y = arith.addf %x, %x : tensor<?xf32>
          return %y : tensor<?xf32>
        }
        func.func @f(%x: tensor<?xf32>) -> (tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, index) {
          %y = func.call @twice(%x) : (tensor<?xf32>) -> tensor<?xf32>
          %c0 = arith.constant 0 : index
          %n = tensor.dim %y, %c0 : tensor<?xf32>
          return %x, %y, %y, %n : tensor<?xf32>, tensor<?xf32>, tensor<?xf32>, index
        }""")["f"]
    for actual, expected in zip(
        function(X[0]), [X[0], 2 * X[0], 2 * X[0], np.array(37)], strict=True
    ):
        assert_matches(actual, expected)


def test_faults_of_upstream_ops_become_errors(target):
    numbers = np.array([7, -(2**31), 9], np.int32)
    divide = target.function(
        "%y = arith.divsi %x, %z : $x", {"x": numbers, "z": numbers}, {"y": numbers}
    )
    assert divide(numbers, np.array([2, 2, -4], np.int32))[0].tolist() == [3, -(2**30), -2]
    for divisors, message in [
        ([1, 1, 0], "divided by 0"),
        ([1, -1, 1], "divided by -1, which overflows"),
        ([1, 1], "dimension 0 of 'z' is 2, but must equal dimension 0 of 'x', which is 3"),
    ]:
        with pytest.raises(CallError, match=message):
            divide(numbers, np.array(divisors, np.int32))

    graph = """%y = linalg.map ins(%at : $at) outs(%at : $at) (%i: i32, %unused: i32) {
          %index = arith.index_cast %i : i32 to index
          %v = tensor.extract %x[%index] : $x
          linalg.yield %v : i32 }"""
    gather = target.function(graph, {"x": numbers, "at": numbers}, {"y": numbers})
    assert gather(numbers, np.array([2, 0], np.int32))[0].tolist() == [9, 7]
    with pytest.raises(CallError, match="index 3 is read along dimension 0 of 'x'"):
        gather(numbers, np.array([0, 3], np.int32))

    graph = "%y = tensor.extract_slice %x[%from] [%count] [%step] : $x to $y"
    take = target.function(graph, {"x": numbers, "from": 0, "count": 0, "step": 0}, {"y": numbers})
    assert take(numbers, 2, 2, -2)[0].tolist() == [9, 7]
    for bounds in [(1, 3, 1), (-1, 1, 1), (0, 2, -1), (0, -1, 1), (0, 5, 2**62), (0, 2, -(2**63))]:
        with pytest.raises(CallError, match="a slice takes"):
            take(numbers, *bounds)


def test_a_division_by_zero_in_a_long_reduction_is_an_error(target):
    graph = """%start = arith.constant dense<0> : tensor<40xi32>
        %y = linalg.reduce ins(%x : $x) outs(%start : tensor<40xi32>) dimensions = [1]
          (%divisor: i32, %total: i32) {
            %more = arith.addi %total, %divisor : i32
            %next = arith.floordivsi %more, %divisor : i32
            linalg.yield %next : i32 }"""
    x = np.ones((40, 300), np.int32)
    function = target.function(graph, {"x": x}, {"y": x[:, 0]}, dynamic=False)
    assert function(x)[0].tolist() == [300] * 40
    x[33, 200] = 0
    with pytest.raises(CallError, match="divided by 0"):
        function(x)


@pytest.mark.parametrize("constant", [False, True])
def test_shifts_and_float_to_integer_casts_are_total(target, constant):
    def operand(name, values):
        """Only a constant lets LLVM see that a value is out of range."""
        text = np.asarray(values).tobytes().hex()
        if constant:
            return f'%{name}_ = arith.constant dense<"0x{text}"> : ${name}\n'
        return f"%{name}_ = tensor.cast %{name} : ${name} to ${name}\n"

    for amount in (31, 32, -1):
        x, n = np.array([-5, 5] * 6, np.int32), np.full(12, amount, np.int32)
        graph = operand("n", n) + "\n".join(
            f"%{op} = arith.{op} %x, %n_ : $x" for op in ("shli", "shrui", "shrsi")
        )
        fits = np.int32(amount == 31)
        outputs = {"shli": (x << 31) * fits, "shrui": (x < 0) * fits, "shrsi": x >> 31}
        target.check(graph, {"x": x, "n": n}, outputs, forms=[False])

    for value, signed, unsigned in [
        (1e30, 127, 255),
        (-1e30, -128, 0),
        (np.nan, 0, 0),
        (-2.7, -2, 0),
    ]:
        x = np.full(12, value, f32)
        graph = (
            operand("x", x) + "%s = arith.fptosi %x_ : $x to $s\n%u = arith.fptoui %x_ : $x to $s"
        )
        outputs = {
            "s": np.full(12, signed, np.int8),
            "u": np.full(12, unsigned, np.uint8).view(np.int8),
        }
        target.check(graph, {"x": x}, outputs, forms=[False])


def test_a_large_integer_rounds_once(target):
    tie = 2**60 + 2**52
    x = np.array([tie + 1, tie, tie - 1, -tie - 1, -tie, -(2**63), 257, -259])
    y = np.array([2**60 + 2**53, 2**60, 2**60, -(2**60) - 2**53, -(2**60), -(2**63), 256, -260])
    target.check("%y = arith.sitofp %x : $x to $y", {"x": x}, {"y": y.astype(f64).astype(bf16)})


def test_a_loop_in_a_body_cannot_stand_still(tuned):
    graph = """%y = linalg.map ins(%x : $x) outs(%x : $x) (%v: f32, %unused: f32) {
          %c0 = arith.constant 0 : index
          %c4 = arith.constant 4 : index
          %r = scf.for %i = %c0 to %c4 step %k iter_args(%a = %v) -> f32 {
            %twice = arith.addf %a, %a : f32
            scf.yield %twice : f32
          }
          linalg.yield %r : f32 }"""
    function = tuned.function(graph, {"x": X, "k": 0}, {"y": X})
    assert_matches(function(X, 2)[0], 4 * X)
    with pytest.raises(CallError, match="the step of a loop is 0"):
        function(X, 0)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_concat_of_many_parts(target, axis):
    shapes = [[n % 4 * 3 if a == axis else 2 for a in range(3)] for n in range(150)]
    parts = {f"p{n}": random(shape, seed=n) for n, shape in enumerate(shapes)}
    graph = f"%y = tensor.concat dim({axis}) %{', %'.join(parts)} : (${', $'.join(parts)}) -> $y"
    target.check(graph, parts, {"y": np.concatenate(list(parts.values()), axis)})


@pytest.mark.parametrize("norms_pieces", [False, True])
def test_the_first_bad_index_within_a_row_is_named(target, norms_pieces):
    graph = """%normed = sluice.layer_norm %x : ($x) -> $x
        %pieces = tensor.expand_shape %normed [[0], [1, 2]] output_shape [2, 2, 8] : $x into $y
        %sum = linalg.map ins(%pieces, %at : $y, $at) outs(%pieces : $y)
            (%v: f32, %i: i64, %u: f32) {
          %index = arith.index_cast %i : i64 to index
          %w = tensor.extract %t[%index] : $t
          %s = arith.addf %v, %w : f32
          linalg.yield %s : f32 }
        """
    graph += (
        "%y = sluice.layer_norm %sum : ($y) -> $y" if norms_pieces else "%y = arith.negf %sum : $y"
    )
    inputs = {"x": random((2, 16)), "at": np.zeros((2, 2, 8), np.int64), "t": random(9)}
    inputs["at"][0, 0, 5], inputs["at"][0, 1, 2] = 100, 200
    function = target.function(graph, inputs, {"y": random((2, 2, 8))}, dynamic=False)
    with pytest.raises(CallError, match="index 100 is read"):
        function(*inputs.values())


def test_ops_with_two_results(tuned):
    outputs = {"sin": Near(np.sin(X.astype(f64)), f32), "cos": Near(np.cos(X.astype(f64)), f32)}
    tuned.check("%sin, %cos = math.sincos %x : $x", {"x": X}, outputs)
    x = random((3, 37), np.dtype(np.uint32))
    outputs = {"sum": (x + x).view(np.int32), "carry": x + x < x}
    tuned.check(
        "%sum, %carry = arith.addui_extended %x, %x : $x, $carry", {"x": x.view(np.int32)}, outputs
    )


@pytest.mark.parametrize("name", ["llvm", '"2 é{}"'])
def test_odd_entry_names(tuned, name):
    text = function_text(name, "%y = arith.negf %x : $x", {"x": X}, {"y": X})
    (function,) = tuned.compile(text).values()
    assert_matches(function(X)[0], -X)
