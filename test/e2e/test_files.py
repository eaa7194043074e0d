"""`sluice run` and `bench` on files, sound and broken."""

import io
import json
import os
import pickle
import resource
import signal
import struct
import subprocess
import zipfile

import numpy as np
import pytest
import safetensors.numpy as safetensors

from harness import (
    ALL_TYPES,
    ROOT,
    SLUICE,
    assert_same_bits,
    bf16,
    error_of,
    function_text,
    random,
    sluice,
)

X = random((3, 5))
TRIL = ROOT / "examples/tril.mlir"


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write_graph(folder, body, inputs, outputs):
    path = folder / "g.mlir"
    path.write_text(function_text("g", body, inputs, outputs))
    return path


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_type_through_both_formats(tmp_path, dtype):
    x = random((2, 3), dtype)
    graph = write_graph(tmp_path, "", {"x": x}, {"x": x})
    np.save("x.npy", x)
    sluice("run", graph, "--input", "x=x.npy", "--output", "y.safetensors")
    assert_same_bits(safetensors.load_file("y.safetensors")["x_out"], x)
    sluice("run", graph, "--input", "x=y.safetensors:x_out", "--output", "y.npy")
    y = np.load("y.npy")
    assert_same_bits(y.view(bf16) if dtype == bf16 else y, x)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)], ids=str)
@pytest.mark.parametrize("shape", [(), (0, 3), (4,), (2, 3, 4)], ids=str)
def test_npy_as_people_save_it(tmp_path, shape, version):
    x = random(shape)
    graph = write_graph(tmp_path, "", {"x": x}, {"x": x})
    with (tmp_path / "mon entrée: 1.npy").open("wb") as file:
        np.lib.format.write_array(file, np.array(x, ">f4", order="F"), version)
    sluice("run", graph, "--input", "x=mon entrée: 1.npy", "--output", "100% y.npy")
    assert_same_bits(np.load("100% y.npy"), x)


def safetensors_bytes(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def test_safetensors_with_metadata_and_unaligned_data(tmp_path):
    header = {
        "__metadata__": {"format": "pt"},
        "odd": {"dtype": "F8_E4M3", "shape": [1], "data_offsets": [0, 1]},
        "x": {"dtype": "F32", "shape": [3, 5], "data_offsets": [1, 61]},
    }
    text = json.dumps(header).encode().ljust(256)
    (tmp_path / "m.safetensors").write_bytes(safetensors_bytes(text, b"\0" + X.tobytes()))
    for flag in ("m.safetensors", "x=m.safetensors", "x=m.safetensors:x"):
        sluice("run", TRIL, "--input", flag, "--output", "y.npy")
        assert_same_bits(np.load("y.npy"), np.tril(X))
    assert "has type F8_E4M3" in error_of("run", TRIL, "--input", "x=m.safetensors:odd")
    assert "no tensor 'xx'; it has x, odd" in error_of("run", TRIL, "--input", "x=m.safetensors:xx")


def npy_bytes(header, data=b""):
    return b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode() + data


def npy_header(descr="'<f4'", shape="(3, 5)"):
    return f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}"


def entry(shape=(3, 5), offsets=(0, 60)):
    return {"x": {"dtype": "F32", "shape": shape, "data_offsets": offsets}}


