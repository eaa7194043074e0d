"""The Python examples in the manual run."""

import importlib.util
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))
    if "```python" in page.read_text()
]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)\n```", page.read_text(), re.S)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page(python, monkeypatch, page):
    script = "\n".join(blocks(page, "python"))
    for peer in re.findall(r"^import (onnx|paddle|torch)\b", script, re.M):
        if not importlib.util.find_spec(peer):
            pytest.skip(f"{peer} is missing")
    monkeypatch.chdir(ROOT)
    # Only an installed package has the entry point that gives the backend its name.
    output = python(script.replace('backend="sluice"', "backend=sluice.torch.backend"))
    assert all(shown in output for shown in blocks(page, "text"))
