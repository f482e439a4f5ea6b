"""How often each block, or each direction of a low-rank fit, is selected on half the samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.inference.pivotal import pivotal_alpha
from tenreg.inference.scale import with_pilot_scale
from tenreg.models.inputs.data import loss_type_for, prepare, warn_if_filled
from tenreg.models.inputs.labels import Labels, same_samples
from tenreg.models.inputs.settings import (
    checked_alpha,
    checked_count,
    checked_settings,
    warn_if_unconverged,
)
from tenreg.models.tensor.single import with_scaling
from tenreg.numerics.arrays import Axes, merge_axes
from tenreg.numerics.memory import check_memory
from tenreg.penalties import L1, Nuclear, Penalty
from tenreg.penalties.axes import in_batch, others
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.outliers import gross_rows
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.dependence import Dependence
from tenreg.selection.folds import checked_groups
from tenreg.selection.parallel import cluster_threads, spread
from tenreg.solvers.path import solve

# A direction is selected if its singular value reaches this share of the largest.
LEAST_VALUE = 1e-2


@dataclass(frozen=True, eq=False)
class Stability:
    """The result of `stability_selection`.

    Attributes
    ----------
    frequencies : ndarray
        The share of subsamples that selected each block, over the coefficients' `axes`. Under a low
        rank, it has a row for each unfolding: how much of each of its `directions` lies in the
        subsamples' spans, on average.
    labels : Labels
        The names and labels of those axes.
    chance : float
        The squared mean number of selections, over the number that there are to select from.
    directions : list of ndarray or None
        For each unfolding, the most stable directions as columns, in standardized units if the
        fits were.
    """

    frequencies: np.ndarray
    axes: tuple[int, ...]
    alpha: float
    labels: Labels
    chance: float
    directions: list[np.ndarray] | None = None

    def selected(self, threshold: float = 0.8) -> list[Any]:
        """Return the labels of the blocks selected at least this often, most often first."""
        return self.labels.blocks(self.frequencies >= threshold, -self.frequencies)

    def false_selections(self, threshold: float = 0.8) -> float:
        """Return a bound on the expected number of false ones among those `selected`.

        It assumes that blocks without signal are all equally likely to be picked.
        """
        if not 0.5 < threshold <= 1:
            raise ValueError(f"The bound needs a threshold above 0.5, up to 1; got {threshold!r}.")
        return self.chance / (2 * threshold - 1)

    def labelled(self) -> Any:
        """Return the frequencies as an xarray DataArray."""
        return self.labels.to_xarray(self.frequencies)


def stability_selection(
    X: Any,
    y: Any,
    penalty: Penalty = L1(),  # noqa: B008 - penalties are immutable
    *,
    alpha: Any = "pivotal",
    n_subsamples: int = 100,
    groups: Any = None,
    classify: bool | None = None,
    loss: Any = "squared",
    ridge: Any = 0.0,
    standardize: Any = "auto",
    smooth: Any = None,
    tol: float = 1e-4,
    max_iter: int = 10_000,
    verbose: bool | None = None,
    random_state: Any = 0,
    **options: Any,
) -> Stability:
    """Fit on many random halves of the samples, as one batch (Meinshausen and Bühlmann 2010).

    Parameters that are not listed here are those of `TensorRegression`.

    Parameters
    ----------
    penalty : Penalty, default L1()
        One that selects entries, fibers or slices, or that favours a low rank (Taeb, Shah and
        Chandrasekaran 2020).
    alpha : float or "pivotal", default "pivotal"
        "pivotal" takes the value for all the samples.
    groups : array, optional
        Samples with the same label enter or leave a half together, and the pivotal alpha allows
        for them.
    classify : bool, optional
        Treat y as classes, and keep their shares in each half. By default, if y is not numeric.
    **options
        `sample_weight`, `confounders`, `fit_intercept`, `mask`, `scale_per` and the like.
    """
    settings, alpha = checked_settings(tol, max_iter, random_state), checked_alpha(alpha, "pivotal")
    n_subsamples = checked_count("n_subsamples", n_subsamples)
    data = prepare(
        X, y, owner="stability_selection", loss_type=loss_type_for(y, classify, loss), **options
    )
    warn_if_filled(data.n_filled)
    dataset = data.dataset if alpha is not None else data.dataset.without(gross_rows(data.dataset))
    dataset = with_pilot_scale(dataset, penalty, settings.seed)
    check_memory(
        (n_subsamples, dataset.design.shape[0]), 32, work=f"Drawing {n_subsamples} subsamples"
    )
    choice = Choice(penalty, ridge, False, smooth)
    choice = with_scaling(dataset, choice, standardize, "auto", alpha is None)
    problem, resolved = dataset.problem(choice)
    ndim = len(dataset.shape)
    axes = resolved.selection_axes(ndim) if resolved else ()
    if resolved is None or not (axes or resolved.low_rank()):
        raise ValueError(f"{penalty!r} selects no blocks or ranks, so there is nothing to count.")
    groups = checked_groups(same_samples(X, groups, "groups"), dataset.design.shape[0])
    if alpha is None:
        units = Dependence.find(dataset, groups).units(dataset.loss)
        alpha = pivotal_alpha(dataset, choice, settings, units).alpha
    family, sides = resolved.low_rank(), [(axis,) for axis in range(ndim)] * (not axes)
    if sides and isinstance(family, Nuclear):
        sides = [family.rows, family.cols]
    halves = _halves(
        dataset.loss.folds.weights > 0, groups, dataset.loss.strata, n_subsamples, settings.seed
    )
    count = np.ceil(2 * problem.bytes_per_alpha * n_subsamples / dataset.memory)
    batches = np.array_split(
        halves, min(n_subsamples, max(int(count), cluster_threads(dataset.design)))
    )
    exists = data.schema.masked(np.ones(dataset.shape, dtype=bool))
    tasks = [(membership, choice, alpha, settings, axes, sides, exists) for membership in batches]
    results = []
    with Progress(verbose) as progress:
        progress.stage("Fitting subsamples", len(batches))
        for result in spread(_selections, dataset, tasks, dataset.design):
            results.append(result)
            progress.advance()
    found, gaps = zip(*results, strict=True)
    warn_if_unconverged(max(gaps), settings)
    labels = data.labels or Labels.numbered("axis", ndim)
    if sides:
        names = [" x ".join(labels.dims[axis] for axis in side) for side in sides]
        spans = [np.hstack(own) / np.sqrt(n_subsamples) for own in zip(*found, strict=True)]
        return _stable_directions(spans, names, alpha)
    frequencies = np.sum(found, axis=0) / n_subsamples
    chance = frequencies.sum() ** 2 / exists.any(axis=others(axes, ndim)).sum()
    return Stability(frequencies, axes, alpha, labels.subset(axes), float(chance))


def _selections(
    dataset: Dataset,
    membership: np.ndarray,
    choice: Choice,
    alpha: float,
    settings: Settings,
    axes: Axes,
    sides: list[Axes],
    exists: np.ndarray,
) -> tuple[Any, float]:
    """Return what a batch of subsamples select, and their largest gap.

    That is a count for each block, or else the vectors that span each of the `sides`.
    """
    solution, ndim = (
        solve(*dataset.with_folds(membership).problem(choice), alpha, settings),
        exists.ndim,
    )
    coef, gap = solution.coef.reshape(-1, *dataset.shape), float(solution.gap.max())
    if not sides:
        return np.logical_and(coef, exists).any(axis=in_batch(others(axes, ndim))).sum(axis=0), gap
    spans = []
    for side in sides:
        unfolded = merge_axes(coef, ((0,), in_batch(side), in_batch(others(side, ndim))))
        vectors, values, _ = np.linalg.svd(unfolded, full_matrices=False)
        spans.append(vectors.mT[values > LEAST_VALUE * values[:, :1]].T)
    return spans, gap


def _stable_directions(spans: list[np.ndarray], names: list[str], alpha: float) -> Stability:
    """Decompose each mean projector, which is ``span @ span.T``."""
    parts = [np.linalg.svd(span, full_matrices=False)[:2] for span in spans]
    frequencies = np.zeros((len(spans), max(1, *(len(values) for _, values in parts))))
    for row, (_, values) in zip(frequencies, parts, strict=True):
        row[: len(values)] = np.minimum(values**2, 1)
    chance = float(frequencies.sum(axis=1) ** 2 @ [1 / len(span) for span in spans])
    labels = Labels(("unfolding", "direction"), (names, None))
    return Stability(frequencies, (), alpha, labels, chance, [vectors for vectors, _ in parts])


def _halves(
    usable: np.ndarray, groups: Any, codes: np.ndarray | None, count: int, seed: int
) -> np.ndarray:
    """Return which samples each subsample holds."""
    rows, generator = np.flatnonzero(usable), np.random.default_rng(seed)
    _, first, unit = np.unique(rows if groups is None else groups[rows], True, True)
    strata = np.zeros(len(first)) if codes is None else codes[rows[first]]
    chosen = np.zeros((count, len(first)))
    for stratum in np.unique(strata):
        members = np.flatnonzero(strata == stratum)
        half = np.arange(len(members)) < len(members) / 2
        chosen[:, members] = generator.permuted(np.tile(half, (count, 1)), axis=1)
    halves = np.zeros((count, len(usable)))
    halves[:, rows] = chosen[:, unit]
    return halves
