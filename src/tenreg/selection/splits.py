"""Turning the setting `cv` into training and held-out rows."""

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


def split_rows(
    cv: Any, y: np.ndarray, groups: Any, seed: int, *, stratify: bool = False
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return each fold's two sets of rows. A count shuffles them, since real files come sorted.

    To `stratify`, `y` must number the classes from zero.
    """
    if not isinstance(cv, Integral):
        extra = {} if groups is None else {"groups": np.asarray(groups)}
        return list(check_cv(cv).split(np.zeros((len(y), 1)), y, **extra))
    groups = checked_groups(groups, len(y))
    _require_enough(int(cv), len(y), "sample")
    if groups is not None:
        _require_enough(int(cv), len(np.unique(groups)), "group")
    if stratify:
        _require_enough(int(cv), int(np.bincount(y).max()), "sample", " in the largest class")
    kinds = (StratifiedKFold, StratifiedGroupKFold) if stratify else (KFold, GroupKFold)
    splitter = kinds[groups is not None](cv, shuffle=True, random_state=seed)
    splits = splitter.split(np.zeros((len(y), 1)), y, groups)
    # A class that a fold never saw has no finite error, which would drown all the others.
    return [
        (train, test[np.isin(y[test], y[train])] if stratify else test) for train, test in splits
    ]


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
