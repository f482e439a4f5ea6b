"""`tenreg fit`: a tensor regression or classifier from two files."""

from pathlib import Path
from typing import Any

from tenreg.cli._cluster import on_cluster
from tenreg.cli._console import finish, flags_in_errors, tell
from tenreg.cli._options import ESTIMATOR_FLAGS, Json, Report, Scheduler, names_in
from tenreg.cli._study import NO_FLAGS, Flags, Study, XFile, YFile


def fit(
    x_file: XFile,
    y_file: YFile,
    /,
    *,
    out: Path,
    coefficients: Path | None = None,
    p_values: Path | None = None,
    per: str | None = None,
    report: Report = None,
    scheduler: Scheduler = None,
    json: Json = False,
    flags: Flags = NO_FLAGS,
) -> None:
    """Fit responses or classes to covariates, and save the model.

    Parameters
    ----------
    out
        The model file to write.
    coefficients
        Also write the coefficients here, as a table, an array or a NIfTI image.
    p_values
        Also write here, in those formats, the p-value of each entry's own association with Y,
        corrected for all entries.
    per
        The axes, as A,B, to give one p-value for each index of; all by default.
    """
    from tenreg import io
    from tenreg.cli import _results

    flags.model.settings()
    if per and not p_values:
        raise ValueError("--per applies only to --p-values")
    inputs = [x_file, y_file, *flags.files()]
    outputs = {"model": out, "coefficients": coefficients, "p-values": p_values, "report": report}
    _results.check_outputs(outputs, inputs)
    study = flags.read(x_file, y_file)
    estimator, space = study.estimator, study.covariates
    if coefficients:
        io.check_format(coefficients, images=space.affine is not None)
    if p_values:
        io.check_format(p_values, images=space.affine is not None and not per)

    tell(f"Fitting {type(estimator).__name__} to {len(study.y)} samples.")
    with on_cluster(scheduler), flags_in_errors([*ESTIMATOR_FLAGS, "alphas", "ridge", "per"]):
        tested = _significance(study, per) if p_values else None
        estimator.fit(study.X, study.y, **study.extras)

    _results.write_model(estimator, outputs, inputs, **study.metadata)
    if coefficients:
        axes = _results.named_axes(estimator.labels_)
        io.write_coefficients(coefficients, estimator.tensor_, **axes, space=space, inputs=inputs)
    if p_values and tested:
        axes = _results.named_axes(tested.labels) | {"name": "p_value"}
        io.write_coefficients(p_values, tested.p_values, **axes, space=space, inputs=inputs)
    described = _results.described(estimator, study.metadata["notes"])
    finish(estimator.summary(), described, outputs, json)


def _significance(study: Study, per: str | None) -> Any:
    from tenreg import significance

    model, names = study.estimator, names_in(per)
    axes = [int(name) if name.isdecimal() else name for name in names] if names else None
    options = {"mask": model.mask, "random_state": model.random_state, **study.extras}
    options["loss"] = getattr(model, "loss", "squared")
    return significance(study.X, study.y, axes, classify=model.loss_type.takes_classes, **options)
