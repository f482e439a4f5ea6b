"""What commands print: results on standard output, all else on standard error."""

import json
import math
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _write(text: str, stream: Any) -> None:
    """Print text whose labels can neither steer the terminal nor fail to encode."""
    encoding = stream.encoding or "utf-8"
    print(_CONTROLS.sub("?", text).encode(encoding, "replace").decode(encoding), file=stream)


def tell(message: str) -> None:
    """Print one line on standard error."""
    _write(" ".join(message.split()), sys.stderr)


def noted(path: Path, notes: Iterable[str]) -> list[str]:
    """Print what was assumed about a file, and return the lines."""
    lines = [f"{path.name}: {note}" for note in notes]
    for line in lines:
        tell(line)
    return lines


def finish(
    text: str, result: dict[str, Any], written: Mapping[str, Path | None], as_json: bool
) -> None:
    """Print a command's result, and say which files it wrote."""
    files = {role: str(path) for role, path in written.items() if path is not None}
    if as_json:
        print(json.dumps(_plain(result | {"files": files}), indent=2, allow_nan=False))
    elif text:
        _write(text, sys.stdout)
    sys.stdout.flush()
    if files:
        tell(f"Wrote {', '.join(files.values())}.")


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {str(key): _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value if isinstance(value, bool | int | float | str | None) else str(value)


def as_flags(message: str, names: Iterable[str], prefixes: Iterable[str] = ("",)) -> str:
    """Respell the library's `name=value` as the flag that sets it."""

    def respelled(match: re.Match[str]) -> str:
        if match["quoted"]:
            return match[0]
        name = match["name"].replace("_", "-")
        if name == "mask":  # There is one mask, so its flag has no prefix.
            return "--mask"
        flag = " or ".join(f"--{prefix}{name}" for prefix in prefixes)
        if match["switch"]:
            opposite = " or ".join(f"--{prefix}no-{name}" for prefix in prefixes)
            return flag if match["switch"] == "True" else f"{flag} or {opposite}"
        return f"{flag} " if re.match(r"[\w'\"-]", message[match.end() :]) else flag

    # Quoted text is the user's own, and stays as it is.
    pattern = (
        rf"(?P<quoted>(?<!\w)'[^']*')|(?<![\w/.-])(?P<name>{'|'.join(names)})"
        r"(=(?P<switch>True( or False)?)?|(?= must ))"
    )
    return re.sub(pattern, respelled, message)


@contextmanager
def flags_in_errors(
    names: Iterable[str], files: Mapping[str, Path] | None = None
) -> Iterator[None]:
    """Name flags in the refusals of a block. `files` maps each prefix of flags to its file."""
    try:
        yield
    except ValueError as error:
        message = str(error)
        prefixes = [p for p, path in (files or {}).items() if message.startswith(f"{path}:")]
        raise ValueError(as_flags(message, names, prefixes or [""])) from error
