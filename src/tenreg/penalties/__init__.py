"""Norms on coefficient tensors, one a file."""

from tenreg.penalties.base import Penalty
from tenreg.penalties.block import BlockPenalty
from tenreg.penalties.constraints import NonNegative, Symmetric
from tenreg.penalties.graph import Graph
from tenreg.penalties.group import Group
from tenreg.penalties.hierarchical import Hierarchical
from tenreg.penalties.l1 import L1
from tenreg.penalties.latent import Latent
from tenreg.penalties.nuclear import Nuclear
from tenreg.penalties.pairwise import PairwiseNuclear
from tenreg.penalties.structure import Structure
from tenreg.penalties.sums import Sum
from tenreg.penalties.tensor_nuclear import TensorNuclear
from tenreg.penalties.total_variation import TotalVariation
from tenreg.penalties.tucker import OverlappedNuclear

__all__ = [
    "L1",
    "BlockPenalty",
    "Graph",
    "Group",
    "Hierarchical",
    "Latent",
    "NonNegative",
    "Nuclear",
    "OverlappedNuclear",
    "PairwiseNuclear",
    "Penalty",
    "Structure",
    "Sum",
    "Symmetric",
    "TensorNuclear",
    "TotalVariation",
]
