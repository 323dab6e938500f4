"""The Python blocks of each page run in order, in one namespace and an empty folder.

A block that cannot run has `<!-- not run -->` on the line before it; it must still be valid Python.
"""

import re
from pathlib import Path
from textwrap import dedent

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"(?P<skip><!-- not run -->\s*)?^ *```python\n(?P<code>.*?)^ *```", re.MULTILINE | re.DOTALL)
FENCED = re.compile(r"```.*?```", re.DOTALL)
LOCAL_LINK = re.compile(r"\]\((?!\w+:|#)([^)#\s]+)")


def run_blocks(text, name):
    namespace = {"__name__": "__main__"}
    for block in BLOCK.finditer(text):
        lines_before = text.count("\n", 0, block.start("code"))  # so that a traceback points into the page
        code = compile("\n" * lines_before + dedent(block["code"]), name, "exec")
        if not block["skip"]:
            exec(code, namespace)
    return namespace


def test_blocks_share_a_namespace_and_can_be_skipped():
    text = "```python\na = 1\n```\n<!-- not run -->\n```python\na = 5\n```\n```sh\nls\n```\n```python\na += 1\n```\n"
    assert run_blocks(text, "page")["a"] == 2


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    links = LOCAL_LINK.findall(FENCED.sub("", page.read_text(encoding="utf-8")))
    assert not [link for link in links if not (page.parent / link).exists()]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_code(page, tmp_path, monkeypatch):
    text = page.read_text(encoding="utf-8")
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    try:
        run_blocks(text, str(page))
    finally:
        plt.close("all")
