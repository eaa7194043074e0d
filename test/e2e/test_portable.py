"""A library runs on other machines than the one that compiled it."""

import re
import shutil
import subprocess
import tomllib

import pytest

from harness import ROOT, sluice

EXAMPLES = ROOT / "examples"
GLIBC = {"x86-64-v3": "/lib/x86_64-linux-gnu", "aarch64": "/usr/aarch64-linux-gnu/lib"}
FLOATS = ["f16", "bf16", "f32", "f64"]
UNARY = """absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor
    log log10 log1p log2 round roundeven rsqrt sin sinh sqrt tan tanh trunc""".split()
BINARY = "math.atan2 math.copysign math.powf arith.remf arith.maximumf arith.minnumf".split()


def symbols(path, *flags):
    return subprocess.check_output(["readelf", "-W", *flags, path], text=True)


def symbols_of_old_glibc(folder):
    """A symbol keeps its old versions, so today's glibc tells which ones 2.28 had."""
    text = "".join(symbols(f"{folder}/{name}.so.6", "--dyn-syms") for name in ("libc", "libm"))
    return {name for name, minor in re.findall(r"(\w+)@@?GLIBC_2\.(\d+)", text) if int(minor) <= 28}


def math_graph(element):
    """Each op that LLVM might turn into a call."""
    kind, whole = f"tensor<?x{element}>", "tensor<?xi64>"
    steps = [f"math.{name} $x : {kind}" for name in UNARY]
    steps += [f"{name} $x, %x0 : {kind}" for name in BINARY]
    steps += [f"math.fma $x, %x0, %x0 : {kind}", f"math.fpowi $x, %n : {kind}, tensor<?xi32>"]
    for sign in "su":
        steps += [f"arith.fpto{sign}i $x : {kind} to {whole}"]
        steps += [f"arith.{sign}itofp $x : {whole} to {kind}"]
    if element != "f64":
        steps += [f"arith.extf $x : {kind} to tensor<?xf64>", "math.sin $x : tensor<?xf64>"]
        steps += [f"arith.truncf $x : tensor<?xf64> to {kind}"]
    body = "\n".join(f"%x{n + 1} = {step.replace('$x', f'%x{n}')}" for n, step in enumerate(steps))
    return f"""func.func @{element}_math(%x0: {kind}, %n: tensor<?xi32>) -> {kind} {{
        {body}
        return %x{len(steps)} : {kind} }}"""


@pytest.mark.parametrize(
    ("arch", "name", "flags"),
    [
        *((arch, name, ("--arch", arch)) for arch in GLIBC for name in ("ranker", "functions")),
        ("x86-64-v3", "tril", ("--target", "cuda")),
    ],
)
def test_libraries_need_only_what_glibc_2_28_has(tmp_path, arch, name, flags):
    (graph := tmp_path / f"{name}.mlir").write_text("".join(map(math_graph, FLOATS)))
    if name != "functions":
        shutil.copy(EXAMPLES / graph.name, graph)
    sluice("compile", graph, *flags, "-o", tmp_path)
    shared = symbols(tmp_path / f"lib{name}.so", "--dyn-syms", "--version-info")
    assert "GLIBC" not in shared
    needed = set(re.findall(r"GLOBAL +DEFAULT +UND (\w+)", shared))
    assert needed and not needed - symbols_of_old_glibc(GLIBC[arch])


def test_a_library_has_avx2_and_avx512_unless_told_otherwise(tmp_path):
    def levels(*flags):
        sluice("compile", EXAMPLES / "tril.mlir", "-o", tmp_path, *flags)
        return set(re.findall(r"kernel0\.v(\d)", symbols(tmp_path / "libtril.so", "--syms")))

    assert levels() == {"3", "4"}
    assert levels("--arch", "x86-64-v3") == {"3"} and len(levels("--arch", "native")) == 1


@pytest.mark.full
def test_a_default_library_runs_on_an_older_cpu(tmp_path):
    if not shutil.which("qemu-x86_64"):
        pytest.skip("qemu-user is missing; ./dev test installs it")
    sluice("compile", EXAMPLES / "ranker.mlir", "-o", tmp_path)
    build = ["cc", "-O2", EXAMPLES / "c/rank.c", "-I.", "libranker.a", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    done = subprocess.run(
        ["qemu-x86_64", "-cpu", "Haswell", "a.out"], cwd=tmp_path, capture_output=True
    )
    assert b"agrees with plain C" in done.stdout, done.stderr


def test_there_is_one_version():
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert sluice("--version").stdout == f"Sluice {version}\n"
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.M)[1] == version
