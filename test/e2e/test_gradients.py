"""The rules of pads, masks, blocks and upstream ops, and what `--grad` makes of a graph."""

import math

import numpy as np
import pytest

import reference
from gradients import check_gradients
from harness import ROOT, Near, bf16, check_functions, f32, f64, function_text, random, sluice


def pad(mode, low, high):
    return f"%y = sluice.pad {mode} %x low {low} high {high} : $x -> $y"


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_pads_by_differences(target, mode):
    low, high = [1, 2, 3], [0, -1, 2]
    inputs = {"x": random((2, 4, 9), f64)}
    check_gradients(
        target, pad(mode, low, high), inputs, lambda x: reference.pad(mode, x, low, high)
    )


@pytest.mark.parametrize("mode", ["constant", "reflect", "replicate", "circular"])
def test_every_amount_on_short_axes(tuned, mode):
    inputs = {"x": np.zeros((1, 1), f32), "a": 0, "b": 0, "c": 0, "d": 0}
    body = pad(mode, "[%a, %c]", "[%b, %d]")
    (function,) = tuned.backward(body, inputs, {"y": inputs["x"]}, ["x"], forms=[True])
    for n in (1, 2, 4):
        for low, high in np.ndindex(2 * n + 3, 2 * n + 3):
            low, high = low - n, high - n
            cropped, growth = max(-low, 0) + max(-high, 0), max(low, high)
            is_valid = {"reflect": growth < n, "circular": growth <= 0 or cropped < n}.get(
                mode, True
            )
            if cropped > n or not is_valid:
                continue
            sources = reference.pad(
                mode, np.arange(n * n).reshape(n, n), [low, high], [high, low], n * n
            )
            grad = np.arange(1, sources.size + 1, dtype=f32).reshape(sources.shape)
            expected = np.bincount(sources.ravel(), grad.ravel(), n * n + 1)[:-1].reshape(n, n)
            (found,) = function(np.zeros((n, n), f32), low, high, high, low, grad)
            np.testing.assert_array_equal(found, expected, f"{n} by {low}, {high}")


def test_more_rows_than_one_grid_axis_holds(tuned):
    x, grad = np.zeros((70000, 4), f32), np.ones((70000, 7), f32)
    (function,) = tuned.backward(
        pad("reflect", [0, 2], [0, 1]), {"x": x}, {"y": grad}, ["x"], forms=[False]
    )
    assert (function(x, grad)[0] == [1, 2, 3, 1]).all()


def test_a_pad_of_halves_rounds_once(tuned):
    x, grad = np.zeros((1, 1), bf16), np.ones((32, 33), bf16)
    functions = tuned.backward(pad("replicate", [0, 0], [31, 32]), {"x": x}, {"y": grad}, ["x"])
    check_functions(functions, [x, grad], [np.full((1, 1), 1056, bf16)])


def test_a_mask_selects_backward_too(target):
    x, grad = np.zeros((2, 2), f32), np.array([[5, np.nan], [-np.inf, 7]], f32)
    functions = target.backward("%y = sluice.tril %x : $x", {"x": x}, {"y": x}, ["x"])
    check_functions(functions, [x, grad], [np.array([[5, 0], [-np.inf, 7]], f32)])


def real(*shape, seed=0):
    return random(shape, f64, seed)


def generic(maps, loops, ins, body, initial="%empty"):
    maps = ", ".join(f"affine_map<({', '.join('ijk'[: len(loops)])}) -> ({each})>" for each in maps)
    loops = ", ".join('"parallel"' if each == "p" else '"reduction"' for each in loops)
    names, types = (", ".join(sign + name for name in ins) for sign in "%$")
    arguments = "".join(f"%{name}1: f64, " for name in ins)
    return f"""%empty = tensor.empty() : $y
        %y = linalg.generic {{indexing_maps = [{maps}], iterator_types = [{loops}]}}
            ins({names} : {types}) outs({initial} : $y) {{ ^bb0({arguments}%total: f64):
          {body}
          linalg.yield %r : f64 }} -> $y"""


