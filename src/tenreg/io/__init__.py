"""Read samples and time series from files, and write predictions and coefficients.

Readers report what they assumed in `notes`. Where a file can be read in two ways they raise a
one-line `ValueError` that names the option which settles it.
"""

from tenreg.io._arrays import ArrayOptions, match_samples, read_array, read_pair
from tenreg.io._atomic import atomic_write, check_output
from tenreg.io._checks import check_memory
from tenreg.io._data import ArrayData, LongData, SeriesData
from tenreg.io._series import read_series
from tenreg.io._table import TableOptions
from tenreg.io._tabular import read_long
from tenreg.io._write_arrays import OUTPUT_SUFFIXES, write_coefficients, write_predictions
from tenreg.io._write_tables import write_table

__all__ = [
    "OUTPUT_SUFFIXES",
    "ArrayData",
    "ArrayOptions",
    "LongData",
    "SeriesData",
    "TableOptions",
    "atomic_write",
    "check_memory",
    "check_output",
    "match_samples",
    "read_array",
    "read_long",
    "read_pair",
    "read_series",
    "write_coefficients",
    "write_predictions",
    "write_table",
]
