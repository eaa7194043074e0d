"""Threads, the GIL and `fork`."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import sluice

PRELUDE = """
import os, numpy as np, sluice
x = np.random.default_rng(0).random((512, 1024), np.float32)
def threads(): return len(os.listdir("/proc/self/task"))
"""


def test_all_kernels_share_one_pool_of_the_chosen_size(python):
    script = """
before = threads()
sluice.set_num_threads(1)
alone = sluice.layer_norm(x, 1024)
print(threads() - before)
sluice.set_num_threads(3)
assert (sluice.layer_norm(x, 1024) == alone).all()
sluice.tril(x)
print(threads() - before, sluice.get_num_threads())
sluice.set_num_threads(0)
print(sluice.get_num_threads())
"""
    assert python(PRELUDE + script, SLUICE_NUM_THREADS="5").split() == ["0", "2", "3", "5"]


def test_kernels_run_on_pytorchs_threads(python):
    pytest.importorskip("torch")
    script = """
import torch
torch.set_num_threads(3)
expected = torch.tensor(x).tril()
before = threads()
assert sluice.tril(torch.tensor(x)).equal(expected) and (sluice.tril(x) == expected.numpy()).all()
print(threads() - before, sluice.get_num_threads())
torch.set_num_threads(256)
print(sluice.get_num_threads())
"""
    started, count, quota = map(int, python(PRELUDE + script).split())
    assert (started, count) == (0, min(3, quota))


def test_a_forked_child_calls_and_compiles(python):
    pytest.importorskip("torch")
    script = """
import torch, warnings
warnings.simplefilter("ignore")
torch.set_num_threads(2)
expected = sluice.layer_norm(x, 1024)
if (child := os.fork()) == 0:
    os._exit(int((sluice.layer_norm(x, 1024) != expected).any() or sluice.triu(x)[1, 0]))
print(os.waitpid(child, 0)[1])

class Rows(torch.utils.data.Dataset):
    def __len__(self): return 4
    def __getitem__(self, n):
        return sluice.pad(torch.tensor(x), (n + 1, 0))[0, n + 1], sluice.get_num_threads()
loader = torch.utils.data.DataLoader(Rows(), num_workers=2, multiprocessing_context="fork")
for first, count in loader:
    assert first == x[0, 0] and count == 1
"""
    assert python(PRELUDE + script) == "0"


def test_python_may_exit_while_a_daemon_thread_calls(python):
    script = """
import threading, time
def work():
    while True: sluice.tril(x)
sluice.tril(x)
for _ in range(3): threading.Thread(target=work, daemon=True).start()
time.sleep(0.05)
"""
    assert python(PRELUDE + script) == ""


def test_many_threads_call_and_compile_at_once():
    x = np.random.default_rng(0).random((300, 70))

    def work(number):
        width = 67 + number % 3
        rows = x[number:, :width]
        found = sluice.rms_norm(rows, width)
        return np.allclose(found, rows / np.sqrt((rows**2).mean(1, keepdims=True)))

    with ThreadPoolExecutor(6) as pool:
        assert all(pool.map(work, range(200)))


def test_a_long_call_releases_the_gil():
    x, out = np.ones((1000, 1000)), np.empty((1000, 1000))
    sluice.tril(x, out=out)
    go, ran = threading.Event(), []
    other = threading.Thread(target=lambda: ran.append(go.wait()))
    interval = sys.getswitchinterval()
    # Now the other thread runs only if this one lets go.
    sys.setswitchinterval(1000)
    try:
        other.start()
        go.set()
        for _ in range(2000):
            if not ran:
                sluice.tril(x, out=out)
        assert ran
    finally:
        sys.setswitchinterval(interval)
        other.join()
