"""The commands that the package installs."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn

TOOLS = Path(__file__).absolute().parent / "bin"


def _become(tool: str, *arguments: str) -> NoReturn:
    # Python ignores these, and the tool would inherit that.
    for ignored in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(TOOLS / tool, [tool, *arguments, *sys.argv[1:]])


def sluice() -> NoReturn:
    _become("sluice")


def sluice_opt() -> NoReturn:
    _become("sluice-opt")


def sluice_onnx() -> NoReturn:
    _become("sluice", "convert")
