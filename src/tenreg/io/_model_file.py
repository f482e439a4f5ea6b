"""Model files: a zip of JSON and .npy arrays, with no pickle."""

import json
import zipfile
from collections.abc import Iterable
from functools import cache, partial
from typing import Any

import numpy as np

import tenreg
from tenreg.io._atomic import atomic_write
from tenreg.io._checks import FilePath, naming, parsing
from tenreg.io._model_decode import Decoder
from tenreg.io._model_encode import Encoder
from tenreg.io._model_migrations import migrate
from tenreg.numerics.memory import check_memory

FORMAT, VERSION = "tenreg-model", 5
_MANIFEST = "model.json"
_NAME_OFFSET = 30  # Where a zip file names its first member.
_KIND = "a tenreg model (it is damaged, or some other file)"


def save(
    model: Any,
    path: FilePath,
    *,
    metadata: dict[str, Any] | None = None,
    inputs: Iterable[FilePath] = (),
) -> None:
    """Write a fitted estimator atomically, in a form that later versions will read.

    Parameters
    ----------
    model : fitted tenreg estimator
    path : path
    metadata : dict, optional
        Kept beside the model; `tenreg.io.load_with_metadata` returns it.
    inputs : list of paths
        Files that must not be overwritten.
    """
    from sklearn.utils.validation import check_is_fitted

    encoder = Encoder()
    manifest = {
        "format": FORMAT,
        "version": VERSION,
        "written_by": tenreg.__version__,
        "model": encoder.estimator(model),
        "metadata": encoder.value(metadata or {}),
    }
    check_is_fitted(model)
    with atomic_write(path, inputs) as draft, zipfile.ZipFile(draft, "w") as archive:
        archive.writestr(_member(_MANIFEST), json.dumps(manifest, allow_nan=False))
        for number, array in enumerate(encoder.arrays):
            with archive.open(_member(_array_name(number)), "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def load(path: FilePath) -> Any:
    """Return the estimator that `save` wrote. No code in the file is run.

    A damaged file, or one in a newer format, raises `ValueError`.
    """
    return load_with_metadata(path)[0]


def load_with_metadata(path: FilePath) -> tuple[Any, dict[str, Any]]:
    """Return the estimator that `save` wrote, and the metadata kept beside it."""
    with naming(path) as file, file.open("rb") as stream:
        with parsing(_KIND):
            archive = zipfile.ZipFile(stream)
        # An array is held twice while it is unpacked.
        check_memory([sum(member.file_size for member in archive.infolist())], 2)
        with parsing(_KIND):
            # Reading an array may stop short of its checksum.
            if damaged := archive.testzip():
                raise ValueError(f"{damaged} fails its checksum")
            manifest = json.loads(archive.read(_MANIFEST))
            if manifest["format"] != FORMAT or manifest["version"] < 1:
                raise ValueError("its format is unknown")
        if manifest["version"] > VERSION:
            raise ValueError(
                f"is in model format {manifest['version']}, but tenreg {tenreg.__version__} "
                f"reads up to format {VERSION}; upgrade tenreg"
            )
        with parsing(_KIND):
            decoder = Decoder(cache(partial(_read_array, archive)))
            model = decoder.estimator(manifest["model"])
            migrate(model, manifest["version"])
            model.summary()  # A file that lacks results should fail now, not at first use.
            return model, dict(decoder.value(manifest["metadata"]))


def is_model_file(path: FilePath) -> bool:
    """Tell a model file from a table by how it starts, so that a damaged one counts too."""
    with naming(path) as file, file.open("rb") as stream:
        start = stream.read(_NAME_OFFSET + len(_MANIFEST))
    return start.startswith(b"PK") and start[_NAME_OFFSET:] == _MANIFEST.encode()


def _member(name: str) -> zipfile.ZipInfo:
    """Describe a member with no date, so that one model always gives the same bytes."""
    member = zipfile.ZipInfo(name)
    member.compress_type, member.external_attr = zipfile.ZIP_DEFLATED, 0o644 << 16
    return member


def _array_name(number: int) -> str:
    return f"arrays/{number:d}.npy"


def _read_array(archive: zipfile.ZipFile, number: int) -> np.ndarray:
    with archive.open(_array_name(number)) as member:
        return np.lib.format.read_array(member, allow_pickle=False)
