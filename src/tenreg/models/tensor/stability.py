"""How often each block is selected when the model is refitted on half the samples."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.inference.pivotal import pivotal_alpha
from tenreg.losses import LogisticLoss, SquaredLoss
from tenreg.models.inputs.data import prepare
from tenreg.models.inputs.labels import Labels, same_samples
from tenreg.models.inputs.settings import (
    checked_alpha,
    checked_count,
    checked_settings,
    warn_if_unconverged,
)
from tenreg.models.tensor.single import with_scaling
from tenreg.numerics.arrays import Axes
from tenreg.penalties import L1, Penalty
from tenreg.penalties.axes import in_batch, others
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.outliers import gross_rows
from tenreg.problem.problem import Settings
from tenreg.progress import Progress
from tenreg.selection.folds import checked_groups
from tenreg.selection.parallel import cluster_threads, spread
from tenreg.solvers.path import solve


@dataclass(frozen=True, eq=False)
class Stability:
    """The result of `stability_selection`.

    Attributes
    ----------
    frequencies : ndarray
        The share of subsamples that selected each block, over the coefficients' `axes`.
    labels : Labels
        The names and labels of those axes.
    """

    frequencies: np.ndarray
    axes: tuple[int, ...]
    alpha: float
    labels: Labels

    def selected(self, threshold: float = 0.8) -> list[Any]:
        """Return the labels of the blocks selected at least this often, most often first."""
        order = np.argsort(-self.frequencies, axis=None, kind="stable")
        order = order[: np.count_nonzero(self.frequencies >= threshold)]
        indices = zip(*np.unravel_index(order, self.frequencies.shape), strict=True)
        blocks = [tuple(self.labels.label(*pair) for pair in enumerate(index)) for index in indices]
        return [block[0] for block in blocks] if len(self.axes) == 1 else blocks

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
        One that selects blocks: entries, fibers or slices.
    alpha : float or "pivotal", default "pivotal"
        "pivotal" takes the value for all the samples.
    groups : array, optional
        Samples with the same label enter or leave a half together.
    classify : bool, optional
        Treat y as classes, and keep their shares in each half. By default, if y is not numeric.
    **options
        `sample_weight`, `confounders`, `fit_intercept`, `mask`, `scale_per` and the like.
    """
    settings, alpha = checked_settings(tol, max_iter, random_state), checked_alpha(alpha, "pivotal")
    n_subsamples = checked_count("n_subsamples", n_subsamples)
    classify = np.asarray(y).dtype.kind in "OUSb" if classify is None else classify
    loss_type = LogisticLoss if classify else SquaredLoss
    data = prepare(X, y, owner="stability_selection", loss_type=loss_type, **options)
    dataset = data.dataset if alpha is not None else data.dataset.without(gross_rows(data.dataset))
    choice = Choice(penalty, ridge, False, smooth)
    choice = with_scaling(dataset, choice, standardize, "auto", alpha is None)
    problem, resolved = dataset.problem(choice)
    axes = resolved.selection_axes(len(dataset.shape)) if resolved else ()
    if resolved is None or not axes:
        raise ValueError(
            f"{penalty!r} selects no entries, fibers or slices, so there is nothing to count."
        )
    alpha = pivotal_alpha(dataset, choice, settings)[0] if alpha is None else alpha
    groups = checked_groups(same_samples(X, groups, "groups"), dataset.design.shape[0])
    halves = _halves(
        dataset.loss.folds.weights > 0, groups, dataset.loss.strata, n_subsamples, settings.seed
    )
    count = np.ceil(2 * problem.bytes_per_alpha * n_subsamples / dataset.memory)
    batches = np.array_split(
        halves, min(n_subsamples, max(int(count), cluster_threads(dataset.design)))
    )
    exists = data.schema.masked(np.ones(dataset.shape, dtype=bool))
    tasks = [(membership, choice, alpha, settings, axes, exists) for membership in batches]
    counts, gap = np.zeros([dataset.shape[axis] for axis in axes]), 0.0
    with Progress(verbose) as progress:
        progress.stage("Fitting subsamples", len(batches))
        for found, own_gap in spread(_count_selections, dataset, tasks, dataset.design):
            counts, gap = counts + found, max(gap, own_gap)
            progress.advance()
    warn_if_unconverged(gap, settings)
    labels = data.labels or Labels.numbered("axis", len(dataset.shape))
    return Stability(counts / n_subsamples, axes, alpha, labels.subset(axes))


def _count_selections(
    dataset: Dataset,
    membership: np.ndarray,
    choice: Choice,
    alpha: float,
    settings: Settings,
    axes: Axes,
    exists: np.ndarray,
) -> tuple[np.ndarray, float]:
    """Return how many of a batch of subsamples select each block, and their largest gap."""
    solution = solve(*dataset.with_folds(membership).problem(choice), alpha, settings)
    chosen = np.logical_and(solution.coef.reshape(-1, *dataset.shape), exists)
    blocks = chosen.any(axis=in_batch(others(axes, len(dataset.shape))))
    return blocks.sum(axis=0), float(solution.gap.max())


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
