"""Settings of an estimator's penalty under scikit-learn's nested names, as in `penalty__per`."""

from dataclasses import fields, replace
from typing import Any, Self

from sklearn.base import BaseEstimator

from tenreg.penalties import Penalty

PREFIX = "penalty__"


class PenalizedEstimator(BaseEstimator):
    """Penalties are immutable and may be shared, so a nested setting replaces the whole."""

    penalty: Any

    def _penalty_params(self) -> dict[str, Any]:
        own = fields(self.penalty) if isinstance(self.penalty, Penalty) else ()
        return {PREFIX + field.name: getattr(self.penalty, field.name) for field in own}

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings; if `deep`, with those of the penalty."""
        return super().get_params(deep) | (self._penalty_params() if deep else {})

    def set_params(self, **params: Any) -> Self:
        """Change settings, those of the penalty last."""
        nested = {name: params.pop(name) for name in list(params) if name.startswith(PREFIX)}
        super().set_params(**params)
        if unknown := sorted(nested.keys() - (known := self._penalty_params())):
            raise ValueError(
                f"penalty={self.penalty!r} has no setting {unknown[0]!r}; it has {list(known)}."
            )
        if nested:
            changes = {name.removeprefix(PREFIX): value for name, value in nested.items()}
            self.penalty = replace(self.penalty, **changes)
        return self
