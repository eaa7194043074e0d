"""The graphs in the manual compile."""

import re

import pytest

from harness import ROOT, sluice

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GRAPHS = {
    f"{page.stem}-{number}": text
    for page in PAGES
    for number, text in enumerate(re.findall(r"```mlir\n(.*?)```", page.read_text(), re.S))
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_in_the_manual_compile(name):
    assert (
        ".kernel0"
        in sluice("compile", "-", "--emit=llvm", "--verify-each", input=GRAPHS[name]).stdout
    )