def inserted(x, z):
    y = z.copy()
    y[1::2, 2] = x
    return y


# The graph, its inputs and its meaning. Those of the second list spell out their sizes.
ANY_SIZE = {
    "zero_pad": (
        "%y = sluice.zero_pad2d %x padding [1, -1, 0, 2] : $x -> $y",
        {"x": real(2, 3, 4)},
        lambda x: reference.pad("constant", x, [0, 0, 1], [0, 2, -1]),
    ),
    "fill": (
        "%y = sluice.pad constant %x low [1, 0] high [0, 2] fill %v : f64 : $x -> $y",
        {"x": real(2, 3), "v": f64.type(0.5)},
        lambda x, v: reference.pad("constant", x, [1, 0], [0, 2], v),
    ),
    "triu": (
        "%y = sluice.triu %x diagonal %k : $x",
        {"x": real(2, 3, 4), "k": 1},
        lambda x, k: np.triu(x, k),
    ),
    "block_diag": (
        "%y = sluice.block_diag %a, %b, %c, %a, %d : ($a, $b, $c, $a, $d) -> $y",
        {"a": real(2, 3), "b": real(), "c": real(2), "d": real(0, 2)},
        lambda a, b, c, d: reference.block_diag(a, b, c, a, d),
    ),
    "concat": (
        "%y = tensor.concat dim(1) %x, %z, %x : ($x, $z, $x) -> $y",
        {"x": real(2, 3), "z": real(2, 1)},
        lambda x, z: np.hstack([x, z, x]),
    ),
    "empty": (
        "%y = tensor.concat dim(0) %x, %z : ($x, $z) -> $y",
        {"x": real(2, 0), "z": real(1, 0)},
        lambda x, z: np.vstack([x, z]),
    ),
    "collapse": (
        "%y = tensor.collapse_shape %x [[0], [1, 2]] : $x into $y",
        {"x": real(2, 3, 4)},
        lambda x: x.reshape(2, 12),
    ),
    "unused": ("%y = arith.mulf %x, %x : $x", {"x": real(3), "z": real(2, 2)}, lambda x, z: x * x),
}
FIXED_SIZE = {
    "expand": (
        "%y = tensor.expand_shape %x [[0, 1]] output_shape [2, 3] : $x into $y",
        {"x": real(6)},
        lambda x: x.reshape(2, 3),
    ),
    "slice": (
        "%y = tensor.extract_slice %x[1, 0, 2] [1, 3, 2] [1, 1, 1] : $x to $y",
        {"x": real(2, 3, 5)},
        lambda x: x[1, :, 2:4],
    ),
    "strided": (
        "%y = tensor.extract_slice %x[4] [3] [-2] : $x to $y",
        {"x": real(6)},
        lambda x: x[4::-2],
    ),
    "insert": (
        "%y = tensor.insert_slice %x into %z[1, 2] [2, 1] [2, 1] : $x into $z",
        {"x": real(2), "z": real(4, 3)},
        inserted,
    ),
    "scalars": (
        """%one = arith.constant 1 : index
        %e = tensor.extract %x[%one] : $x
        %p = arith.mulf %e, %s : f64
        %q = math.sin %p : f64
        %y = tensor.from_elements %q, %e, %q : $y""",
        {"x": real(3), "s": f64.type(0.7)},
        lambda x, s: np.array([np.sin(x[1] * s), x[1], np.sin(x[1] * s)]),
    ),
    "splat": (
        "%all = tensor.splat %s : $y\n%y = arith.divf %x, %all : $y",
        {"x": real(2, 3), "s": f64.type(0.7)},
        lambda x, s: x / s,
    ),
    "broadcasts": (
        generic(
            ["k, i", "j", "0, j, 0", "i, j, k"], "ppp", "abc", "%r = math.fma %a1, %b1, %c1 : f64"
        ),
        {"a": real(4, 2), "b": real(3), "c": real(2, 3, 1)},
        lambda a, b, c: a.T[:, None] * b[:, None] + c[:1],
    ),
    "product": (
        generic(
            ["i, k", "k, j", "i, j"], "ppr", "ab", "%r = math.fma %a1, %b1, %total : f64", "%c"
        ),
        {"a": real(2, 4), "b": real(4, 3), "c": real(2, 3)},
        lambda a, b, c: a @ b + c,
    ),
    "minimum": (
        generic(["i, j", "j"], "rp", "a", "%r = arith.minimumf %total, %a1 : f64", "%c"),
        {"a": real(3, 6), "c": real(6) - 0.5},
        lambda a, c: np.minimum(a.min(0), c),
    ),
}


