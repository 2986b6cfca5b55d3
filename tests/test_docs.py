"""The manual's examples run, its links resolve and its references are current."""

import os
import re
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])


def extract_examples(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if extract_examples(page)], ids=lambda page: page.name
)
def test_the_examples_run(page, server):
    Path("examples.ipy").write_text("\n".join(extract_examples(page)), encoding="utf-8")
    env = {**os.environ, **server.env, "IPYTHONDIR": str(Path("ipython").resolve())}
    process = subprocess.run(
        [sys.executable, "-m", "IPython", "examples.ipy"], env=env, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stdout[-3000:] + process.stderr[-3000:]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_resolve(page):
    text = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.S)
    links = re.findall(r"\]\((?!https?:)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_the_references_are_up_to_date():
    for name, page in runpy.run_path(str(ROOT / "docs/generate.py"))["render_pages"]().items():
        assert (ROOT / "docs" / name).read_text(encoding="utf-8") == page, "run docs/generate.py"
