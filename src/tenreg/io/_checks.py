"""Refusals that all formats share: missing extras, too little memory, unclear choices."""

import importlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from os import PathLike
from pathlib import Path
from types import ModuleType

type FilePath = str | PathLike[str]

COMPRESSIONS = (".gz", ".zip")
_LISTED = 8


def suffix_of(path: Path) -> str:
    """Return the extension that names the format, looking through a compression suffix."""
    name = path.name.lower()
    inner = Path(Path(name).stem).suffix
    return inner if inner and name.endswith(COMPRESSIONS) else Path(name).suffix


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or name the extra that brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ValueError(f"this format needs {module}: pip install 'tenreg[{extra}]'") from error


def listing(items: Iterable[object]) -> str:
    """Join the first few items for a message."""
    texts = [str(item) for item in items]
    more = f" and {len(texts) - _LISTED} more" if len(texts) > _LISTED else ""
    return ", ".join(texts[:_LISTED]) + more


def find_name(wanted: str, names: Sequence[str], what: str) -> str:
    """Look a name up, ignoring letter case unless it tells two names apart."""
    if wanted in names:
        return wanted
    matches = [name for name in names if name.casefold() == wanted.strip().casefold()]
    if len(matches) != 1:
        raise ValueError(f"there is no {what} {wanted!r}; choose from {listing(names)}")
    return matches[0]


@contextmanager
def naming(path: FilePath) -> Iterator[Path]:
    """Yield the path, and start every refusal with it, on one line."""
    try:
        yield Path(path).expanduser()
    except (ValueError, OSError) as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise ValueError(f"{path}: {' '.join(cause.split())}") from error


@contextmanager
def parsing(kind: str) -> Iterator[None]:
    """Report a damaged file in one way, whichever exception its library picks."""
    try:
        yield
    except FileNotFoundError, PermissionError:
        raise
    except Exception as error:
        raise ValueError(f"cannot be read as {kind}: {error}") from error
