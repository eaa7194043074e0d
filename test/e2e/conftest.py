from pathlib import Path

import pytest

import quick_suite
from device import CudaTarget
from emulated import ArmTarget
from harness import Target

HAS_AVX512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= set(
    Path("/proc/cpuinfo").read_text().split()
)

TARGETS = {
    "avx2": Target("--arch", "x86-64-v3"),
    # Without AVX-512, its schedule still runs: LLVM splits each vector in two.
    "avx512" if HAS_AVX512 else "avx512-schedule-on-avx2": (
        Target("--arch", "x86-64-v4")
        if HAS_AVX512
        else Target("--arch", "x86-64-v3", "--vector-bits", "512")
    ),
    "aarch64": ArmTarget(),
    "plain": Target("--plain"),
    "cuda": CudaTarget(),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in quick_suite.left_out(items):
        item.add_marker(pytest.mark.full)


@pytest.fixture(params=TARGETS.values(), ids=TARGETS.keys())
def target(request):
    return request.param


@pytest.fixture(params=list(TARGETS)[:3])
def vectorized(request):
    return TARGETS[request.param]


@pytest.fixture(scope="session")
def native():
    return Target()


@pytest.fixture(scope="session")
def cuda():
    return CudaTarget()


@pytest.fixture(params=["native", "cuda"])
def tuned(request):
    """Each target as users get it, for tests too large or too strict for the plain path."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def has_avx512():
    return HAS_AVX512


@pytest.fixture
def allow_spills(monkeypatch, cuda):
    """For a test in which a GPU kernel with `?` shapes spills a few registers on sm_80."""
    for target in (cuda, TARGETS["cuda"]):
        monkeypatch.setattr(target, "may_spill", True)
