"""The machine code of the kernels, for both instruction sets. Nothing here runs it."""

import re

import pytest

from harness import ROOT, sluice

REGISTERS = {"x86-64-v3": "%ymm", "x86-64-v4": "%zmm"}
EXAMPLES = sorted((ROOT / "examples").glob("*.mlir"))
WITH_ROWS = [path for path in EXAMPLES if path.stem not in ("ranker", "same_shape")]
pytestmark = pytest.mark.parametrize("arch", REGISTERS)


def kernel_of(arch, graph, **options):
    text = sluice("compile", graph, "--emit", "asm", "--arch", arch, **options).stdout
    kernels = re.findall(r"^\S+\.kernel\d+\.v\d:$(.*?)^\.Lfunc_end", text, re.M | re.S)
    # An update sorts its ids first. Every other graph here is one kernel.
    assert len(kernels) == 1 or graph.stem == "train_step"
    return kernels[-1]


def kernel_of_op(arch, arguments, op, result):
    text = f"func.func @f({arguments}) -> {result} {{\n%y = {op}\nreturn %y : {result}\n}}"
    return kernel_of(arch, "-", input=text)


def tight_loops(kernel):
    """Each run of code from a label to a jump back to it, with no label between."""
    return re.findall(r"^(\.LBB\w+):$((?:(?!^\.LBB).)*?)^\tj\w+\t\1$", kernel, re.M | re.S)


def norm_kernel(arch, element, width):
    x, row = f"tensor<?x{width}x{element}>", f"tensor<{width}x{element}>"
    op = f"sluice.layer_norm %x scale %g : ({x}, {row}) -> {x}"
    return kernel_of_op(arch, f"%x: {x}, %g: {row}", op, x)


@pytest.mark.parametrize("graph", WITH_ROWS, ids=lambda path: path.stem)
def test_kernels_are_wide_and_neither_call_nor_allocate(arch, graph):
    kernel = kernel_of(arch, graph)
    assert REGISTERS[arch] in kernel
    assert "call" not in kernel and "@PLT" not in kernel
    assert not any(re.search(r", %rsp$", loop, re.M) for _, loop in tight_loops(kernel))
    assert arch == "x86-64-v4" or "%zmm" not in kernel


@pytest.mark.parametrize(
    ("weights", "step"), [("float", "vfmadd"), ("int8", "vpdpbusd"), ("int8", "vpaddd")]
)
def test_the_tiles_of_a_product_fill_the_registers_and_spill_no_vector(arch, weights, step):
    flags = "--emit", "asm", "--arch", arch, "--weights", weights
    text = sluice("compile", ROOT / "examples/ranker.mlir", *flags).stdout
    tiles = re.findall(r"^sluice\.multiply_block\S+:$(.*?)^\.Lfunc_end", text, re.M | re.S)
    loops = [loop for each in tiles for _, loop in tight_loops(each) if step in loop]
    totals = [set(re.findall(rf"{step}.*(%[yz]mm\d+)$", loop, re.M)) for loop in loops]
    assert max(map(len, totals)) == {"x86-64-v3": 12, "x86-64-v4": 24}[arch]
    assert not any(re.search(r"\tv.*\(%rsp\)", loop) for loop in loops)


@pytest.mark.parametrize("element", ["f32", "f16", "bf16"])
@pytest.mark.parametrize("width", [768, 50257])
def test_norms_reduce_and_convert_in_vectors(arch, element, width):
    kernel = norm_kernel(arch, element, width)
    loops = [loop for _, loop in tight_loops(kernel)]
    wide = [loop for loop in loops if REGISTERS[arch] in loop]
    # Rows that stream, but are not whole lines, have two narrow loops at each end. Two reductions
    # have one for the tail of their last chunk.
    assert len(wide) >= 3 and len(loops) - len(wide) <= (6 if width % 2 else 0)
    assert not any(re.search(r"\tv\w+ss\t(?<!broadcastss\t)", loop) for loop in wide)
    assert "call" not in kernel
    assert kernel.count("vaddss") < 16 and kernel.count("\n") < 1600


def test_bf16_widens_and_narrows_with_no_shuffle(arch):
    loops = "".join(loop for _, loop in tight_loops(norm_kernel(arch, "bf16", 768)))
    assert "vfmadd" in loops and not re.search("vpmovzx|vpack|vperm|vpmovdw", loops)


def test_rows_of_one_column_run_side_by_side(arch):
    x = "tensor<?x1xf32>"
    kernel = kernel_of_op(arch, f"%x: {x}", f"sluice.rms_norm %x {{eps = 0.5}} : ({x}) -> {x}", x)
    assert re.search(rf"vsqrtps\t{REGISTERS[arch]}", kernel)


@pytest.mark.parametrize("element", ["f32", "bf16"])
@pytest.mark.parametrize("mode", ["sum", "max"])
@pytest.mark.parametrize("width", [64, 100, 128, 4096])
def test_bags_prefetch_and_keep_totals_in_registers(arch, element, mode, width):
    table, ids = f"tensor<?x{width}x{element}>", "tensor<?x?xi64>"
    op = f"sluice.embedding_bag {mode} %t[%i] : ({table}, {ids}) -> {table}"
    kernel = kernel_of_op(arch, f"%t: {table}, %i: {ids}", op, table)
    gathers = [loop for _, loop in tight_loops(kernel) if "prefetcht1" in loop]
    assert gathers
    for loop in gathers:
        assert re.search(rf"v(add|max)ps\t.*{REGISTERS[arch]}", loop)
        assert not re.search(r"%[xyz]mm\d+, -?\d*\(", loop), "a total is stored in the loop"


@pytest.mark.parametrize("bits", [4, 8])
def test_packed_bags_neither_spill_nor_wait_for_a_register(arch, bits):
    packed, rows = f"tensor<?x{17 * bits}xui8>", "tensor<?x128xf32>"
    op = f"""sluice.dequantize %t bits {bits} : {packed} -> {rows}
        %y = sluice.embedding_bag sum %rows[%i] : ({rows}, tensor<?x?xi64>) -> {rows}"""
    text = f"func.func @f(%t: {packed}, %i: tensor<?x?xi64>) -> {rows} {{ %rows = {op}"
    kernel = kernel_of(arch, "-", input=f"{text}\nreturn %y : {rows} }}")
    gathers = "".join(loop for _, loop in tight_loops(kernel) if "prefetch" in loop)
    assert "vfmadd" in gathers and not re.search(r"vpinsrw|%[xyz]mm\d+, -?\d*\(", gathers)


def test_activations_need_no_library(arch):
    x = "tensor<?x512xf32>"
    for name in ("exp", "tanh", "erf", "rsqrt"):
        assert "call" not in kernel_of_op(arch, f"%x: {x}", f"math.{name} %x : {x}", x)


def test_large_results_are_streamed(arch):
    assert re.search(rf"vmovntps\t{REGISTERS[arch]}", norm_kernel(arch, "f32", 768))
