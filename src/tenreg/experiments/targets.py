"""The paper's figures and tables: their settings, and the numbers that it prints."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from math import log

from tenreg.experiments.cells import Cell, Trial
from tenreg.penalties import L1, Group, Nuclear, OverlappedNuclear, Penalty, TensorNuclear


@dataclass(frozen=True)
class Curve:
    """A penalty, and the proved rate of its squared error as a formula and as a function."""

    label: str
    penalty: Penalty
    formula: str
    rate: Callable[[Cell], float]


@dataclass(frozen=True)
class Figure:
    """Error curves as one parameter at a time moves away from `centre`."""

    title: str
    centre: Cell
    grids: dict[str, tuple[int, ...]]
    curves: tuple[Curve, ...]
    with_defaults: bool = True

    def sweep(self, parameter: str) -> list[Cell]:
        """Return the cells of one panel."""
        return [replace(self.centre, **{parameter: value}) for value in self.grids[parameter]]  # type: ignore[arg-type]

    def trials(self) -> list[Trial]:
        """Return the fits by the paper's protocol."""
        cells = dict.fromkeys(cell for parameter in self.grids for cell in self.sweep(parameter))
        return [Trial(cell, curve.penalty) for cell in cells for curve in self.curves]

    def default_trials(self) -> list[Trial]:
        """Return the fits that have no oracle."""
        return [replace(trial, tuning="defaults") for trial in self.trials() if self.with_defaults]


@dataclass(frozen=True)
class Row:
    """A setting, with the signal-to-noise ratio and the RMSE that the paper prints for it."""

    label: str
    cell: Cell
    penalty: Penalty
    printed_snr: float
    printed_rmse: float


@dataclass(frozen=True)
class Table:
    """Rows of errors. With `finds_penalty`, the fit without an oracle is not told the penalty."""

    title: str
    rows: tuple[Row, ...]
    finds_penalty: bool = False

    def default_trial(self, row: Row) -> Trial:
        """Return the fit of one row that has no oracle."""
        return Trial(row.cell, None if self.finds_penalty else row.penalty, "defaults")

    def trials(self) -> list[Trial]:
        """Return the fits by the paper's protocol."""
        return [Trial(row.cell, row.penalty) for row in self.rows]

    def default_trials(self) -> list[Trial]:
        """Return the fits that have no oracle."""
        return list(dict.fromkeys(map(self.default_trial, self.rows)))


_SIDES, _COUNTS = (8, 12, 16, 20, 24), (1, 2, 3, 4, 5)
_SCALAR = {"d": _SIDES, "n": (1000, 1400, 2000, 2800, 4000)}
_MATRIX = {"d": _SIDES, "n": (100, 140, 200, 280, 400)}
_SPARSE = {"d": _SIDES, "n": (500, 700, 1000, 1400, 2000), "s": (2, 4, 8, 16)}
_SLICES = Nuclear(rows=0, cols=1)


def _sparse_slices(penalty: Penalty) -> tuple[Curve]:
    return (Curve("R3", penalty, "s d² / n", lambda c: c.s * c.d**2 / c.n),)


def _low_rank_slices(penalty: Penalty) -> tuple[Curve]:
    return (Curve("R4", penalty, "s r d / n", lambda c: c.s * c.r * c.d / c.n),)


def _fourth_order(n: int, d: int, r: int, snr: float, mode: float, square: float) -> list[Row]:
    cell, label = Cell("tucker", n, d, r=r, sigma=10.0, order=4), f"n {n}, d {d}, r {r}"
    return [
        Row(f"{label}, mode-1", cell, Nuclear(rows=0), snr, mode),
        Row(f"{label}, square", cell, Nuclear(rows=(0, 1)), snr, square),
    ]


def _autoregression(structure: str, m: int, scale: float, snr: float, rmse: float) -> Row:
    label, penalty, cell = {
        "diagonal": ("diagonal", L1(), Cell("var_diagonal", 2000, m, 5, sigma=2.0)),
        "low_rank": (
            "low-rank lags",
            Nuclear(rows=1, cols=2),
            Cell("var_low_rank", 2000, m, 10, 5, sigma=0.05),
        ),
        "lags": ("few lags", Group(per=0), Cell("var_lags", 2000, m, 5, sigma=0.2)),
        "fibers": ("few fibers", Group(per=(1, 2)), Cell("var_fibers", 2000, m, 10, sigma=0.02)),
    }[structure]
    return Row(f"{label}, m {m}", replace(cell, scale=scale), penalty, snr, rmse)


