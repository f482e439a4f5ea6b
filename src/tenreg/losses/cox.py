"""Cox's partial likelihood, with Breslow's rule for ties.

It is the Poisson loss of the events, once the logarithm of the best cumulative hazard is added to
the predictions. Only that hazard ties the rows together.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from tenreg.losses.base import SUSPECT_SPREAD, can_only_rise
from tenreg.losses.batch import LossBatch, NewtonBatch, eliminate, pick
from tenreg.losses.log_linear import LogLinearLoss
from tenreg.losses.scores import survival_scores
from tenreg.numerics.arrays import Array, divide, largest, like, to_numpy, total

# Predictions that span more than this need a wider range of exponents than float64 has.
DOUBLE_RANGE = 600
# A refit that has no finite optimum outruns the wider range too.
LEAST_LOG = 0.9 * float(np.log(np.finfo(np.longdouble).tiny))
# A step that moves a risk further than this is given a steep curvature, which cuts it short.
LONGEST_STEP, STEEP = 20, 100


class RiskSets:
    """Running sums over the samples by time. Arrays are ``(problems, rows, any)``."""

    def __init__(self, times: np.ndarray) -> None:
        self._order = np.argsort(times, kind="stable")
        ordered = times[self._order]
        self._until = np.searchsorted(ordered, times, "right") - 1
        self._since = len(times) - 1 - np.searchsorted(ordered, times)
        #: A row at whose time everyone is at risk.
        self.first = self._order[:1]

    def earlier(self, values: np.ndarray) -> np.ndarray:
        """Sum, for each row, over those whose time is not after its own."""
        return values.take(self._order, 1).cumsum(1).take(self._until, 1)

    def later(self, values: np.ndarray) -> np.ndarray:
        """Sum, for each row, over those that are still at risk at its time."""
        return values.take(self._order[::-1], 1).cumsum(1).take(self._since, 1)


class Hazard(NamedTuple):
    """Each row's weighted risk, the sum of those at its time, and Breslow's cumulative hazard.

    `jumps` is the row's own part of that. All are relative to a prediction of `top`.
    """

    risks: np.ndarray
    at_risk: np.ndarray
    jumps: np.ndarray
    cumulative: np.ndarray
    top: np.ndarray

    @property
    def logs(self) -> np.ndarray:
        """The logarithm of the cumulative hazard at a prediction of zero."""
        return (np.log(np.maximum(self.cumulative, 1e-300)) - self.top).astype(float, copy=False)


@dataclass(frozen=True)
class CoxLoss(LogLinearLoss):
    """Targets are one for an event and zero for censoring, at `times`.

    They include `prior`, if there is one: a fraction of an event for each row, at the first time.
    """

    times: np.ndarray = field(default_factory=lambda: np.zeros(0))
    prior: np.ndarray | None = None

    error_name = "partial likelihood loss"
    takes_times, curvature_rate = True, 2.0
    scores = staticmethod(survival_scores)

    @classmethod
    def of(cls, targets: np.ndarray, *arguments: Any) -> Self:
        """Return the loss of a column of events beside one of times."""
        loss = replace(cls(targets[:, :1], *arguments), times=targets[:, 1])
        if not np.any(loss.weights * loss.targets):
            raise ValueError("The Cox loss needs an event, but every sample is censored.")
        return loss

    @cached_property
    def sets(self) -> RiskSets:
        """The samples that are at risk at each one's time."""
        return RiskSets(self.times)

    @cached_property
    def events(self) -> np.ndarray:
        return self.targets if self.prior is None else np.round(self.targets - self.prior)

    def events_by_time(self, weights: np.ndarray) -> np.ndarray:
        """Return the weighted targets, each in a row that has its time."""
        events = weights * self.events
        if self.prior is not None:
            events[:, self.sets.first] += np.sum(weights * self.prior, axis=1, keepdims=True)
        return events

    def with_finite_optimum(self) -> Self:
        """Add a prior if the free terms put every event above all who are then at risk.

        A level of a confounder then counts as if it had one more sample, of the usual outcome.
        """
        if self.free.shape[2] < 2 or self.prior is not None:
            return self
        suspects = np.ptp(self.empty_predictions(), axis=(1, 2)) > SUSPECT_SPREAD
        if not any(self._is_ordered(shares > 0) for shares in self.folds.shares[suspects]):
            return self
        prior = self.leverage * (self.whole().folds.shares @ self.targets)
        return replace(self, targets=self.targets + prior, prior=prior)

    def _is_ordered(self, rows: np.ndarray) -> bool:
        free, times, is_event = self.free[0, rows], self.times[rows], self.events[rows, 0] > 0
        free = divide(free, np.abs(free).max(axis=0))
        events = free[is_event][np.argsort(times[is_event])]
        # It is enough that each event is above the next, and each row below the last one it saw.
        seen = np.searchsorted(np.sort(times[is_event]), times, "right")
        below_last = events[seen[seen > 0] - 1] - free[seen > 0]
        return can_only_rise(np.vstack([events[:-1] - events[1:], below_last]))

    def hazard(self, f: np.ndarray, weights: np.ndarray) -> Hazard:
        """Return the baseline hazard that suits the predictions best."""
        top = np.where(weights > 0, f, -np.inf).max(axis=1, keepdims=True).astype(float)
        logs = (f - top) * (weights > 0)
        if logs.min() < -DOUBLE_RANGE:
            logs = np.maximum(logs, LEAST_LOG).astype(np.longdouble)
        risks = weights * np.exp(logs)
        at_risk = self.sets.later(risks)
        jumps = divide(self.events_by_time(weights), at_risk)
        return Hazard(risks, at_risk, jumps, self.sets.earlier(jumps), top)

    def timing(self, hazard: Hazard, weights: np.ndarray) -> np.ndarray:
        """Return what the Poisson loss leaves out: minus the log share of an event's own time."""
        events = self.events_by_time(weights)
        tied = self.sets.earlier(events) + self.sets.later(events) - events.sum(1, keepdims=True)
        per_event = divide(hazard.at_risk, np.maximum(tied, events))
        timing = self.events * np.log(np.maximum(hazard.cumulative * per_event, 1.0))
        if self.prior is not None:
            odds = hazard.cumulative * per_event[:, self.sets.first]
            timing += self.prior * np.log(np.maximum(odds, 1.0))
        return timing.astype(float, copy=False)

    def means_at_risk(self, hazard: Hazard, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the columns' mean in each row's risk set, and the mean of those up to its time."""
        means = divide(self.sets.later(hazard.risks * columns), hazard.at_risk)
        return means, divide(self.sets.earlier(hazard.jumps * means), hazard.cumulative)

    def influences(self, f: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's part of the columns' scores (Lin and Wei 1989), and their Hessian."""
        hazard = self.hazard(f, self.weights)
        (now,), (so_far,) = self.means_at_risk(hazard, columns)
        expected = (hazard.risks * hazard.cumulative)[0] * (columns - so_far)
        scores = self.weights[0] * self.events * (columns - now) - expected
        if self.prior is not None:
            scores += self.weights[0] * self.prior * (columns - now[self.sets.first])
        return scores.astype(float), (columns.T @ expected).astype(float)

    def baseline(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the times of events, and the log cumulative hazard by then at zero risk."""
        events = np.flatnonzero(self.weights * self.events)
        times, first = np.unique(self.times[events], return_index=True)
        hazard = replace(self, targets=self.events, prior=None).hazard(f[None], self.weights)
        return times, hazard.logs[0, events[first], 0]

    def shifted(self, f: np.ndarray) -> np.ndarray:
        return f + self.hazard(f, self.weights).logs

    def errors(self, f: np.ndarray) -> np.ndarray:
        hazard = self.hazard(f, self.weights)
        return self.value(f + hazard.logs, self.targets) + self.timing(hazard, self.weights)

    def values(self, f: np.ndarray) -> np.ndarray:
        return self.objective(f)[0]

    def objective(self, f: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        hazard = self.hazard(f, self.weights)
        f, timing = f + hazard.logs, self.timing(hazard, self.weights)
        values = total(self.weights * (self.value(f, self.targets) + timing))
        return values, self.derivatives(f, self.targets)[0]

    def hessian_roots(self, f: np.ndarray) -> np.ndarray:
        hazard, same = self.hazard(f[None], self.weights), np.eye(len(f))
        expected = hazard.risks * hazard.cumulative
        hessian = expected * (same - self.means_at_risk(hazard, same)[1])
        return np.linalg.cholesky(hessian.astype(float) + 1e-14 * same, upper=True)

    def means(self, f: np.ndarray) -> np.ndarray:
        """Return the predictions as they are: risk scores."""
        return f

    @cached_property
    def strata(self) -> np.ndarray:
        return self.events[:, 0].astype(int)

    @property
    def measured(self) -> np.ndarray:
        return np.column_stack([self.events, self.times])

    def on_rows(self, rows: np.ndarray, weights: np.ndarray) -> Self:
        prior = None if self.prior is None else self.prior[rows]
        return replace(super().on_rows(rows, weights), times=self.times[rows], prior=prior)

    def batch(self, folds: np.ndarray, reference: Array) -> LossBatch:
        return CoxBatch(self, folds, reference)


class CoxBatch(NewtonBatch):
    """The hazard is found on the host, in float64."""

    loss: CoxLoss
    per_problem = (*NewtonBatch.per_problem, "shares")

    def __init__(self, loss: CoxLoss, folds: np.ndarray, reference: Array) -> None:
        super().__init__(loss, folds, reference)
        self.shares, self.hazard = pick(loss.weights, folds), Hazard(*np.zeros((5, 1, 1, 1)))

    def take(self, keep: np.ndarray) -> Self:
        kept = super().take(keep)
        kept.hazard = Hazard(*(pick(part, keep) for part in self.hazard))
        return kept

    def _shifted(self, f: Array) -> Array:
        self.hazard = self.loss.hazard(to_numpy(f), self.shares)
        return f + like(self.hazard.logs, f)

    def _felt(self, change: Array) -> Array:
        so_far = self.loss.means_at_risk(self.hazard, to_numpy(change))[1]
        return change - like(so_far.astype(float, copy=False), change)

    def _free_hessian(self) -> Array:
        basis = self.basis[:, 0, ...]
        # A common shift changes nothing, and is held where the mean prediction is zero.
        mean = basis.mT @ self.weights
        hessian = basis.mT @ (self.weights * self.bend * self._felt(basis)) + mean @ mean.mT
        return hessian[:, None, ...]

    def hessian(self, columns: np.ndarray) -> np.ndarray:
        hazard, both = self.hazard, np.hstack([self.basis[0, 0], columns])
        events = self.loss.events_by_time(self.shares)[0]
        # Running sums are several times faster along the rows of an array, so columns go first.
        sums = self.loss.sets.later(both.T[..., None] * hazard.risks)[:, events[:, 0] > 0, 0].T
        means = like(sums * divide(np.sqrt(events), hazard.at_risk[0])[events[:, 0] > 0], both)
        both *= np.sqrt(self.weights * self.bend)[0]
        hessian = both.T @ both
        # Rounding must not make the difference negative.
        hessian.flat[:: len(hessian) + 1] *= 1 + 10 * np.finfo(both.dtype).eps
        return eliminate(hessian - means.T @ means, self.basis.shape[3])

    def curvature(self, change: Array) -> np.ndarray:
        hazard, change = self.hazard, to_numpy(change) * (self.shares > 0)
        is_short = largest(abs(change)) <= LONGEST_STEP
        steep = STEEP * total(self.shares * change.astype(float) ** 2)
        change = change.astype(float) * is_short[:, None, None]
        growth = divide(self.loss.sets.later(hazard.risks * np.expm1(change)), hazard.at_risk)
        rise = self.loss.events_by_time(self.shares) * np.log1p(growth)
        rise -= hazard.risks * hazard.cumulative * change
        return np.where(is_short, 2 * np.maximum(total(rise), 0.0), steep)

    def value(self, image: Array) -> np.ndarray:
        value = super().value(image)
        return value + total(self.shares * self.loss.timing(self.hazard, self.shares))

    def slack(self, image: Array, value: np.ndarray, scale: np.ndarray) -> np.ndarray:
        # The conjugate also picks its own hazard, which gains at most this for each event.
        gain = scale - 1 - np.log(np.maximum(scale, 1e-300))
        return super().slack(image, value, scale) + total(self.shares * self.loss.targets) * gain
