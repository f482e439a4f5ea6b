"""Replacing many stored samples by a few rows on which least squares is the same."""

from dataclasses import dataclass, replace

import numpy as np

from tenreg.designs.build import make_design
from tenreg.designs.condensed import condense
from tenreg.designs.folds import Folds, distinct_columns, row_groups
from tenreg.selection.study import Study

# Standard errors need fourth moments, which stand-ins do not keep; so many real rows give them.
PROBES = 2048
# Copies of the condensed rows that exist at once, while they are made and then solved on.
COPIES = 4


@dataclass(frozen=True)
class Condensed:
    """A study on stand-in rows, followed by real rows of weight zero.

    Attributes
    ----------
    origins : (rows,) array of int
        For each row, a sample that the folds use in the same way.
    n_probes : int
        The number of real rows.
    """

    study: Study
    origins: np.ndarray
    n_probes: int


def condensed_folds(study: Study, uses: np.ndarray, candidates: np.ndarray) -> Condensed | None:
    """Condense in one pass, unless the loss, the storage or the sizes speak against it.

    Samples with equal columns in `uses` are merged. The real rows are drawn from `candidates`.
    """
    design, loss = study.design, study.loss
    if not (design.is_stored and loss.is_plain):
        return None
    patterns, label = distinct_columns(uses)
    (rows, width), terms = design.shape, loss.free.shape[2]
    height = width + terms + loss.targets.shape[1] + 1
    total = patterns.shape[1] * height
    spare = int(study.memory / (8 * COPIES * height)) - total
    n_probes = min(PROBES, len(candidates), spare)
    if 2 * total > rows or n_probes < min(len(candidates), PROBES // 8):
        return None
    groups = row_groups(label, loss.folds.weights, patterns.T)
    probes = np.sort(np.random.default_rng(0).choice(candidates, n_probes, replace=False))
    table = condense(design, np.hstack([loss.free[0], loss.targets]), groups, probes)
    X, free, targets = map(np.ascontiguousarray, np.split(table, [width, width + terms], axis=1))
    small = make_design(X, memory=study.memory, centred=study.centred)
    if design.offset is not None:
        small.offset = design.offset + (0.0 if small.offset is None else small.offset)

    def shared_out(power: int) -> np.ndarray:
        each = [np.sum(group.weights**power) / height for group in groups]
        return np.concatenate([np.repeat(each, height), np.zeros(n_probes)])

    folds = Folds.whole(shared_out(1), shared_out(2))
    loss = replace(loss, targets=targets, folds=folds, free=free[None])
    origins = np.concatenate([np.repeat([group.rows[0] for group in groups], height), probes])
    return Condensed(replace(study, design=small, loss=loss, cache={}), origins, n_probes)


def condensed(study: Study) -> Study:
    """Return a study of one fold with the same fits, which reads stored data no more if it can."""
    found = condensed_folds(study, study.loss.folds.membership, np.zeros(0, dtype=int))
    return study if found is None else found.study
