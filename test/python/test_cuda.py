"""Tensors on a GPU, with the simulator for the card and `simulated_tensors` for the framework."""

from pathlib import Path

import pytest

from sluice._commands import TOOLS

TESTS = Path(__file__).parent
SIMULATOR = TOOLS.resolve().parent / "test/simulator/libcuda.so.1"
PRELUDE = f"""
import sys
sys.path += {[str(TESTS), str(TESTS.parents[1] / "tools/benchmark")]!r}
import numpy as np, pytest, sluice
import simulated_tensors as gpu
gpu.start({str(SIMULATOR)!r})
table = np.arange(40, dtype=np.float32).reshape(5, 8)
ids = np.array([4, 0, 2])
"""

pytestmark = pytest.mark.skipif(not SIMULATOR.exists(), reason="the CUDA toolkit was missing")


def test_a_framework_with_streams_is_not_waited_for(python):
    script = """
gpu.stream = gpu.new_stream()
on_gpu = gpu.Streamed(ids), gpu.Streamed(table)
sluice.embedding(*on_gpu)
waits = gpu.count_waits()
y = sluice.embedding(*on_gpu)
assert type(y) is gpu.Streamed and gpu.count_waits() == waits
assert gpu.last_stream() == gpu.stream
assert (y.numpy() == table[ids]).all()
sluice.embedding(gpu.Streamed(ids + 1), on_gpu[1])
with pytest.raises(sluice.Error, match=r"input\\[0\\] is 5, but 'weight' has 5 rows$"):
    sluice.synchronize()
sluice.synchronize()
with pytest.raises(sluice.Error, match="'input' must be in CUDA memory"):
    sluice.embedding(ids, on_gpu[1])
print("done")
"""
    assert python(PRELUDE + script) == "done"


def test_a_framework_with_streams_lends_the_workspace_and_may_destroy_a_stream(python):
    script = """
gpu.stream, x = gpu.new_stream(), gpu.Streamed(table)
sluice.sum(x, 0)
allocations = gpu.count_allocations()
y = sluice.sum(x, 0)
# The result and the workspace, both the framework's.
assert gpu.count_allocations() == allocations + 2 and (y.numpy() == table.sum(0)).all()
sluice.embedding(gpu.Streamed(ids + 1), x)
gpu.driver("cuStreamDestroy_v2", gpu.stream)
with pytest.raises(sluice.Error, match="is 5, but 'weight' has 5 rows"):
    sluice.synchronize()
print("done")
"""
    assert python(PRELUDE + script) == "done"


@pytest.mark.parametrize("package", ["jax", "cupy"])
def test_jax_and_cupy_are_not_waited_for(python, package):
    script = f"""
kind = gpu.pose_as({package!r})
on_gpu = kind(ids), kind(table)
sluice.embedding(*on_gpu)
waits, allocations = gpu.count_waits(), gpu.count_allocations()
y = sluice.embedding(*on_gpu)
# This CuPy has no pool.
assert gpu.count_allocations() - allocations == {int(package == "cupy")}
assert gpu.count_waits() == waits and type(y) is kind and (y.numpy() == table[ids]).all()
assert gpu.last_stream() == {"gpu.stream" if package == "cupy" else None}
sluice.embedding(kind(ids + 1), on_gpu[1])
with pytest.raises(sluice.Error, match="is 5, but 'weight' has 5 rows"):
    sluice.synchronize()
print("done")
"""
    assert python(PRELUDE + script) == "done"


def test_any_other_framework_is_waited_for(python):
    script = """
y = sluice.embedding(gpu.Basic(ids), gpu.Basic(table))
assert type(y) is gpu.Basic and (y.numpy() == table[ids]).all()
with pytest.raises(sluice.Error, match="is 5, but 'weight' has 5 rows"):
    sluice.embedding(gpu.Basic(ids + 1), gpu.Basic(table))
with pytest.raises(sluice.Error, match="must be in CPU memory"):
    same = "func.func @f(%x: tensor<3xi64>) -> tensor<3xi64> { return %x : tensor<3xi64> }"
    sluice.compile(same)(gpu.Basic(ids))
print("done")
"""
    assert python(PRELUDE + script) == "done"
