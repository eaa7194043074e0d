"""Compiled libraries on disk.

An entry is the digest of its key and contents, then the contents. It appears by a rename, so
processes need no lock. A fault of the cache only ever costs a compile.
"""

import contextlib
import hashlib
import os
import warnings
from collections.abc import Iterator
from pathlib import Path

from ._native import Error

_DEFAULT_MEGABYTES = 256
_DIGEST_BYTES = hashlib.sha256().digest_size


def _limit() -> int:
    setting = os.environ.get("SLUICE_CACHE_MB") or _DEFAULT_MEGABYTES
    try:
        return int(float(setting) * 2**20)
    except (ValueError, OverflowError):
        raise Error(f"$SLUICE_CACHE_MB must be a number, but is {setting!r}") from None


def _location() -> Path:
    root = os.environ.get("SLUICE_CACHE_DIR") or Path(
        os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sluice"
    )
    return Path(root, f"kernels-{os.geteuid()}")


@contextlib.contextmanager
def _open_folder() -> Iterator[int]:
    """Entries are code that this process runs, so nobody else may be able to write them."""
    location = _location()
    location.mkdir(mode=0o700, parents=True, exist_ok=True)
    folder = os.open(location, os.O_RDONLY | os.O_DIRECTORY)
    try:
        status = os.fstat(folder)
        if status.st_uid != os.geteuid() or status.st_mode & 0o022:
            raise PermissionError(f"other users can write to {location}")
        yield folder
    finally:
        os.close(folder)


def _digest(key: str, contents: bytes) -> bytes:
    return hashlib.sha256(key.encode() + contents).digest()


def fetch(key: str) -> bytes | None:
    if _limit() <= 0:
        return None
    # RuntimeError: the user has no home.
    with contextlib.suppress(OSError, RuntimeError), _open_folder() as folder:
        with os.fdopen(os.open(key, os.O_RDONLY, dir_fd=folder), "rb") as file:
            digest, contents = file.read(_DIGEST_BYTES), file.read()
        if digest == _digest(key, contents):
            # It marks the entry as used. A read-only cache still serves.
            with contextlib.suppress(OSError):
                os.utime(key, dir_fd=folder)
            return contents
    return None


def store(key: str, contents: bytes) -> None:
    if (limit := _limit()) <= 0:
        return
    try:
        with _open_folder() as folder:
            _write(folder, key, _digest(key, contents) + contents)
            _trim(folder, limit)
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        warnings.warn(f"Sluice cannot keep its kernels on disk: {reason}", stacklevel=1)


def _write(folder: int, name: str, entry: bytes) -> None:
    draft = f"{name}.{os.urandom(8).hex()}"
    flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
    descriptor = os.open(draft, flags, 0o600, dir_fd=folder)
    # Another process may trim the draft away.
    with contextlib.suppress(FileNotFoundError):
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(entry)
            os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            os.unlink(draft, dir_fd=folder)


def _trim(folder: int, limit: int) -> None:
    """Drops the entries that were used longest ago, and so the drafts of killed processes too."""
    entries = []
    for name in os.listdir(folder):
        with contextlib.suppress(FileNotFoundError):
            status = os.stat(name, dir_fd=folder)
            entries.append((status.st_mtime_ns, status.st_size, name))
    for _, size, name in sorted(entries, reverse=True):
        limit -= size
        if limit < 0:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=folder)
