#!/usr/bin/env python3
"""Stands in for the `sluice` command in the kit's Python package, since LLVM is too large to carry.

While the kit is built, it runs the command and keeps each answer, also that for a GPU. Afterwards
it only gives those answers.
"""

import hashlib
import os
import subprocess
import sys
from pathlib import Path

ANSWERS = Path(__file__).resolve().parent / "answers"


def place_of(arguments: list[str], source: bytes) -> Path:
    return ANSWERS / hashlib.sha256(repr(arguments).encode() + source).hexdigest()


def main() -> None:
    arguments, source = sys.argv[1:], sys.stdin.buffer.read()
    if compiler := os.environ.get("SLUICE_KIT_COMPILER"):
        ANSWERS.mkdir(exist_ok=True)
        for_gpu = [each.replace("--target=cpu", "--target=cuda") for each in arguments]
        for own in (arguments, for_gpu):
            done = subprocess.run(
                [compiler, *own], input=source, stdout=subprocess.PIPE, check=True
            )
            place_of(own, source).write_bytes(done.stdout)
    if not place_of(arguments, source).exists():
        sys.exit("the kit lacks this kernel; build it with this machine's version of PyTorch")
    sys.stdout.buffer.write(place_of(arguments, source).read_bytes())


if __name__ == "__main__":
    main()
