"""A fitted autoregression in plain words."""

from typing import Any

import numpy as np

from tenreg.models.var.calendar import holidays, spell

MOST_NAMED = 6


def summarize(model: Any) -> str:
    """Say what was fitted and what it found."""
    network, series, table = model.granger_network(), model.series_, model.transforms_
    found, seasons = network[network["significant"]], table["seasons"]
    notes = {
        "Axes": " x ".join(f"{dim} ({len(labels)})" for dim, labels in series.axes.items()),
        "Exogenous series": ", ".join(map(str, model.exog_.names)),
        "Missing values": np.isnan(series.values).sum(),
        "Periods excluded": series.excluded is not None and series.excluded.sum(),
        "Weekdays without a row, taken for holidays": len(holidays(series.dates)),
        "In logarithms": _named(table["log"]),
        "Differenced": _named(table["difference"]),
        "About a line": _named(table["trend"]),
        **{f"Seasonal ({one})": _named(seasons == one) for one in seasons.unique() if one},
        "Periods are weighted": model.weighted_ and "by their volatility and their age",
        "Series shrunk toward a random walk": model.random_walk_.sum(),
        "Eigenvalues damped by the factor": model.damping_ < 1 and f"{model.damping_:.4f}",
    }
    fate = "shocks die out" if model.spectral_radius_ < 1 else "shocks do not die out"
    lines = [
        f"VAR({model.lags_}) of {len(series.names)} series, {len(series.dates)} periods "
        f"from {spell(series.dates[0])} to {spell(series.dates[-1])}.",
        "Penalty:" if len(model.members_) == 1 else "Average of the penalties:",
        *(f"  {member.recipe}, alpha {member.alpha:.3g}" for member in model.members_),
        *(f"{name}: {value}." for name, value in notes.items() if value),
        f"{np.count_nonzero(model.coef_)} of {model.coef_.size} coefficients are not zero.",
        f"Spectral radius {model.spectral_radius_:.3f}: {fate}"
        + (", but leave differenced series at a new level." if table["difference"].any() else "."),
        f"Relative duality gap {model.dual_gap_:.1e}.",
        f"Links between series: {len(network)}, of which {len(found)} significant.",
        *(
            f"  {link.source} -> {link.target}: strength {link.strength:.2f}, "
            f"most at lag {link.strongest_lag}"
            for link in found.head(5).itertuples()
        ),
    ]
    return "\n".join(lines)


def _named(chosen: Any) -> str:
    names = chosen.index[chosen]
    if len(names) == len(chosen) > 1:
        return "all series"
    return f"{len(names)} series" if len(names) > MOST_NAMED else ", ".join(map(str, names))
