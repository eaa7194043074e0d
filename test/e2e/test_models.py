"""Graphs whose weights are bound once, from C and from the command line."""

import ctypes as ct
import json
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from safetensors.numpy import save, save_file

import capi
from harness import (
    ROOT,
    CallError,
    Near,
    assert_same_bits,
    describe,
    error_of,
    f16,
    f32,
    f64,
    random,
    random_ids,
    sluice,
)

RANKER = ROOT / "examples/ranker.mlir"
SHAPES = {
    "histories": (50, 32),
    "items": (50, 32),
    "w1": (16, 256),
    "w2": (256, 32),
    "w3": (96, 256),
    "w4": (256,),
}
WEIGHTS = {name: random(shape, seed=k) / 8 for k, (name, shape) in enumerate(SHAPES.items())}


def request(samples):
    return random((samples, 16)), random_ids((samples, 20), 50), random_ids(samples, 50, seed=1)


def scores(dense, history, item, weights=WEIGHTS):
    histories, items, w1, w2, w3, w4 = (weights[name].astype(f64) for name in SHAPES)
    features = np.hstack([np.maximum(dense @ w1, 0) @ w2, histories[history].mean(1), items[item]])
    return Near(np.maximum(features @ w3, 0) @ w4, f32)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    made = tmp_path_factory.mktemp("ranker")
    (made / "ranker.mlir").write_text(RANKER.read_text().replace("100000x", "50x"))
    sluice("compile", made / "ranker.mlir", "-o", made)
    save_file(WEIGHTS, made / "weights.safetensors", {"note": 'a "quoted" {brace'})
    np.savez(
        made / "request.npz", **dict(zip(("dense", "history", "item"), request(3), strict=True))
    )
    return made


class Opened:
    def __init__(self, library, path):
        self.library, self.handle, context = ct.CDLL(library), ct.c_void_p(), capi.Context()
        status = self.library.ranker_open(ct.byref(context), bytes(path), ct.byref(self.handle))
        context.close()
        if status:
            assert not self.handle
            raise CallError(status, context)

    def __call__(self, *inputs, handle=None, **settings):
        context, result = capi.Context(**settings), np.empty(len(inputs[0]), f32)
        tensors = [describe(each) for each in (*inputs, result)]
        handle = self.handle if handle is None else handle
        status = self.library.ranker_run(ct.byref(context), handle, *map(ct.byref, tensors))
        context.close()
        if status:
            raise CallError(status, context)
        return result

    def __del__(self):
        self.library.ranker_close(self.handle)


@pytest.fixture
def open_bytes(folder, tmp_path):
    def open_file(contents):
        (path := tmp_path / f"{len(list(tmp_path.iterdir()))}.safetensors").write_bytes(contents)
        return Opened(folder / "libranker.so", path)

    return open_file


@pytest.fixture
def model(folder):
    return Opened(folder / "libranker.so", folder / "weights.safetensors")


def test_the_c_example(tmp_path):
    sluice("compile", RANKER, "-o", tmp_path)
    subprocess.run(
        ["cc", "-O2", ROOT / "examples/c/rank.c", "-I.", "libranker.a", "-lm"],
        cwd=tmp_path,
        check=True,
    )
    assert "agrees with plain C" in subprocess.check_output(tmp_path / "a.out", text=True)
    for built in ("a.out", "libranker.so"):
        needed = re.findall(
            r"NEEDED.*\[(.*)\]",
            subprocess.check_output(["readelf", "-d", tmp_path / built], text=True),
        )
        assert set(needed) <= {"libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2"}


def test_threads_share_a_model_and_a_sample_keeps_its_bits(model):
    inputs = request(300)
    whole = model(*inputs, num_threads=1)
    scores(*inputs).check(whole)

    def check(count):
        assert_same_bits(
            model(*(x[:count] for x in inputs), num_threads=1 + count % 3), whole[:count]
        )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(check, range(0, 300, 7)))


