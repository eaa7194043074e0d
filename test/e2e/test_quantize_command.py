import json
import resource
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load_file, save_file

import reference
from harness import FLOATS, ROOT, SLUICE, assert_same_bits, random, sluice
from test_files import error_of, safetensors_bytes

QUANTIZE = ("quantize", "in.safetensors", "-o", "out.safetensors")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_sparse_file(height, width):
    """Zeros that take no room on the disk."""
    size = 4 * height * width
    start = safetensors_bytes(
        {"big": {"dtype": "F32", "shape": [height, width], "data_offsets": [0, size]}}
    )
    with Path("in.safetensors").open("wb") as file:
        file.write(start)
        file.truncate(len(start) + size)
    return len(start)


@pytest.mark.parametrize("bits", [8, 4])
def test_tables_are_packed_and_the_rest_is_kept(bits):
    tables = {f"é {dtype}": random((7, 10), dtype) for dtype in FLOATS} | {"none": random((0, 2))}
    others = {"bias": random(3), "counts": random((2, 3), np.dtype(np.int16)), "one": random(())}
    save_file(tables | others, "in.safetensors", {"format": "np"})
    done = sluice(*QUANTIZE, "--bits", bits)
    saved = load_file("out.safetensors")
    assert saved.keys() == (tables | others).keys() and "100% of" in done.stderr
    for name, expected in (
        others | {k: reference.quantize(x, bits) for k, x in tables.items()}
    ).items():
        assert_same_bits(saved[name], expected)
    metadata = safetensors.safe_open("out.safetensors", "np").metadata()
    assert metadata["format"] == "np" and metadata["sluice.bits.none"] == str(bits)

    table = tables["é float32"].astype(float)
    errors = reference.dequantize(saved["é float32"], bits) - table
    largest, relative = abs(errors).max(), np.linalg.norm(errors) / np.linalg.norm(table)
    shapes = f"é float32: f32[7, 10] -> ui8[7, {saved['é float32'].shape[1]}]"
    assert (
        f"{shapes}, largest error {largest:.2e}, relative RMS error {relative:.2e}" in done.stdout
    )


def test_chosen_tables_and_types_that_are_only_copied():
    header = {
        "small": {"dtype": "F8_E4M3", "shape": [3], "data_offsets": [0, 3]},
        "a": {"dtype": "F32", "shape": [1, 2], "data_offsets": [3, 11]},
        "b": {"dtype": "F32", "shape": [1, 1], "data_offsets": [11, 15]},
    }
    with Path("in.safetensors").open("wb") as file:
        file.write(safetensors_bytes(header, b"xyz" + struct.pack("<3f", 1, 2, 3)))
    assert "rows of 'b' have 1 elements, but need an even" in error_of(*QUANTIZE, "--bits=4")
    sluice(*QUANTIZE, "--bits=4", "--table=a")
    with Path("out.safetensors").open("rb") as file:
        saved = dict(safetensors.deserialize(file.read()))
    kinds = {name: (each["dtype"], each["shape"]) for name, each in saved.items()}
    assert kinds == {"small": ("F8_E4M3", [3]), "a": ("U8", [1, 5]), "b": ("F32", [1, 1])}
    assert saved["small"]["data"] == b"xyz"


def test_refusals_leave_the_earlier_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    start = write_sparse_file(40_000, 128)
    with Path("in.safetensors").open("r+b") as file:
        file.seek(start + 39_999 * 512)
        file.write(struct.pack("<f", np.nan))
    (tmp_path / "out.safetensors").write_text("earlier")
    (tmp_path / "index.json").write_text(json.dumps({"weight_map": {}}))
    save_file({"bias": random(3)}, "flat.safetensors")
    for arguments, options, message in [
        (QUANTIZE, {}, "row 39999 of 'big' has a value that is not finite"),
        (QUANTIZE, {"preexec_fn": limit_file_size}, "File too large"),
        ((*QUANTIZE, "--bits=2"), {}, "--bits must be 8 or 4"),
        ((*QUANTIZE, "--table=bog"), {}, "no tensor 'bog'; it has big"),
        ((*QUANTIZE[:3], "/dev/stdout"), {}, "is the standard output"),
        ((*QUANTIZE[:3], "./in.safetensors"), {}, "is an input"),
        (("quantize", "index.json", *QUANTIZE[2:]), {}, "name one of the shards"),
        (("quantize", "flat.safetensors", *QUANTIZE[2:]), {}, "no matrix of floats"),
        (("quantize", "flat.safetensors", *QUANTIZE[2:], "--table=bias"), {}, "is f32[3], but"),
    ]:
        done = sluice(*arguments, check=False, **options)
        assert done.returncode == 1 and message in done.stderr.splitlines()[-1]
    assert (tmp_path / "out.safetensors").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 4


