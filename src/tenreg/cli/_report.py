"""`tenreg report`: a saved model as an HTML page."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tenreg.cli._console import finish
from tenreg.cli._options import Json


def report(
    model_file: Annotated[Path, Parameter(name="MODEL")],
    /,
    *,
    out: Path | None = None,
    title: str | None = None,
    json: Json = False,
) -> None:
    """Write a saved model's summary and plots to one HTML file.

    Parameters
    ----------
    model_file
        A saved model.
    out
        The page to write. By default, the model's name with .html.
    title
        The page's heading.
    """
    from tenreg import io
    from tenreg.cli._results import described, write_report

    model, metadata = io.load_with_metadata(model_file)
    out, notes = out or model_file.with_suffix(".html"), metadata.get("notes", [])
    write_report(model, metadata, out, [model_file], title)
    finish(model.summary(), described(model, notes), {"report": out}, json)
