"""`tenreg demo`: a day's weather predicts its flight delays."""

from pathlib import Path
from typing import Any

from tenreg.cli._console import finish, tell
from tenreg.cli._options import Json

_TITLE = "Weather and flight delays in New York, 2013"
# About one standard error of the difference between two methods on these folds.
_TIE = 0.01


def demo(*, out: Path = Path("tenreg-demo.html"), json: Json = False) -> None:
    """Fit New York's flight delays to its weather, and write a report.

    Parameters
    ----------
    out
        The report to write; tenreg-demo.html by default.
    """
    from tenreg import io, plot
    from tenreg.cli._results import described

    io.check_output(out)
    tell("Fitting weather (24 hours x 7 variables) to delays (3 airports x 15 departure hours).")
    model, errors = _fit()
    heading = "Held-out mean squared error (five stretches of the year, each method at its best)"
    verdict = _verdict(errors["tenreg"] / errors["ridge"] - 1)
    rows = [f"  {name:<10}{error:.4f}" for name, error in errors.items()]
    notes = [
        "Each day's hourly weather predicts its mean log(1 + minutes late), by airport and hour "
        "of departure. Each weather variable is scaled to a standard deviation of one.",
        f"{heading}: {', '.join(f'{name} {error:.4f}' for name, error in errors.items())}.",
        verdict,
    ]
    plot.report(model, out, title=_TITLE, notes=notes)
    text = "\n".join([_TITLE, "", model.summary(), "", f"{heading}:", *rows, verdict])
    finish(text, described(model, notes) | {"errors": errors}, {"report": out}, json)


def _verdict(excess: float) -> str:
    if abs(excess) < _TIE:
        return "That is a tie with ridge; what the penalty adds here is a simpler model."
    return f"That is {abs(excess):.0%} {'above' if excess > 0 else 'below'} ridge's error."


def _fit() -> tuple[Any, dict[str, float]]:
    """Return the model, and each method's error on the same folds."""
    from sklearn.model_selection import KFold

    from tenreg import Group, Nuclear, TensorRegressionCV, datasets
    from tenreg.cli._samples import as_frame

    data = datasets.load_weather_delay()
    X = as_frame(data.X / data.X.std(axis=(0, 1)), {"hour": data.hours, "variable": data.variables})
    y = as_frame(data.y, {"airport": data.airports, "departure": data.departure_hours})
    # One day's weather is like the next, so shuffled folds would flatter every method.
    shared: dict[str, Any] = {"cv": KFold(5), "standardize": False, "debias": False}
    # A short list keeps the demo quick; by default, every structure that suits is tried.
    penalties = [Group(per="variable"), Nuclear(rows=("hour", "variable"))]
    model = TensorRegressionCV(penalties, alphas=15, eps=0.03, **shared).fit(X, y)
    ridge = TensorRegressionCV(None, **shared).fit(X, y)
    return model, {
        "tenreg": model.cv_results_["mean_error"][model.best_index_],
        "ridge": ridge.cv_results_["mean_error"].min(),
        "the mean": model.empty_error_,
    }
