"""Checks every library of the device kit against f64 results, then races them against PyTorch
eager, torch.compile and a copy. It needs only Python and PyTorch."""

import argparse
import ctypes as ct
import json
import os
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from itertools import compress
from pathlib import Path

import torch
from torch import Tensor

import capi
from contenders import allocate_outputs, as_list, describe
from kit_cases import all_cases
from workloads import Workload

HERE = Path(__file__).resolve().parent
CALLS, ROUNDS = 16, 7
# Takes the number of the call, which picks the input set.
Job = Callable[[int], object]


class Caller:
    """Calls one library on PyTorch's current stream."""

    def __init__(self, library: Path) -> None:
        entries = capi.load(library)
        self.entry = entries.get("main_backward") or entries["main"]
        self.context = capi.Context()

    def start(self, tensors: Sequence[Tensor]) -> None:
        if self.entry.device_type == capi.CUDA:
            self.context.stream = torch.cuda.current_stream().cuda_stream
        packed = capi.pack([describe(each) for each in tensors])
        self.require(self.entry.call(ct.addressof(self.context), packed, len(packed)))

    def run(self, tensors: Sequence[Tensor]) -> None:
        self.start(tensors)
        self.require(self.context.synchronize())

    def results_of(self, inputs: Sequence[Tensor], outputs: list[Tensor]) -> list[Tensor]:
        """Updated copies of the in-out inputs, then the outputs."""
        is_inout = [each.is_inout for each in self.entry.arguments[: len(inputs)]]
        given = [x.clone() if inout else x for x, inout in zip(inputs, is_inout, strict=True)]
        self.run(given + outputs)
        return [*compress(given, is_inout), *outputs]

    def require(self, status: int) -> None:
        if status != 0:
            raise RuntimeError(self.context.message.decode())


def misaligned(tensor: Tensor) -> Tensor:
    """The same values, one element into longer rows."""
    if tensor.dim() == 0:
        return tensor
    wider = tensor.new_empty((*tensor.shape[:-1], tensor.shape[-1] + 3))
    return wider[..., 1:-2].copy_(tensor)


def check(workload: Workload, callers: dict[str, Caller], also_misaligned: bool) -> list[Tensor]:
    """Returns outputs of the right shapes."""
    inputs = workload.input_sets[0]
    dtype = next((each.dtype for each in inputs if each.is_floating_point()), torch.float32)
    wide = [each.double() if each.is_floating_point() else each for each in inputs]
    expected = as_list(workload.peer(*workload.peer_inputs(wide)))
    # Two roundings to the type, and a few in the accumulation type at the data's scale.
    relative = 1.1 * torch.finfo(dtype).eps
    inner = 64 * torch.finfo(torch.promote_types(dtype, torch.float32)).eps
    for schedule, caller in callers.items():
        outputs = allocate_outputs(caller.entry, inputs)
        results = caller.results_of(inputs, outputs)
        for output, wanted in zip(workload.trimmed(results), expected, strict=True):
            bound = relative * wanted.abs() + inner * max(float(wanted.abs().max()), 1)
            if wrong := int((~((output - wanted).abs() <= bound)).sum()):
                raise RuntimeError(f"{wrong} of {output.numel()} values are wrong with {schedule}")
        if also_misaligned:
            others = [misaligned(each) for each in allocate_outputs(caller.entry, inputs)]
            others = caller.results_of([*map(misaligned, inputs)], others)
            if not all(map(torch.equal, results, others)):
                raise RuntimeError("misaligned rows give other bits")
    if workload.gathered and not inputs[0].is_floating_point():
        check_bad_ids(callers["default"], inputs, outputs)
    return outputs


def check_bad_ids(caller: Caller, inputs: list[Tensor], outputs: list[Tensor]) -> None:
    ids = inputs[0].clone()
    first = ids.numel() // 3
    ids.view(-1)[first:] = 2**40 + torch.arange(ids.numel() - first)
    try:
        caller.run([ids, *inputs[1:], *outputs])
    except RuntimeError as error:
        if f"is {2**40}, but" not in str(error):
            raise RuntimeError(f"the first bad id is not named: {error}") from error
    else:
        raise RuntimeError("a bad id went unnoticed")
    caller.run(inputs + outputs)


def timer_on_gpu(job: Job) -> Callable[[], float]:
    """Replays a CUDA graph, so that no contender pays for Python."""
    job(0)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for number in range(CALLS):
            job(number)

    def measure() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / CALLS

    return measure


def timer_on_cpu(job: Job) -> Callable[[], float]:
    def measure() -> float:
        start = time.perf_counter()
        for number in range(CALLS):
            job(number)
        return (time.perf_counter() - start) * 1e6 / CALLS

    job(0)
    return measure


