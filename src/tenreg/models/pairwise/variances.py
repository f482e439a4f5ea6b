"""Learning how far to shrink each effect, as the variances of a linear mixed model."""

import numpy as np

from tenreg.designs.cells import Pair
from tenreg.numerics.arrays import divide
from tenreg.solvers.pairs.effects import Blocks, Effect, Smoother
from tenreg.solvers.pairs.problem import Sample, Shrinkage

MOST_ROUNDS, ROUND_ACCURACY = 20, 0.05
# The rounds end once no ridge's change could move the loss by this many times the noise variance.
SETTLED = 1.0
# Ridges stay within these multiples of the mean weight of a row.
LEAST_RIDGE, MOST_RIDGE = 1e-8, 1e6
# A larger table needs fewer random vectors to estimate a trace.
MOST_PROBES, PROBED_CELLS = 3, 30_000


class Variances:
    """The effects that a table supports, and their ridges. `weights` add up to one."""

    def __init__(
        self, sample: Sample, y: np.ndarray, weights: np.ndarray, rng: np.random.Generator
    ) -> None:
        self._sample, self._y, self._weights, self._rng = sample, y, weights, rng
        cells = sample.cells
        # Dividing by the root of a level's frequency would leave rare levels all but unpenalized.
        counts = {own: cells.level_totals(own, sample.weights) for own in cells.sizes}
        self._scales = {own: (count / count.mean()) ** -0.25 for own, count in counts.items()}

    def learn(
        self, effects: list[Effect], known: Shrinkage | None = None
    ) -> tuple[Shrinkage, np.ndarray]:
        """Return the shrinkage of the `known` effects and some more, and each row's residual.

        Each round sets a ridge to the noise variance over its effect's variance, both corrected for
        the degrees of freedom spent (MacKay 1992). Those come from fits to draws from the prior.
        """
        sample, rows = self._sample, len(self._y)
        ridges = {Effect("intercept"): 0.0, **(known.ridges if known else {})}
        ridges |= dict.fromkeys(effects, 5 / rows)
        blocks = Blocks(sample.cells, list(ridges))
        curvatures = blocks.curvatures(sample.weights)
        count = int(np.clip(PROBED_CELLS // sample.cells.count, 1, MOST_PROBES))
        signs = self._rng.choice([-1.0, 1.0], (len(curvatures), count))
        unit, whitened = np.sqrt(sample.weights @ sample.means**2 + sample.within) or 1.0, 0 * signs
        coef = np.zeros(len(curvatures))
        for _ in range(MOST_ROUNDS):
            smoother = Smoother(blocks, ridges, sample.weights, curvatures)
            spreads = divide(1.0, np.sqrt(rows * smoother.ridge))[:, None]
            values = np.column_stack([sample.means / unit, blocks.matrix @ (spreads * signs)])
            start = np.column_stack([coef / unit, spreads * whitened])
            solved = smoother.fit(values, start, ROUND_ACCURACY if coef.any() else 1e-3)
            coef, whitened = unit * solved[:, 0], divide(solved[:, 1:], spreads)
            # An effect on its own would spend the most.
            most = blocks.sums(divide(curvatures, curvatures + smoother.ridge))
            spent = np.clip(blocks.sums(np.mean(signs * whitened, axis=1)), 0.05 * most, most)
            spent[0] = most[0]
            fitted = blocks.matrix @ coef
            squares = sample.weights @ (sample.means - fitted) ** 2 + sample.within
            noise = squares / max(rows - spent.sum(), 1.0)
            sizes, old = blocks.sums(coef**2), np.array(list(ridges.values()))
            new = np.where(sizes > 0, divide(noise * spent, sizes), np.inf)
            new = np.clip(new, LEAST_RIDGE / rows, MOST_RIDGE / rows)
            ridges = dict(zip(ridges, [0.0, *new[1:].tolist()], strict=True))
            if np.abs(spent[1:] * np.log(new[1:] / old[1:])).max(initial=0) < SETTLED:
                break
        shrinkage = Shrinkage(sample.cells, ridges, self._scales)
        return shrinkage, self._y - fitted[sample.cells.of_row]

    def supported(self, effects: list[Effect], residuals: np.ndarray) -> list[Effect]:
        """Return the effects whose rows agree by a standard error more than by chance."""
        cells, pulls, kept = self._sample.cells, self._weights * residuals, []
        pulls = pulls / (np.abs(pulls).max() or 1.0)
        moments = [cells.totals(pulls**power) for power in (1, 2, 4)]
        for effect in effects:
            columns = effect.columns(cells)
            sums, squares, fourths = (
                own @ columns.power(power) for own, power in zip(moments, (1, 2, 4), strict=True)
            )
            variance = 2 * (squares @ squares - fourths.sum())
            if sums @ sums - squares.sum() > np.sqrt(max(variance, 1e-12)):
                kept.append(effect)
        return kept

    def noise_norm(self, shrinkage: Shrinkage, pair: Pair, residuals: np.ndarray) -> float:
        """Estimate the spectral norm of a pair's gradient, if the residuals were pure noise."""
        cells = self._sample.cells
        own, squares = cells.pairs[pair], cells.totals((self._weights * residuals) ** 2)
        variances = own.totals(squares) * shrinkage.entry_scales(pair) ** 2
        return sum(np.sqrt(np.bincount(side, variances).max()) for side in (own.rows, own.cols))
