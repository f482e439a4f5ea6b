"""A model's summary and the plots that suit it, in one HTML file with no scripts."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from io import BytesIO
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure

import tenreg
from tenreg.io import FilePath, atomic_write
from tenreg.plot._canvas import panels
from tenreg.plot._coefficients import coefficients, factors, interactions, main_effects
from tenreg.plot._selection import comparison, cv_curve
from tenreg.plot._series import forecast, impulse_responses, network

_PAGE = """<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; color: #1c1c1c; background: white;
 max-width: 58rem; margin: 2rem auto; padding: 0 1rem; overflow-wrap: anywhere; }}
h1 {{ font-size: 1.6rem; }}
h2 {{ font-size: 1.15rem; margin: 2.2rem 0 0.3rem; }}
pre {{ font-size: 0.85rem; background: #f4f6f8; padding: 1rem; white-space: pre-wrap; }}
img {{ max-width: 100%; }}
figure {{ margin: 0; }}
figcaption, footer {{ color: #555; margin-bottom: 0.6rem; }}
footer {{ margin-top: 2.5rem; font-size: 0.85rem; }}
</style>
</head>
<body>
<h1>{title}</h1>
{body}
<footer>Made by tenreg {version}.</footer>
</body>
</html>
"""


class _Section(NamedTuple):
    title: str
    caption: str
    draw: Callable[[Figure], object]


def report(
    model: Any,
    path: FilePath,
    *,
    title: str | None = None,
    notes: Sequence[str] = (),
    steps: int = 8,
    exog: Any = None,
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write a fitted model's summary and plots to one HTML file, atomically.

    Parameters
    ----------
    model : fitted tenreg estimator
    path : path
    title : str, optional
    notes : list of str
        Shown below the summary, such as what was assumed about the data.
    steps, exog
        For a `SparseVAR`, as in its `forecast`.
    inputs : list of paths
        Files that must not be overwritten.
    """
    parts = [f"<pre>{escape(model.summary())}</pre>"]
    if notes:
        items = "".join(f"<li>{escape(note)}</li>" for note in notes)
        parts.append(f"<h2>Notes</h2>\n<ul>{items}</ul>")
    parts += [
        f"<h2>{section.title}</h2>\n<figure><figcaption>{section.caption}</figcaption>"
        f'<img alt="{section.title}" src="{_picture(section)}"></figure>'
        for section in _sections(model, steps, exog)
    ]
    page = _PAGE.format(
        title=escape(title or f"{type(model).__name__} report"),
        body="\n".join(parts),
        version=tenreg.__version__,
    )
    with atomic_write(path, inputs) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _picture(section: _Section) -> str:
    """Return an SVG as an image address. Browsers run no scripts in images."""
    image = BytesIO()
    # The browser sets the text, so it can show letters that matplotlib's font lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenreg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout="constrained")
        section.draw(figure)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"


def _whole(figure: Figure, height: float = 3.2) -> Any:
    return panels(figure, 1, size=(7.5, height))[0]


def _sections(model: Any, steps: int, exog: Any) -> Iterator[_Section]:
    if hasattr(model, "forecast"):
        yield from _series_sections(model, steps, exog)
        return
    if hasattr(model, "main_effects_"):
        yield from _long_table_sections(model)
    else:
        yield from _tensor_sections(model)
    if len(set(getattr(model, "cv_results_", {}).get("penalty", ()))) > 1:
        yield _Section(
            "Structures compared",
            "Lower is better, and red is the best single fit. A bar is the standard error of the "
            "difference from it: where a bar reaches the red point, the data cannot tell the two "
            "apart.",
            lambda figure: comparison(model, ax=_whole(figure)),
        )
    if len(getattr(model, "alphas_", ())) > 1:
        yield _Section(
            "Strength of the penalty",
            "The error on data left out of fitting. Models get simpler towards the right.",
            lambda figure: cv_curve(model, ax=_whole(figure)),
        )


def _tensor_sections(model: Any) -> Iterator[_Section]:
    if not model.coef_.any():
        return
    yield _Section(
        "Coefficients",
        "In the data's units, so a covariate with small values can have large coefficients. Red "
        "raises the prediction and blue lowers it. Of many slices, the six largest are shown.",
        lambda figure: coefficients(model, axes=figure),
    )
    if model.structure_.kind in ("matrix", "tucker", "cp") and model.structure_.support.size == 1:
        yield _Section(
            "Patterns",
            "The leading patterns along each axis, taken one axis at a time. The coefficients are "
            "sums of their products.",
            lambda figure: factors(model, axes=figure),
        )


def _long_table_sections(model: Any) -> Iterator[_Section]:
    yield _Section(
        "Main effects",
        "How far each level moves the prediction from the mean. Of many, the largest are shown.",
        lambda figure: main_effects(model, axes=figure),
    )
    if any(model.ranks_.values()):
        yield _Section(
            "Interactions",
            "What a pair of levels adds to their main effects. Red raises the prediction.",
            lambda figure: interactions(model, axes=figure),
        )


def _series_sections(model: Any, steps: int, exog: Any) -> Iterator[_Section]:
    if exog is not None or not len(model.exog_.names):
        yield _Section(
            "Forecasts",
            "The bands hold each future value with probability 50% and 90%. Of many series, the "
            "first six are shown.",
            lambda figure: forecast(model, steps, exog=exog, axes=figure),
        )
    if model.n_features_in_ > 1:
        yield _Section(
            "Which series help to forecast which",
            "The strongest links, from source to target. Red ones are significant.",
            lambda figure: network(model, ax=_whole(figure, 5.5)),
        )
    yield _Section(
        "Impulse responses",
        "How each row's series moves after a column's series is raised by one unit. Of many "
        "series, the first four are shown.",
        lambda figure: impulse_responses(model, axes=figure),
    )
