"""Outputs that appear whole or not at all, and never in place of an input."""

import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from tenreg.io._checks import FilePath, naming


def check_output(path: FilePath, inputs: Iterable[FilePath] = ()) -> None:
    """Refuse an output that is an input under any name, or lies in an input folder.

    Call this before long work: it also refuses a path that cannot be written.
    """
    with naming(path) as file:
        target = file.resolve()
        places = [place for place in (target, *target.parents) if place.exists()]
        for source in (Path(source).expanduser() for source in inputs):
            if source.exists() and any(place.samefile(source) for place in places):
                raise ValueError(f"writing here would overwrite the input {source}")
        if target.exists() and not target.is_file():
            raise ValueError("is not a regular file, so it cannot be replaced")
        if not target.parent.is_dir():
            raise ValueError(f"the folder {file.parent} does not exist")
        if not all(os.access(place, os.W_OK) for place in (places[0], target.parent)):
            raise ValueError("there is no permission to write here")


@contextmanager
def atomic_write(path: FilePath, inputs: Iterable[FilePath] = ()) -> Iterator[Path]:
    """Yield a temporary path, and move it to `path` only if the block succeeds."""
    check_output(path, inputs)
    with naming(path) as file:
        target = file.resolve()
        # A folder beside the target keeps the rename on one file system, and lets the draft
        # have the real name, from which libraries take the format.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".tenreg-") as folder:
            draft = Path(folder, file.name.lower())
            yield draft
            with draft.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
