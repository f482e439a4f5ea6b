"""Delimited text files as numbered rows of cells."""

import csv
import gzip
import io
import zipfile
from pathlib import Path

from tenreg.io._cells import Row, clean
from tenreg.io._checks import parsing, suffix_of
from tenreg.numerics.memory import check_memory

DETECTED_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")
# A short cell costs far more as a Python string than as bytes in a file.
_MEMORY_PER_BYTE = 12
_SNIFFED_LINES = 40
# A character that text never holds.
_UNIT_SEPARATOR = "\x1f"


def text_rows(path: Path, separator: str | None, encoding: str | None) -> tuple[list[Row], str]:
    """Return the rows of a delimited file, and its separator."""
    import chardet

    content = _content(path)
    encoding = (
        encoding
        or chardet.detect(
            content,
            include_encodings=DETECTED_ENCODINGS,
            max_bytes=len(content) + 1,
            no_match_encoding="utf-8",
            empty_input_encoding="utf-8",
        )["encoding"]
    )
    try:
        text = content.decode(encoding or "utf-8")
    except (UnicodeError, LookupError) as error:
        raise ValueError(
            f"is not {encoding or 'UTF-8'} text; give encoding=, such as 'cp1250' or 'shift_jis'"
        ) from error
    lines = io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()
    if separator == "":
        raise ValueError("separator= must not be empty")
    delimiter = separator = separator or _separator(lines[:_SNIFFED_LINES], suffix_of(path))
    if len(separator) > 1:
        lines = [line.replace(separator, delimiter := _UNIT_SEPARATOR) for line in lines]
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        return [Row(reader.line_num, list(map(clean, cells))) for cells in reader], separator
    except csv.Error as error:
        raise ValueError(f"line {reader.line_num} has unbalanced quotes ({error})") from error


def _separator(lines: list[str], suffix: str) -> str:
    import clevercsv

    # Ratings are often published with two colons between their fields.
    rows = [line for line in lines if line.strip()]
    has_title = len(rows) > 1 and not set(rows[0]) & set(",;\t")
    if rows and all(line.count("::") > 1 for line in rows[has_title:]):
        return "::"
    choices = ",;\t|" + " " * (suffix in (".txt", ".dat"))
    with parsing("a table"):
        dialect = clevercsv.Sniffer().sniff("".join(lines), list(choices))
    if dialect is None:
        raise ValueError("the separator is unclear; give separator=")
    # A file of one column has no separator.
    return dialect.delimiter or _UNIT_SEPARATOR


def _content(path: Path) -> bytes:
    size = path.stat().st_size
    check_memory([size], _MEMORY_PER_BYTE)
    if path.suffix.lower() == ".zip":
        with parsing("a zip archive"), zipfile.ZipFile(path) as archive:
            members = [m for m in archive.infolist() if not m.filename.startswith("__MACOSX")]
            if len(members) != 1:
                raise ValueError(f"it holds {len(members)} files, not one table")
            check_memory([members[0].file_size], _MEMORY_PER_BYTE)
            return archive.read(members[0])
    content = path.read_bytes()
    if path.suffix.lower() == ".gz":
        # The last four bytes of a gzip file hold the unpacked size.
        with parsing("a gzip file"):
            check_memory([int.from_bytes(content[-4:], "little")], _MEMORY_PER_BYTE)
            return gzip.decompress(content)
    return content
