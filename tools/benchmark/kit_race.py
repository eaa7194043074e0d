"""Races the kit's libraries against their peers and a copy."""

import contextlib
import statistics
import time
from collections.abc import Callable, Iterator, Sequence

import torch
from torch import Tensor

from kit_checks import Caller
from kit_peers import Job, Rivals
from workloads import Workload

CALLS, ROUNDS = 16, 7


@contextlib.contextmanager
def reported(peer: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        print(f"{peer} is left out: {error!r:.300}", flush=True)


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
    rivals: Rivals,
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
    timers = {name: make_timer(job, source.is_cuda, is_captured=True) for name, job in jobs.items()}
    # What fails here costs only its own column.
    if compiles and workload.compiles:
        torch.compiler.reset()
        with reported("torch.compile"):
            compiled = torch.compile(lambda *inputs: workload.peer(*inputs), dynamic=False)
            timers["compiled"] = make_timer(of_peer(compiled), source.is_cuda, is_captured=True)
    with reported("a recommender peer"):
        # It may wait for the card, which would end a capture.
        for name, job in rivals(workload):
            timers[name] = make_timer(job, source.is_cuda, is_captured=False)
    rounds = [{name: measure() for name, measure in timers.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in timers}


def kernel_times(caller: Caller, tensors: Sequence[Tensor]) -> str:
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
        caller.run(tensors)
    kernels = [each for each in profile.events() if each.device_type.name == "CUDA"]
    return ", ".join(f"{each.name} {each.device_time:.1f}" for each in kernels)
