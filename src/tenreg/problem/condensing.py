"""Replacing many samples by a few rows on which least squares is the same."""

from dataclasses import dataclass, replace

import numpy as np

from tenreg.designs.build import make_design
from tenreg.designs.condensed import condense
from tenreg.designs.folds import Folds, distinct_columns, row_groups
from tenreg.penalties.base import Penalty
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Problem
from tenreg.problem.unpenalized import empty_duals

# Standard errors need fourth moments, which stand-ins do not keep; so many real rows give them.
PROBES = 2048
# Copies of the condensed rows that exist at once, while they are made and then solved on.
COPIES = 4
# Moments square the condition number. So samples in memory serve any tighter tolerance, and any
# alpha below this share of the largest.
LEAST_TOL, LEAST_ALPHA = 1e-6, 1e-4


@dataclass(frozen=True)
class Condensed:
    """A dataset on stand-in rows, followed by real rows of weight zero.

    Attributes
    ----------
    origins : (rows,) array of int
        For each row, a sample that the folds use in the same way.
    n_probes : int
        The number of real rows.
    """

    dataset: Dataset
    origins: np.ndarray
    n_probes: int

    def probes(self) -> Dataset:
        """Return the real rows as a dataset of their own."""
        data, rows = self.dataset, np.arange(len(self.origins))[-self.n_probes :]
        assert data.source is not None
        design = make_design(data.design.rows(rows), memory=data.memory, centred=data.centred)
        return data.on_rows(rows, design, data.source.loss.folds.weights[self.origins[rows]])


def is_worth_condensing(dataset: Dataset, fits: int, tol: float) -> bool:
    """Say whether a pass for the moments costs less than so many fits on the samples would."""
    design, loss = dataset.design, dataset.loss
    if not loss.is_plain or design.is_stored:
        return loss.is_plain
    if tol < LEAST_TOL or not isinstance(design.reference, np.ndarray):
        return False
    (rows, columns), responses = design.shape, loss.targets.shape[1]
    width, entries = columns + responses, design.product_cost()
    moments = rows * width * (width / 2 + 40) + 4 * width**3 + 2000 * width**2 + 2e7
    checks = fits * responses * (2.6 * entries + 400 * rows) + entries * (60 + columns / 8)
    return entries == rows * columns and moments < checks


def condensed_folds(dataset: Dataset, uses: np.ndarray, candidates: np.ndarray) -> Condensed | None:
    """Condense a plain loss in one pass, unless the sizes speak against it.

    Samples with equal columns in `uses` are merged. The real rows are drawn from `candidates`.
    """
    design, loss = dataset.design, dataset.loss
    patterns, label = distinct_columns(uses)
    (rows, width), terms = design.shape, loss.free.shape[2]
    height = width + terms + loss.targets.shape[1] + 1
    total = patterns.shape[1] * height
    spare = int(dataset.memory / (8 * COPIES * height)) - total
    n_probes = min(PROBES, len(candidates), spare)
    if 2 * total > rows or n_probes < min(len(candidates), PROBES // 8):
        return None
    groups = row_groups(label, loss.folds.weights, patterns.T)
    probes = np.sort(np.random.default_rng(0).choice(candidates, n_probes, replace=False))
    table = condense(design, np.hstack([loss.free[0], loss.targets]), groups, probes)
    X, free, targets = map(np.ascontiguousarray, np.split(table, [width, width + terms], axis=1))
    small = make_design(X, memory=dataset.memory, centred=dataset.centred)
    if design.offset is not None:
        small.offset = design.offset + (0.0 if small.offset is None else small.offset)

    def shared_out(power: int) -> np.ndarray:
        each = [np.sum(group.weights**power) / height for group in groups]
        return np.concatenate([np.repeat(each, height), np.zeros(n_probes)])

    folds = Folds.whole(shared_out(1), shared_out(2))
    loss = replace(loss, targets=targets, folds=folds, free=free[None])
    origins = np.concatenate([np.repeat([group.rows[0] for group in groups], height), probes])
    return Condensed(
        replace(dataset, design=small, loss=loss, source=dataset, cache={}), origins, n_probes
    )


def condensed(dataset: Dataset, fits: int, tol: float) -> Dataset:
    """Return a dataset of one fold with the same fits, on few rows if that saves time or passes."""
    if not is_worth_condensing(dataset, fits, tol):
        return dataset
    found = condensed_folds(dataset, dataset.loss.folds.membership, np.zeros(0, dtype=int))
    return dataset if found is None else found.dataset


def problem_at(dataset: Dataset, choice: Choice, alpha: float) -> tuple[Problem, Penalty | None]:
    """Return the problem for alphas down to `alpha`; on the real samples if moments will not do."""
    (problem, penalty), source = dataset.problem(choice), dataset.source
    if source is None or source.design.is_stored:
        return problem, penalty
    if penalty is None or alpha < LEAST_ALPHA * empty_duals(problem, penalty, exact=False)[0]:
        return source.problem(choice)
    return problem, penalty
