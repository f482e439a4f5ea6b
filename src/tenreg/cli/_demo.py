"""`tenreg demo`: a day's weather predicts its flight delays."""

from pathlib import Path

from tenreg.cli._console import finish, tell
from tenreg.cli._evaluate import scored
from tenreg.cli._options import Json

_TITLE = "Weather and flight delays in New York, 2013"
_NOTE = (
    "Each day's hourly weather predicts its mean log(1 + minutes late), by airport and hour of "
    "departure."
)


def demo(*, out: Path = Path("tenreg-demo.html"), json: Json = False) -> None:
    """Fit New York's flight delays to its weather, and write a report.

    Parameters
    ----------
    out
        The report to write; tenreg-demo.html by default.
    """
    from tenreg import TensorRegressionCV, datasets, evaluate, io, plot
    from tenreg.cli._results import described
    from tenreg.cli._samples import as_frame

    io.check_output(out)
    data = datasets.load_weather_delay()
    X = as_frame(data.X, {"hour": data.hours, "variable": data.variables})
    y = as_frame(data.y, {"airport": data.airports, "departure": data.departure_hours})
    tell("Fitting weather (24 hours x 7 variables) to delays (3 airports x 15 departure hours).")
    model = TensorRegressionCV().fit(X, y)
    tell("Repeating that on five parts of the year, to score it on the days left out.")
    nested = evaluate(model, X, y)
    plot.report(model, out, title=_TITLE, notes=[_NOTE], evaluation=nested)
    text = "\n\n".join([_TITLE, model.summary(), nested.summary()])
    errors = (nested.scores["rmse"] ** 2).rename({"model": "tenreg", "empty model": "the mean"})
    result = described(model, [_NOTE]) | scored(nested) | {"errors": errors.to_dict()}
    finish(text, result, {"report": out}, json)
