"""`tenreg forecast`: the next periods of a table of time series."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from tenreg.cli._console import finish, flags_in_errors, noted, tell
from tenreg.cli._options import NO_TABLE_FLAGS, Json, PlainTableFlags, Report, names_in
from tenreg.cli._panel import MODEL_FLAGS, NO_PANEL_FLAGS, Count, ModelFlags

Share = Annotated[float, Parameter(validator=validators.Number(gt=0, lt=1))]


def forecast(
    table: Path,
    /,
    *,
    out: Path,
    steps: Count = 1,
    intervals: Path | None = None,
    level: Share = 0.9,
    given: Path | None = None,
    save: Path | None = None,
    report: Report = None,
    plot: str | None = None,
    json: Json = False,
    flags: ModelFlags = NO_PANEL_FLAGS,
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
    given
        A table of known or assumed values of some series, in the periods to forecast.
    save
        Also save the model here.
    plot
        The series that the report shows, as A,B. By default, those of --columns.
    """
    import numpy as np
    import pandas as pd

    from tenreg import io
    from tenreg.cli import _results
    from tenreg.models.var.calendar import following
    from tenreg.models.var.panel import joined
    from tenreg.models.var.reading import read_series

    outputs = {"forecasts": out, "intervals": intervals, "model": save, "report": report}
    inputs = [table, given] if given else [table]
    _results.check_outputs(outputs, inputs)
    for path in filter(None, (out, intervals)):
        io.check_format(path, tables_only=True)
    if is_saved := io.is_model_file(table):
        if stray := [*flags.used(), *reading.options()]:
            flag = stray[0].replace("_", "-")
            raise ValueError(f"--{flag} applies to a table, but {table} is a saved model")
        model, metadata = io.load_with_metadata(table)
        if not hasattr(model, "forecast"):
            raise ValueError(f"{table}: holds no time series model; use tenreg predict")
        notes, future = noted(table, metadata.get("notes", [])), metadata.get("future")
        panel = model.series_
    else:
        series, known, future, notes, model = flags.read(table, reading, steps)
        panel = read_series(series)
    count, labels = len(panel.names), joined(panel.names)
    io.check_memory([steps, count + 8, count], 24, work=f"--steps {steps} of {count} series")
    if future is not None and len(future) < steps:
        raise ValueError(
            f"--steps {steps} needs as many last rows that hold only the --exog columns, "
            f"but there are {len(future)}"
        )
    shown = [_named(label, panel, "--plot") for label in names_in(plot) or []]
    shown = shown or (list(panel.names) if flags.columns else [])
    scenario = given and _scenario(given, panel, steps, reading)
    if not is_saved:
        tell(f"Fitting SparseVAR to {len(series)} periods of {count} series.")
        with flags_in_errors(MODEL_FLAGS):
            model.fit(series, known)
    ahead = {"exog": None if future is None else future.head(steps), "given": scenario}
    dates = following(panel.dates, steps)
    is_dated = isinstance(dates, pd.DatetimeIndex | pd.PeriodIndex)
    dates = dates.rename(dates.name or ("date" if is_dated else "period"))
    centre = model.forecast(steps, **ahead)
    bounds = model.forecast_interval(steps, level, **ahead)._asdict() if intervals else {}
    forecasts = pd.DataFrame(np.asarray(centre).reshape(steps, -1), dates, labels)
    io.write_table(out, forecasts, inputs=inputs)
    if intervals:
        rows = pd.MultiIndex.from_product([dates, labels.rename("series")])
        parts = {name: np.ravel(part) for name, part in ({"forecast": centre} | bounds).items()}
        io.write_table(intervals, pd.DataFrame(parts, rows), inputs=inputs)
    shows = {"steps": steps, "future": future, "series": shown or None, "given": scenario}
    _results.write_model(model, outputs, inputs, notes=notes, **shows)
    result = {
        "lags": model.lags_,
        "dates": dates.astype(str),
        "forecast": forecasts.to_dict("list"),
    }
    finish(model.summary(), _results.described(model, notes) | result, outputs, json)


def _named(label: str, panel: Any, flag: str) -> Any:
    """Return the model's name for a label."""
    from tenreg import io
    from tenreg.models.var.panel import joined

    labels = list(map(str, joined(panel.names)))
    try:
        return panel.names[labels.index(io.find_name(label, labels, "series"))]
    except ValueError as error:
        raise ValueError(f"{flag} names {label!r}, but {error}") from None


def _scenario(path: Path, panel: Any, steps: int, reading: Any) -> dict[Any, Any]:
    """Read the given values, and check them before any fitting."""
    from tenreg import io
    from tenreg.models.var.reading import read_given

    spelling = {k: v for k, v in reading.options().items() if k in ("dayfirst", "decimal")}
    frame = io.read_series(path, **spelling).frame
    if frame.index.dtype.kind == "M" and hasattr(panel.dates, "to_timestamp"):
        frame = frame.to_period(panel.dates.freq)
    scenario = {_named(label, panel, str(path)): frame[label] for label in frame}
    read_given(scenario, panel, steps)
    return scenario
