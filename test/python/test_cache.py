"""The cache on disk, across processes."""

import os
import re
import stat
import subprocess

import pytest

from sluice import _compiler
from sluice._commands import TOOLS

# It prints how many graphs it had to compile.
SCRIPT = """
import numpy as np, sluice
from sluice import _compiler
runs, run = [], _compiler._run_compiler
_compiler._run_compiler = lambda *args: runs.append(0) or run(*args)
for width in {}:
    assert sluice.rms_norm(np.full((2, width), 3.0), width).round(6).min() == 1
print(len(runs))
"""


def test_a_second_process_compiles_nothing_and_the_files_are_private(python):
    assert [python(SCRIPT.format([3, 4])) for _ in range(2)] == ["2", "0"]
    modes = [stat.S_IMODE(each.stat().st_mode) for each in (python.cache, *python.cache.iterdir())]
    assert modes == [0o700, 0o600, 0o600]


def test_the_key_holds_the_build_of_the_compiler():
    notes = subprocess.check_output(["readelf", "-n", TOOLS / "sluice"], text=True)
    assert bytes.fromhex(re.search(r"Build ID: (\w+)", notes)[1]) in _compiler._toolchain()


@pytest.mark.parametrize(
    "damage",
    [
        lambda own, other: b"",
        lambda own, other: own[: len(own) // 2],
        lambda own, other: own[:9000] + bytes([own[9000] ^ 1]) + own[9001:],
        lambda own, other: other,
    ],
    ids=["empty", "cut", "flipped", "swapped"],
)
def test_a_damaged_entry_is_replaced(python, damage):
    python(SCRIPT.format([3, 4]))
    own, other = python.cache.iterdir()
    own.write_bytes(damage(own.read_bytes(), other.read_bytes()))
    assert [python(SCRIPT.format([3, 4])) for _ in range(2)] == ["1", "0"]


def test_the_entries_used_longest_ago_go_first(python):
    python(SCRIPT.format([3]))
    (entry,) = python.cache.iterdir()
    room = {"SLUICE_CACHE_MB": str(2.5 * entry.stat().st_size / 2**20)}
    counts = [python(SCRIPT.format([width]), **room) for width in (4, 3, 5, 3, 4)]
    assert counts == ["1", "0", "1", "0", "1"]
    assert len(list(python.cache.iterdir())) == 2


def test_processes_share_a_cache_that_is_too_small(python):
    started = [python.start(SCRIPT.format([3, 4, 5, 6]), SLUICE_CACHE_MB="0.07") for _ in range(4)]
    assert all(python.finish(each).isdigit() for each in started)
    assert sum(each.stat().st_size for each in python.cache.iterdir()) <= 0.07 * 2**20


def test_a_folder_that_others_can_write_is_not_used(python):
    python(SCRIPT.format([3]))
    python.cache.chmod(0o777)
    output = python(SCRIPT.format([3]))
    assert "other users can write" in output and output.endswith("1")


def test_calls_work_without_a_cache(python):
    assert python(SCRIPT.format([3]), SLUICE_CACHE_MB="0") == "1"
    assert not python.cache.exists()
    output = python(SCRIPT.format([3]), SLUICE_CACHE_DIR=os.devnull)
    assert "cannot keep its kernels on disk" in output and output.endswith("1")


def test_a_start_from_the_cache_imports_little(python):
    script = """
        import sys, sluice
        assert "numpy" not in sys.modules
        import numpy as np
        sluice.tril(np.ones((2, 2)))
        print("tempfile" in sys.modules, "LLVM" in open("/proc/self/maps").read())
    """
    assert [python(script) for _ in range(2)] == ["True False", "False False"]
