"""Puts the Markdown files from outside docs/ on the site, so that each is written once."""

import os
import re
from pathlib import Path

from mkdocs.structure.files import File

DOCS = Path(__file__).resolve().parent
SOURCES = {
    "index.md": DOCS.parent / "README.md",
    "changelog.md": DOCS.parent / "CHANGELOG.md",
    "benchmarks.md": DOCS.parent / "benchmarks" / "README.md",
}
PLACES = {source: DOCS / name for name, source in SOURCES.items()}


def on_files(files, config):
    for name, source in SOURCES.items():
        files.append(File.generated(config, name, content=source.read_text("utf-8")))
    return files


def on_page_markdown(markdown, page, **_):
    """Turn links between the repository's files into links between the site's pages."""
    place = DOCS / page.file.src_uri
    source = SOURCES.get(page.file.src_uri, place)

    def moved(link):
        target = (source.parent / link[1]).resolve()
        return "](" + Path(os.path.relpath(PLACES.get(target, target), place.parent)).as_posix()

    return re.sub(r"\]\(([\w./-]+\.(?:md|png))", moved, markdown)
