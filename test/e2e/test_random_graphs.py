import re

import pytest

import device
import fuzz
import reference
from harness import ROOT
from random_graph import RandomGraph, random_choices


def check(first_seed):
    device.library()
    device.skip_without_toolkit()
    _, reports = fuzz.check_seeds(range(first_seed, first_seed + fuzz.BATCH), fuzz.TARGETS)
    assert not reports, "\n".join(reports)


@pytest.mark.parametrize("first_seed", range(0, 100, fuzz.BATCH))
def test_random_graphs(first_seed):
    check(first_seed)


@pytest.mark.full
@pytest.mark.parametrize("first_seed", range(100, 700, fuzz.BATCH))
def test_more_random_graphs(first_seed):
    check(first_seed)


def test_the_generator_reaches_every_op():
    public = re.findall(r"= (sluice\.\w+) ", "".join(manual_graphs()))
    text = "".join(" ".join(RandomGraph(random_choices(seed)).lines) for seed in range(1500))
    assert len(set(public)) > 20 and {op for op in public if f"{op} " not in text} == set()


def manual_graphs():
    return re.findall(r"```mlir\n(.*?)```", (ROOT / "docs/ops.md").read_text(), re.S)


def test_a_failure_shrinks_to_its_op():
    def fails(choices):
        return "sluice.pad" in RandomGraph(choices).text("f")

    first = next(x for x in map(random_choices, range(99)) if len(x) > 7 and fails(x))
    assert len(RandomGraph(fuzz.shrink(first, fails, attempts=999)).lines) <= 3


def test_a_wrong_result_is_reported(monkeypatch):
    monkeypatch.setattr(reference, "triangle", lambda op, x, diagonal: x)
    _, reports = fuzz.check_seeds(range(30), ["plain"])
    assert reports and all("sluice.tri" in each for each in reports)