def race(
    workload: Workload, callers: dict[str, Caller], outputs: list[Tensor], compiles: bool
) -> dict[str, float]:
    """The median microseconds of each contender, measured in turns."""

    sets = workload.input_sets
    peer_sets = [workload.peer_inputs(inputs) for inputs in sets]

    def of_peer(call: Callable[..., object]) -> Job:
        return lambda number: call(*peer_sets[number % len(sets)])

    def of_sluice(caller: Caller) -> Job:
        return lambda number: caller.start(sets[number % len(sets)] + outputs)

    moved = workload.read_bytes + sum(each.nbytes for each in outputs)
    source, target = (torch.randn(moved // 8, device=sets[0][0].device) for _ in range(2))
    jobs = {schedule: of_sluice(caller) for schedule, caller in callers.items()}
    jobs["copy"] = lambda _: target.copy_(source)
    jobs["eager"] = of_peer(workload.peer)
    if compiles and workload.compiles:
        torch.compiler.reset()
        compiled = torch.compile(lambda *inputs: workload.peer(*inputs), dynamic=False)
        jobs["compiled"] = of_peer(compiled)
    make_timer = timer_on_gpu if source.is_cuda else timer_on_cpu
    timers = {name: make_timer(job) for name, job in jobs.items()}
    rounds = [{name: measure() for name, measure in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in timers}


def kernel_times(caller: Caller, tensors: Sequence[Tensor]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        caller.run(tensors)
    kernels = [each for each in profile.events() if each.device_type.name == "CUDA"]
    return ", ".join(f"{each.name} {each.device_time:.1f}" for each in kernels)


def table_row(name: str, times: dict[str, float], schedules: Sequence[str]) -> str:
    own, best = times["default"], min(schedules, key=times.__getitem__)
    peers = [f"{times[peer] / own:.2f}" if peer in times else "" for peer in ("eager", "compiled")]
    other = f"{best}: {times['copy'] / times[best]:.0%}" if times[best] < 0.99 * own else ""
    return f"| {name} | {own:.1f} | {times['copy'] / own:.0%} | {' | '.join(peers)} | {other} |"


def restart_under_sanitizer(tool: str, cases: Sequence[str]) -> None:
    sanitizer = shutil.which("compute-sanitizer")
    if not sanitizer:
        sys.exit("compute-sanitizer is not on the path")
    command = [
        sanitizer,
        "--tool",
        tool,
        "--error-exitcode",
        "1",
        "--kernel-name",
        "kns=main_kernel",
    ]
    # PyTorch's pool would hide the ends of the tensors.
    settings = os.environ | {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}
    os.execve(sanitizer, [*command, sys.executable, __file__, "--no-race", *cases], settings)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help="such as 'bag-*'")
    parser.add_argument("--no-race", action="store_true", help="only check the results")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile")
    parser.add_argument("--kernels", action="store_true", help="print each launch's microseconds")
    parser.add_argument("--json", type=Path, help="write every time to this file")
    parser.add_argument(
        "--sanitize",
        choices=["memcheck", "racecheck", "synccheck"],
        help="only check, under this tool of compute-sanitizer; the default cases are 'check-*'",
    )
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if options.sanitize:
        restart_under_sanitizer(options.sanitize, options.cases or ["check-*"])
    manifest = json.loads((HERE / "manifest.json").read_text())
    device, cases = manifest["target"], all_cases(manifest["shrink"])
    if device == "cuda" and not torch.cuda.is_available():
        sys.exit("this kit is for a GPU, and PyTorch finds none")
    names = [n for n in manifest["libraries"] if any(fnmatch(n, p) for p in options.cases or ["*"])]
    if not names:
        sys.exit(f"no case matches {' '.join(options.cases)}")
    machine = torch.cuda.get_device_name() if device == "cuda" else "CPU"
    print(f"{machine}; PyTorch {torch.__version__}\n")
    print("| Workload | Sluice, µs | Of a copy | Over eager | Over compiled | A better schedule |")
    print("| --- | ---: | ---: | ---: | ---: | --- |")

    all_times, failures = {}, []
    for name in names:
        callers = {key: Caller(HERE / path) for key, path in manifest["libraries"][name].items()}
        torch.manual_seed(0)
        try:
            with torch.device(device):
                workload, is_raced = cases[name].make(), bool(cases[name].schedules)
                outputs = check(workload, callers, also_misaligned=not is_raced)
            if is_raced and not options.no_race:
                all_times[name] = race(workload, callers, outputs, not options.no_compile)
                print(table_row(name, all_times[name], list(callers)), flush=True)
            if options.kernels:
                tensors = workload.input_sets[0] + outputs
                print(f"{name}: {kernel_times(callers['default'], tensors)}", flush=True)
        except RuntimeError as error:
            failures.append(f"{name}: {error}")
        for caller in callers.values():
            caller.context.close()
        if options.json:
            options.json.write_text(json.dumps(all_times, indent=1))
    print(f"\n{len(names) - len(failures)} of {len(names)} cases agree with the f64 results")
    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
