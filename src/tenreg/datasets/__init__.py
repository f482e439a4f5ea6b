"""Real data that ships with the package, and seeded generators of synthetic problems."""

from tenreg.datasets._autoregression import make_var, make_var_coef
from tenreg.datasets._coefficients import (
    make_cp_coef,
    make_low_rank_slices_coef,
    make_pairwise_coef,
    make_sparse_coef,
    make_tucker_coef,
)
from tenreg.datasets._embedded import (
    load_covid_serology,
    load_flight_delays,
    load_us_macro,
    load_weather_delay,
)
from tenreg.datasets._regression import make_regression

__all__ = [
    "load_covid_serology",
    "load_flight_delays",
    "load_us_macro",
    "load_weather_delay",
    "make_cp_coef",
    "make_low_rank_slices_coef",
    "make_pairwise_coef",
    "make_regression",
    "make_sparse_coef",
    "make_tucker_coef",
    "make_var",
    "make_var_coef",
]
