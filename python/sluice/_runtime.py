"""Threads and streams."""

import os
import sys

from . import _native
from ._native import Error
from ._types import whole

_MAX_THREADS = 256
_follows_torch = False


def set_num_threads(count: int) -> None:
    """Sets the threads of every later call. 0 goes back to the default: `$SLUICE_NUM_THREADS`,
    else PyTorch's count if it is imported, else all cores; both within the CPU quota."""
    if not 0 <= whole("count", count) <= _MAX_THREADS:
        raise Error(f"the thread count must be in [0, {_MAX_THREADS}], but is {count}")
    _native.set_thread_count(int(count))


def get_num_threads() -> int:
    """The most threads that a call uses."""
    follow_torch()
    return _native.thread_count()


def synchronize() -> None:
    """Waits for every call on a GPU, and raises `Error` if one has met a bad id or offset."""
    _native.synchronize()


def take_bad_id_count() -> int:
    """How many ids calls with `bad_ids="skip"` have skipped since this was last asked. It waits for
    calls on a GPU."""
    return _native.take_bad_ids()


def follow_torch() -> None:
    """Once PyTorch is imported, kernels run on its threads."""
    global _follows_torch
    torch = sys.modules.get("torch")
    if _follows_torch or torch is None or not hasattr(torch, "get_num_threads"):
        return
    _follows_torch = True
    count = None if os.environ.get("SLUICE_NUM_THREADS") else torch.get_num_threads
    _native.share_threads(torch._C.__file__, count)


# A DataLoader's worker lowers PyTorch's count, and may then see nothing but NumPy arrays.
os.register_at_fork(before=follow_torch)
