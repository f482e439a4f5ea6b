"""What `forecast` and `backtest` share: their flags, and reading a table of series."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter, validators

from tenreg.cli._console import flags_in_errors, noted
from tenreg.cli._options import MaxIter, Switch, TableFlags, Tol, given, names_in

Count = Annotated[int, Parameter(validator=validators.Number(gte=1))]

MODEL_FLAGS = ("lags", "alpha", "penalty", "tol", "max_iter", "seasonal", "exclude", "horizon")
# What each of FRED's codes asks for. A second difference is left to the lags.
_KINDS = {1: "none", 2: "difference", 3: "difference", 4: "log"}


@dataclass(frozen=True, kw_only=True)
class PanelFlags:
    """Which series to model, and how.

    Parameters
    ----------
    date
        The column of dates.
    columns
        The series to forecast, as A,B. By default, all.
    exog
        Columns known in advance, as A,B. Their future goes in last rows whose series are empty.
    transform
        Apply the transformation row of a FRED download, which is the default.
    levels
        Give results in a FRED download's own units, not in the transformed ones.
    adjust
        What to take out of every series. By default, this is chosen for each.
    seasonal
        The rows in a seasonal cycle, as 7 or 24,168; or none. By default, the dates tell.
    volatility
        Weight periods by their volatility. By default, if it changes.
    exclude
        Dates that nothing is estimated from, as 2009,2020-03..2021-06.
    horizon
        Tune for forecasts up to so many steps ahead. By default, --steps.
    lags
        The number of lags. By default, it is tuned.
    penalty
        One of entries, lags, pairs, low_rank and hierarchical, or a penalty as for fit.
    alpha
        The penalty's strength: cv (the default) or a number.
    """

    date: str | None = None
    columns: str | None = None
    exog: str | None = None
    transform: Switch = None
    levels: bool | None = None
    adjust: (
        Literal["auto", "none", "log", "difference", "log-difference", "trend", "log-trend"] | None
    ) = None
    seasonal: str | None = None
    volatility: Switch = None
    exclude: str | None = None
    horizon: int | None = None
    lags: int | None = None
    penalty: str | None = None
    alpha: float | Literal["cv"] | None = None
    tol: Tol = None
    max_iter: MaxIter = None

    def used(self) -> dict[str, Any]:
        """Return the flags that were given."""
        return given(**asdict(self))

    def read(
        self, path: Path, reading: TableFlags, steps: int
    ) -> tuple[Any, Any, Any, list[str], Any]:
        """Return the series, exog's past and future, the notes, and a model for so many steps."""
        from tenreg import SparseVAR, io
        from tenreg.models.var.search import affordable_horizon

        if self.levels and self.transform:
            raise ValueError("--levels undoes what --transform does; give one of them")
        columns, exog = names_in(self.columns), names_in(self.exog) or []
        options = given(date=self.date, transform=False if self.levels else self.transform)
        with flags_in_errors([*reading.names(), "date", "columns"]):
            wanted = columns and list(dict.fromkeys([*columns, *exog]))
            data = io.read_series(path, columns=wanted, latest=True, **options, **reading.options())
        units = "Forecasts are of the transformed series; --levels gives the file's own units."
        notes = noted(path, [*data.notes, *([units] if data.transforms else [])])
        if absent := [name for name in exog if name not in data.frame]:
            raise ValueError(f"{path}: there is no column {absent[0]!r} for --exog")
        series, known, future = data.arranged(without=exog), None, None
        if exog:
            series, outside = series.loc[: series.last_valid_index()], data.frame[exog]
            known, future = outside.iloc[: len(series)], outside.iloc[len(series) :]
        settings = self._settings(series)
        settings.setdefault("horizon", affordable_horizon(steps, len(series)))
        if self.levels and data.codes and not self.adjust:
            settings["transform"] = {name: _kind(data.codes[name], series[name]) for name in series}
        return series, known, future, notes, SparseVAR(**settings)

    def _settings(self, series: Any) -> dict[str, Any]:
        used = self.used()
        settings = {name: used[name] for name in (*MODEL_FLAGS, "volatility") if name in used}
        return settings | given(
            transform=None if self.adjust is None else self.adjust == "auto" or self.adjust,
            penalty=self.penalty and _penalty(self.penalty),
            seasonal=self.seasonal and _periods(self.seasonal),
            exclude=self.exclude and _spans(self.exclude, series.index.dtype.kind in "iu"),
        )


NO_PANEL_FLAGS = PanelFlags()
type ModelFlags = Annotated[PanelFlags, Parameter(name="*")]


def _kind(code: int, series: Any) -> str:
    kind = _KINDS.get(code, "log-difference")
    return "auto" if kind.startswith("log") and (series <= 0).any() else kind


def _penalty(text: str) -> Any:
    from tenreg.cli._penalty_text import parse_penalty
    from tenreg.models.var.recipes import NAMES

    if text in ("auto", *NAMES):
        return text
    try:
        penalty = parse_penalty(text)
    except ValueError as error:
        raise ValueError(f"{error}; or give a preset: {', '.join(NAMES)}") from error
    if penalty is None:
        raise ValueError("--penalty ridge does not apply to forecasts")
    return penalty


def _periods(text: str) -> Any:
    if text.lower() in ("auto", "none"):
        return text.lower() == "auto"
    try:
        return [float(rows) for rows in text.split(",")]
    except ValueError:
        raise ValueError(f"--seasonal takes auto, none, or rows as 24,168; got {text!r}") from None


def _spans(text: str, are_numbers: bool) -> list[tuple[Any, Any]]:
    def date(end: str) -> Any:
        return int(end) if are_numbers and end.isdecimal() else end or None

    spans = ([end.strip() for end in span.split("..")] for span in text.split(","))
    return [(date(ends[0]), date(ends[-1])) for ends in spans if ends != [""]]
