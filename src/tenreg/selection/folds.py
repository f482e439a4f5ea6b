"""Turning the setting `cv` into training and held-out rows."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import (
    GroupKFold,
    KFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    check_cv,
)

from tenreg.problem.dataset import Dataset
from tenreg.selection.dependence import Dependence, levels_of
from tenreg.selection.options import is_auto

type Split = tuple[np.ndarray, np.ndarray]

USUAL_FOLDS = 5
# The gaps around a held-out stretch take at most this share of the training rows.
MOST_GAP_SHARE = 0.15
# Of a series, the share at its end that rolling folds forecast.
ROLLING_SHARE = 1 / 3


def makes_folds(cv: Any) -> bool:
    """Say whether `cv` leaves the folds to us, as against listing them."""
    return isinstance(cv, Integral) or is_auto(cv)


def folds_of(
    dataset: Dataset, cv: Any, groups: Any, dependence: Dependence, seed: int
) -> list[Split]:
    """Return a dataset's folds. Unless `cv` lists them, they allow for the `dependence`."""
    loss, ours = dataset.loss, makes_folds(cv)
    reach = dependence.reach if ours else 0
    # One stretch could otherwise hold all the samples with some value of y.
    strata = levels_of(loss) if reach else loss.strata
    y = loss.targets.reshape(-1, *dataset.responses) if strata is None else strata
    groups = dependence.groups if ours else groups
    weights, stratify = loss.folds.weights, strata is not None
    with warnings.catch_warnings():
        if not loss.takes_classes:
            # Values of a numeric y are no classes, so a rare one is no fault.
            warnings.filterwarnings("ignore", "The least populated class")
        return make_folds(cv, y, weights, groups, seed, stratify=stratify, reach=reach)


def make_folds(
    cv: Any,
    y: np.ndarray,
    weights: np.ndarray,
    groups: Any,
    seed: int,
    *,
    stratify: bool = False,
    reach: int = 0,
) -> list[Split]:
    """Return each fold's two sets of rows of positive weight, if it has some on both sides.

    A count shuffles the rows, since real files come sorted. But if rows resemble those within some
    `reach`, it holds out stretches, with a gap around each. To `stratify`, `y` must number the
    classes from zero.
    """
    if makes_folds(cv):
        splits = _k_folds(cv, y, checked_groups(groups, len(y)), seed, stratify, not reach)
        splits = [(_apart(*split, reach, y if stratify else None), split[1]) for split in splits]
    else:
        extra = {} if groups is None else {"groups": np.asarray(groups)}
        splits = list(check_cv(cv).split(np.zeros((len(y), 1)), y, **extra))
    numbers = np.arange(len(y))
    sides = ([rows[weights[rows] > 0] for rows in (numbers[a], numbers[b])] for a, b in splits)
    if usable := [(train, test) for train, test in sides if len(train) and len(test)]:
        return usable
    raise ValueError("No fold has samples of positive weight for both training and testing.")


def rolling_folds(periods: np.ndarray, count: int) -> list[np.ndarray]:
    """Return the periods that each fold holds out. It trains on all that come before them."""
    origins = periods[-int(ROLLING_SHARE * len(periods)) :]
    return np.array_split(origins, min(count, len(origins)))


def _k_folds(
    cv: Any, y: np.ndarray, groups: np.ndarray | None, seed: int, stratify: bool, shuffle: bool
) -> list[Split]:
    units = len(y) if groups is None else len(np.unique(groups))
    count = int(cv) if not is_auto(cv) else USUAL_FOLDS
    count = max(min(count, units), 2) if is_auto(cv) and groups is not None else count
    _require_enough(count, len(y), "sample")
    _require_enough(count, units, "group")
    if stratify:
        _require_enough(count, int(np.bincount(y).max()), "sample", " in the largest class")
    if shuffle or groups is None:
        kinds = (StratifiedKFold, StratifiedGroupKFold) if stratify else (KFold, GroupKFold)
        options = {"shuffle": True, "random_state": seed} if shuffle else {}
        splitter = kinds[groups is not None](count, **options)
        with warnings.catch_warnings():
            # A small class does no harm, unless it has one sample and is never scored.
            warnings.filterwarnings("ignore", "The least populated class in y has only (?!1 )")
            splits = list(splitter.split(np.zeros((len(y), 1)), y, groups))
    else:
        # Each group goes with the stretch in which it first appears.
        _, first, group = np.unique(groups, return_index=True, return_inverse=True)
        fold = np.zeros(len(y), dtype=int)
        for at, (_, test) in enumerate(_k_folds(count, y, None, seed, stratify, False)):
            fold[test] = at
        held = (fold[first][group] == at for at in range(count))
        splits = [(np.flatnonzero(~test), np.flatnonzero(test)) for test in held]
    # A class that a fold never saw has no finite error, which would drown all the others.
    return [
        (train, test[np.isin(y[test], y[train])] if stratify else test) for train, test in splits
    ]


def _apart(
    train: np.ndarray, test: np.ndarray, reach: int, strata: np.ndarray | None
) -> np.ndarray:
    """Drop the training rows within `reach` of a held-out one, but few of them, and no class."""
    if not reach or not len(test):
        return train
    after = np.searchsorted(test, train).clip(max=len(test) - 1)
    distance = np.minimum(np.abs(test[after] - train), np.abs(test[(after - 1).clip(0)] - train))
    kept = distance >= min(reach + 1, np.quantile(distance, MOST_GAP_SHARE))
    if strata is not None:
        kept |= ~np.isin(strata[train], strata[train[kept]])
    return train[kept]


def checked_groups(groups: Any, rows: int) -> np.ndarray | None:
    """Return one label per sample, or None."""
    if groups is None:
        return None
    labels = np.asarray(groups)
    labels = labels[:, 0] if labels.shape == (rows, 1) else labels
    if labels.shape != (rows,):
        raise ValueError(f"groups must have shape ({rows},), not {labels.shape}.")
    if labels.dtype.kind in "fOM":
        from pandas import isna

        if (missing := isna(labels)).any():
            raise ValueError(f"groups has no label at position {missing.argmax()}.")
    return labels


def _require_enough(folds: int, count: int, unit: str, where: str = "") -> None:
    if folds < 2:
        raise ValueError(f"cv must be at least 2; got {folds}.")
    if count == 1:
        raise ValueError(f"Cross-validation needs more than 1 {unit}{where}.")
    if count < folds:
        raise ValueError(f"{count} {unit}s{where} are too few for cv={folds}. Use cv={count}.")
