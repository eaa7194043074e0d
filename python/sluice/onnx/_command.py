"""`sluice-onnx`."""

import argparse
import re
import sys

from .._native import Error
from ._convert import convert


def _names(text: str) -> list[str]:
    return text.split(",")


def _shape(text: str) -> tuple[str, list[int | None]]:
    name, _, extents = text.rpartition("=")
    if not name or not re.fullmatch(r"((\d+|\?)(x(\d+|\?))*)?", extents):
        raise argparse.ArgumentTypeError(f"expects NAME=DIMS, as in ids=?x128, but got '{text}'")
    return name, [None if each == "?" else int(each) for each in extents.split("x") if each]


def main() -> int:
    parser = argparse.ArgumentParser(
        "sluice-onnx",
        description="Writes an ONNX model as a graph, and its weights as .safetensors.",
    )
    parser.add_argument("model")
    parser.add_argument("-o", dest="folder", required=True, help="the folder to write to")
    for flag, words in (("--inputs", "start from"), ("--outputs", "end at")):
        parser.add_argument(
            flag,
            type=_names,
            action="extend",
            default=[],
            metavar="NAMES",
            help=f"tensors to {words}",
        )
    parser.add_argument(
        "--shape", type=_shape, action="append", default=[], metavar="NAME=DIMS", help="of an input"
    )
    parser.add_argument("--name", help="of the files and the entry; by default the model's")
    given = parser.parse_args()
    try:
        paths = convert(
            given.model,
            given.folder,
            inputs=given.inputs,
            outputs=given.outputs,
            shapes=dict(given.shape),
            name=given.name,
        )
    except Error as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    print(*paths, sep="\n")
    return 0
