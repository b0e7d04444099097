"""Runs every Python block of the README and the manual, a page's blocks in order."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
TEXTS = {
    page.name: page.read_text("utf-8") for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]
}


@pytest.mark.parametrize("page", sorted(name for name, text in TEXTS.items() if BLOCK.search(text)))
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    names = {"__name__": "__main__"}
    for block in BLOCK.finditer(TEXTS[page]):
        # The blank lines make a traceback point at the page's own line.
        above = "\n" * TEXTS[page].count("\n", 0, block.start(1))
        exec(compile(above + block[1], page, "exec"), names)
    plt.close("all")