def test_a_call_allocates_nothing(folder):
    (folder / "count.c").write_text("""
        #include "ranker.h"
        #include <stdlib.h>
        static int allocations;
        #define COUNT(name) void *__real_##name(long, long, long, long, long, long); \\
          void *__wrap_##name(long a, long b, long c, long d, long e, long f) { \\
            ++allocations; return __real_##name(a, b, c, d, e, f); }
        COUNT(malloc) COUNT(calloc) COUNT(realloc)
        COUNT(aligned_alloc) COUNT(posix_memalign) COUNT(mmap)
        int main(void) {
          static int64_t zeros[500 * 20], dense[] = {500, 16}, history[] = {500, 20};
          static float room[500];
          DLTensor x = sluice_tensor(zeros, kDLFloat, 32, 2, dense);
          DLTensor y = sluice_tensor(room, kDLFloat, 32, 1, dense);
          DLTensor ids = sluice_tensor(zeros, kDLInt, 64, 2, history);
          DLTensor item = sluice_tensor(zeros, kDLInt, 64, 1, dense);
          SluiceContext context = SLUICE_CONTEXT_INIT;
          SluiceModel *model;
          if (ranker_open(&context, "weights.safetensors", &model) || !allocations ||
              ranker_run(&context, model, &x, &ids, &item, &y))
            return 100;
          for (allocations = 0; dense[0]; history[0] = --dense[0])
            if (ranker_run(&context, model, &x, &ids, &item, &y))
              return 101;
          return allocations;
        }""")
    names = ("malloc", "calloc", "realloc", "aligned_alloc", "posix_memalign", "mmap")
    command = ["cc", "count.c", "libranker.a", "-lm", *(f"-Wl,--wrap={name}" for name in names)]
    subprocess.run(command, cwd=folder, check=True)
    assert subprocess.run("./a.out", cwd=folder).returncode == 0


def with_header(contents, rewrite):
    length = int.from_bytes(contents[:8], "little")
    header = rewrite(json.loads(contents[8 : 8 + length])).encode()
    return len(header).to_bytes(8, "little") + header + contents[8 + length :]


@pytest.mark.parametrize("indent", [None, 1, "\t"])
def test_new_weights_in_any_layout_need_no_compile(open_bytes, model, indent):
    unused = {name: random(3, f16) for name in ("A", "w", "w20", "unused é", "z")}
    weights = {name: each * 2 for name, each in WEIGHTS.items()} | unused
    other = open_bytes(
        with_header(save(weights), lambda x: json.dumps(x, indent=indent, sort_keys=True))
    )
    scores(*request(5), weights).check(other(*request(5)))
    scores(*request(5)).check(model(*request(5)))


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (save({k: x for k, x in WEIGHTS.items() if k != "w2"}), "'w2' is missing from"),
        (save(WEIGHTS | {"w2": WEIGHTS["w2"].T.copy()}), "'w2'.* 32.* 256"),
        (save(WEIGHTS | {"w2": WEIGHTS["w2"].astype(f16)}), "'w2'.*f16"),
        (save(WEIGHTS)[:-1], "'w4' is cut short"),
        (save(WEIGHTS)[:40], "cut short, within its header"),
        (b"version https://git-lfs", "not a .safetensors file"),
        (b"", "the file is empty"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_bad_file_is_refused(open_bytes, contents, message):
    with pytest.raises(CallError, match=message):
        open_bytes(contents)


def test_a_damaged_header_gives_an_error_or_a_model(open_bytes):
    generator, whole, refused = np.random.default_rng(0), save(WEIGHTS), 0
    for _ in range(200):
        contents = bytearray(whole)
        contents[generator.integers(8 + whole[0] + 256 * whole[1])] = generator.choice(
            list(b'"\\{}[],:09-')
        )
        try:
            open_bytes(contents)(*request(2))
        except CallError:
            refused += 1
    assert refused > 150


def test_only_its_own_model_is_taken(folder, model, tmp_path):
    sluice("compile", folder / "ranker.mlir", "-o", tmp_path)
    other = Opened(tmp_path / "libranker.so", folder / "weights.safetensors")
    for handle in (other.handle, ct.c_void_p()):
        with pytest.raises(CallError, match="model"):
            model(*request(2), handle=handle)


@pytest.mark.parametrize("source", ["ranker.mlir", "libranker.so"])
def test_the_command_runs_it(folder, tmp_path, source):
    command = ["run", folder / source, "--input", folder / "request.npz"]
    sluice(*command, "--input", folder / "weights.safetensors", "--output", tmp_path / "y.npy")
    scores(*request(3)).check(np.load(tmp_path / "y.npy"))
    assert "histories" in error_of(*command)


def test_bench_times_each_kernel(folder):
    files = ["--input", folder / "request.npz", "--input", folder / "weights.safetensors"]
    report = json.loads(
        sluice(
            "bench", folder / "ranker.mlir", *files, "--kernels", "--json", "--seconds=0.05"
        ).stdout
    )
    assert sum("product (line" in each["ops"] for each in report["kernels"]) == 4
    assert all(each["median_us"] > 0 for each in report["kernels"])


def test_on_a_gpu_weights_are_arguments(folder, cuda):
    ranker = cuda.compile((folder / "ranker.mlir").read_text())["ranker"]
    scores(*request(5)).check(*ranker(*request(5), *WEIGHTS.values()))
