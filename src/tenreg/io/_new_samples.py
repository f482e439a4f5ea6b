"""Samples to predict, read in the way that the training samples were."""

import codecs
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from tenreg.io._arrays import ArrayOptions, as_covariates
from tenreg.io._checks import FilePath, naming, suffix_of
from tenreg.io._data import ArrayData
from tenreg.io._nifti import same_space
from tenreg.io._r import R_SUFFIXES
from tenreg.io._source import Source
from tenreg.io._stored import Stored
from tenreg.io._table import TABLE_SUFFIXES, Table
from tenreg.io._text import DETECTED_ENCODINGS

# The model keeps its own mask, and the sample axis is remembered apart.
_NOT_REPEATED = ("mask", "lazy", "sample_axis")
_TABLE_SHAPE = ("id", "columns", "axes", "value")


def layout_of(path: FilePath, data: ArrayData, options: ArrayOptions) -> dict[str, Any]:
    """Describe how covariates were read, in plain values that a model file can hold."""
    given = {k: v for k, v in options.items() if v is not None and k not in _NOT_REPEATED}
    suffix = suffix_of(Path(path))
    if data.dims == ("sample", "column") and suffix in TABLE_SUFFIXES + R_SUFFIXES:
        given["columns"] = data.coords["column"].tolist()
    return {
        "suffix": suffix,
        "options": given,
        "sample_axis": data.sample_axis,
        "sample_shape": tuple(data.values.shape[1:]),
        "dims": data.dims and data.dims[1:],
        "affine": data.affine,
        "id_column": data.id_column,
    }


def read_like(path: FilePath, layout: dict[str, Any], **options: Unpack[ArrayOptions]) -> ArrayData:
    """Read new covariates. `layout`, from `layout_of`, supplies the options that are not given.

    Only its "sample_shape" is required.
    """
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    suffix = suffix_of(Path(path))
    is_alike = suffix == layout.get("suffix")
    repeated = dict(layout.get("options", {}))
    are_tables = suffix in TABLE_SUFFIXES and layout.get("suffix") in TABLE_SUFFIXES
    if not is_alike:
        repeated = {k: v for k, v in repeated.items() if are_tables and k in _TABLE_SHAPE}
    replaced = {*given, *(["axes", "value"] if "columns" in given else [])}
    replaced |= {"columns"} if "axes" in given else set()
    repeated = {name: value for name, value in repeated.items() if name not in replaced}
    if codecs.lookup(repeated.get("encoding", "utf-8")).name in DETECTED_ENCODINGS:
        repeated.pop("encoding", None)
    if are_tables and layout["sample_axis"] and "sample_axis" not in given:
        # The columns were samples, and the new ones have other names.
        repeated = {k: v for k, v in repeated.items() if k != "columns"} | {"sample_axis": "last"}
    source = Source(path, "X", repeated | given)
    if isinstance(source.content, Table) and layout.get("id_column") in source.content.names:
        source.options.setdefault("id", layout["id_column"])
    stored = source.stored()
    found = stored.data
    with naming(path):
        affine = layout.get("affine")
        if affine is not None and found.affine is not None and not same_space(affine, found.affine):
            raise ValueError("the image is in another space than the model's (the affines differ)")
        if "sample_axis" not in given and stored.axis is None:
            shape = layout["sample_shape"]
            if found.values.shape == shape:
                # MATLAB drops a last axis of length one, and with it the axis of one sample.
                dims = found.dims and ("sample", *found.dims)
                notes = [*found.notes, "The array is a single sample."]
                found = replace(found, values=found.values[None], dims=dims, notes=notes)
                stored = replace(stored, data=found, axis=0)
            else:
                stored = replace(stored, axis=_sample_axis(stored, layout, is_alike))
    data = as_covariates(path, source.samples(stored, None))
    told = [f"{name} {value!r}" for name, value in repeated.items() if name != "columns"]
    notes = [f"As in fitting: {', '.join(told)}."] if told else []
    return replace(data, notes=[*notes, *data.notes])


def _sample_axis(stored: Stored, layout: dict[str, Any], is_alike: bool) -> int | None:
    """Return the axis that leaves samples like the model's, or None if that is open."""
    shape, dims, wanted = stored.data.values.shape, stored.data.dims, layout["sample_shape"]
    if dims and layout.get("dims"):
        extra = [axis for axis, dim in enumerate(dims) if dim not in layout["dims"]]
        if len(extra) == 1:
            return extra[0]
    fitting = [axis for axis in range(len(shape)) if tuple(np.delete(shape, axis)) == wanted]
    if is_alike and layout["sample_axis"] in fitting:
        return layout["sample_axis"]
    if not fitting and len(shape) > 1:
        raise ValueError(f"an array of shape {shape} does not hold samples of shape {wanted}")
    return fitting[0] if len(fitting) == 1 else None
