"""How long graphs of very many ops take to compile."""

import tempfile
from pathlib import Path

from compiler_costs import time_compile
from race_report import format_table
from workloads import function, type_of

# Each gives a graph and the arguments to differentiate by.
Long = tuple[str, list[str]]


def pads(count: int, is_open: bool) -> Long:
    kinds = [type_of("??" if is_open else [4, 8 + 2 * k]) for k in range(count + 1)]
    body = "\n".join(
        f"%v{k + 1} = sluice.pad constant %v{k} low [0, 1] high [0, 1]"
        f" : {kinds[k]} -> {kinds[k + 1]}"
        for k in range(count)
    )
    return function({"v0": kinds[0]}, body, {f"v{count}": kinds[-1]}), []


def blocks(count: int, is_open: bool) -> Long:
    block, whole = (type_of("??" if is_open else [side, side]) for side in (8, 8 * count))
    arguments = {f"b{k}": block for k in range(count)}
    body = f"""%y = sluice.block_diag %{", %".join(arguments)}
        : ({", ".join(arguments.values())}) -> {whole}"""
    return function(arguments, body, {"y": whole}), list(arguments)


def chain(count: int, is_open: bool) -> Long:
    kind = type_of(["?", "?" if is_open else 64])
    steps = ("math.tanh %v{}", "arith.mulf %v{}, %v0", "arith.addf %v{}, %v0")
    body = "\n".join(f"%v{k + 1} = {steps[k % 3].format(k)} : {kind}" for k in range(count))
    return function({"v0": kind}, body, {f"v{count}": kind}), ["v0"]


def time_long(graph: Long) -> str:
    text, wanted = graph
    flags = ["--grad", ",".join(wanted), "--entry", "main_backward"] if wanted else []
    with tempfile.TemporaryDirectory() as name:
        (path := Path(name, "long.mlir")).write_text(text)
        return f"{time_compile(path, Path(name), flags=flags):.1f}"


def print_long_graphs() -> None:
    graphs = {
        "A chain of 300 pads": (pads, 300),
        "The gradient of `block_diag` of 1000 blocks": (blocks, 1000),
        "The gradient of a chain of 1000 `tanh`, products and sums": (chain, 1000),
    }
    lines = [
        [label, *(time_long(make(*size)) for size in ((n, False), (2 * n, False), (n, True)))]
        for label, (make, n) in graphs.items()
    ]
    print(format_table(["A compile, s", "Fixed widths", "Twice as long", "`?` widths"], lines))
