"""Which runs of a test on several targets are left to `./dev test --full`."""

import zlib
from collections import defaultdict

TARGET_FIXTURES = {"target", "vectorized", "tuned"}
ONE_CASE_IN = {"avx512": 3, "plain": 3, "cuda": 4, "aarch64": 8}


def sampled_target(item):
    if not TARGET_FIXTURES.intersection(item.fixturenames):
        return None
    return next((word for word in item.callspec.id.split("-") if word in ONE_CASE_IN), None)


def left_out(items):
    cases = defaultdict(list)
    for item in items:
        if (target := sampled_target(item)) and not item.get_closest_marker("full"):
            cases[item.path, item.originalname, target].append(item)
    for (*_, target), runs in cases.items():
        if target == "cuda" and runs[0].get_closest_marker("slow_on_cuda"):
            yield from runs
            continue
        # Every second one in the written order could pick the same value of a parameter each time.
        runs.sort(key=lambda item: zlib.crc32(item.name.encode()))
        yield from (item for place, item in enumerate(runs) if place % ONE_CASE_IN[target])
