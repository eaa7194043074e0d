"""How kernels use a GPU, as the simulator counts it, and the sizes at which their form changes."""

import subprocess

import numpy as np
import pytest

import reference
from device import CudaTarget, OnDevice, fresh_counters, simulator_only, strict_toolkit, toolkit
from harness import ROOT, CallError, Near, assert_same_bits, bf16, f32, random, random_ids, sluice

NORM = "%y = sluice.layer_norm %x : ($x) -> $y"
BAG = "%y = sluice.embedding_bag sum %table[%ids] : ($table, $ids) -> $y"
SECTOR = 32


def count(cuda, graph, inputs, y, dynamic=False):
    function = cuda.function(graph, inputs, {"y": y}, dynamic)
    arguments = [OnDevice(each) for each in (*inputs.values(), np.empty_like(y))]
    counters = fresh_counters()
    function.call(*arguments)
    assert counters.launches == 1
    assert counters.stores.bytes >= y.nbytes
    return counters


@simulator_only
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
@pytest.mark.parametrize("width", [64, 768, 8192])
def test_a_norm_reads_its_row_once_in_whole_vectors(cuda, width, dtype, dynamic):
    x = random((8, width), dtype)
    counters = count(cuda, NORM, {"x": x}, x, dynamic)
    # Beside the row, each thread reads its first element, which costs each warp a sector.
    threads = counters.blocks * counters.block_threads
    assert counters.loads.accesses <= x.nbytes // 16 + threads
    assert counters.loads.sectors <= x.nbytes // SECTOR + max(threads // 32, len(x))
    assert (counters.stores.accesses, counters.stores.sectors) == (
        x.nbytes // 16,
        x.nbytes // SECTOR,
    )


@simulator_only
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(("width", "rows_in_a_block"), [(32, 16), (512, 4), (4096, 1)])
def test_a_row_gets_part_of_a_warp_a_warp_or_a_block(cuda, width, rows_in_a_block, dynamic):
    x = random((32, width))
    assert count(cuda, NORM, {"x": x}, x, dynamic).blocks == len(x) // rows_in_a_block


@simulator_only
def test_one_long_row_of_independent_columns_gets_many_blocks(cuda):
    x = random(1 << 17)
    counters = count(cuda, "%y = arith.negf %x : $x", {"x": x}, x, dynamic=True)
    assert counters.blocks >= 32
    assert counters.loads.sectors == counters.stores.sectors == x.nbytes // SECTOR


