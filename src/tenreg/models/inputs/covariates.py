"""Checking X, and remembering its layout so that new samples are read the same way."""

import warnings
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import check_array

from tenreg.designs.base import Design, MissingValueError
from tenreg.designs.build import make_design
from tenreg.designs.cluster import is_dask, on_cluster
from tenreg.designs.gaps import Gaps
from tenreg.designs.tiles import ColumnSubset, is_in_memory
from tenreg.models.inputs.confounders import Coding
from tenreg.models.inputs.frames import is_pandas, on_host
from tenreg.models.inputs.labels import Labels, align, is_xarray, same_samples, unlabel
from tenreg.numerics.arrays import Axes, has_double, is_device_array, namespace, to_numpy, unmasked
from tenreg.numerics.memory import affordable, free_memory
from tenreg.penalties.axes import others

# The default budgets in bytes: the least for any input, and for input that stays in storage.
LEAST_MEMORY, STORED_MEMORY = 1e9, 1.5e9


def as_samples(X: Any) -> Any:
    """Return X as an array of real numbers. Large, lazy and sparse arrays stay as they are."""
    if np.ma.isMaskedArray(X):
        X = unmasked(X)
    if is_pandas(X) and X.ndim == 2:
        _require_numbers(X)
    usable = hasattr(X, "shape") and len(X.shape) >= 2 and 0 not in X.shape
    if usable and is_device_array(X):
        if namespace(X).isdtype(X.dtype, "complex floating"):
            raise ValueError("Complex data not supported: X must hold real numbers.")
        # The certificate needs float64, which Apple's GPUs lack.
        return X if has_double(X) else to_numpy(X)
    is_real = isinstance(getattr(X, "dtype", None), np.dtype) and X.dtype.kind in "biuf"
    if usable and is_real and not isinstance(X, np.matrix):
        if is_dask(X) and np.isnan(X.shape).any():
            raise ValueError("X has chunks of unknown size; call X.compute_chunk_sizes() first.")
        return X
    return check_array(
        X, accept_sparse=True, dtype=float, allow_nd=True, ensure_all_finite=False, input_name="X"
    )


def memory_budget(X: Any, max_memory: float | None) -> float:
    """Return the bytes that a fit may use beside its input."""
    if max_memory is None:
        if is_device_array(X):
            return _gpu_budget(X) or affordable(max(LEAST_MEMORY, 16 * prod(X.shape)))
        if issparse(X):
            return affordable(max(LEAST_MEMORY, 64 * X.nnz))
        return affordable(max(LEAST_MEMORY, 2 * X.nbytes) if is_in_memory(X) else STORED_MEMORY)
    if isinstance(max_memory, str) or not max_memory > 0:
        raise ValueError(f"max_memory must be a positive number of bytes; got {max_memory!r}.")
    return float(max_memory)


def _gpu_budget(X: Any) -> float | None:
    """Return half the free memory of a CUDA tensor's GPU, or of the host, which sees each batch."""
    if not getattr(X, "is_cuda", False):
        return None
    import torch

    return min(torch.cuda.mem_get_info(X.device)[0], free_memory()) / 2


