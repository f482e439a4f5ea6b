"""Which entries, fibers or slices matter, with p-values that allow for testing all of them."""

from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from tenreg.inference.blocks import block_statistics, exceeded
from tenreg.inference.conditional import conditional_statistics
from tenreg.inference.flips import FEWEST_POOLED
from tenreg.inference.signal import FEWEST_UNITS, resampling, tamed
from tenreg.models.inputs.data import loss_type_for, prepare, warn_if_filled
from tenreg.models.inputs.labels import Labels, same_samples
from tenreg.models.inputs.settings import checked_count, checked_level, checked_settings
from tenreg.penalties.axes import positions
from tenreg.problem.outliers import gross_rows
from tenreg.selection.dependence import Dependence
from tenreg.selection.folds import checked_groups

MOST_DRAWS = 1_000_000


@dataclass(frozen=True, eq=False)
class Significance:
    """The result of `significance`.

    Attributes
    ----------
    p_values : ndarray
        One for each index of `axes`, corrected for all of them.
    statistics : ndarray
        What they rank. Larger is stronger evidence.
    labels : Labels
        The names and labels of those axes.
    """

    p_values: np.ndarray
    statistics: np.ndarray
    axes: tuple[int, ...]
    kind: str
    labels: Labels

    def selected(self, level: float = 0.05) -> list[Any]:
        """Return the labels of the significant blocks, strongest first.

        The chance that any of them is false is at most `level`.
        """
        return self.labels.blocks(self.p_values <= checked_level(level), -self.statistics)

    def labelled(self) -> Any:
        """Return the p-values as an xarray DataArray."""
        return self.labels.to_xarray(self.p_values)


def significance(
    X: Any,
    y: Any,
    per: Any = None,
    kind: Literal["marginal", "conditional"] = "marginal",
    *,
    groups: Any = None,
    confounders: Any = None,
    classify: bool | None = None,
    loss: Any = "squared",
    n_draws: int = 999,
    random_state: Any = 0,
    **options: Any,
) -> Significance:
    """Test each block of coefficients, by flipping the signs of independent units' residuals.

    Parameters
    ----------
    X, y : arrays of shape (n, ...)
    per : axis or tuple of axes, optional
        There is one test for each index of these axes of the coefficients, which may be axes of X
        or of y. By default, each entry is tested.
    kind : "marginal" or "conditional", default "marginal"
        Whether a block is associated with y at all, or adds to the other blocks of X.
    groups : array, optional
        Labels samples that depend on one another. Dependence in time is found without help.
    confounders : array or DataFrame, optional
    classify : bool, optional
        Treat y as classes. By default, if it is not numeric.
    loss : str, default "squared"
        As in `TensorRegression`.
    n_draws : int, default 999
        No p-value is below ``1 / (n_draws + 1)``.
    **options
        `sample_weight`, `offset`, `mask`, `sample_shape`, `max_memory` and the like.
    """
    if kind not in ("marginal", "conditional"):
        raise ValueError(f"kind must be 'marginal' or 'conditional'; got {kind!r}.")
    seed = checked_settings(1e-4, 1, random_state).seed
    if (draws := checked_count("n_draws", n_draws)) > MOST_DRAWS:
        raise ValueError(f"n_draws must be at most {MOST_DRAWS}; got {draws}.")
    options |= {"confounders": confounders, "loss_type": loss_type_for(y, classify, loss)}
    data = prepare(X, y, owner="significance", **options)
    warn_if_filled(data.n_filled)
    dataset, shape = data.dataset.without(gross_rows(data.dataset)), data.dataset.shape
    axes = positions(range(len(shape)) if per is None else per, len(shape), dataset.names)
    if not axes:
        raise ValueError("per needs at least one axis.")
    groups = checked_groups(same_samples(X, groups, "groups"), dataset.design.shape[0])
    loss, units = dataset.loss, Dependence.find(dataset, groups).units(dataset.loss)
    if (count := units.count(loss)) < FEWEST_UNITS:
        raise ValueError(
            f"A test needs {FEWEST_UNITS} independent samples or groups to reach the 5% level; "
            f"there are {count}."
        )
    if (needed := 12 * min(count, FEWEST_POOLED) * prod(shape)) > dataset.memory:
        raise ValueError(
            f"Testing coefficients of shape {shape} needs max_memory={needed:.1e} bytes or more."
        )
    if kind == "conditional" and min(axes) < len(dataset.covariates):
        observed, drawn = conditional_statistics(dataset, tuple(sorted(axes)), units, seed, draws)
        observed = observed.transpose(np.argsort(np.argsort(axes)))
    else:
        flips = resampling(dataset, loss, tamed(loss), units)
        observed, drawn = block_statistics(flips.scores(dataset.design, shape, seed, draws), axes)
    labels = data.labels or Labels.numbered("axis", len(shape))
    return Significance(exceeded(observed, drawn), observed, axes, kind, labels.subset(axes))