@simulator_only
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_bag_reads_whole_rows(cuda, dynamic):
    table, ids = random((50, 128)), random_ids((6, 13), 50)
    counters = count(cuda, BAG, {"table": table, "ids": ids}, table[:6], dynamic)
    assert counters.loads.sectors == ids.size * (table[0].nbytes // SECTOR + 1)
    assert counters.loads.accesses == ids.size * 2 * 32


def test_a_sort_of_more_chunks_than_a_warp_takes_at_once(cuda):
    ids = random_ids(17_001, 3000)
    inputs, grad = {"table": np.zeros((3000, 1), f32), "ids": ids}, random((len(ids), 1))
    graph = "%y = sluice.embedding %table[%ids] {sparse} : ($table, $ids) -> $y"
    (function,) = cuda.backward(graph, inputs, {"y": grad}, ["table"], forms=[True])
    rows, values, count = function(*inputs.values(), grad)
    assert rows[:count].tolist() == np.unique(ids).tolist()
    # Only a stable sort adds in the order of the ids.
    np.add.at(inputs["table"], ids, grad)
    assert_same_bits(values[:count], inputs["table"][rows[:count]])


@simulator_only
def test_a_fused_sum_never_leaves_the_registers(cuda):
    x = random((4, 1024))
    graph = "%sum = arith.addf %x, %z : $x\n%y = sluice.layer_norm %sum : ($x) -> $y"
    counters = count(cuda, graph, {"x": x, "z": x}, x, dynamic=True)
    assert (counters.loads.bytes, counters.stores.bytes) == (2 * x.nbytes, x.nbytes)


@simulator_only
@pytest.mark.parametrize("dtype", [f32, bf16], ids=str)
def test_a_pad_aligns_its_stores_whatever_the_shift(cuda, dtype):
    x = random((16, 2000), dtype)
    y = reference.pad("constant", x, [0, 3], [0, 2])
    graph = "%y = sluice.pad constant %x low [0, 3] high [0, 2] : $x -> $y"
    counters = count(cuda, graph, {"x": x}, y)
    assert counters.stores.bytes == y.nbytes
    assert counters.stores.sectors < 1.1 * y.nbytes / SECTOR


@simulator_only
@pytest.mark.parametrize("dynamic", [False, True])
def test_a_norm_of_odd_rows_writes_each_sector_about_once(cuda, dynamic):
    x = random((16, 1031))
    assert count(cuda, NORM, {"x": x}, x, dynamic).stores.sectors < 1.3 * x.nbytes / SECTOR


@simulator_only
def test_a_mask_reads_only_what_it_keeps(cuda):
    x = random((256, 256))
    counters = count(cuda, "%y = sluice.tril %x : $x", {"x": x}, x)
    assert counters.loads.bytes == np.tri(256).sum() * x.itemsize
    assert counters.stores.sectors < 1.15 * x.nbytes / SECTOR


@simulator_only
@pytest.mark.parametrize("dynamic", [False, True])
def test_short_spans_of_one_long_row_are_copied_side_by_side(cuda, dynamic):
    x = random((4096, 16))
    graph = "%y = tensor.collapse_shape %x [[0, 1]] : $x into $y"
    counters = count(cuda, graph, {"x": x}, x.ravel(), dynamic)
    assert counters.blocks >= 16
    assert counters.stores.sectors == x.nbytes // SECTOR


def test_the_first_bad_id_of_a_flattened_lookup(tuned):
    graph = """%rows = sluice.embedding %table[%ids] : ($table, $ids) -> $rows
        %y = tensor.collapse_shape %rows [[0], [1, 2]] : $rows into $y"""
    table, ids = random((9, 12)), random_ids((3, 200), 9)
    inputs, others = {"table": table, "ids": ids}, {"rows": table[ids]}
    y = table[ids].reshape(3, -1)
    tuned.check(graph, inputs, {"y": y}, others)
    ids[1, 77:], ids[2] = 9, 9
    with pytest.raises(CallError, match=r"ids\[1, 77\] is 9"):
        tuned.function(graph, inputs, {"y": y}, others=others)(table, ids)


@pytest.mark.parametrize("width", [8191, 8200, 16384, 16391, 40000])
def test_rows_beyond_the_registers(cuda, width):
    x, z = random((3, width)), random((3, width), seed=1)
    graph = "%sum = arith.addf %x, %z : $x\n%y = sluice.layer_norm %sum : ($x) -> $y"
    cuda.check(graph, {"x": x, "z": z}, {"y": Near(reference.layer_norm(x + z)[0], f32)})


def test_teams_take_several_rows_when_scratch_is_in_the_workspace(cuda):
    x = random((40000, 5))
    graph = """%wide = sluice.pad reflect %x low [0, 2] high [0, 1] : $x -> $y
        %y = sluice.rms_norm %wide {eps = 1.0e-6} : ($y) -> $y"""
    y = reference.rms_norm(reference.pad("reflect", x, [0, 2], [0, 1]))[0]
    function = cuda.function(graph, {"x": x}, {"y": y.astype(f32)})
    Near(y, f32).check(function.run_once([x], gap=0)[0])


@pytest.mark.parametrize("schedule", ["lanes=1", "vectors=1,block=32", "vectors=2,in-flight=4"])
def test_other_schedules(schedule):
    table, ids = random((50, 300)), random_ids((5, 23), 50)
    graph = BAG.replace("%y", "%sum") + "\n%y = sluice.layer_norm %sum : ($y) -> $y"
    y = Near(reference.layer_norm(reference.embedding_bag("sum", table, ids))[0], f32)
    for target in (CudaTarget("--schedule", schedule), CudaTarget("--plain")):
        target.check(graph, {"table": table, "ids": ids}, {"y": y})


def test_the_first_failing_kernel_and_column_are_named(cuda):
    graph = """%y = linalg.map ins(%at : $at) outs(%at : $at) (%i: i64, %unused: i64) {
          %index = arith.index_cast %i : i64 to index
          %v = tensor.extract %x[%index] : $x
          linalg.yield %v : i64 }
        %z = sluice.embedding %table[%y] : ($table, $y) -> $z"""
    inputs = {"x": np.arange(9), "at": random_ids(3000, 9), "table": random((9, 4))}
    inputs["at"][1234:] = 10 + np.arange(3000 - 1234)
    function = cuda.function(graph, inputs, {"y": inputs["at"], "z": inputs["table"]})
    with pytest.raises(CallError, match=r"^f: index 10 is read along dimension 0 of 'x'"):
        function(*inputs.values())


def test_a_frame_too_large_for_parameters(cuda):
    blocks = {f"b{n}": random((1, 1), seed=n) for n in range(700)}
    graph = f"%y = tensor.concat dim(1) %{', %'.join(blocks)} : (${', $'.join(blocks)}) -> $y"
    y = np.concatenate(list(blocks.values()), axis=1)
    function = cuda.function(graph, blocks, {"y": y})
    assert function.workspace_size(*blocks.values()) > 32 << 10
    assert_same_bits(function(*blocks.values())[0], y)


@pytest.mark.parametrize("arch", ["sm_80", "sm_90", "sm_100"])
@pytest.mark.parametrize(
    "example", sorted((ROOT / "examples").glob("*.mlir")), ids=lambda p: p.stem
)
def test_examples_assemble_with_no_local_memory(example, arch, tmp_path):
    ptx = tmp_path / "kernels.ptx"
    ptx.write_text(
        sluice("compile", example, "--emit", "ptx", "--arch", arch, env=strict_toolkit()).stdout
    )
    assert f".target {arch}" in ptx.read_text()
    flags = ["--warn-on-spills", "--warn-on-local-memory-usage", "-Werror", "-arch", arch]
    subprocess.run([toolkit() / "bin/ptxas", *flags, ptx, "-o", tmp_path / "out"], check=True)


@pytest.mark.parametrize(
    ("refused", "images"), [(".version", 0), ("sm_90", 1), (".entry", None)], ids=str
)
def test_a_toolkit_gives_machine_code_for_what_it_knows(tmp_path, refused, images):
    """This `ptxas` fails if a word is in its flags or its input. Only a kernel is a reason."""
    strict_toolkit()
    (ptxas := tmp_path / "bin/ptxas").parent.mkdir()
    ptxas.write_text(f"""#!/bin/sh
        if echo "$2" | cat - "$3" | grep -qF {refused}; then echo refused; exit 255; fi
        exec {toolkit()}/bin/ptxas "$@"
    """)
    ptxas.chmod(0o755)
    command = ("compile", ROOT / "examples/tril.mlir", "--target", "cuda", "-o", tmp_path)
    result = sluice(*command, check=images is not None, env={"CUDA_HOME": str(tmp_path)})
    if images is None:
        assert "cannot assemble the kernels for sm_90: refused" in result.stderr
    else:
        assert (tmp_path / "libtril.so").read_bytes().count(b"\x7fELF") == 1 + images
