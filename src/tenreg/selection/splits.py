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
    """Return each fold's two sets of rows. A count shuffles them, since real files come sorted."""
    if isinstance(cv, Integral):
        kinds = (StratifiedKFold, StratifiedGroupKFold) if stratify else (KFold, GroupKFold)
        cv = kinds[groups is not None](cv, shuffle=True, random_state=seed)
    extra = {} if groups is None else {"groups": np.asarray(groups)}
    return list(check_cv(cv).split(np.zeros((len(y), 1)), y, **extra))
