"""Every Python block of the README and the manual runs, page by page."""

import re
from pathlib import Path

import matplotlib
import pytest

ROOT = Path(__file__).parent.parent
PAGES = {page.name: page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]}
BLOCKS = {
    name: re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)
    for name, page in PAGES.items()
}


@pytest.mark.parametrize("name", [name for name in PAGES if BLOCKS[name]])
def test_examples_run(name, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    for block in BLOCKS[name]:
        exec(compile(block, name, "exec"), namespace)
    assert len(namespace) > 2


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", PAGES[name].read_text("utf-8"))
    assert [target for target in targets if not (PAGES[name].parent / target).exists()] == []
