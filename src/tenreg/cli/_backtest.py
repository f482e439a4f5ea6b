"""`tenreg backtest`: how forecasts from past dates would have done."""

from pathlib import Path

from tenreg.cli._console import finish, flags_in_errors, tell
from tenreg.cli._options import NO_TABLE_FLAGS, Json, PlainTableFlags, given
from tenreg.cli._panel import MODEL_FLAGS, NO_PANEL_FLAGS, Count, ModelFlags


def backtest(
    table: Path,
    /,
    *,
    steps: Count = 1,
    origins: int | None = None,
    ar_lags: int | None = None,
    out: Path | None = None,
    json: Json = False,
    flags: ModelFlags = NO_PANEL_FLAGS,
    reading: PlainTableFlags = NO_TABLE_FLAGS,
) -> None:
    """Score what forecast would have done in the past, beside AR and simpler rules.

    Parameters
    ----------
    table
        A table of time series, as for forecast.
    steps
        How many periods to forecast from each origin; 1 by default.
    origins
        From how many of the last periods. By default a fifth of them, and at most 40.
    ar_lags
        The order of the AR. By default, each series gets its own.
    out
        Write every method's forecasts and the outcomes to this table.
    """
    from tenreg import io
    from tenreg.cli import _results
    from tenreg.models.var.panel import joined

    _results.check_outputs({"forecasts": out}, [table])
    if out:
        io.check_format(out, tables_only=True)
    series, known, _, notes, model = flags.read(table, reading, steps)
    tell(f"Backtesting SparseVAR on {len(series)} periods of {series.shape[1]} series.")
    with flags_in_errors([*MODEL_FLAGS, "origins", "steps", "ar_lags"]):
        result = model.backtest(
            series, known, steps=steps, **given(origins=origins, ar_lags=ar_lags)
        )
    if out:
        io.write_table(out, result.table(), inputs=[table])
    found = {
        "origins": result.origins.astype(str),
        "scores": result.scores.reset_index().to_dict("records"),
        "by_series": result.by_series(steps).set_axis(joined(result.names)).to_dict("index"),
        "notes": notes,
    }
    finish(result.summary(), found, {"forecasts": out}, json)
