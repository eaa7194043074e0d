"""The package's modules import each other in one direction only."""

import ast
import graphlib
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "python/sluice"


def imported_by(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom) and node.level:
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in [base] if node.module else [base / each.name for each in node.names]:
                yield target / "__init__.py" if target.is_dir() else target.with_suffix(".py")


def test_there_is_no_circle():
    imports = {path: set(imported_by(path)) for path in PACKAGE.rglob("*.py")}
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index(PACKAGE / "_graph.py") < order.index(PACKAGE / "_functions.py")
