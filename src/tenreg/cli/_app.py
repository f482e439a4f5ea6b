"""The list of commands."""

from typing import Any

from cyclopts import App, Parameter

from tenreg import __version__
from tenreg.cli._backtest import backtest
from tenreg.cli._demo import demo
from tenreg.cli._evaluate import evaluate
from tenreg.cli._fit import fit
from tenreg.cli._forecast import forecast
from tenreg.cli._long import fit_long, top
from tenreg.cli._predict import predict
from tenreg.cli._report import report
from tenreg.cli._reproduce import reproduce

app = App(
    name="tenreg",
    help="Convex regularized tensor regression, from your files to a report.",
    version=__version__,
    default_parameter=Parameter(negative=(), show_default=False),
)
_COMMANDS: list[Any] = [
    demo,
    fit,
    evaluate,
    fit_long,
    predict,
    top,
    forecast,
    backtest,
    report,
    reproduce,
]
for place, command in enumerate(_COMMANDS):
    app.command(command, sort_key=place)