def _pairwise(n: int, d: int, r: int, snr: float, rmse: float) -> Row:
    return Row(f"n {n}, d {d}, r {r}", Cell("pairwise", n, d, r=r, sigma=10.0), _SLICES, snr, rmse)


# The printed 2 is explosive. This is half the largest stable value, 1 / s.
_STABLE_DIAGONAL = 0.1

TARGETS: dict[str, Figure | Table] = {
    "table1": Table(
        "Table 1: fourth-order covariates",
        (
            *_fourth_order(2000, 7, 5, 3.0, 0.53, 0.51),
            *_fourth_order(2000, 7, 3, 1.5, 0.58, 0.49),
            *_fourth_order(4000, 10, 3, 1.7, 0.67, 0.51),
        ),
        finds_penalty=True,
    ),
    "table2": Table(
        "Table 2: autoregressions",
        (
            _autoregression("diagonal", 10, _STABLE_DIAGONAL, 5.5, 0.43),
            _autoregression("diagonal", 20, _STABLE_DIAGONAL, 2.9, 0.25),
            _autoregression("low_rank", 10, 1 / 150, 1.0, 0.37),
            _autoregression("low_rank", 20, 1 / 500, 1.2, 0.82),
            _autoregression("lags", 10, 0.05, 0.42, 0.40),
            _autoregression("lags", 20, 0.05, 0.42, 0.64),
            _autoregression("fibers", 10, 0.1, 0.93, 0.35),
            _autoregression("fibers", 20, 0.1, 1.2, 0.72),
        ),
    ),
    "table3": Table(
        "Table 3: pairwise interactions",
        (
            _pairwise(2000, 40, 5, 2.4, 0.54),
            _pairwise(2000, 40, 10, 3.4, 0.70),
            _pairwise(2000, 20, 5, 1.7, 0.39),
            _pairwise(2000, 20, 10, 2.3, 0.37),
            _pairwise(1000, 20, 5, 1.6, 0.58),
            _pairwise(1000, 20, 10, 2.3, 0.63),
        ),
    ),
    "figure1": Figure(
        "Figure 1: sparse slices, scalar response",
        Cell("slices", 2000, 16, s=2),
        _SCALAR | {"s": _COUNTS},
        _sparse_slices(Group(per=2)),
    ),
    "figure2": Figure(
        "Figure 2: low-rank slices, scalar response",
        Cell("low_rank_slices", 2000, 16, s=2, r=2),
        _SCALAR | {"r": _COUNTS},
        _low_rank_slices(_SLICES),
    ),
    "figure3": Figure(
        "Figure 3: sparse slices, matrix response",
        Cell("slices", 200, 16, s=2, response_ndim=2),
        _MATRIX | {"s": _COUNTS},
        _sparse_slices(Group(per=0)),
    ),
    "figure4": Figure(
        "Figure 4: low-rank slices, matrix response",
        Cell("low_rank_slices", 200, 16, s=2, r=2, response_ndim=2),
        _MATRIX | {"r": _COUNTS},
        _low_rank_slices(Nuclear(rows=1, cols=2)),
    ),
    "entries": Figure(
        "Sparse entries",
        Cell("entries", 1000, 16, s=8),
        _SPARSE,
        (Curve("R1", L1(), "s log(d³) / n", lambda c: c.s * log(c.d**3) / c.n),),
        with_defaults=False,
    ),
    "fibers": Figure(
        "Sparse fibers",
        Cell("fibers", 1000, 16, s=4),
        _SPARSE,
        (Curve("R2", Group(per=(1, 2)), "s d / n", lambda c: c.s * c.d / c.n),),
        with_defaults=False,
    ),
    "slices": Figure(
        "Sparse slices with ample samples",
        Cell("slices", 2000, 6, s=2),
        {"d": (4, 5, 6, 8, 10), "n": _SCALAR["n"], "s": _COUNTS},
        _sparse_slices(Group(per=2)),
        with_defaults=False,
    ),
    "tucker": Figure(
        "Low Tucker rank",
        Cell("tucker", 1000, 8, r=2),
        {"d": (4, 6, 8, 10, 12), "n": _SPARSE["n"], "r": (1, 2, 3)},
        (
            Curve("R5", TensorNuclear(), "r² d / n", lambda c: c.r**2 * c.d / c.n),
            Curve("R6", OverlappedNuclear(), "r d² / n", lambda c: c.r * c.d**2 / c.n),
        ),
        with_defaults=False,
    ),
}
