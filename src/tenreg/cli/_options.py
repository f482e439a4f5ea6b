"""Flags that several commands share."""

from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

type Json = Annotated[bool, Parameter(help="Print the result as JSON.")]
type Report = Annotated[Path | None, Parameter(help="Also write an HTML report here.")]
type Scheduler = Annotated[
    str | None, Parameter(help="The address of a Dask scheduler whose workers share the work.")
]
type Tol = Annotated[
    float | None, Parameter(help="The relative duality gap to reach; 1e-4 by default.")
]
type MaxIter = Annotated[int | None, Parameter(help="The most iterations for one alpha.")]
type Seed = Annotated[
    int | None,
    Parameter(help="Seeds the folds; 0 by default.", validator=validators.Number(gte=0)),
]
type Switch = Annotated[bool | None, Parameter(negative=None, negative_bool="no-")]

# The settings that every estimator has, and that its refusals name as flags.
ESTIMATOR_FLAGS = ("alpha", "cv", "tol", "max_iter")


def given(**flags: Any) -> dict[str, Any]:
    """Return the flags that were given, so that the library's defaults stand for the others."""
    return {name: value for name, value in flags.items() if value is not None}


def names_in(text: str | None) -> list[str] | None:
    """Split a flag's comma-separated names."""
    return None if text is None else [name.strip() for name in text.split(",")]


@dataclass(frozen=True, kw_only=True)
class TableFlags:
    """How a table is spelled.

    Parameters
    ----------
    sheet
        The sheet of a workbook.
    variable
        The array or data frame to read from a file that holds several.
    header
        The line of the column names, or 0 for none.
    separator
        The characters between fields, or "tab".
    decimal
        The decimal mark.
    encoding
        The text encoding, if not UTF-8, UTF-16 or Windows-1252.
    dayfirst
        Whether 01/02/2024 is in February.
    """

    sheet: str | None = None
    variable: str | None = None
    header: int | None = None
    separator: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str | None = None
    dayfirst: Switch = None

    def options(self) -> Any:
        """Return the flags that were given, as the readers' keyword arguments."""
        found = given(**asdict(self))
        if self.separator in ("tab", r"\t"):
            found["separator"] = "\t"
        return found | {key: names_in(found[key]) for key in ("columns", "axes") if key in found}

    @classmethod
    def names(cls) -> list[str]:
        return [field.name for field in fields(cls)]


@dataclass(frozen=True, kw_only=True)
class CompanionFlags(TableFlags):
    """How to read a file with a row for each sample.

    Parameters
    ----------
    id
        The column or variable of sample ids, or "none".
    """

    id: str | None = None


@dataclass(frozen=True, kw_only=True)
class ArrayFlags(CompanionFlags):
    """What to take from a file of samples.

    Parameters
    ----------
    sample_axis
        The axis of samples: first, last, a name, or a position from 0.
    columns
        The columns of a wide table, as A,B.
    axes
        The columns of a long table that become axes, as A,B.
    value
        The column of values in a long table.
    """

    sample_axis: int | str | None = None
    columns: str | None = None
    axes: str | None = None
    value: str | None = None


# The flags' defaults: immutable, so one of each serves every command.
NO_TABLE_FLAGS, NO_COMPANION_FLAGS, NO_ARRAY_FLAGS = TableFlags(), CompanionFlags(), ArrayFlags()

type PlainTableFlags = Annotated[TableFlags, Parameter(name="*", group="Reading the table")]
type SideFlags = Annotated[
    CompanionFlags, Parameter(name="side", group="Reading confounders, groups, weights and offsets")
]
