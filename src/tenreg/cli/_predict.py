"""`tenreg predict`: a saved model applied to a new file."""

import warnings
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from tenreg.cli._console import finish, flags_in_errors, noted
from tenreg.cli._options import (
    NO_ARRAY_FLAGS,
    NO_COMPANION_FLAGS,
    ArrayFlags,
    CompanionFlags,
    Json,
    SideFlags,
    TableFlags,
)


def predict(
    model_file: Annotated[Path, Parameter(name="MODEL")],
    x_file: Annotated[Path, Parameter(name="X")],
    /,
    *,
    out: Path,
    probabilities: bool = False,
    interval: float | None = None,
    times: str | None = None,
    confounders: str | None = None,
    offset: str | None = None,
    json: Json = False,
    x: Annotated[ArrayFlags, Parameter(group="Reading X")] = NO_ARRAY_FLAGS,
    side: SideFlags = NO_COMPANION_FLAGS,
) -> None:
    """Predict new samples with a saved model. X is read as it was for fitting.

    Parameters
    ----------
    model_file
        A file from fit or fit-long.
    x_file
        The new covariates, or the rows of a long table.
    out
        The file to write: .csv, .tsv, .xlsx, .parquet, .npy, .npz, .mat or .nc.
    probabilities
        Write each class's probability instead of the likeliest class.
    interval
        Also write limits that hold a new response with this probability, such as 0.9.
    times
        Write the probability of outliving each of these times, as 1,2,5, instead of a Cox model's
        risk score.
    confounders
        FILE or FILE:A,B, if the model was fitted with confounders.
    offset
        FILE or FILE:NAME with log exposures. Without it, a Poisson model predicts rates.
    """
    from tenreg import io
    from tenreg.cli._samples import companion, one_column, split_source

    inputs = [model_file, x_file, *(split_source(own)[0] for own in (confounders, offset) if own)]
    io.check_output(out, inputs)
    model, metadata = io.load_with_metadata(model_file)
    if hasattr(model, "forecast"):
        raise ValueError(f"{model_file}: holds a time series model; use tenreg forecast")
    if probabilities and not hasattr(model, "classes_"):
        raise ValueError(f"--probabilities needs a classifier, not a {type(model).__name__}")
    if interval is not None and not (
        hasattr(model, "predict_interval") and hasattr(model, "alphas_")
    ):
        raise ValueError("--interval needs a regression that was fitted with --alpha cv")
    if interval is not None and not 0 < interval < 1:
        raise ValueError(f"--interval must be between 0 and 1, such as 0.9; got {interval}")
    if bool(confounders) != bool(getattr(getattr(model, "schema_", None), "coding", None)):
        advice = "without confounders" if confounders else "with confounders; give --confounders"
        raise ValueError(f"{model_file}: the model was fitted {advice}")
    for flag, value, loss in ("--times", times, "cox"), ("--offset", offset, "poisson"):
        if value and getattr(model, "loss_", None) != loss:
            raise ValueError(f"{flag} needs a model that was fitted with --loss {loss}")
    is_long = hasattr(model, "main_effects_")
    io.check_format(out, tables_only=is_long)
    if is_long:
        table, notes = _predict_rows(model, x_file, x, interval)
        io.write_table(out, table, inputs=inputs)
        shape = (len(table),)
    else:
        samples, extra, notes = _read_samples(model, metadata, x_file, x, confounders, side)
        beside = {"confounders": extra}
        if offset:
            beside["offset"] = one_column(companion(offset, samples, side, notes), "--offset")
        elif getattr(model, "has_offset_", False):
            notes += noted(model_file, ["no --offset was given, so these are rates per exposure"])
        if times and interval is None:
            values, axes = _predict_survival(model, samples, extra, times)
        else:
            values, axes = _predict_samples(model, samples, beside, probabilities, interval)
        io.write_predictions(out, values, sample_ids=samples.sample_ids, **axes, inputs=inputs)
        shape = values.shape
    finish("", {"shape": shape, "notes": notes}, {"predictions": out}, json)


