"""Parquet files, and folders of their parts."""

from pathlib import Path

import pandas as pd

from tenreg.io._checks import parsing, require
from tenreg.numerics.memory import check_memory


def parquet_frame(path: Path) -> tuple[pd.DataFrame, bool]:
    """Return the table, and whether its index was saved with it."""
    parquet = require("pyarrow.parquet", "parquet")
    with parsing("Parquet"):
        parts = parquet.ParquetDataset(path)
        rows = sum(part.count_rows() for part in parts.fragments)
    check_memory([rows, len(parts.schema)], 16)
    with parsing("Parquet"):
        frame = parts.read().to_pandas(integer_object_nulls=True)
    index = (parts.schema.pandas_metadata or {}).get("index_columns", [])
    # The parts of a folder may each number their rows from zero.
    return frame, bool(index) and not (path.is_dir() and index[0] == "__null_dask_index__")