def zip_bytes(members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return file.getvalue()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("limit", [zipfile.ZIP64_LIMIT, 0], ids=["small", "as-past-2-gb"])
def test_npz(monkeypatch, save, limit):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    others = {"pickled": np.array([{}]), "côté": np.asfortranarray(X).astype(">f4"), "none": X[:0]}
    save("all of it.npz", x=X, **others)
    save("lone.npz", X)
    for flag in ("all of it.npz", "x=all of it.npz", "x=all of it.npz:côté", "x=lone.npz"):
        sluice("run", TRIL, "--input", flag, "--output", "y.npy")
        assert_same_bits(np.load("y.npy"), np.tril(X))
    assert "y: f32[0, 5]" in sluice("run", TRIL, "--input", "x=all of it.npz:none").stdout
    error = error_of("run", TRIL, "--input", "x=all of it.npz:pickled")
    assert "all of it.npz:pickled: it holds pickled Python objects" in error


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_damaged_member_of_an_npz(tmp_path, save):
    save("x.npz", x=X)
    contents = bytearray((tmp_path / "x.npz").read_bytes())
    contents[contents.index(b"PK\x01\x02") - 10] ^= 1
    (tmp_path / "x.npz").write_bytes(contents)
    assert "is damaged" in error_of("run", TRIL, "--input", "x.npz")


def test_an_index_of_shards(tmp_path):
    (folder := tmp_path / "mon modèle").mkdir()
    safetensors.save_file({"x": X}, folder / "model-00001-of-00002.safetensors")
    shards = {"x": "model-00001-of-00002.safetensors", "z": "model-00002-of-00002.safetensors"}
    index = folder / "model.safetensors.index.json"
    text = json.dumps({"metadata": {"total_size": 60}, "weight_map": shards}, indent=2)
    index.write_text(text, "utf-8-sig", newline="\r\n")
    for flag in (index, f"x={index}", f"x={index}:x"):
        sluice("run", TRIL, "--input", flag, "--output", "y.npy")
        assert_same_bits(np.load("y.npy"), np.tril(X))
    assert "00002.safetensors: No such file" in error_of("run", TRIL, "--input", f"x={index}:z")
    assert "name one of the shards" in error_of("quantize", index, "-o", "packed.safetensors")


BROKEN_FILES = [
    (b"", "the file is empty"),
    (b"1,2,3\n4,5,6\n", "it is not a .npy, .npz or .safetensors file"),
    (b"PK\x03\x04" + bytes(20), "the zip archive is damaged or cut short"),
    (zip_bytes({"archive/data.pkl": b"."}), "it is a pickle from torch.save"),
    (pickle.dumps(X), "it looks like a pickle"),
    (b"version https://git-lfs.github.com/spec/v1\n", "it is only a Git LFS pointer"),
    (zip_bytes({}), "there is no tensor 'x'; it has none"),
    (zip_bytes({"x.npy": b"a"}, zipfile.ZIP_BZIP2), "not by deflate"),
    (b'{"model_type": "bert"}', "has no 'weight_map'"),
    (b'{"weight_map": {"x": "../x.safetensors"}}', "is not in the folder of the index"),
    (b"\x93NUMPY\x02\x00\xff\xff\xff\x7f", "but the limit is 1048576"),
    (npy_bytes(npy_header())[:30], "the .npy header is cut short"),
    (npy_bytes(npy_header(), bytes(59)), "f32[3, 5] takes 60 bytes, but the file holds 59"),
    (npy_bytes(npy_header("'|O'")), "pickled Python objects"),
    (npy_bytes(npy_header("'<c8'")), "the NumPy type '<c8' is not supported"),
    (npy_bytes(npy_header("[('a', '<f4')]")), "arrays of records are not supported"),
    (npy_bytes(npy_header(shape="(-3, 5)")), "expected a size of 0 or more"),
    (npy_bytes(npy_header(shape=f"({2**62}, 4)")), "is not a possible shape"),
    (npy_bytes("{'descr': '<f4'}"), "lacks 'descr', 'fortran_order' or 'shape'"),
    (npy_bytes("{'descr': '<f4"), "the .npy header is malformed"),
    (b"\x93NUMPY\x09\x00" + bytes(9), ".npy version 9 is not supported"),
    (safetensors_bytes(entry())[:20], "the header claims"),
    (safetensors_bytes(b'{"x": '), "the header is not JSON"),
    (safetensors_bytes(b"{}\0junk"), "it has a zero byte"),
    (safetensors_bytes(b'{"x":' + b"[" * 10**6), "nests more than 32 levels"),
    (safetensors_bytes({"x": 3}), "'x' needs a dtype, a shape and two data_offsets"),
    (safetensors_bytes(entry(), bytes(40)), "claims bytes 0 to 60, but the file has 40"),
    (safetensors_bytes(entry(offsets=(8, 4)), bytes(60)), "claims bytes 8 to 4"),
    (safetensors_bytes(entry(shape=(-3, -5)), bytes(60)), "is not a possible shape"),
]


@pytest.mark.parametrize(("contents", "message"), BROKEN_FILES, ids=[m for _, m in BROKEN_FILES])
def test_broken_files_leave_the_output_alone(tmp_path, contents, message):
    (tmp_path / "x.bin").write_bytes(contents)
    (tmp_path / "y.npy").write_text("earlier")
    error = error_of("run", TRIL, "--input", "x=x.bin", "--output", "y.npy")
    assert "input 'x': x.bin:" in error and message in error
    assert (tmp_path / "y.npy").read_text() == "earlier"


def test_several_results_are_written_together_or_not_at_all(tmp_path):
    body = "%low = sluice.tril %x : $x\n%high = sluice.triu %x : $x"
    graph = write_graph(tmp_path, body, {"x": X}, {"low": X, "high": X})
    np.save("x.npy", X)
    run = ("run", graph, "--input", "x=x.npy", "--output")
    assert "cannot write no/b.npy" in error_of(*run, "a.npy", "--output", "no/b.npy")
    assert "gives low, high; pass one --output" in error_of(*run, "a.npy")
    assert "named as an output twice" in error_of(*run, "a.npy", "--output", "./a.npy")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["g.mlir", "x.npy"]
    sluice(*run, "both.safetensors")
    sluice(*run, "high=a.npy")
    assert_same_bits(np.load("a.npy"), np.triu(X))
    assert_same_bits(safetensors.load_file("both.safetensors")["low"], np.tril(X))


def test_a_failed_write_keeps_the_earlier_file(tmp_path):
    def limit_file_size():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))

    np.save("x.npy", random((100, 100)))
    (tmp_path / "y.npy").write_text("earlier")
    run = ("run", TRIL, "--input", "x=x.npy", "--output", "y.npy")
    assert "cannot write y.npy: File too large" in error_of(*run, preexec_fn=limit_file_size)
    assert (tmp_path / "y.npy").read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2


