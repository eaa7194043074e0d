"""Times several contenders in turns, so that a noisy machine treats them alike."""

import statistics
import time
from collections.abc import Mapping

from contenders import Runner

TURN_SECONDS = 0.03
# A peer this many times slower than another cannot be the best, and sits out the later rounds.
HOPELESS = 2.5
ROUNDS_FOR_ALL = 2
OURS = ("sluice", "bare")


def seconds_per_call(run: Runner, calls: int) -> float:
    start = time.perf_counter()
    run(calls)
    return (time.perf_counter() - start) / calls


def calls_in(seconds: float, run: Runner) -> int:
    run(1)
    calls = 1
    while (each := seconds_per_call(run, calls)) * calls < seconds / 8:
        calls *= 4
    return max(1, round(seconds / each))


def wait_for_free_cores() -> None:
    """The threads of the last contender may still spin."""
    for _ in range(50):
        before = time.process_time()
        time.sleep(0.005)
        if time.process_time() - before < 0.001:
            return


def take_turns(
    runners: Mapping[str, Runner], rounds: int, turn_seconds: float = TURN_SECONDS
) -> dict[str, float]:
    """The median seconds of a call."""
    calls = {name: calls_in(turn_seconds, run) for name, run in runners.items()}
    times: dict[str, list[float]] = {name: [] for name in runners}
    for number in range(rounds):
        for name, run in runners.items():
            if number >= ROUNDS_FOR_ALL and name not in OURS:
                best = min(min(each) for peer, each in times.items() if peer not in OURS)
                if min(times[name]) > HOPELESS * best:
                    continue
            wait_for_free_cores()
            run(1 + calls[name] // 4)
            times[name].append(seconds_per_call(run, calls[name]))
    return {name: statistics.median(each) for name, each in times.items()}


def without_overhead(seconds: float, overhead: float) -> float:
    """At most three quarters are taken off, since a smaller rest is lost in the noise."""
    return max(seconds - overhead, seconds / 4)
