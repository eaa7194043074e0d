"""Past a limit, or when the machine fails, there is a quick error and nothing is lost."""

import os
import resource
import signal
import subprocess
import time

import numpy as np
import pytest

from harness import ROOT, SLUICE, assert_same_bits, capped, error_of, f32, random, sluice

BAG_NORM, PAD = ROOT / "examples/bag_norm.mlir", ROOT / "examples/pad.mlir"
ROW = "tensor<4xf32>"


def function(body, name="f", visibility=""):
    return (
        f"func.func {visibility} @{name}(%v0: {ROW}) -> {ROW} {{\n{body}\nreturn %y : {ROW}\n}}\n"
    )


def chain(count):
    steps = "".join(f"%v{k + 1} = arith.negf %v{k} : {ROW}\n" for k in range(count))
    return function(f"{steps}%y = math.absf %v{count} : {ROW}")


def calls(depth, each):
    def body(k):
        steps = (f"%v{i + 1} = call @g{k - 1}(%v{i}) : ({ROW}) -> {ROW}\n" for i in range(each))
        return "".join(steps) + f"%y = math.absf %v{each} : {ROW}"

    inner = [function(body(k), f"g{k}", "private") for k in range(depth, 0, -1)]
    return function(body(depth + 1)) + "".join(inner) + chain(1).replace("@f", "private @g0")


def aliases(count, each):
    lines = (f"!t{k + 1} = tuple<{', '.join([f'!t{k}'] * each)}>\n" for k in range(count))
    return f"!t0 = f32\n{''.join(lines)}func.func private @f(!t{count})"


PAST_A_LIMIT = {
    "lists": (lambda: function(f"%y = arith.constant dense<{'[' * 10**6}"), "nests more than 200"),
    "regions": (lambda: "module {" * 10**5, "nests more than 200"),
    "types": (lambda: f"!t = {'tuple<' * 10**5}", "nests more than 200"),
    "alias chain": (lambda: aliases(10**5, 1), "nest more than 1000"),
    "alias names": (lambda: aliases(60, 2).replace("!t", "!t-"), "an alias stands for more than"),
    "alias uses": (lambda: aliases(14, 2).replace("(!", "(" + "!t14, " * 10**5 + "!"), "in use"),
    "comparisons": (lambda: f"{'[' * 150}affine_set<(d) : ({'d > = 0,' * 150})>," * 99, "nests"),
    "remainders": (lambda: f"#m = affine_map<(d) -> (d mod {'2mod ' * 10**6}2)>", "operators"),
    "digits": (lambda: function(f"%c = arith.constant {'9' * 10**6} : i64"), "1000 digits"),
    "bits": (lambda: chain(1).replace("f32", "i16777215"), "more than 128 bits"),
    "alias tree": (lambda: aliases(60, 2), "an alias stands for more than"),
    "signs": (lambda: f"#m = affine_map<(d) -> ({'- ' * 10**6}d)>", "more than 1000 operators"),
    "sums": (lambda: f"#m = affine_map<(d) -> (d{' + d' * 10**6})>", "more than 1000 operators"),
    "ops": (lambda: chain(250_000), "more than 250000 ops"),
    "call tree": (lambda: calls(60, 2), "more than 250000 ops"),
    "call chain": (lambda: calls(5000, 1), "calls and regions nest more than 200"),
    "recursion": (lambda: function(f"%y = call @f(%v0) : ({ROW}) -> {ROW}"), "not supported"),
    "rank": (lambda: chain(1).replace("4x", "1x" * 33), "rank 33, but the limit is 32"),
}


@pytest.mark.parametrize("name", PAST_A_LIMIT)
def test_a_graph_past_a_limit(name):
    make, message = PAST_A_LIMIT[name]
    assert message in error_of("check", "-", input=make(), preexec_fn=capped)


def test_large_graphs_within_the_limits():
    frames = "".join(f"#l{k + 1} = loc(callsite(#l0 at #l{k}))\n" for k in range(300))
    traced = f'#l0 = loc("f.py":1:1)\n{frames}' + chain(9).replace(
        f"{ROW}\n", f"{ROW} loc(#l300)\n"
    )
    for text in (chain(3000), calls(50, 1), calls(7, 2), traced):
        assert "output  y" in sluice("check", "-", input=text, preexec_fn=capped).stdout


