"""One setting of the study, and how to simulate it."""

from dataclasses import dataclass
from typing import Literal
from zlib import crc32

import numpy as np

from tenreg import datasets
from tenreg.penalties import Penalty
from tenreg.penalties.pairwise import Subspace

Truth = Literal[
    "entries",
    "fibers",
    "slices",
    "low_rank_slices",
    "tucker",
    "pairwise",
    "var_diagonal",
    "var_low_rank",
    "var_lags",
    "var_fibers",
]


@dataclass(frozen=True)
class Sample:
    """One simulated regression."""

    X: np.ndarray
    y: np.ndarray
    coef: np.ndarray

    @property
    def signal(self) -> np.ndarray:
        """The responses without their noise."""
        return np.tensordot(self.X, self.coef, self.X.ndim - 1)


@dataclass(frozen=True)
class Cell:
    """A model of `n` samples whose coefficients have `order` axes of length `d`.

    `s` counts the non-zero groups and `r` is a rank. `scale` multiplies the coefficients of an
    autoregression, which has `d` series and `d` lags.
    """

    truth: Truth
    n: int
    d: int
    s: int = 0
    r: int = 0
    sigma: float = 1.0
    order: int = 3
    response_ndim: int = 0
    scale: float = 1.0

    @property
    def normals_needed(self) -> int:
        """How many standard normal numbers the covariates take."""
        if self.truth.startswith("var_"):
            return 0
        if self.truth == "pairwise":
            return self.n * 3 * self.d**2
        return self.n * self.d ** (self.order - self.response_ndim)

    def simulate(self, run: int, normals: np.ndarray | None = None) -> Sample:
        """Draw one run. `normals` is `shared_normals` of that run, if it is at hand."""
        rng = np.random.default_rng([run, crc32(repr(self).encode())])
        if self.truth.startswith("var_"):
            data = datasets.make_var(
                self._var_coef(rng), self.n, sigma=self.sigma, random_state=rng
            )
            return Sample(data.X, data.y, data.coef)
        if normals is None:
            normals = shared_normals(run, self.normals_needed)
        coef, flat = self._coef(rng), normals[: self.normals_needed]
        if self.truth == "pairwise":
            X, coef = _centred_marginals(flat, self.d), pairwise_as_slices(coef)
        else:
            X = flat.reshape(self.n, *coef.shape[: self.order - self.response_ndim])
        signal = np.tensordot(X, coef, X.ndim - 1)
        return Sample(X, signal + self.sigma * rng.standard_normal(signal.shape), coef)

    def _coef(self, rng: np.random.Generator) -> np.ndarray:
        shape = (self.d,) * self.order
        # With matrix responses a slice holds all the effects of one covariate.
        slices = 0 if self.response_ndim else 2
        if self.truth == "low_rank_slices":
            return datasets.make_low_rank_slices_coef(
                shape, self.s, self.r, per=slices, random_state=rng
            )
        if self.truth == "tucker":
            return datasets.make_tucker_coef(shape, self.r, random_state=rng)
        if self.truth == "pairwise":
            return datasets.make_pairwise_coef(shape, self.r, random_state=rng)
        per = None if self.truth == "entries" else (1, 2) if self.truth == "fibers" else slices
        return datasets.make_sparse_coef(shape, self.s, per=per, random_state=rng)

    def _var_coef(self, rng: np.random.Generator, redraws: int = 10) -> np.ndarray:
        structure = self.truth.removeprefix("var_")
        try:
            return datasets.make_var_coef(
                structure,  # type: ignore[arg-type]
                self.d,
                self.d,
                self.s,
                rank=self.r,
                scale=self.scale,
                random_state=rng,
            )
        except ValueError:
            # Random coefficients are now and then unstable, which the model rules out.
            if not redraws:
                raise
            return self._var_coef(rng, redraws - 1)


@dataclass(frozen=True)
class Trial:
    """A cell and how it is fitted. A `penalty` of None is left to cross-validation too."""

    cell: Cell
    penalty: Penalty | None
    tuning: Literal["oracle", "defaults"] = "oracle"


def shared_normals(run: int, count: int) -> np.ndarray:
    """Return the start of the stream from which every cell of a run takes its covariates.

    Drawing them costs as much as fitting. Sharing leaves each cell's law as it is, and the runs
    independent.
    """
    return np.random.default_rng([run, 0, 1]).standard_normal(count)


def pairwise_as_slices(T: np.ndarray) -> np.ndarray:
    """Stack the three centred matrices of cubes ``(..., d, d, d)``, scaled to keep all norms.

    In these coordinates `PairwiseNuclear` is a multiple of ``Nuclear(rows=0, cols=1)``, and a
    sample has ``3 d^2`` numbers in place of ``d^3``.
    """
    space = Subspace(T.shape[-3:])
    return np.stack(space.matrices(space.reduce(T)), axis=-1).reshape(*T.shape[:-1], 3)


def _centred_marginals(normals: np.ndarray, d: int) -> np.ndarray:
    """Give `normals` the law of `pairwise_as_slices` of standard Gaussian cubes."""
    centring = np.eye(d) - 1 / d
    matrices = centring @ normals.reshape(-1, 3, d, d) @ centring
    return np.ascontiguousarray(np.moveaxis(matrices, 1, -1))