@dataclass(frozen=True)
class Schema:
    """The layout of the covariates that a model was fitted on.

    Attributes
    ----------
    given : tuple of int
        The shape of one sample as it was passed.
    given_labels : Labels or None
    shape : tuple of int
        The shape of one sample's penalized part.
    unpenalized : list of int
        The columns of a flat X that are confounders.
    absent : array of int or None
        The flat positions that the mask leaves out.
    coding : Coding or None
        For the confounders passed separately.
    sample_dim : str or None
        The name of the sample axis.
    """

    given: Axes
    given_labels: Labels | None
    shape: Axes
    unpenalized: list[int]
    absent: np.ndarray | None
    coding: Coding | None
    sample_dim: str | None

    @classmethod
    def learn(
        cls,
        X: Any,
        confounders: Any,
        *,
        sample_shape: Any,
        unpenalized: Any,
        mask: Any,
        fit_intercept: bool,
    ) -> Schema:
        """Work out the layout from the training data and the estimator's settings."""
        values, labels = unlabel(X, "feature")
        given = shape = tuple(
            values.shape[1:]
            if is_pandas(values) and values.ndim == 2
            else as_samples(values).shape[1:]
        )
        free = [] if unpenalized is None else _column_positions(unpenalized, given, labels)
        if free:
            shape = (given[0] - len(free),)
        if sample_shape is not None:
            wanted = tuple(np.atleast_1d(sample_shape).tolist())
            if (
                prod(wanted) != prod(shape)
                or min(wanted) < 1
                or (len(shape) > 1 and wanted != shape)
            ):
                raise ValueError(
                    f"sample_shape is {wanted}, but a sample's penalized part has shape {shape}."
                )
            shape = wanted
        absent = None
        if mask is not None:
            if is_xarray(mask) and labels is not None:
                own = labels.to_xarray(np.zeros(given, bool))
                mask = (own | mask.astype(bool)).transpose(*own.dims)
            mask = np.asarray(on_host(mask))
            if mask.shape != shape:
                raise ValueError(f"mask must have a sample's shape, {shape}, not {mask.shape}.")
            if not np.isin(mask, (0, 1)).all() or not mask.any():
                raise ValueError(
                    "mask must hold only True and False, and be True somewhere: where X exists."
                )
            absent = np.flatnonzero(mask == 0)
        coding = None if confounders is None else Coding.learn(confounders, fit_intercept)
        return cls(
            given, labels, shape, free, absent, coding, str(X.dims[0]) if is_xarray(X) else None
        )

    @property
    def labels(self) -> Labels | None:
        """The labels of the penalized part."""
        labels = self.given_labels
        if labels is None or len(self.shape) != len(self.given):
            return None
        if not self.unpenalized or labels.coords[0] is None:
            return labels
        kept = [label for at, label in enumerate(labels.coords[0]) if at not in self.unpenalized]
        return Labels(labels.dims, (kept,))

    @property
    def free_terms(self) -> list[str]:
        """The names of the confounders' columns."""
        labels = self.given_labels or Labels.numbered("x", 1)
        own = [str(labels.label(0, at)) for at in self.unpenalized]
        return own + (self.coding.terms if self.coding else [])

    def masked(self, values: np.ndarray, axes: Axes | None = None) -> np.ndarray:
        """Return an array shaped like the coefficients, with zeros where the mask is false.

        Given `axes`, only whole blocks are cleared: those, one per index of these axes, in which no
        covariate exists.
        """
        if self.absent is None:
            return values
        exists = np.ones(self.shape + (1,) * (values.ndim - len(self.shape)), dtype=bool)
        exists.flat[self.absent] = False
        within = () if axes is None else others(axes, values.ndim)
        return np.where(exists.any(axis=within, keepdims=True), values, 0)

    def samples_first(self, X: Any) -> Any:
        """Put first the one axis of a DataArray that is not a covariate axis."""
        if is_xarray(X) and self.given_labels is not None:
            extra = [dim for dim in X.dims if str(dim) not in self.given_labels.dims]
            return X.transpose(extra[0], ...) if len(extra) == 1 else X
        return X

    def read(
        self,
        X: Any,
        confounders: Any,
        *,
        owner: str,
        max_memory: float | None,
        centred: bool = False,
        device: Any = None,
    ) -> tuple[Design | Gaps, np.ndarray, float]:
        """Return the design or its gaps, the confounders' columns and the memory budget."""
        values, labels = unlabel(X, "feature")
        values = on_cluster(as_samples(values))
        if labels is not None and self.given_labels is not None:
            values = align(values, labels, self.given_labels, "X")
        found, rows = tuple(values.shape[1:]), values.shape[0]
        if found != self.given:
            raise ValueError(_wrong_shape(owner, self.given, tuple(values.shape)))
        if (confounders is None) != (self.coding is None):
            raise ValueError(
                "The model was fitted with confounders; pass the same here. In scikit-learn's "
                "tools, enable metadata routing and score with tenreg.metrics.scorer."
                if self.coding
                else "The model was fitted without confounders; pass none here."
            )
        free = np.zeros((rows, 0))
        if self.unpenalized:
            values, free = _split_columns(values, self.unpenalized)
            free = Coding.learn(free, False).encode(free, rows)
        if self.coding is not None:
            free = np.hstack(
                [free, self.coding.encode(same_samples(X, confounders, "confounders"), rows)]
            )
        if device is not None:
            values = _moved(values, device)
        memory = memory_budget(values, max_memory)
        layout: dict[str, Any] = {"memory": memory, "centred": centred, "absent": self.absent}
        design = make_design(values, **layout)
        try:
            design.require_finite(self.shape)
        except MissingValueError:
            return Gaps.of(values, self.shape, **layout), free, memory
        return design, free, memory


