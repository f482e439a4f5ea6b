"""The smooth terms of the objective, one loss a file."""

from typing import Any

from tenreg.losses.base import Loss
from tenreg.losses.cox import CoxLoss
from tenreg.losses.huber import HuberLoss
from tenreg.losses.logistic import LogisticLoss
from tenreg.losses.poisson import PoissonLoss
from tenreg.losses.squared import SquaredLoss

__all__ = ["CoxLoss", "HuberLoss", "LogisticLoss", "Loss", "PoissonLoss", "SquaredLoss"]

NAMED: dict[str, type[Loss]] = {
    "squared": SquaredLoss,
    "huber": HuberLoss,
    "poisson": PoissonLoss,
    "cox": CoxLoss,
}


def loss_named(loss: Any) -> type[Loss]:
    """Return the class that the setting `loss` stands for."""
    if isinstance(loss, type) and issubclass(loss, Loss):
        return loss
    if not isinstance(loss, str) or loss not in NAMED:
        raise ValueError(f"loss must be one of {', '.join(map(repr, NAMED))}; got {loss!r}.")
    return NAMED[loss]
