"""The environment in which the peers do their best."""

import os
import sys
from pathlib import Path


def restart_with_peer_settings() -> None:
    """These are read when the process starts."""
    settings = {
        # Or the peers pay page faults on every output.
        "MALLOC_MMAP_THRESHOLD_": "4000000000",
        "MALLOC_TRIM_THRESHOLD_": "4000000000",
        # Huge pages for every large tensor, on both sides.
        "THP_MEM_ALLOC_ENABLE": "1",
        "KMP_BLOCKTIME": "5",
    }
    # Without it, torch.compile from conda-forge falls back to scalar code and does not say so.
    sleef = Path(sys.base_prefix) / "lib" / "libsleef.so"
    if sleef.exists():
        settings["LD_PRELOAD"] = str(sleef)
    if any(os.environ.get(name) != value for name, value in settings.items()):
        kept = {name: value for name, value in os.environ.items() if "OPENBLAS" not in name}
        os.execve(sys.executable, [sys.executable, *sys.argv], kept | settings)
