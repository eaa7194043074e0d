"""From a graph to loaded kernels.

The compiler is the `sluice` command, in a process of its own. So this one holds no LLVM to clash
with another package's, a fork inherits no lock, and a start from the cache loads only the kernels.
"""

import functools
import hashlib
import json
import os
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from . import _cache, _native
from ._commands import TOOLS
from ._native import Error, Kernel

Kernels = dict[str, Kernel]

BAD_ID_POLICIES = ("error", "skip")

MAX_LIBRARIES = 1024
"""When a process has compiled this many, it unloads those that nothing else refers to."""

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


def run_command(arguments: Sequence[str], source: bytes, descriptors: Sequence[int] = ()) -> bytes:
    # It takes as long to import as all the rest of a start from the cache.
    import subprocess

    command = [str(TOOLS / "sluice"), *arguments]
    try:
        done = subprocess.run(command, input=source, capture_output=True, pass_fds=descriptors)
    except (OSError, ValueError) as error:
        raise Error(f"cannot run the compiler: {error}") from None
    if done.returncode == 0:
        return done.stdout
    message = done.stderr.decode(errors="replace").rstrip().removeprefix("error: ")
    if done.returncode < 0:
        raise Error(f"the compiler was ended by signal {-done.returncode}. {message}".strip())
    raise Error(message)


def _ask(key: str, arguments: Sequence[str], name: str, source: bytes) -> bytes:
    """The request and the answer go through pipes, so a process that is killed leaves no file."""
    if (answer := _cache.fetch(key)) is None:
        answer = run_command([*arguments, "--for-parent", "--", name], source)
        _cache.store(key, answer)
    return answer


def _key_of(*request: object) -> str:
    return hashlib.sha256(_toolchain() + repr(request).encode()).hexdigest()


def describe(source: bytes, name: str) -> Any:
    """What `tools/sluice/Parent.h` says of a list of op lists, or of an ONNX model."""
    return json.loads(_ask(f"about-{_key_of(name, source)}", ["check"], name, source))


class Verdict(NamedTuple):
    """What the compiler says of a graph."""

    error: str = ""
    slow_part: str = ""
    text: str = ""


def judge(op_lists: Sequence[str]) -> list[Verdict]:
    """One run of the compiler answers for them all."""
    distinct = list(dict.fromkeys(op_lists))
    answers = describe(f"[{','.join(distinct)}]".encode(), "regions")
    verdicts = {each: Verdict(**answer) for each, answer in zip(distinct, answers, strict=True)}
    return [verdicts[each] for each in op_lists]


def load_image(image: bytes, name: str, stays: bool = True) -> Kernels:
    """A library that stays cannot be unloaded, so it is loaded only once."""
    digest = hashlib.sha256(image).digest()
    kernels = _by_image.get(digest) or {each.name: each for each in _native.load(image, name)}
    if stays:
        _by_image[digest] = kernels
    return kernels


def compile_source(source: bytes, name: str, flags: Sequence[str]) -> Kernels:
    """`name` is that of the graph's file, without its folder."""
    if (arch := os.environ.get("SLUICE_ARCH")) and not any(
        flag.startswith(("--arch", "--target=cuda")) for flag in flags
    ):
        flags = [*flags, f"--arch={arch}"]
    key = _key_of(name, flags, source)
    if len(_compiling) >= MAX_LIBRARIES and key not in _by_key:
        _compiling.clear()
        _by_key.clear()
        _native.Dispatcher.forget_all()
    with _compiling.setdefault(key, threading.Lock()):
        if (kernels := _by_key.get(key)) is None:
            image = _ask(key, ["compile", *flags], name, source)
            kernels = _by_key[key] = load_image(image, name, "--target=cuda" in flags)
    return kernels
