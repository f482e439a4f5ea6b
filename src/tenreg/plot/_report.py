"""A model's summary and the plots that suit it, in one HTML file with no scripts."""

import warnings
from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator, Sequence
from html import escape
from io import BytesIO
from typing import Any, NamedTuple

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

import tenreg
from tenreg.io import FilePath, atomic_write
from tenreg.models.tensor import verdict
from tenreg.models.tensor.summary import details
from tenreg.plot._canvas import panels
from tenreg.plot._coefficients import coefficients, factors, pattern, shares
from tenreg.plot._long_tables import interactions, main_effects
from tenreg.plot._predictions import outlying_samples, predictions, residuals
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
table {{ border-collapse: collapse; font-size: 0.9rem; }}
th, td {{ text-align: left; padding: 0.2rem 1.2rem 0.2rem 0; border-bottom: 1px solid #ddd; }}
.verdict {{ border-left: 4px solid #2166ac; padding-left: 1rem; }}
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
    evaluation: Any = None,
    steps: int = 8,
    exog: Any = None,
    given: Any = None,
    series: Sequence[Any] | None = None,
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write a fitted model's verdict, plots and summary to one HTML file, atomically.

    Parameters
    ----------
    model : fitted tenreg estimator
    path : path
    title : str, optional
    notes : list of str
        Shown below the summary, such as what was assumed about the data.
    evaluation : Evaluation, optional
        From `evaluate`. Its nested scores and predictions take the place of the search's own.
    steps, exog, given
        For a `SparseVAR`, as in its `forecast`.
    series : list of names, optional
        The series whose forecasts are drawn; by default, the first twelve.
    inputs : list of paths
        Files that must not be overwritten.
    """
    if hasattr(model, "loss_type"):
        text = "\n".join(details(model))
        parts = [
            _verdict(model, evaluation),
            *map(_figure, _tensor_sections(model, evaluation)),
            f"<h2>The fit</h2>\n<pre>{escape(text)}</pre>",
            _notes(notes),
            *map(_figure, _search_sections(model) if verdict.may_name_structure(model) else ()),
        ]
    else:
        is_series = hasattr(model, "forecast")
        own = (
            _series_sections(model, steps, exog, given, series)
            if is_series
            else _long_table_sections(model, evaluation)
        )
        parts = [f"<pre>{escape(model.summary())}</pre>", _notes(notes), *map(_figure, own)]
        if evaluation is not None:
            scores = f"<p>{escape(evaluation.verdict())}</p>{_scores(evaluation)}"
            parts.insert(0, f'<div class="verdict">{scores}</div>')
    page = _PAGE.format(
        title=escape(title or f"{type(model).__name__} report"),
        body="\n".join(parts),
        version=tenreg.__version__,
    )
    with atomic_write(path, inputs) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _verdict(model: Any, evaluation: Any) -> str:
    def paragraph(question: str, lines: list[str]) -> str:
        answer = "<br>".join(map(escape, lines))
        return f"<p><strong>{question}</strong> {answer}</p>" if lines else ""

    accuracy = verdict.accuracy(model) if evaluation is None else [evaluation.verdict()]
    parts = [
        paragraph("Is there signal?", verdict.signal(model) or ["No test was run on this fit."]),
        paragraph("How good are the predictions?", accuracy),
        "" if evaluation is None else _scores(evaluation),
        paragraph("Where is it?", verdict.location(model)),
    ]
    return f'<div class="verdict">{"".join(parts)}</div>'


def _scores(evaluation: Any) -> str:
    return f"{evaluation.table().to_html(border=0)}<p>Standard errors are in brackets.</p>"


def _notes(notes: Sequence[str]) -> str:
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return items and f"<h2>Notes</h2>\n<ul>{items}</ul>"


def _figure(section: _Section) -> str:
    return (
        f"<h2>{section.title}</h2>\n<figure><figcaption>{section.caption}</figcaption>"
        f'<img alt="{section.title}" src="{_picture(section)}"></figure>'
    )


def _picture(section: _Section) -> str:
    """Return an SVG as an image address. Browsers run no scripts in images."""
    image = BytesIO()
    # The browser sets the text, so it can show letters that matplotlib's font lacks.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "tenreg"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure = Figure(layout=ConstrainedLayoutEngine(hspace=0.05, wspace=0.05))
        section.draw(figure)
        figure.savefig(image, format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{b64encode(image.getvalue()).decode()}"


def _whole(figure: Figure, height: float = 3.2) -> Any:
    return panels(figure, 1, size=(7.5, height))[0]


def _search_sections(model: Any) -> Iterator[_Section]:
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


def _tensor_sections(model: Any, evaluation: Any) -> Iterator[_Section]:
    if evaluation is not None or getattr(model, "held_out_", None) is not None:
        yield from _prediction_sections(model, evaluation)
    if not (model.tensor_.any() and verdict.may_name_structure(model)):
        return
    if model.pattern_ is None:
        yield _Section(
            "Coefficients",
            "In the data's units, so a covariate with small values can have large coefficients.",
            lambda figure: coefficients(model, axes=figure),
        )
        return
    marks = " Black marks are significant at 5%, corrected for their number." * bool(
        model.evidence_
    )
    yield _Section(
        "Shares of the prediction",
        f"They add up to 100% along each axis, whatever the units.{marks}",
        lambda figure: shares(model, axes=figure),
    )
    yield _Section(
        "Pattern and weights",
        "The pattern, on the left, is where the signal shows. The weights extract it, and also "
        "cancel noise, so they are not a map of it. Of many slices, the three that carry most of "
        f"the prediction are shown.{marks}",
        lambda figure: pattern(model, axes=figure),
    )
    if model.structure_.kind in ("matrix", "tucker", "cp") and model.structure_.support.size == 1:
        yield _Section(
            "Factors",
            "The leading factors along each axis, taken one axis at a time. The weights are "
            "sums of their products.",
            lambda figure: factors(model, axes=figure),
        )


def _prediction_sections(model: Any, evaluation: Any) -> Iterator[_Section]:
    source = evaluation or model
    origin = (
        "Each sample is predicted by a model that was chosen and fitted without it."
        if evaluation
        else "Each sample is predicted by fits that left it out. The search chose among those, "
        "so they look a little better than new ones would."
    )
    title = "ROC and calibration" if hasattr(model, "classes_") else "Predicted against measured"
    if (evaluation.held_out if evaluation else model.held_out_).is_survival:
        title = "Survival by predicted risk"
    yield _Section(title, origin, lambda figure: predictions(source, axes=figure))
    far = outlying_samples(source)
    yield _Section(
        "Errors by sample",
        f"Far worse than the rest, in red: {verdict.listed(far)}." if far else "None stands out.",
        lambda figure: residuals(source, ax=_whole(figure, 2.0)),
    )


def _long_table_sections(model: Any, evaluation: Any) -> Iterator[_Section]:
    if evaluation is not None or model.held_out_ is not None:
        yield next(_prediction_sections(model, evaluation))
    if model.main_effects_:
        yield _Section(
            "Main effects",
            "How far each level moves the prediction from the mean. Of many, the largest.",
            lambda figure: main_effects(model, axes=figure),
        )
    if any(map(len, model.singular_values_.values())):
        yield _Section(
            "Interactions",
            "What a pair of levels adds to their main effects. Red raises the prediction.",
            lambda figure: interactions(model, axes=figure),
        )
    yield from _search_sections(model)


def _series_sections(
    model: Any, steps: int, exog: Any, given: Any, series: Any
) -> Iterator[_Section]:
    if exog is not None or not len(model.exog_.names):
        yield _Section(
            "Forecasts",
            "The bands hold each future value with probability 50% and 90%."
            + " Some values were given, and the others follow from them." * (given is not None)
            + " Of many series, the first twelve are shown." * (series is None),
            lambda figure: forecast(
                model, steps, series=series, exog=exog, given=given, axes=figure
            ),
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
        "series, those with the strongest effects are shown. A band holds the true response with "
        "probability 90%.",
        lambda figure: impulse_responses(model, axes=figure),
    )