@pytest.mark.parametrize("name", ANY_SIZE | FIXED_SIZE)
def test_rules_by_differences(target, name):
    forms = (False, True) if name in ANY_SIZE else (False,)
    check_gradients(target, *(ANY_SIZE | FIXED_SIZE)[name], forms=forms)


UNARY = {
    "arith.negf": np.negative,
    "math.absf": np.abs,
    "math.rsqrt": lambda x: x**-0.5,
    "math.erf": np.vectorize(math.erf),
    "math.erfc": np.vectorize(math.erfc),
    "math.roundeven": np.rint,
    **{
        f"math.a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "tanh")
    },
    **{f"math.{name}": getattr(np, name) for name in ("exp", "exp2", "expm1", "sqrt", "cbrt")},
    **{f"math.{name}": getattr(np, name) for name in ("log", "log2", "log10", "log1p", "floor")},
    **{f"math.{name}": getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
}
BINARY = {
    "arith.addf": np.add,
    "arith.subf": np.subtract,
    "arith.mulf": np.multiply,
    "arith.divf": np.divide,
    "arith.remf": np.fmod,
    "arith.maximumf": np.maximum,
    "arith.minnumf": np.minimum,
    "math.powf": np.power,
    "math.atan2": np.arctan2,
    "math.copysign": np.copysign,
}


@pytest.mark.parametrize("part", range(4))
def test_scalar_functions_by_differences(tuned, part):
    inputs = {
        "x": np.array([0.13, 0.42, 0.87]),
        "z": np.array([-0.3, 1.9, 0.21]),
        "big": np.array([1.5, 2, 9]),
    }
    lines = [(op, f, ["x"]) for op, f in UNARY.items()] + [("math.acosh", np.arccosh, ["big"])]
    lines = [*lines, *((op, f, ["x", "z"]) for op, f in BINARY.items())][part::4]

    def forward(**inputs):
        return tuple(f(*(inputs[name] for name in reads)) for _, f, reads in lines)

    body = "\n".join(
        f"%y{k} = {op} %{', %'.join(reads)} : $x" for k, (op, _, reads) in enumerate(lines)
    )
    check_gradients(
        tuned, body, inputs, forward, names=[f"y{k}" for k in range(len(lines))], forms=[False]
    )


def test_a_select_and_a_change_of_type(target):
    x, grad = np.array([2, -3], bf16), np.array([1.5, np.nan], f32)
    body = """%zero = arith.subf %x, %x : $x
        %c = arith.cmpf ogt, %x, %zero : $x
        %five = arith.constant dense<5.0> : $x
        %kept = arith.select %c, %x, %five : tensor<2xi1>, $x
        %y = arith.extf %kept : $x to $y"""
    functions = target.backward(body, {"x": x}, {"y": grad}, ["x"], forms=[False])
    check_functions(functions, [x, grad], [Near([1.5, 0], bf16)])


def test_the_command_runs_the_backward_function():
    graph, flags = ROOT / "examples/pad.mlir", ["--grad", "x", "--input", "x=[[1,2,3,4]]"]
    shape = sluice("run", graph, *flags[2:]).stdout.split("\n")[0]
    width = int(shape.rstrip("]").split(", ")[-1])
    printed = sluice("run", graph, *flags, "--input", f"y_grad=[{[1] * width}]").stdout
    assert printed.startswith("x_grad: f32[1, 4]\n") and "[[1, 2, 3, 1]]" in printed


def test_both_functions_are_exported(tmp_path):
    sluice("compile", ROOT / "examples/bag_norm.mlir", "--grad", "table,scale", "-o", tmp_path)
    header = (tmp_path / "bag_norm.h").read_text()
    for text in (
        " bag_norm_run(",
        " bag_norm_backward_run(",
        "/* table_grad, out",
        "/* y_grad, in",
    ):
        assert text in header


def test_a_missing_rule_is_an_error():
    body = generic(["i, j", "j"], "rp", "a", "%r = arith.mulf %total, %a1 : f64", "%c")
    text = function_text("f", body, {"a": real(3, 2), "c": real(2)}, {"y": real(2)})
    result = sluice("check", "-", "--grad", "a", input=text, check=False)
    assert result.returncode == 1
    assert "has no gradient rule for a reduction other than a sum" in result.stderr


def test_a_reduction_that_reads_another_is_refused():
    text = """func.func @f(%x: tensor<3xf32>, %zero: tensor<f32>) -> tensor<f32> {
      %sum, %y = linalg.reduce ins(%x, %x : tensor<3xf32>, tensor<3xf32>)
          outs(%zero, %zero : tensor<f32>, tensor<f32>) dimensions = [0]
          (%a: f32, %b: f32, %first: f32, %second: f32) {
        %prefix = arith.addf %first, %a : f32
        %total = arith.addf %second, %prefix : f32
        linalg.yield %prefix, %total : f32, f32 }
      return %y : tensor<f32> }"""
    result = sluice("check", "-", "--grad", "x", input=text, check=False)
    assert "for a reduction that reads the running value of another" in result.stderr


def test_a_maximum_of_nan_or_of_nothing_but_infinity(native):
    x, grad = np.array([[1, np.nan], [-np.inf, -np.inf]]), np.ones(2)
    body = "%low = arith.constant dense<0xFFF0000000000000> : $y\n" + generic(
        ["i, j", "i"], "pr", "x", "%r = arith.maximumf %total, %x1 : f64", "%low"
    )
    functions = native.backward(body, {"x": x}, {"y": grad}, ["x"], forms=[False])
    check_functions(functions, [x, grad], [np.array([[0, 1], [0.5, 0.5]])])


def test_the_workspace_of_a_product_follows_its_result(native):
    inputs = dict.fromkeys("abc", np.zeros((1024, 1024), f32))
    body = "%y = linalg.matmul ins(%a, %b : $a, $b) outs(%c : $c) -> $y"
    (function,) = native.backward(body, inputs, {"y": inputs["c"]}, ["b"], forms=[True])
    assert function.workspace_size(*inputs.values(), inputs["c"]) < 10 * inputs["b"].nbytes


def test_a_size_that_only_a_flag_fixes():
    body = "%y = sluice.vector_norm %x {axes = array<i64: 1>} : $x -> $y"
    text = function_text("f", body, {"x": real(2, 3)}, {"y": real(2)}, dynamic=True)
    flags = ["--grad", "x", "--shape", "x=2x3", "--verify-each"]
    assert "x_grad  tensor<2x3xf64>" in sluice("check", "-", *flags, input=text).stdout


def test_awkward_names_and_neighbours():
    text = """func.func private @f_backward(%x: tensor<?x?xf32>) -> tensor<?x?xf32> {
        return %x : tensor<?x?xf32> }
      func.func @rank(%x: tensor<?x?xf32>) -> tensor<i64> {
        %rank = sluice.matrix_rank %x : (tensor<?x?xf32>) -> tensor<i64>
        return %rank : tensor<i64> }
      func.func @f(%x: tensor<?x?xf32>, %y_grad: tensor<?x?xf32>) -> tensor<?x?xf32> {
        %y = arith.mulf %x, %y_grad : tensor<?x?xf32>
        return %y : tensor<?x?xf32> }"""
    flags = [f"--input={each}" for each in ("x=[[1,2]]", "y_grad=[[3,4]]", "y_grad_=[[1,2]]")]
    assert sluice("run", "-", "--grad", "x", *flags, input=text).stdout.endswith("[[3, 8]]\n")
