"""The cache on disk, across processes."""

import contextlib
import os
import random
import re
import signal
import stat
import subprocess
import time
from pathlib import Path

import pytest

from sluice import _cache, _compiler
from sluice._commands import TOOLS

# It prints how many graphs it had to compile.
SCRIPT = """
import numpy as np, sluice
from sluice import _compiler
runs, run = [], _compiler.run_command
_compiler.run_command = lambda *args: runs.append(0) or run(*args)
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
        print("subprocess" in sys.modules, "LLVM" in open("/proc/self/maps").read())
    """
    assert [python(script) for _ in range(2)] == ["True False", "False False"]


def test_no_damaged_entry_is_ever_served(tmp_path, monkeypatch):
    monkeypatch.setenv("SLUICE_CACHE_DIR", str(tmp_path))
    draw = random.Random(0)
    contents = draw.randbytes(300)
    _cache.store("key", contents)
    (entry,) = tmp_path.glob("*/key")
    sound = entry.read_bytes()
    for _ in range(3000):
        start = draw.randrange(len(sound) + 1)
        end = start + draw.choice([0, 1, 40, 999])
        damaged = sound[:start] + draw.randbytes(draw.choice([0, 1, 40])) + sound[end:]
        entry.write_bytes(damaged)
        assert _cache.fetch("key") == (contents if damaged == sound else None)


def test_a_cache_that_cannot_be_written_still_serves(python):
    python(SCRIPT.format([3]))
    earlier = {each: each.read_bytes() for each in python.cache.iterdir()}
    # Root may write whatever the modes say, so the file system's refusal is played here.
    read_only = """
import errno, os
real_open = os.open
def refuse(*_, **__): raise OSError(errno.EROFS, os.strerror(errno.EROFS))
os.open = lambda path, flags, *a, **k: (
    refuse() if flags & os.O_CREAT and "dir_fd" in k else real_open(path, flags, *a, **k))
os.utime = refuse
"""
    output = python(read_only + SCRIPT.format([3, 4]))
    assert "Read-only file system" in output and output.endswith("1")
    assert {each: each.read_bytes() for each in python.cache.iterdir()} == earlier


def test_threads_that_need_one_kernel_start_one_compiler(python):
    in_threads = """
from concurrent.futures import ThreadPoolExecutor
list(ThreadPoolExecutor(16).map(lambda _: sluice.triu(np.ones((2, 2))), range(16)))
print(len(runs))
"""
    assert python(SCRIPT.format([]) + in_threads).split() == ["0", "1"]


def children_of(process):
    found = Path(f"/proc/{process}/task").glob("*/children")
    return [int(child) for each in found for child in each.read_text().split()]


def is_running(process):
    with contextlib.suppress(OSError):
        return Path(f"/proc/{process}/stat").read_text().rpartition(") ")[2][0] != "Z"
    return False


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_a_terminated_python_leaves_no_compiler_and_no_folder(python, tmp_path, ending):
    """The compiler is waiting for an assembler that would take ten minutes."""
    (scratch := tmp_path / "scratch").mkdir()
    (ptxas := tmp_path / "bin/ptxas").parent.mkdir()
    ptxas.write_text("#!/bin/sh\nexec sleep 600\n")
    ptxas.chmod(0o755)
    script = 'import sluice; sluice.compile("examples/tril.mlir", target="cuda")'
    process = python.start(script, TMPDIR=str(scratch), CUDA_HOME=str(tmp_path))
    (compiler,) = wait_for(lambda: children_of(process.pid))
    (assembler,) = wait_for(lambda: children_of(compiler))
    process.send_signal(ending)
    process.communicate()
    wait_for(lambda: not is_running(compiler) and not is_running(assembler))
    assert not list(scratch.iterdir())


def test_a_process_unloads_kernels_past_its_bound(python):
    script = """
    import numpy as np, sluice, threading
    from pathlib import Path
    sluice._compiler.MAX_LIBRARIES = 3
    def work():
        for width in [*range(1, 12), 1]:
            x = np.ones((4, width), np.float32)
            assert sluice.sum(sluice.rms_norm(x, width), 0).round(3).min() == 4
    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    maps = Path("/proc/self/maps").read_text().splitlines()
    print(sum("memfd:sluice" in line and "r-xp" in line for line in maps))
    """
    assert 1 <= int(python(script)) <= 3
