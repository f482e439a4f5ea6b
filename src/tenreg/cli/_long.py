"""`tenreg fit-long`: main effects and pair interactions from a long table."""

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
    Tol,
    given,
    names_in,
)


def fit_long(
    table: Path,
    /,
    *,
    out: Path,
    value: str | None = None,
    categories: str | None = None,
    weight: Annotated[str | None, Parameter(name=["--weights", "--weight"])] = None,
    alpha: float | Literal["cv"] = "cv",
    balanced: bool = False,
    cv: int = 5,
    tol: Tol = None,
    max_iter: MaxIter = None,
    seed: Seed = None,
    report: Report = None,
    json: Json = False,
    reading: PlainTableFlags = NO_TABLE_FLAGS,
) -> None:
    """Fit a value to the category columns of a long table, and save the model.

    Parameters
    ----------
    table
        A .csv, .tsv, .xlsx or .parquet file with a row for each observation.
    out
        The model file to write.
    value
        The column to predict. By default, the only column of numbers.
    categories
        The columns to predict from, as A,B,C. By default, all others.
    weight
        A column of row weights.
    alpha
        The penalty's strength: cv (the default) or a number.
    balanced
        Even out the penalty between pairs of columns with few and many levels.
    cv
        The number of folds; 5 by default.
    """
    from tenreg import PairwiseRegression, io
    from tenreg.cli import _results

    outputs = {"model": out, "report": report}
    _results.check_outputs(outputs, [table])
    with flags_in_errors([*reading.names(), "value", "categories", "weight"]):
        data: Any = io.read_long(
            table,
            value=value or True,
            categories=names_in(categories),
            weight=weight,
            **reading.options(),
        )
    known = data.values.notna()
    dropped = [] if known.all() else [f"Left out the {(~known).sum()} rows that have no value."]
    notes = noted(table, [*data.notes, *dropped])
    weights = None if data.weights is None else data.weights[known]
    pair_weights = "balanced" if balanced else None
    model = PairwiseRegression(alpha, pair_weights=pair_weights, cv=cv)
    model.set_params(**given(tol=tol, max_iter=max_iter, random_state=seed))
    tell(f"Fitting PairwiseRegression to {known.sum()} rows.")
    with flags_in_errors(ESTIMATOR_FLAGS):
        model.fit(data.categories[known], data.values[known], weights)
    _results.write_model(model, outputs, [table], notes=notes)
    finish(model.summary(), _results.described(model, notes), outputs, json)
