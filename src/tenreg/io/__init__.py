"""Read samples and time series from files, and write results and models.

Readers report what they assumed in `notes`. Where a file can be read in two ways they raise a
one-line `ValueError` that names the option which settles it.
"""

from tenreg.io._arrays import ArrayOptions, match_samples, read_array, read_pair
from tenreg.io._atomic import atomic_write, check_output
from tenreg.io._checks import FilePath, find_name
from tenreg.io._companions import read_companion
from tenreg.io._data import ArrayData, LongData, SeriesData
from tenreg.io._graph import read_graph
from tenreg.io._model_file import is_model_file, load, load_with_metadata, save
from tenreg.io._new_samples import layout_of, read_like
from tenreg.io._series import read_series
from tenreg.io._table import TableOptions
from tenreg.io._tabular import read_long
from tenreg.io._write_arrays import (
    OUTPUT_SUFFIXES,
    check_format,
    write_coefficients,
    write_predictions,
)
from tenreg.io._write_tables import write_table
from tenreg.numerics.memory import check_memory

__all__ = [
    "OUTPUT_SUFFIXES",
    "ArrayData",
    "ArrayOptions",
    "FilePath",
    "LongData",
    "SeriesData",
    "TableOptions",
    "atomic_write",
    "check_format",
    "check_memory",
    "check_output",
    "find_name",
    "is_model_file",
    "layout_of",
    "load",
    "load_with_metadata",
    "match_samples",
    "read_array",
    "read_companion",
    "read_graph",
    "read_like",
    "read_long",
    "read_pair",
    "read_series",
    "save",
    "write_coefficients",
    "write_predictions",
    "write_table",
]
