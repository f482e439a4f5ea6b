"""`tenreg evaluate`: nested cross-validation, beside baselines."""

from pathlib import Path
from typing import Any

from tenreg.cli._console import finish, flags_in_errors, tell
from tenreg.cli._options import ESTIMATOR_FLAGS, Json, Report
from tenreg.cli._study import NO_FLAGS, Flags, XFile, YFile


def evaluate(
    x_file: XFile,
    y_file: YFile,
    /,
    *,
    out: Path | None = None,
    folds: int | None = None,
    report: Report = None,
    json: Json = False,
    flags: Flags = NO_FLAGS,
) -> None:
    """Score what fit would do on samples that it has not seen, beside ridge and PLS.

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
    inputs, outputs = [x_file, y_file, *flags.files()], {"predictions": out, "report": report}
    _results.check_outputs(outputs, inputs)
    if out:
        io.check_format(out)
    study = flags.read(x_file, y_file)
    model, notes = study.estimator, study.metadata["notes"]
    tell(f"Evaluating {type(model).__name__} on {len(study.y)} samples.")
    options = {"cv": "auto" if folds is None else folds, "random_state": model.random_state}
    with flags_in_errors([*ESTIMATOR_FLAGS, "alphas", "ridge"]):
        result = tenreg.evaluate(model, study.X, study.y, **study.extras, **options)
        if report:
            model.fit(study.X, study.y, **study.extras)
            tenreg.plot.report(model, report, notes=notes, evaluation=result, inputs=inputs)
    if out:
        values, axes = result.predictions, _results.named_axes(unlabel(study.y, "response")[1])
        if result.probabilities is not None:
            values, axes = result.probabilities, _results.class_axis(result.classes)
        io.write_predictions(
            out, values, sample_ids=study.covariates.sample_ids, **axes, inputs=inputs
        )
    finish(result.summary(), scored(result) | {"notes": notes + result.notes}, outputs, json)


def scored(result: Any) -> dict[str, Any]:
    """Return what `--json` says about an evaluation."""
    return {"verdict": result.verdict(), "scores": result.scores.to_dict("index")}
