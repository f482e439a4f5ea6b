"""NIfTI images: volumes along the last axis are samples."""

from pathlib import Path
from typing import Any

import numpy as np

from tenreg.io._checks import FilePath, naming, parsing, require
from tenreg.io._data import ArrayData
from tenreg.io._stored import Stored
from tenreg.numerics.memory import check_memory

_AFFINE_TOLERANCE = 1e-3  # millimetres; headers keep single precision


def open_nifti(path: Path, mask: FilePath | None) -> Stored:
    image, values = _load(path)
    notes, inside = [], None
    if values.ndim == 3:
        values = values[..., None]
        notes.append("The image is a single volume: one sample.")
    if values.ndim == 5 and values.shape[3] == 1:
        # The format puts volumes that are no time series on the fifth axis.
        values = values[:, :, :, 0]
    if values.ndim != 4:
        raise ValueError(f"the image has shape {values.shape}, not (x, y, z, samples)")
    if mask is not None:
        with naming(mask) as mask_path:
            inside = _read_mask(mask_path, image)
        values[~inside] = 0
        notes.append(f"The mask keeps {inside.sum()} of {inside.size} voxels; the rest are zero.")
    dims = ("x", "y", "z", "sample")
    data = ArrayData(
        values, dims, mask=inside, affine=image.affine, header=image.header, notes=notes
    )
    return Stored(data, axis=3)


def same_space(affine: np.ndarray, other: np.ndarray) -> bool:
    return np.allclose(affine, other, atol=_AFFINE_TOLERANCE)


def _load(path: Path) -> tuple[Any, np.ndarray]:
    nibabel = require("nibabel", "nifti")
    with parsing("NIfTI"):
        image = nibabel.load(path, mmap=False)
    if image.get_data_dtype().kind not in "iuf":
        raise ValueError(f"the image holds {image.get_data_dtype()}, not real numbers")
    dtype = np.promote_types(image.get_data_dtype(), np.float32)
    check_memory(image.shape, dtype.itemsize)
    with parsing("NIfTI"):
        return image, image.get_fdata(dtype=dtype, caching="unchanged")


def _read_mask(path: Path, image: Any) -> np.ndarray:
    mask_image, values = _load(path)
    if values.shape not in (image.shape[:3], (*image.shape[:3], 1)):
        raise ValueError(f"the mask has shape {values.shape}, but volumes have {image.shape[:3]}")
    if not same_space(mask_image.affine, image.affine):
        raise ValueError("the mask is in another space than the image (the affines differ)")
    inside = np.nan_to_num(values).reshape(image.shape[:3]) != 0
    if not inside.any():
        raise ValueError("the mask is empty")
    return inside


def nifti_image(values: np.ndarray, space: ArrayData | None) -> Any:
    """Place coefficients in the space of an input image, with one volume for each response."""
    if space is None or space.affine is None:
        raise ValueError("a NIfTI image can only be written for covariates read from one")
    if values.ndim < 3:
        raise ValueError(f"coefficients of shape {values.shape} are not volumes")
    nibabel = require("nibabel", "nifti")
    volumes = values.reshape(*values.shape[:3], -1) if values.ndim > 4 else values
    image = nibabel.Nifti1Image(volumes.astype(np.float64), space.affine)
    if space.header is not None:
        # Only the geometry carries over: the input's scaling and display range do not apply.
        image.set_sform(*space.header.get_sform(coded=True))
        image.set_qform(*space.header.get_qform(coded=True))
        image.header.set_xyzt_units(xyz=space.header.get_xyzt_units()[0])
    return image
