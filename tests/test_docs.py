"""Every code block of the README and the manual runs, page by page, and every link leads on."""

import os
import re
import subprocess
import sys
import sysconfig
from collections import defaultdict
from importlib import import_module
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from markdown_it import MarkdownIt

import tenreg as tr

ROOT = Path(__file__).parent.parent
PAGES = {
    page.relative_to(ROOT).as_posix(): page.read_text("utf-8")
    for page in [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md"))]
}
KINDS = re.compile(r'(?P<kind>python|sh|text)|python title="(?P<file>\w+\.py)"')
COMMAND = re.compile(r"^\s*(\$|>>>|tenreg|python|pip|make|import|from)\s", re.M)
# The paper's study takes hours. Its commands are checked with no runs; test_experiments has some.
PROLOGUE = """tenreg() {
    if [ "$1" = reproduce ]; then set -- "$@" --runs 0; fi
    command tenreg "$@"
}
"""


def blocks_of(text):
    """Return the kind, file name and code of each block, refusing any that would not run."""
    blocks = []
    for token in MarkdownIt().parse(text):
        if token.type in ("fence", "code_block"):
            line, known = token.map[0] + 1, KINDS.fullmatch(token.info)
            if not known:
                raise ValueError(f"line {line}: fence the block as python, sh or text")
            if known["kind"] == "text" and COMMAND.search(token.content):
                raise ValueError(f"line {line}: a text block holds code")
            blocks.append((known["kind"] or "python", known["file"], token.content))
    return blocks


def run_shell(code):
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    subprocess.run(["bash", "-euc", PROLOGUE + code], env=os.environ | {"PATH": path}, check=True)


def simulate_eeg():
    """Stand in for the one public file that the manual uses and tenreg may not ship."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((61, 5, 4))
    np.savez("eeg.npz", X=X, Y=(X[:, 0].sum(axis=1) + rng.standard_normal(61) > 0).astype(int))


SLOW = [f"docs/{name}.md" for name in ("command-line", "studies", "paper-results", "inference")]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (name in SLOW)) for name in PAGES]
)
def test_examples_run(name, tmp_path, monkeypatch):
    blocks = blocks_of(PAGES[name])
    if name == "README.md":
        # The first block installs tenreg, so `.ci/installs readme` runs it, in a fresh copy.
        kind, _, code = blocks.pop(0)
        assert kind == "sh" and "pip install ." in code
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])
    simulate_eeg()
    namespace = {"__name__": "__main__"}
    for kind, file, code in blocks:
        if file:
            Path(file).write_text(code, "utf-8")
            import_module(Path(file).stem)
        elif kind == "python":
            exec(compile(code, name, "exec"), namespace)
        elif kind == "sh":
            run_shell(code)


@pytest.mark.parametrize(
    "text",
    [
        "```py\nx\n```",
        "```console\n$ x\n```",
        "```\nx\n```",
        "~~~bash\nx\n~~~",
        "```python skip\nx\n```",
        "- item\n\n  ```py\n  x\n  ```",
        "Indented:\n\n    x",
        "```text\ntenreg demo\n```",
    ],
)
def test_blocks_that_would_not_run_are_refused(text):
    with pytest.raises(ValueError, match="line"):
        blocks_of(text)


def test_a_failed_command_fails_its_block():
    with pytest.raises(subprocess.CalledProcessError):
        run_shell("tenreg no-such-command\ntrue")


@pytest.mark.parametrize("name", PAGES)
def test_links_lead_somewhere(name):
    targets = re.findall(r"\]\((?!https?:|#)([^)#\s]+)", PAGES[name])
    assert [target for target in targets if not ((ROOT / name).parent / target).exists()] == []


def test_named_source_files_exist():
    folders = ["benchmarks", "docs", "src", "tests"]
    sources = [path.as_posix() for folder in folders for path in (ROOT / folder).rglob("*.py")]
    named = set(re.findall(r"`([\w/]+\.py)`", "\n".join(PAGES.values())))
    assert {name for name in named if not any(s.endswith(f"/{name}") for s in sources)} == set()


@pytest.mark.slow
def test_benchmark_commands_have_their_scripts_and_flags():
    text = "\n".join([*PAGES.values(), (ROOT / "benchmarks/README.md").read_text("utf-8")])
    flags = defaultdict(set)
    for script, arguments in re.findall(r"python (benchmarks/\w+\.py)([^`#\n]*)", text):
        flags[script].update(re.findall(r"--[\w-]+", arguments))
    for script, used in flags.items():
        assert (ROOT / script).exists()
        if used:
            usage = subprocess.check_output([sys.executable, ROOT / script, "--help"], text=True)
            assert used - set(re.findall(r"--[\w-]+", usage)) == set(), script


def test_the_reference_has_every_public_name():
    # A module's entry brings all of its `__all__`.
    listed = set(re.findall(r"^::: tenreg\.(\S+)", "\n".join(PAGES.values()), re.M))
    penalties = set(import_module("tenreg.penalties").__all__) - set(tr.__all__)
    public = {*tr.__all__, "io", "experiments", *(f"penalties.{name}" for name in penalties)}
    assert public - listed == set()
