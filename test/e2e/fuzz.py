"""Checks random graphs, on every target, and shrinks any that fails."""

import argparse
import multiprocessing
import os
import sys
import traceback
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[2] / "tools/benchmark"))

import device
from emulated import ArmTarget
from harness import FLOATS, Target, assert_same_bits, f64, random
from random_graph import RandomGraph, random_choices
from random_steps import largest

TARGETS = {
    "native": Target(),
    "avx2": Target("--arch", "x86-64-v3"),
    "aarch64": ArmTarget(),
    "plain": Target("--plain"),
    "cuda": device.CudaTarget("--arch", "sm_90", assembles=False),
}
BATCH = 10
NOISY_RUNS = 3
STEP = 1e-6


def check_values(actual, expected, disturbed):
    """The tolerance is a few times what rounding errors did to the reference itself."""
    if expected.dtype not in FLOATS:
        return assert_same_bits(actual, expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    actual, expected, *disturbed = (x.astype(f64) for x in (actual, expected, *disturbed))
    is_finite = np.isfinite([expected, *disturbed]).all(0)
    is_fixed = np.all([np.isclose(x, expected, 0, 0, equal_nan=True) for x in disturbed], 0)
    tolerance = 8 * max(largest((x - expected)[is_finite]) for x in disturbed)
    np.testing.assert_allclose(actual[is_finite], expected[is_finite], 0, tolerance)
    np.testing.assert_array_equal(actual[~is_finite & is_fixed], expected[~is_finite & is_fixed])


class Case:
    def __init__(self, choices):
        self.graph = RandomGraph(choices)
        self.disturbed = [RandomGraph(choices, noise).outputs for noise in range(NOISY_RUNS)]
        steps = (STEP, -STEP) if self.graph.has_gradient else ()
        self.shifted = [RandomGraph(choices, shift=step).outputs for step in steps]

    def run(self, function, *more):
        graph = self.graph
        return function(*graph.inputs.values(), *more, gap=graph.gap, threads=graph.threads)

    def check_forward(self, function):
        names = sorted(self.graph.outputs, key=lambda name: name != self.graph.updated)
        for name, actual in zip(names, self.run(function), strict=True):
            with np.errstate(all="ignore"):
                check_values(actual, self.graph.outputs[name], [x[name] for x in self.disturbed])

    def check_backward(self, function):
        """Along one direction, against a difference of the reference."""
        arguments = function.entry.arguments[len(self.graph.inputs) : function.entry.num_inputs]
        names = [each.name.decode().removesuffix("_grad") for each in arguments]
        grads = {name: random(self.graph.outputs[name].shape, f64, 1) for name in names}
        (found,) = self.run(function, *grads.values())
        ahead, behind = ([x[name] * grad for name, grad in grads.items()] for x in self.shifted)
        slope = sum((x - y).sum() for x, y in zip(ahead, behind, strict=True)) / (2 * STEP)
        terms = found * self.graph.direction
        tolerance = 1e-5 * np.abs(terms).sum() + 1e-8 * (1 + sum(np.abs(x).sum() for x in ahead))
        np.testing.assert_allclose(terms.sum(), slope, 0, tolerance)


def check_cases(target, cases):
    # The simulator would take minutes.
    cases = [case for case in cases if not (case.graph.is_huge and target is TARGETS["cuda"])]
    if not cases:
        return
    text = "".join(case.graph.text(f"f{number}") for number, case in enumerate(cases))
    try:
        wanted = any(case.graph.has_gradient for case in cases)
        functions = target.compile(text, *["--grad", "wrt"] * wanted)
    except AssertionError as error:
        # The results may come from other inputs.
        if "has a gradient for 'wrt'" not in str(error):
            raise
        functions = target.compile(text)
    for number, case in enumerate(cases):
        case.check_forward(functions[f"f{number}"])
        if backward := functions.get(f"f{number}_backward"):
            case.check_backward(backward)


def failure_of(target_name, cases):
    """Why they fail, or nothing. It runs in a child, since a stray store ends the process."""
    reader, writer = os.pipe()
    device.scratch_folder()
    if (child := os.fork()) == 0:
        try:
            check_cases(TARGETS[target_name], cases)
        except BaseException as error:
            os.write(writer, "".join(traceback.format_exception_only(error)).encode()[:1500])
        os._exit(0)
    os.close(writer)
    with os.fdopen(reader, errors="replace") as pipe:
        message = pipe.read()
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return f"the process ended with signal {-status}" if status else message


def smaller_choices(choices):
    for step in range(len(choices) - 1, 0, -1):
        yield choices[:step] + choices[step + 1 :]
    for step, numbers in enumerate(choices):
        for place in (place for place, number in enumerate(numbers[:12]) if number):
            yield [
                *choices[:step],
                [*numbers[:place], 0, *numbers[place + 1 :]],
                *choices[step + 1 :],
            ]


def shrink(choices, fails, attempts=60):
    """Drops steps, then takes the first option of each choice, for as long as it still fails."""

    def size(graph):
        return len(graph.lines), sum(each.size for each in graph.inputs.values())

    while True:
        present = size(RandomGraph(choices))
        for smaller in smaller_choices(choices):
            if (graph := RandomGraph(smaller)).outputs and size(graph) < present:
                if (attempts := attempts - 1) < 0:
                    return choices
                if fails(smaller):
                    choices = smaller
                    break
        else:
            return choices


def report_on(seed, target_name):
    choices = shrink(random_choices(seed), lambda each: failure_of(target_name, [Case(each)]))
    case = Case(choices)
    graph = case.graph
    shapes = {name: each.shape for name, each in graph.inputs.items()}
    title = f"Seed {seed} fails on {target_name}, with {graph.oddity or 'ordinary'} values"
    return f"{title}; {shapes}, gap {graph.gap}\n{graph.text('f')}{failure_of(target_name, [case])}"


def check_seeds(seeds, target_names):
    """How many graphs there were, and a report on each that fails."""
    cases = {seed: Case(random_choices(seed)) for seed in seeds}
    cases = {seed: case for seed, case in cases.items() if case.graph.outputs}
    reports = {}
    for name in target_names:
        if cases and (message := failure_of(name, list(cases.values()))):
            failed = [seed for seed, case in cases.items() if failure_of(name, [case])]
            for seed in set(failed) - set(reports):
                reports[seed] = report_on(seed, name)
            if not failed:
                reports[min(cases)] = f"Seeds {list(cases)} fail only together: {message}"
    return len(cases), list(reports.values())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int, nargs="?", default=1000, help="how many seeds")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--targets", nargs="+", choices=TARGETS, default=list(TARGETS))
    options = parser.parse_args()
    end = options.first + options.count
    batches = [range(x, min(x + BATCH, end)) for x in range(options.first, end, BATCH)]
    graphs = failures = 0
    device.scratch_folder()
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("fork")) as pool:
        for count, reports in pool.map(check_seeds, batches, [options.targets] * len(batches)):
            graphs, failures = graphs + count, failures + len(reports)
            print(*reports, sep="\n", end="\n" * bool(reports), flush=True)
            print(f"\r{graphs} graphs, {failures} failed", end="", file=sys.stderr, flush=True)
    print(file=sys.stderr)
    sys.exit(failures > 0)


if __name__ == "__main__":
    main()
