"""`tenreg fit-long` and `tenreg top`: main effects and pair interactions from a long table."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from tenreg.cli._console import finish, flags_in_errors, noted, tell
from tenreg.cli._options import (
    ESTIMATOR_FLAGS,
    NO_TABLE_FLAGS,
    Json,
    MaxIter,
    PlainTableFlags,
    Report,
    Seed,
    Switch,
    TableFlags,
    Tol,
    given,
    names_in,
)
from tenreg.cli._study import Study


@dataclass(frozen=True, kw_only=True)
class LongFlags:
    """The roles of a long table's columns.

    Parameters
    ----------
    value
        The column to predict. By default, the only column of numbers.
    categories
        The category columns to predict from, as A,B,C. By default all others are read, each as
        categories, numbers or times according to what it holds.
    numeric
        The columns that enter as numbers, as A,B. All others are then categories.
    symmetric
        Columns that share their levels and may be swapped, as A,B.
    shrink
        Shrink the effects and average fits; by default, unless alpha is a number.
    balanced
        Without shrinking, even out the penalty between pairs with few and many levels.
    """

    value: str | None = None
    categories: str | None = None
    numeric: str | None = None
    symmetric: str | None = None
    shrink: Switch = None
    balanced: bool = False

    def read(
        self,
        path: Path,
        reading: TableFlags,
        weight: str | None,
        groups: str | None,
        prefix: str = "",
        **settings: Any,
    ) -> Study:
        """Read the table, and set up the estimator. Flags of `reading` begin with the `prefix`."""
        from tenreg import PairwiseRegression, io

        chosen, numeric, symmetric = map(names_in, (self.categories, self.numeric, self.symmetric))
        columns = chosen and list(dict.fromkeys([*chosen, *(numeric or ())]))
        roles: dict[str, Any] = {
            "value": self.value or True,
            "categories": columns,
            "weight": weight,
            "groups": groups,
        }
        with flags_in_errors(roles), flags_in_errors(TableFlags.names(), {prefix: path}):
            data: Any = io.read_long(path, **roles, **reading.options())
        known = data.values.notna().to_numpy()
        dropped = [] if known.all() else [f"Left out the {(~known).sum()} rows that have no value."]
        numeric, symmetric = (
            None if names is None else [_column(name, data.categories) for name in names]
            for names in (numeric or (chosen and []), symmetric)
        )
        settings |= {"numeric": numeric, "symmetric": symmetric, "shrink": self.shrink}
        model = PairwiseRegression(
            pair_weights="balanced" if self.balanced else None, **given(**settings)
        )
        extras = {
            name: own[known]
            for name, own in given(sample_weight=data.weights, groups=data.groups).items()
        }
        notes = noted(path, [*data.notes, *dropped])
        X, y = data.categories[known], data.values[known]
        return Study(model, X, y, extras, covariates=None, metadata={"notes": notes})


type Roles = Annotated[LongFlags, Parameter(name="*", group="A long table")]
NO_ROLES = LongFlags()
LONG_FLAGS = (*ESTIMATOR_FLAGS, "numeric", "symmetric")


def fit_long(
    table: Path,
    /,
    *,
    out: Path,
    weight: Annotated[str | None, Parameter(name=["--weights", "--weight"])] = None,
    groups: str | None = None,
    alpha: float | Literal["cv"] = "cv",
    cv: int | None = None,
    tol: Tol = None,
    max_iter: MaxIter = None,
    seed: Seed = None,
    report: Report = None,
    json: Json = False,
    roles: Roles = NO_ROLES,
    reading: PlainTableFlags = NO_TABLE_FLAGS,
) -> None:
    """Fit a value to the other columns of a long table, and save the model.

    Parameters
    ----------
    table
        A .csv, .tsv, .xlsx, .parquet or .rds file with a row for each observation.
    out
        The model file to write.
    weight
        A column of row weights.
    groups
        A column that labels rows which must share a fold.
    alpha
        The penalty's strength: cv (the default) or a number.
    cv
        The number of folds. By default there are 5, of which a large table needs only some.
    """
    from tenreg.cli import _results

    outputs = {"model": out, "report": report}
    _results.check_outputs(outputs, [table])
    settings = {"alpha": alpha, "cv": cv, "tol": tol, "max_iter": max_iter, "random_state": seed}
    study = roles.read(table, reading, weight, groups, "", **settings)
    tell(f"Fitting PairwiseRegression to {len(study.y)} rows.")
    with flags_in_errors(LONG_FLAGS):
        model = study.estimator.fit(study.X, study.y, **study.extras)
    notes = study.metadata["notes"]
    _results.write_model(model, outputs, [table], notes=notes)
    finish(model.summary(), _results.described(model, notes), outputs, json)


def top(
    model_file: Annotated[Path, Parameter(name="MODEL")],
    column: str,
    /,
    *,
    given: tuple[str, ...] = (),
    k: Annotated[int, Parameter(name=["--k", "-k"])] = 10,
    exclude: str | None = None,
    smallest: bool = False,
    out: Path | None = None,
    json: Json = False,
) -> None:
    """List the levels of one column that have the largest predictions.

    Parameters
    ----------
    model_file
        A file from fit-long.
    column
        The column to rank, such as the items.
    given
        COLUMN=LABEL, such as user=17; repeat it for more. Other columns are at their average.
    k
        How many to list; 10 by default.
    exclude
        Labels to skip, as A,B.
    smallest
        List the smallest predictions instead.
    out
        Also write the list to this table.
    """
    from tenreg import io

    if out:
        io.check_output(out, [model_file])
        io.check_format(out, tables_only=True)
    if not hasattr(model := io.load(model_file), "top_k"):
        raise ValueError(f"{model_file}: holds a {type(model).__name__}, not a model from fit-long")
    if wrong := [text for text in given if "=" not in text]:
        raise ValueError(f"--given takes COLUMN=LABEL, not {wrong[0]!r}")
    pairs = (text.partition("=") for text in given)
    context = {_column(name, model.columns_): label.strip() for name, _, label in pairs}
    column = _column(column, model.columns_)
    with flags_in_errors(["k"]):
        scores = model.top_k(
            column, context, k, exclude=names_in(exclude) or (), largest=not smallest
        )
    table = scores.to_frame()
    if column in model.counts_:
        table["rows"] = model.counts_[column].round(1)
    table = table.reset_index(allow_duplicates=True)
    if out:
        io.write_table(out, table, inputs=[model_file])
    text = table.to_string(index=False, float_format="{:.4g}".format)
    finish(text, {"top": table.to_dict("records")}, {"top": out}, json)


def _column(wanted: str, columns: Any) -> Any:
    """Find a column by its name as typed."""
    from tenreg.io import find_name

    names = {str(name): name for name in columns}
    return names[find_name(wanted.strip(), list(names), "column")]
