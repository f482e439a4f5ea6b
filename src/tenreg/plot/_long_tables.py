"""Pictures of a `PairwiseRegression`."""

from typing import Any

import numpy as np

from tenreg.models.inputs.labels import Labels
from tenreg.plot._canvas import SIGNED_COLOURS, Panels, label_ticks, panels, profile


def main_effects(model: Any, *, max_levels: int = 24, axes: Panels = None) -> np.ndarray:
    """Draw the main effects of a `PairwiseRegression`: each column's largest, in label order."""
    drawn = panels(axes, len(model.main_effects_), size=(3.6, 2.8))
    for ax, (name, effects) in zip(drawn, model.main_effects_.items(), strict=True):
        kept = effects.iloc[_largest(effects.abs().to_numpy(), max_levels)]
        profile(ax, kept.to_numpy(), Labels((str(name),), (kept.index.tolist(),)))
    drawn[0].set_ylabel("main effect")
    return drawn


def interactions(
    model: Any, *, max_levels: int = 24, max_pairs: int = 6, axes: Panels = None
) -> np.ndarray:
    """Draw the largest pair terms of a `PairwiseRegression`, at their strongest levels."""
    pairs = sorted(model.factors_, key=lambda pair: -model.singular_values_[pair].sum())
    pairs = [pair for pair in pairs if len(model.singular_values_[pair])][:max_pairs] or pairs[:1]
    drawn = panels(axes, len(pairs), size=(3.8, 3.8))
    for ax, pair in zip(drawn, pairs, strict=True):
        sides = [
            side.iloc[_largest((side**2).sum(axis=1).to_numpy(), max_levels)]
            for side in model.factors_[pair]
        ]
        term = sides[0].to_numpy() @ sides[1].to_numpy().T
        limit = np.abs(term).max() or 1.0
        image = ax.imshow(term, SIGNED_COLOURS, vmin=-limit, vmax=limit, aspect="auto")
        labels = Labels(tuple(map(str, pair)), tuple(side.index.tolist() for side in sides))
        label_ticks(ax.yaxis, labels, 0, term.shape[0], max_levels)
        label_ticks(ax.xaxis, labels, 1, term.shape[1], max_levels)
        rank = model.ranks_[pair]
        ax.set_title(f"rank {rank}" if sides[0].shape[1] == rank else "", fontsize=10)
        ax.figure.colorbar(image, ax=ax)
    return drawn


def _largest(sizes: np.ndarray, count: int) -> np.ndarray:
    return np.sort(np.argsort(-sizes, kind="stable")[:count])
