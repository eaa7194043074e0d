"""From a graph's text to loaded kernels.

The compiler is the `sluice` command, in a process of its own. So this one holds no LLVM to clash
with another package's, a fork inherits no lock, and a start from the cache loads only the kernels.
"""

import functools
import hashlib
import os
import threading
from collections.abc import Sequence
from pathlib import Path

from . import _cache, _native
from ._commands import TOOLS
from ._native import Error, Kernel

Kernels = dict[str, Kernel]

BAD_ID_POLICIES = ("error", "skip")

UNSEEN = "-"
"""The file name of a graph that a front end wrote. Errors at launch leave out its lines."""

_by_key: dict[str, Kernels] = {}
_by_image: dict[bytes, Kernels] = {}
_compiling: dict[str, threading.Lock] = {}
"""By key. Threads that need the same kernels wait for one compiler."""
# A child has none of the threads that may hold these.
os.register_at_fork(after_in_child=_compiling.clear)


@functools.cache
def _toolchain() -> bytes:
    """All that a library depends on beside its graph and flags."""
    try:
        with (TOOLS / "sluice").open("rb") as compiler:
            # The linker puts the build id near the start.
            build = compiler.read(4096)
    except OSError as error:
        raise Error(f"the package lacks its compiler: {error}") from None
    return build + repr((_native.identify_cpu(), os.confstr("CS_GNU_LIBC_VERSION"))).encode()


def _run_compiler(source: bytes, name: str, flags: Sequence[str]) -> bytes:
    # It takes as long to import as all the rest of a start from the cache.
    import subprocess

    # The graph and the library go through pipes, so a process that is killed leaves no file.
    command = [str(TOOLS / "sluice"), "compile", "--for-parent", *flags, "--", name]
    try:
        done = subprocess.run(command, input=source, capture_output=True)
    except (OSError, ValueError) as error:
        raise Error(f"cannot run the compiler: {error}") from None
    if done.returncode == 0:
        return done.stdout
    message = done.stderr.decode(errors="replace").partition("\n")[0].removeprefix("error: ")
    if done.returncode < 0:
        raise Error(f"the compiler was ended by signal {-done.returncode}. {message}".strip())
    raise Error(message)


def load_image(image: bytes, name: str) -> Kernels:
    """A library is never unloaded, so each is loaded only once."""
    digest = hashlib.sha256(image).digest()
    if digest not in _by_image:
        _by_image[digest] = {kernel.name: kernel for kernel in _native.load(image, name)}
    return _by_image[digest]


def compile_source(source: bytes, name: str, flags: Sequence[str]) -> Kernels:
    """`name` is that of the graph's file, without its folder."""
    if (arch := os.environ.get("SLUICE_ARCH")) and not any(
        flag.startswith(("--arch", "--target=cuda")) for flag in flags
    ):
        flags = [*flags, f"--arch={arch}"]
    key = hashlib.sha256(_toolchain() + repr((name, flags, source)).encode()).hexdigest()
    with _compiling.setdefault(key, threading.Lock()):
        if key not in _by_key:
            image = _cache.fetch(key)
            if image is None:
                image = _run_compiler(source, name, flags)
                _cache.store(key, image)
            _by_key[key] = load_image(image, name)
    return _by_key[key]
