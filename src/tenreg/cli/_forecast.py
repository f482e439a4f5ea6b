"""`tenreg forecast`: the next periods of a table of time series."""

from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from tenreg.cli._console import finish, flags_in_errors, noted, tell
from tenreg.cli._options import (
    NO_TABLE_FLAGS,
    Json,
    MaxIter,
    PlainTableFlags,
    Report,
    Switch,
    Tol,
    given,
    names_in,
)

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]
Share = Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))]


def forecast(
    table: Path,
    /,
    *,
    out: Path,
    steps: Count = 1,
    intervals: Path | None = None,
    level: Share = 0.9,
    save: Path | None = None,
    report: Report = None,
    date: str | None = None,
    columns: str | None = None,
    exog: str | None = None,
    transform: Switch = None,
    lags: int | None = None,
    penalty: str | None = None,
    alpha: float | Literal["cv"] | None = None,
    tol: Tol = None,
    max_iter: MaxIter = None,
    json: Json = False,
    reading: PlainTableFlags = NO_TABLE_FLAGS,
) -> None:
    """Forecast a table of time series with a sparse vector autoregression.

    Parameters
    ----------
    table
        A table with a row for each date and a column for each series, or a saved model.
    out
        The table of forecasts to write.
    steps
        How many periods to forecast; 1 by default.
    intervals
        Also write a table of forecasts with lower and upper bounds here.
    level
        The probability that the bounds hold the value; 0.9 by default.
    save
        Also save the model here.
    date
        The column of dates.
    columns
        The series to forecast, as A,B. By default, all.
    exog
        Columns known in advance, as A,B. Their future goes in last rows whose series are empty.
    transform
        Apply the transformation row of a FRED download, which is the default.
    lags
        The number of lags. By default, it is tuned.
    penalty
        One of entries, lags, pairs, low_rank and hierarchical, or a penalty as for fit.
    alpha
        The penalty's strength: cv (the default) or a number.
    """
    from tenreg import io
    from tenreg.cli import _results

    outputs = {"forecasts": out, "intervals": intervals, "model": save, "report": report}
    _results.check_outputs(outputs, [table])
    for path in filter(None, (out, intervals)):
        io.check_format(path, tables_only=True)
    settings = given(lags=lags, penalty=penalty, alpha=alpha, tol=tol, max_iter=max_iter)
    options = given(date=date, transform=transform) | reading.options()
    if io.is_model_file(table):
        if stray := [*settings, *options, *given(columns=columns, exog=exog)]:
            flag = stray[0].replace("_", "-")
            raise ValueError(f"--{flag} applies to a table, but {table} is a saved model")
        model, metadata = io.load_with_metadata(table)
        if not hasattr(model, "forecast"):
            raise ValueError(f"{table}: holds no time series model; use tenreg predict")
        notes, future = noted(table, metadata.get("notes", [])), metadata.get("future")
        _check_size(model.n_features_in_, steps, 1)
    else:
        with flags_in_errors([*reading.names(), "date", "columns"]):
            series, known, future, notes = _read(table, names_in(columns), names_in(exog), options)
        _check_size(series.shape[1], steps, lags or 1)
        model = _fitted(series, known, settings)
    if future is not None and len(future) < steps:
        raise ValueError(
            f"--steps {steps} needs as many last rows that hold only the --exog columns, "
            f"but there are {len(future)}"
        )
    ahead = None if future is None else future.head(steps)
    forecasts, lower, upper = (
        _as_table(values, model)
        for values in (model.forecast(steps, ahead), *model.forecast_interval(steps, level, ahead))
    )
    io.write_table(out, forecasts, inputs=[table])
    if intervals:
        io.write_table(intervals, _stacked(forecasts, lower, upper), inputs=[table])
    _results.write_model(model, outputs, [table], notes=notes, future=future, steps=steps)
    result = {
        "lags": model.lags_,
        "dates": forecasts.index.astype(str),
        "forecast": forecasts.to_dict("list"),
    }
    finish(model.summary(), _results.described(model, notes) | result, outputs, json)


def _check_size(count: int, steps: int, lags: int) -> None:
    from tenreg import io

    io.check_memory([steps, count + 8, count], 24, work=f"--steps {steps} of {count} series")
    io.check_memory([max(lags, 1) * count] * 2, 24, work=f"--lags {lags} of {count} series")


def _read(
    path: Path, columns: list[str] | None, exog: list[str] | None, options: dict[str, Any]
) -> tuple[Any, Any, Any, list[str]]:
    """Return the series, the exogenous series' past and future, and the notes."""
    from tenreg import io

    wanted = columns and list(dict.fromkeys([*columns, *(exog or [])]))
    data = io.read_series(path, columns=wanted, latest=True, **options)
    units = ["Forecasts are of the transformed series."] if data.transforms else []
    notes = noted(path, [*data.notes, *units])
    if not exog:
        return data.frame, None, None, notes
    if absent := [name for name in exog if name not in data.frame]:
        raise ValueError(f"{path}: there is no column {absent[0]!r} for --exog")
    series, outside = data.frame.drop(columns=exog), data.frame[exog]
    past = series.loc[: series.last_valid_index()]
    return past, outside.iloc[: len(past)], outside.iloc[len(past) :], notes


def _fitted(series: Any, exog: Any, settings: dict[str, Any]) -> Any:
    from tenreg import SparseVAR
    from tenreg.cli._penalty_text import parse_penalty
    from tenreg.models.var.recipes import PRESETS

    if settings.get("penalty", "auto") not in ("auto", *PRESETS):
        try:
            penalty = parse_penalty(settings["penalty"])
        except ValueError as error:
            raise ValueError(f"{error}; or give a preset: {', '.join(PRESETS)}") from error
        if penalty is None:
            raise ValueError("--penalty ridge does not apply to forecasts")
        settings = settings | {"penalty": penalty}
    tell(f"Fitting SparseVAR to {len(series)} periods of {series.shape[1]} series.")
    with flags_in_errors(["lags", "alpha", "penalty", "tol", "max_iter"]):
        return SparseVAR(**settings).fit(series, exog)


def _as_table(values: Any, model: Any) -> Any:
    """Give forecasts a named index, even if the model was fitted to an array."""
    import pandas as pd

    frame = pd.DataFrame(values)
    if not model.series_.is_pandas:
        frame.index += len(model.series_.dates)
    is_dated = isinstance(frame.index, pd.DatetimeIndex | pd.PeriodIndex)
    return frame.rename_axis(frame.index.name or ("date" if is_dated else "period"))


def _stacked(forecasts: Any, lower: Any, upper: Any) -> Any:
    import pandas as pd

    rows = pd.MultiIndex.from_product([forecasts.index, forecasts.columns.rename("series")])
    parts = {"forecast": forecasts, "lower": lower, "upper": upper}
    return pd.DataFrame({name: part.to_numpy().ravel() for name, part in parts.items()}, rows)