def test_a_killed_run_leaves_nothing():
    write_sparse_file(2**22, 128)
    with subprocess.Popen([SLUICE, *QUANTIZE], stderr=subprocess.PIPE, text=True) as process:
        first = process.stderr.readline()
        process.kill()
    assert first.startswith("10% of") and list(Path().iterdir()) == [Path("in.safetensors")]


@pytest.mark.parametrize("height", [2**20, pytest.param(2**24, marks=pytest.mark.full)])
def test_memory_does_not_grow_with_the_file(height):
    write_sparse_file(height, 128)
    script = '"$0" "$@" & p=$!; while grep VmHWM /proc/$p/status; do sleep 0.05; done; wait $p'
    done = subprocess.run(
        ["sh", "-c", script, SLUICE, *QUANTIZE, "--bits=4"], capture_output=True, text=True
    )
    peaks = [int(line.split()[1]) for line in done.stdout.splitlines() if line.startswith("VmHWM")]
    assert done.returncode == 0 and max(peaks) < 300_000
    assert Path("out.safetensors").stat().st_size // 68 - height < 8


def test_run_writes_updated_tables_and_counts_bad_ids():
    inputs = {"users": random((3, 64)), "items": random((2, 128)), "grad": np.ones((1, 192), "f4")}
    inputs |= {"user_state": np.zeros(3, "f4"), "item_state": np.zeros(2, "f4")}
    save_file(inputs, "in.safetensors")
    flags = ["in.safetensors", "ids=[2,9]", "offsets=[0,1,2]", "rate=0.5"]
    command = ["run", ROOT / "examples/train_step.mlir", *(f"--input={each}" for each in flags)]
    sluice(*command, "--bad-ids=skip", "--output=out.safetensors")
    after = load_file("out.safetensors")
    assert after.keys() == inputs.keys() - {"grad"} and after["user_state"].tolist() == [0, 0, 1]
    assert_same_bits(after["users"], inputs["users"] - np.array([[0], [0], [0.5]], "f4"))
    assert_same_bits(load_file("in.safetensors")["users"], inputs["users"])

    flags = ["ids=[0,7,8]", "offsets=[0]", "table=[[1,2]]"]
    command = ["run", ROOT / "examples/mean_bags.mlir", *(f"--input={each}" for each in flags)]
    assert sluice(*command, "--bad-ids=skip").stderr == "bad ids skipped: 2\n"


UNPACK = """func.func @unpack(%table: tensor<?x?xui8>, %ids: tensor<?xi64>) -> tensor<?x?xf32> {
  %rows = sluice.embedding %table[%ids] : (tensor<?x?xui8>, tensor<?xi64>) -> tensor<?x?xui8>
  %y = sluice.dequantize %rows bits 8 : tensor<?x?xui8> -> tensor<?x?xf32>
  return %y : tensor<?x?xf32>
}"""
PACK = """func.func @pack(%x: tensor<1x10xf32>) -> tensor<1x9xui8> {
  %table = sluice.quantize %x bits 4 : tensor<1x10xf32> -> tensor<1x9xui8>
  return %table : tensor<1x9xui8>
}"""


def test_a_table_is_never_read_with_other_bits(tmp_path):
    for name, text in (("unpack", UNPACK), ("pack", PACK)):
        (tmp_path / f"{name}.mlir").write_text(text)
    (tmp_path / "index.json").write_text('{"weight_map": {"table": "four.safetensors"}}')
    pack = ("run", "pack.mlir", "--input", f"x=[{list(range(10))}]", "--output", "four.safetensors")
    sluice(*pack, cwd=tmp_path)
    sluice("compile", "unpack.mlir", "-o", ".", cwd=tmp_path)
    for graph in ("unpack.mlir", "libunpack.so"):
        for source in ("four.safetensors", "table=four.safetensors:table", "index.json"):
            error = error_of("run", graph, "--input=ids=[0]", "--input", source, cwd=tmp_path)
            assert "'table' is a 4-bit table, but is read with 8 bits" in error