def _wrong_shape(owner: str, wanted: Axes, shape: Axes) -> str:
    if len(wanted) == len(shape) - 1 == 1:
        return f"X has {shape[1]} features, but {owner} is expecting {wanted[0]} features as input."
    hint = " For one sample, pass X[None]." if shape == wanted else ""
    return f"{owner} was fitted on samples of shape {wanted}, not {shape[1:]}.{hint}"


def _require_numbers(frame: Any) -> None:
    """Name the first column of a DataFrame that holds text or dates."""
    for name, column in frame.select_dtypes(exclude=["number", "bool"]).items():
        try:
            column.dropna().astype(object).to_numpy(float)
        except TypeError, ValueError:
            raise ValueError(
                f"Column {name!r} of X does not hold numbers. Drop it, convert it, or pass it "
                "among the confounders."
            ) from None


def _column_positions(unpenalized: Any, shape: Axes, labels: Labels | None) -> list[int]:
    if len(shape) != 1:
        raise ValueError(
            "unpenalized names columns of a flat X; otherwise pass confounders to fit."
        )
    names = (labels and labels.coords[0]) or []
    wanted: Any = [unpenalized] if isinstance(unpenalized, str | int) else unpenalized
    try:
        if not isinstance(wanted, slice):
            wanted = [
                names.index(column) if isinstance(column, str) else column for column in wanted
            ]
        found = sorted(set(np.arange(shape[0])[wanted].tolist()))
    except IndexError, ValueError:
        raise ValueError(
            f"unpenalized names a column that X does not have: {unpenalized!r}."
        ) from None
    if len(found) == shape[0]:
        raise ValueError("unpenalized leaves no column to penalize.")
    return found


def _split_columns(values: Any, free: list[int]) -> tuple[Any, np.ndarray]:
    """Return the other columns of a flat X in the storage they came in, and those in `free`."""
    kept = np.delete(np.arange(values.shape[1]), free)
    if issparse(values):
        values = values.tocsc()
        return values[:, kept], values[:, free].toarray()
    values = to_numpy(values) if is_device_array(values) else values
    if is_in_memory(values) or is_dask(values):
        return values[:, kept], unmasked(values[:, free])
    return ColumnSubset(values, kept), unmasked(values[:, free])


def _moved(values: Any, device: Any) -> Any:
    if str(device) == "cpu" and not is_device_array(values):
        return values
    if issparse(values):
        raise ValueError(f"A sparse X stays on the CPU; it cannot move to device={device!r}.")
    try:
        import torch
    except ImportError:
        raise ImportError(f"device={device!r} needs PyTorch.") from None
    if str(device).startswith("cuda") and not torch.cuda.is_available():
        raise ValueError(f"device={device!r} was asked for, but PyTorch finds no GPU.")
    if not has_double(torch.zeros(1, device=device)):
        warnings.warn(
            f"device={device!r} has no float64, which the certificate needs. The fit uses the CPU.",
            stacklevel=2,
        )
        return values
    return torch.asarray(
        values if is_device_array(values) else np.array(unmasked(values[:])), device=device
    )