def _read_samples(
    model: Any,
    metadata: dict[str, Any],
    path: Path,
    flags: ArrayFlags,
    confounders: str | None,
    side: CompanionFlags,
) -> tuple[Any, Any, list[str]]:
    from tenreg import io
    from tenreg.cli import _samples

    labels = model.schema_.given_labels
    layout = metadata.get("x") or {
        "sample_shape": model.schema_.given,
        "dims": labels and labels.dims,
    }
    with flags_in_errors(flags.names(), {"x.": path}):
        samples = io.read_like(path, layout, **flags.options(), **_samples.lazily())
    notes = noted(path, samples.notes)
    extra = None
    if confounders:
        extra = _samples.companion(confounders, samples, side, notes, metadata.get("confounders"))
    return _samples.loaded_if_small(samples), extra, notes


def _predict_samples(
    model: Any, samples: Any, beside: Any, probabilities: bool, interval: float | None
) -> tuple[Any, dict[str, Any]]:
    import numpy as np

    from tenreg.cli._results import class_axis, named_axes
    from tenreg.cli._samples import labelled
    from tenreg.models.inputs.labels import Labels

    X = labelled(samples)
    if probabilities:
        return np.asarray(model.predict_proba(X, **beside)), class_axis(model.classes_)
    values = np.asarray(model.predict(X, **beside))
    if hasattr(model, "classes_"):
        return values, {}
    shape, labels = np.shape(model.intercept_), model.response_labels_
    if interval is None:
        return values.reshape(-1, *shape), named_axes(labels)
    table = np.stack([values, *model.predict_interval(X, interval, **beside)], axis=-1)
    bounds = Labels(("bound",), (["prediction", "lower", "upper"],))
    labels = (labels or Labels.numbered("axis_", len(shape))).joined(bounds)
    return table.reshape(-1, *shape, 3), named_axes(labels)


def _predict_survival(
    model: Any, samples: Any, confounders: Any, text: str
) -> tuple[Any, dict[str, Any]]:
    from tenreg.cli._samples import labelled

    try:
        times = [float(time) for time in text.split(",")]
    except ValueError:
        raise ValueError(f"--times needs numbers, such as 1,2,5; got {text}") from None
    curves = model.predict_survival(labelled(samples), times, confounders)
    return curves, {"dims": ["time"], "coords": {"time": times}}


def _predict_rows(
    model: Any, path: Path, flags: ArrayFlags, interval: float | None
) -> tuple[Any, list[str]]:
    from tenreg import io
    from tenreg.cli._results import with_columns

    options = flags.options()
    if stray := sorted(set(options) - set(TableFlags.names())):
        raise ValueError(f"--x.{stray[0].replace('_', '-')} does not apply to a long-table model")
    levels = {str(name): effect.index for name, effect in model.main_effects_.items()}
    used = [name for name, kind in model.columns_.items() if kind != "unused"]
    # A column that was text in fitting may hold only digits here.
    worded = [name for name, index in levels.items() if index.inferred_type == "string"]
    with flags_in_errors(flags.names(), {"x.": path}):
        data = io.read_long(
            path, value=False, categories=list(map(str, used)), text=worded, **options
        )
    rows = data.categories.set_axis(used, axis=1)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Rows with an unseen level")
        columns, unseen = {"prediction": model.predict(rows)}, model.unseen(rows)
        if interval is not None:
            columns["lower"], columns["upper"] = model.predict_interval(rows, interval)
    notes = list(data.notes)
    if count := unseen.any(axis=1).sum():
        names = unseen.columns.astype(str).to_numpy()
        columns["unseen"] = [", ".join(names[row]) for row in unseen.to_numpy()]
        notes.append(
            f"{count} rows have a level that the model has not seen; see the column 'unseen'."
        )
    return with_columns(data.categories, **columns), noted(path, notes)