def test_tables_are_mapped_not_read(tmp_path):
    """The file is sparse: 8 GB long, with one row written past 2^32 bytes."""
    table = np.lib.format.open_memmap("table.npy", "w+", np.float32, (2**24, 128))
    table[-1] = 3
    table.flush()
    inputs = ["ids=[16777215,0]", "offsets=[0]", "table=table.npy"]
    command = [SLUICE, "run", ROOT / "examples/mean_bags.mlir", "--output", "y.npy"]
    process = subprocess.Popen(command + [f"--input={each}" for each in inputs])
    _, process.returncode, usage = os.wait4(process.pid, 0)
    (tmp_path / "table.npy").unlink()
    assert process.returncode == 0 and usage.ru_maxrss < 2**20
    assert np.load("y.npy").tolist() == [[1.5] * 128]


def test_graphs_from_other_editors_and_as_bytecode(tmp_path):
    (tmp_path / "dos.mlir").write_bytes(b"\xef\xbb\xbf" + TRIL.read_bytes().replace(b"\n", b"\r\n"))
    opt = SLUICE.with_name("sluice-opt")
    subprocess.run([opt, TRIL, "--emit-bytecode", "-o", "g.mlirbc"], check=True)
    for graph, name in (("dos.mlir", "x"), ("g.mlirbc", "arg0")):
        assert "[[1, 0]]" in sluice("run", graph, "--input", f"{name}=[[1,2]]").stdout


def test_bench_reports_consistent_figures():
    np.save("x.npy", random((64, 32)))
    run = ("bench", ROOT / "examples/pad.mlir", "--input", "x=x.npy", "--seconds", 0.02)
    figures = json.loads(sluice(*run, "--threads", 1, "--json").stdout)
    assert (figures["entry"], figures["threads"], figures["bytes"]) == (
        "pad",
        1,
        64 * (32 + 35) * 4,
    )
    assert 0 < figures["median_us"] <= figures["p99_us"]
    assert figures["gb_per_s"] == pytest.approx(figures["bytes"] / figures["median_us"] / 1e3)
    assert "of a bare copy" in sluice(*run).stdout
