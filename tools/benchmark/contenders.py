"""Each way to run a workload, as a function that makes a given number of calls."""

import ctypes as ct
import math
import subprocess
import weakref
from collections.abc import Callable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

import capi
from workloads import Workload

Runner = Callable[[int], None]


def repeat(call: Callable[..., Any], argument_sets: Sequence[Sequence[Any]]) -> Runner:
    turns = cycle(argument_sets)

    def run(calls: int) -> None:
        for arguments in islice(turns, calls):
            call(*arguments)

    return run


def on_one_thread(run: Runner) -> Runner:
    """For Paddle, whose op is serial, and whose BLAS fails on the threads of PyTorch's."""

    def run_alone(calls: int) -> None:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)
        run(calls)
        torch.set_num_threads(threads)

    return run_alone


def describe(tensor: Tensor) -> capi.DLTensor:
    name = str(tensor.dtype).removeprefix("torch.")
    view = capi.describe(tensor.data_ptr(), name, tensor.itemsize, tensor.shape, tensor.stride())
    if tensor.is_cuda:
        view.device_type, view.device_id = capi.CUDA, tensor.device.index
    return view


def as_list(results: Tensor | tuple[Tensor, ...]) -> list[Tensor]:
    return [results] if isinstance(results, Tensor) else list(results)


def check(name: str, results: Sequence[Tensor], expected: Sequence[Tensor]) -> None:
    for result, wanted in zip(results, expected, strict=True):
        # PyTorch rounds some half-precision intermediates that Sluice does not, and the reverse.
        tolerance = 4e-2 if wanted.itemsize == 2 else 1e-4 * wanted.is_floating_point()
        # A long sum may be near zero, and still has the rounding error of its terms.
        floor = tolerance * max(float(wanted.double().square().mean().sqrt()), 1)
        torch.testing.assert_close(
            result, wanted, rtol=tolerance, atol=floor, msg=lambda text: f"{name}: {text}"
        )


def compile_sluice(
    sluice: Path, workload: Workload, folder: Path, flags: Sequence[str]
) -> capi.Entry:
    folder.mkdir()
    source = folder / "workload.mlir"
    source.write_text(workload.graph)
    flags = flags if any(each.startswith("--arch") for each in flags) else [*flags, "--arch=native"]
    command = [str(sluice), "compile", str(source), "-o", str(folder), *flags, *workload.flags]
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
    return capi.load(folder / "libworkload.so")[workload.entry_name]


def allocate_outputs(entry: capi.Entry, inputs: Sequence[Tensor]) -> list[Tensor]:
    """Filled with what no result holds."""
    results = entry.arguments[entry.num_inputs : entry.num_inputs + entry.num_outputs]
    shapes = [(ct.c_int64 * result.rank)() for result in results]
    places = (ct.c_void_p * len(shapes))(*map(ct.addressof, shapes))
    context, packed = capi.Context(), capi.pack([describe(each) for each in inputs])
    if entry.output_shapes(ct.addressof(context), packed, len(packed), places) != 0:
        raise RuntimeError(context.message.decode())
    dtypes = [getattr(torch, capi.type_name(result.dtype)) for result in results]
    return [
        torch.full(tuple(shape), math.nan if dtype.is_floating_point else -2, dtype=dtype)
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]


def sluice_runner(
    entry: capi.Entry, workload: Workload, outputs: list[Tensor], threads: int
) -> Runner:
    context = capi.Context(num_threads=threads)
    packed = [capi.pack([describe(t) for t in inputs + outputs]) for inputs in workload.input_sets]
    if entry.call(ct.addressof(context), packed[0], len(packed[0])) != 0:
        raise RuntimeError(context.message.decode())
    # Plain numbers pass through ctypes fastest, and as fast as in the idle call.
    calls = repeat(entry.call, [(ct.addressof(context), ct.addressof(x), len(x)) for x in packed])

    def run(count: int, _keep_alive: object = (context, packed, outputs)) -> None:
        calls(count)

    weakref.finalize(run, context.close)
    return run


def workspace_bytes(entry: capi.Entry, inputs: Sequence[Tensor], threads: int) -> int:
    context, size = capi.Context(num_threads=threads), ct.c_size_t()
    packed = capi.pack([describe(each) for each in inputs])
    if entry.workspace_size(ct.addressof(context), packed, len(packed), ct.addressof(size)) != 0:
        raise RuntimeError(context.message.decode())
    return size.value


def check_against_eager(
    entry: capi.Entry, workload: Workload, threads: int
) -> tuple[dict[str, Runner], list[Tensor]]:
    """The runners of both, and PyTorch's results for the first inputs."""
    peer_sets = [workload.peer_inputs(inputs) for inputs in workload.input_sets]
    expected = as_list(workload.peer(*peer_sets[0]))
    outputs = allocate_outputs(entry, workload.input_sets[0])
    ours = sluice_runner(entry, workload, outputs, threads)
    try:
        check("Sluice", workload.trimmed(outputs), expected)
    except AssertionError:
        # Some of PyTorch's long sums drift in f32, so its f64 result decides.
        wide = [x.double() if x.is_floating_point() else x for x in workload.input_sets[0]]
        exact = as_list(workload.peer(*workload.peer_inputs(wide)))
        expected = [each.to(like.dtype) for each, like in zip(exact, expected, strict=True)]
        check("Sluice", workload.trimmed(outputs), expected)
    return {"sluice": ours, "eager": repeat(workload.peer, peer_sets)}, expected


def idle_runners() -> dict[str, Runner]:
    """Calls of the same two that do nothing."""
    trivial_c_function = ct.cast(ct.CDLL(None).abs, capi.Call)
    return {
        "sluice": repeat(trivial_c_function, [(1, 1, 0)]),
        "eager": repeat(torch.neg, [(torch.empty(0),)]),
    }


class Traffic(ct.Structure):
    _fields_ = (
        ("source", ct.c_void_p),
        ("read_bytes", ct.c_int64),
        ("target", ct.c_void_p),
        ("written_bytes", ct.c_int64),
        ("ids", ct.c_void_p),
        ("id_sets", ct.c_int64),
        ("row_bytes", ct.c_int64),
        ("updates", ct.c_int64),
    )


def build_bare_loops(folder: Path) -> ct.CDLL:
    source, library = Path(__file__).with_name("bare.c"), folder / "libbare.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-pthread", source, "-o", library], check=True)
    return ct.CDLL(str(library))


class Moves(NamedTuple):
    """The bytes of a job. `gathered` are the table and the sets of ids, if it reads rows."""

    read_bytes: int
    written_bytes: int
    gathered: tuple[Tensor, list[Tensor]] | None
    updates_rows: bool = False


def bare_runner(loops: ct.CDLL, moves: Moves, threads: int) -> Runner:
    target = torch.zeros(moves.written_bytes, dtype=torch.uint8)
    if moves.gathered:
        source, ids = moves.gathered[0], torch.stack(moves.gathered[1])
    else:
        source, ids = torch.ones(moves.read_bytes, dtype=torch.uint8), None

    def run(calls: int) -> None:
        traffic = Traffic(source.data_ptr(), moves.read_bytes, target.data_ptr(), len(target))
        if ids is not None:
            traffic.ids, traffic.id_sets = ids.data_ptr(), len(ids)
            traffic.row_bytes, traffic.updates = source[0].nbytes, moves.updates_rows
        if loops.bare_move(ct.byref(traffic), ct.c_int64(threads), ct.c_int64(calls)) != 0:
            raise RuntimeError(f"cannot start {threads} threads")

    return run
