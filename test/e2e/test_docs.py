"""The graphs and the C and C++ in the manual compile, and its links hold."""

import re
import subprocess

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


PRELUDE = """#include "tril.h"
#ifdef __cplusplus
#include "sluice/compiler.h"
#include "sluice/ops.h"
#include "sluice/tables.h"
#endif
extern SluiceContext context;
extern const DLTensor *arguments[4];
extern DLTensor scale, mine;
extern int64_t shape[2];
extern int count;
extern void *data, *stream, *device_x, *device_y;
"""


@pytest.mark.parametrize(("language", "compiler"), [("c", "cc"), ("cpp", "c++")])
def test_code_in_the_manual_compiles(tmp_path, language, compiler):
    sluice("compile", ROOT / "examples/tril.mlir", "--target=cuda", "-o", tmp_path)
    manual = "".join(page.read_text() for page in PAGES)
    blocks = re.findall(rf"```{language}\n(.*?)```", manual, re.S)
    functions = (f"void example{k}(void) {{\n{block}}}\n" for k, block in enumerate(blocks))
    (source := tmp_path / f"examples.{language}").write_text(PRELUDE + "".join(functions))
    flags = [
        "-fsyntax-only",
        "-fno-builtin",
        f"-I{ROOT}/include",
        *["-std=c++20"] * (language == "cpp"),
    ]
    assert blocks and subprocess.run([compiler, *flags, source]).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in (re.sub(r"[^\w -]", "", x.lower()).replace(" ", "-") for x in titles)