def blocks(count):
    block, whole = "tensor<1x1xf32>", f"tensor<{count}x{count}xf32>"
    names = [f"b{k}" for k in range(count)]
    text = f"""func.func @f({", ".join(f"%{name}: {block}" for name in names)}) -> {whole} {{
      %y = sluice.block_diag %{", %".join(names)} : ({", ".join([block] * count)}) -> {whole}
      return %y : {whole}
    }}"""
    return text, ",".join(names)


def test_a_backward_function_past_the_limit():
    text, names = blocks(4096)
    assert "output  y" in sluice("check", "-", input=text, preexec_fn=capped).stdout
    error = error_of("check", "-", "--grad", names, input=text, preexec_fn=capped)
    assert "'f_backward' has 8193 arguments and results, but the limit is 8192" in error


@pytest.mark.full
def test_a_backward_function_at_the_limit(native):
    text, names = blocks(4095)
    backward = native.compile(text, "--grad", names)["f_backward"]
    grad = random((4095, 4095))
    outputs = np.empty((4095, 1, 1), f32)
    backward.call(*np.zeros_like(outputs), grad, *outputs)
    assert_same_bits(outputs.ravel(), grad.diagonal())


def test_files_that_never_end():
    assert "larger than a graph may be" in error_of("check", "/dev/zero", preexec_fn=capped)
    assert "it is a device" in error_of("run", PAD, "--input", "x=/dev/zero", preexec_fn=capped)


@pytest.mark.parametrize(
    ("count", "message"),
    [(2**31, "cannot allocate"), (2**47, "cannot allocate"), (2**63 - 1, "2^48")],
)
def test_a_result_too_large_to_allocate(tmp_path, count, message):
    graph = """func.func @f(%x: tensor<?xf32>, %n: index) -> tensor<?xf32> {
      %y = sluice.pad constant %x low [0] high [%n] : tensor<?xf32> -> tensor<?xf32>
      return %y : tensor<?xf32>
    }"""
    (output := tmp_path / "y.npy").write_text("earlier")
    flags = ("--input", "x=[1]", "--input", f"n={count}", "--output", output)
    assert message in error_of("run", "-", *flags, input=graph, preexec_fn=capped)
    assert output.read_text() == "earlier"


def contents_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_compile_that_runs_out_of_memory(tmp_path):
    (graph := tmp_path / "bag_norm.mlir").write_text(chain(100_000))
    sluice("compile", BAG_NORM, "-o", out := tmp_path / "out")
    earlier = contents_of(out)
    for megabytes in (48, 80):
        limit = (megabytes << 20,) * 2
        error = error_of(
            *("compile", graph, "-o", out),
            preexec_fn=lambda limit=limit: resource.setrlimit(resource.RLIMIT_DATA, limit),
        )
        assert error == "error: out of memory\n" and contents_of(out) == earlier


@pytest.mark.parametrize("room", [0, 9000, 30000])
def test_a_compile_on_a_full_disk(tmp_path, room):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    sluice("compile", BAG_NORM, "-o", tmp_path, "--plain")
    earlier = contents_of(tmp_path)
    error = error_of("compile", BAG_NORM, "-o", tmp_path, preexec_fn=limit_file_size)
    assert "File too large" in error and contents_of(tmp_path) == earlier


def test_standard_output_on_a_full_disk():
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = subprocess.run([SLUICE, "check", PAD], stdout=full, stderr=subprocess.PIPE)
    assert result.returncode == 1 and b"standard output: No space left" in result.stderr


def test_a_killed_compile_leaves_each_file_whole(tmp_path):
    start = time.perf_counter()
    sluice("compile", BAG_NORM, "-o", tmp_path / "new")
    seconds, new = time.perf_counter() - start, contents_of(tmp_path / "new")
    sluice("compile", BAG_NORM, "-o", out := tmp_path / "out", "--plain")
    earlier = contents_of(out)
    for share in range(0, 120, 8):
        command = [SLUICE, "compile", BAG_NORM, "-o", out]
        environment = os.environ | {"TMPDIR": str(tmp_path)}
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, env=environment) as process:
            time.sleep(seconds * share / 100)
            process.kill()
        assert all(contents_of(out)[name] in (earlier[name], new[name]) for name in earlier)
