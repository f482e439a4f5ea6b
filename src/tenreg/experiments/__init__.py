"""The simulation study of Raskutti, Yuan and Chen, and rates that they prove but do not plot."""

from tenreg.experiments.schedule import TARGET_NAMES
from tenreg.experiments.study import reproduce, update_page

__all__ = ["TARGET_NAMES", "reproduce", "update_page"]
