"""Bringing side inputs and any library's data frames to NumPy and pandas."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from tenreg.numerics.arrays import is_device_array, is_from, unmasked


def is_pandas(data: Any) -> bool:
    """Say whether `data` is a DataFrame or a Series, without importing pandas."""
    return is_from("pandas", "DataFrame", data) or is_from("pandas", "Series", data)


def as_pandas(data: Any) -> Any:
    """Return another library's frame or series as one of pandas; anything else as it is."""
    if data is None or isinstance(data, np.ndarray) or is_pandas(data):
        return data
    import narwhals as nw

    found = nw.from_native(data, pass_through=True, allow_series=True)
    found = found.collect() if isinstance(found, nw.LazyFrame) else found
    if not isinstance(found, nw.DataFrame | nw.Series):
        return data
    import pandas as pd

    def series(column: nw.Series[Any]) -> pd.Series:
        # `to_pandas` would need PyArrow, which Polars does not.
        own = pd.Series(column.to_numpy(), name=column.name)
        zone = getattr(column.dtype, "time_zone", None)
        return own.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else own

    if isinstance(found, nw.Series):
        return series(found)
    return pd.DataFrame({column.name: series(column) for column in found.iter_columns()})


def on_host(data: Any) -> Any:
    """Return an input that is small beside X in host memory, with NaN for what is masked."""
    data = as_pandas(data)
    is_array = isinstance(getattr(data, "dtype", None), np.dtype) or is_device_array(data)
    is_array &= not issparse(data)
    is_labelled = is_pandas(data) or hasattr(data, "dims")
    return unmasked(data) if is_array and not is_labelled else data
