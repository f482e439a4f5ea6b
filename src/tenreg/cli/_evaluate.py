"""`tenreg evaluate`: nested cross-validation, beside baselines."""

from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tenreg.cli._console import finish, flags_in_errors, tell
from tenreg.cli._long import LONG_FLAGS, NO_ROLES, LongFlags, Roles
from tenreg.cli._options import Json, Report, TableFlags
from tenreg.cli._study import NO_FLAGS, Flags, Study, StudyFlags, XFile


def evaluate(
    x_file: XFile,
    y_file: Annotated[
        Path | None,
        Parameter(name="Y", help="The responses, or class labels; none if X is a long table."),
    ] = None,
    /,
    *,
    out: Path | None = None,
    folds: int | None = None,
    report: Report = None,
    json: Json = False,
    flags: Flags = NO_FLAGS,
    roles: Roles = NO_ROLES,
) -> None:
    """Score what fit would do on samples that it has not seen, beside ridge and PLS.

    Given one long table, score fit-long beside the mean and the main effects. --groups and
    --weights then name its columns.

    Parameters
    ----------
    out
        Write each sample's out-of-fold prediction here, or its probability of each class.
    folds
        The number of outer folds; 5 by default, or as many as there are groups.
    """
    import tenreg
    from tenreg import io
    from tenreg.cli import _results
    from tenreg.models.inputs.labels import unlabel

    flags.model.settings()
    inputs = [x_file, y_file, *flags.files()] if y_file else [x_file]
    outputs = {"predictions": out, "report": report}
    _results.check_outputs(outputs, inputs)
    if out:
        io.check_format(out, tables_only=not y_file)
    if y_file and roles != NO_ROLES:
        raise ValueError("--value, --categories and the like apply to one long table, without Y")
    study = flags.read(x_file, y_file) if y_file else _read_long(x_file, flags, roles)
    model, notes = study.estimator, study.metadata["notes"]
    tell(f"Evaluating {type(model).__name__} on {len(study.y)} samples.")
    options = {"cv": "auto" if folds is None else folds, "random_state": model.random_state}
    with flags_in_errors([*LONG_FLAGS, "alphas", "ridge"]):
        result = tenreg.evaluate(model, study.X, study.y, **study.extras, **options)
        if report:
            model.fit(study.X, study.y, **study.extras)
            tenreg.plot.report(model, report, notes=notes, evaluation=result, inputs=inputs)
    if out and not y_file:
        io.write_table(
            out, _results.with_columns(study.X, prediction=result.predictions), inputs=inputs
        )
    elif out:
        values, axes = result.predictions, _results.named_axes(unlabel(study.y, "response")[1])
        if result.held_out.is_survival:
            axes = {}
        if result.probabilities is not None:
            values, axes = result.probabilities, _results.class_axis(result.classes)
        io.write_predictions(
            out, values, sample_ids=study.covariates.sample_ids, **axes, inputs=inputs
        )
    finish(result.summary(), scored(result) | {"notes": notes + result.notes}, outputs, json)


def _read_long(path: Path, flags: StudyFlags, roles: LongFlags) -> Study:
    settings, reading = flags.model.settings(), flags.x.options()
    stray = settings.keys() - {"alpha", "cv", "alphas", "tol", "max_iter", "random_state"}
    stray |= {f"x.{name}" for name in reading.keys() - set(TableFlags.names())}
    stray |= {name for name in ("mask", "confounders", "offset") if getattr(flags, name)}
    if stray := stray | ({"classify"} if flags.model.classify else set()):
        raise ValueError(
            f"--{min(stray).replace('_', '-')} needs a file for Y; one file is a long table"
        )
    return roles.read(path, flags.x, flags.weights, flags.groups, "x.", **settings)


def scored(result: Any) -> dict[str, Any]:
    """Return what `--json` says about an evaluation."""
    return {"verdict": result.verdict(), "scores": result.scores.to_dict("index")}
