"""`tenreg demo`: a day's weather predicts its flight delays."""

from pathlib import Path
from typing import Any

from tenreg.cli._console import finish, tell
from tenreg.cli._options import Json

_TITLE = "Weather and flight delays in New York, 2013"
_EVERY = 4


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
    model, errors, days = fit_demo()
    heading = f"Mean squared error on {days} days kept out of all fitting (every fourth day)"
    rows = [f"  {name:<10}{error:.4f}" for name, error in errors.items()]
    notes = [
        "Each day's hourly weather predicts its mean log(1 + minutes late), by airport and hour "
        "of departure. Each weather variable is scaled to a standard deviation of one.",
        f"{heading}: {', '.join(f'{name} {error:.4f}' for name, error in errors.items())}.",
    ]
    plot.report(model, out, title=_TITLE, notes=notes)
    text = "\n".join([_TITLE, "", model.summary(), "", f"{heading}:", *rows])
    finish(text, described(model, notes) | {"test_errors": errors}, {"report": out}, json)


def fit_demo() -> tuple[Any, dict[str, float], int]:
    """Return the model, each method's error on the test days, and the number of those."""
    import numpy as np
    from sklearn.linear_model import RidgeCV

    from tenreg import Group, Nuclear, TensorRegressionCV, datasets
    from tenreg.cli._samples import as_frame

    data = datasets.load_weather_delay()
    test = np.arange(len(data.X)) % _EVERY == _EVERY - 1
    weather = data.X / data.X[~test].std(axis=(0, 1))
    X = as_frame(weather, {"hour": data.hours, "variable": data.variables})
    y = as_frame(data.y, {"airport": data.airports, "departure": data.departure_hours})
    # A short list, where the automatic search would try some thirty penalties.
    penalties = [None, Group(per="variable"), Nuclear(rows=("hour", "variable"))]
    model = TensorRegressionCV(penalties, alphas=20, eps=0.01, standardize=False, debias=False)
    model.fit(X[~test], y[~test])
    ridge = RidgeCV(np.geomspace(1, 1e5, 40)).fit(X[~test].to_numpy(), y[~test].to_numpy())
    predictions = {
        "tenreg": model.predict(X[test]).to_numpy(),
        "ridge": ridge.predict(X[test].to_numpy()),
        "the mean": y[~test].to_numpy().mean(axis=0),
    }
    truth = y[test].to_numpy()
    errors = {name: float(np.mean((truth - guess) ** 2)) for name, guess in predictions.items()}
    return model, errors, int(test.sum())
