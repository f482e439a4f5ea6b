"""The smooth terms of the objective, one loss a file."""

from tenreg.losses.base import Loss
from tenreg.losses.logistic import LogisticLoss
from tenreg.losses.squared import SquaredLoss

__all__ = ["LogisticLoss", "Loss", "SquaredLoss"]
