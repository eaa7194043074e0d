"""The simulator must notice a broken kernel. Each test breaks the IR of a good one."""

import re

import pytest

from device import simulator_only
from harness import CallError, random

pytestmark = simulator_only
X = random((2, 2048))
BARRIER = r" *(tail )?call void @llvm.nvvm.barrier.cta.*\n"


@pytest.fixture
def run_broken(cuda):
    def run(
        pattern,
        replacement,
        count=0,
        gap=0,
        graph="%y = sluice.rms_norm %x {eps = 1.0e-6} : ($x) -> $y",
    ):
        function = cuda.function(graph, {"x": X}, {"y": X}, dynamic=False)
        text, changes = re.subn(pattern, replacement, function.ir.read_text(), count=count)
        assert changes > 0
        function.ir.write_text(text)
        function(X, gap=gap)

    return run


def test_the_kernel_runs_if_it_is_left_alone(run_broken):
    run_broken(BARRIER, r"\g<0>")


def test_a_removed_barrier(run_broken):
    with pytest.raises(AssertionError, match="not equal"):
        run_broken(BARRIER, "", count=1)


def test_a_misaligned_vector_load(run_broken):
    with pytest.raises(CallError, match="misaligned load of 16 bytes in thread"):
        run_broken(r"(%\w+) = icmp eq i64 %\w+, 0", r"\1 = icmp eq i64 0, 0", gap=1)


def test_an_access_out_of_bounds(run_broken):
    with pytest.raises(CallError, match="out-of-bounds load of 16 bytes"):
        run_broken(
            r"(%\w+) = load <4 x float>, ptr (%\w+)",
            r"%next = getelementptr i8, ptr \2, i64 65536\n\1 = load <4 x float>, ptr %next",
            count=1,
        )


def test_shared_memory_out_of_bounds(run_broken):
    with pytest.raises(CallError, match="out-of-bounds store of 4 bytes"):
        run_broken(
            r"(?<=ptr addrspace\(3\) )@sluice_shared",
            "getelementptr (i8, ptr addrspace(3) @sluice_shared, i64 4096)",
        )


def test_a_barrier_that_a_shuffle_can_never_join(run_broken):
    divergent = r"""%thread = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
        %isFirst = icmp eq i32 %thread, 0
        br i1 %isFirst, label %wait, label %go
      wait:
        call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
        br label %go
      go:
        \g<0>"""
    with pytest.raises(CallError, match="deadlock"):
        run_broken(r"%\w+ = (tail )?call i32 @llvm.nvvm.shfl", divergent, count=1)


def test_a_shuffle_outside_its_mask(run_broken):
    with pytest.raises(CallError, match="not in its own mask"):
        run_broken(r"(shfl.sync.bfly.i32\(i32) -1", r"\1 65535")


def test_an_unknown_intrinsic(run_broken):
    with pytest.raises(CallError, match=r"does not know llvm.nvvm.read.ptx.sreg.laneid"):
        run_broken(r"sreg\.tid\.x", "sreg.laneid")


def test_a_column_that_is_never_written(cuda):
    function = cuda.function("%y = arith.negf %x : $x", {"x": X}, {"y": X}, dynamic=False)
    function.ir.write_text(re.sub(r" *store <4 x float>.*\n", "", function.ir.read_text(), count=1))
    assert (function(X)[0].view("u4") == 0xA5A5A5A5).any()
