"""Races the kit's libraries against their peers and a copy."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from kit_checks import Caller
from kit_peers import Job
from workloads import Workload

CALLS, ROUNDS = 16, 7


def make_timer(job: Job, is_on_gpu: bool, is_captured: bool) -> Callable[[], float]:
    """With a captured CUDA graph, no contender pays for Python."""

    def run() -> None:
        for number in range(CALLS):
            job(number)

    def measure_on_cpu() -> float:
        start = time.perf_counter()
        run()
        return (time.perf_counter() - start) * 1e6 / CALLS

    job(0)
    if not is_on_gpu:
        return measure_on_cpu
    replay: Callable[[], None] = run
    if is_captured:
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            run()
        replay = graph.replay

    def measure() -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        replay()
        start.record()
        replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) * 1e3 / CALLS

    return measure


def race(
    workload: Workload,
    callers: dict[str, Caller],
    outputs: list[Tensor],
    rivals: dict[str, Job],
    compiles: bool,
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
    # A rival may wait for the card, which would end a capture.
    timers = {
        name: make_timer(job, source.is_cuda, name in jobs) for name, job in (jobs | rivals).items()
    }
    rounds = [{name: measure() for name, measure in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in timers}


def kernel_times(caller: Caller, tensors: Sequence[Tensor]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        caller.run(tensors)
    kernels = [each for each in profile.events() if each.device_type.name == "CUDA"]
    return ", ".join(f"{each.name} {each.device_time:.1f}" for each in kernels)
