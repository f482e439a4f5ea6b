"""What the fitting commands do before and after the fit."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from tenreg import io

_SCALARS = (
    "p_value",
    "alpha",
    "sigma",
    "loss",
    "scale",
    "dual_gap",
    "converged",
    "certified",
    "n_iter",
    "spectral_radius",
)


def check_outputs(outputs: Mapping[str, Path | None], inputs: Sequence[Path]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace another file."""
    seen: dict[Path, str] = {}
    for path in filter(None, outputs.values()):
        io.check_output(path, inputs)
    for role, given in outputs.items():
        if given is not None and seen.setdefault(given.resolve(), role) != role:
            raise ValueError(f"{given}: is given for the {seen[given.resolve()]} and the {role}")


def write_model(
    model: Any, outputs: Mapping[str, Path | None], inputs: Sequence[Path], **metadata: Any
) -> None:
    """Write the model file and the report, where they were asked for."""
    if path := outputs.get("model"):
        io.save(model, path, metadata=metadata, inputs=inputs)
    if path := outputs.get("report"):
        write_report(model, metadata, path, inputs)


def write_report(
    model: Any,
    metadata: dict[str, Any],
    path: Path,
    inputs: Sequence[Path],
    title: str | None = None,
) -> None:
    """Write the report of a model, with what the command that fitted it noted."""
    from tenreg.plot import report

    notes, steps, future = metadata.get("notes", []), metadata.get("steps"), metadata.get("future")
    ahead: dict[str, Any] = {name: metadata.get(name) for name in ("series", "given")}
    if steps is not None:
        ahead |= {"steps": steps, "exog": None if future is None else future[:steps]}
    report(model, path, title=title, notes=notes, inputs=inputs, **ahead)


def described(model: Any, notes: Sequence[str]) -> dict[str, Any]:
    """Return what `--json` says about a fitted model."""
    result = {"estimator": type(model).__name__}
    for name in (*_SCALARS, "penalty", "classes", "best_params", "outliers", "n_filled"):
        if hasattr(model, f"{name}_"):
            result[name] = getattr(model, f"{name}_")
    found: dict[str, Any] = {}
    if hasattr(model, "coef_"):
        found["shape"] = getattr(model, "tensor_", model.coef_).shape
        found["axes"] = getattr(getattr(model, "labels_", None), "dims", None)
    if structure := getattr(model, "structure_", None):
        found["structure"] = {
            "kind": structure.kind,
            "axes": structure.axes,
            "blocks": structure.support.size,
            "selected": structure.support.sum(),
            "ranks": structure.ranks,
        }
    if hasattr(model, "ranks_"):
        found["ranks"] = [{"pair": pair, "rank": rank} for pair, rank in model.ranks_.items()]
        found["columns"] = model.columns_
        for name in ("expected_error", "main_error", "empty_error"):
            found[name] = getattr(model, f"{name}_")
    elif hasattr(model, "empty_error_"):
        seen, expected = model.cv_results_["mean_error"][model.best_index_], model.expected_error_
        found["expected_error"], found["cv_error"] = (
            expected,
            seen if expected is None else expected,
        )
        found["ridge_error"] = model.ridge_error_
        found["empty_error"] = model.empty_error_
        found["members"] = model.members_.to_dict("records")
    return result | found | {"summary": model.summary(), "notes": notes}


def with_columns(table: Any, **columns: Any) -> Any:
    """Return a long table with results beside it, whatever its own columns are called."""
    table = table.copy()
    for name, values in columns.items():
        table.insert(table.shape[1], name, values, allow_duplicates=True)
    return table


def named_axes(labels: Any) -> dict[str, Any]:
    """Return a model's `Labels` as the writers' keyword arguments."""
    if labels is None:
        return {}
    return {"dims": labels.dims, "coords": dict(zip(labels.dims, labels.coords, strict=True))}


def class_axis(classes: Any) -> dict[str, Any]:
    """Return the same for probabilities."""
    return {"dims": ["class"], "coords": {"class": classes}}
