"""Convex regularized tensor regression, with a proof of optimality for every fit."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tenreg import datasets, io, plot, theory
    from tenreg.io import load, save
    from tenreg.models import metrics
    from tenreg.models.pairwise.estimator import PairwiseRegression
    from tenreg.models.tensor.classification import TensorClassifier, TensorClassifierCV
    from tenreg.models.tensor.evaluation import evaluate
    from tenreg.models.tensor.paths import alpha_max, regularization_path
    from tenreg.models.tensor.regression import TensorRegression, TensorRegressionCV
    from tenreg.models.tensor.significance import significance
    from tenreg.models.tensor.stability import stability_selection
    from tenreg.models.var import SparseVAR
    from tenreg.penalties import (
        L1,
        Graph,
        Group,
        Hierarchical,
        Latent,
        NonNegative,
        Nuclear,
        OverlappedNuclear,
        PairwiseNuclear,
        Penalty,
        Symmetric,
        TensorNuclear,
        TotalVariation,
    )

__version__ = "0.1.0"

# Names load on first use, so that `tenreg --help` does not wait for scikit-learn.
_HOMES = {
    "io": "load save",
    "penalties": (
        "L1 Graph Group Hierarchical Latent NonNegative Nuclear OverlappedNuclear PairwiseNuclear "
        "Penalty Symmetric TensorNuclear TotalVariation"
    ),
    "models.tensor.regression": "TensorRegression TensorRegressionCV",
    "models.tensor.classification": "TensorClassifier TensorClassifierCV",
    "models.pairwise.estimator": "PairwiseRegression",
    "models.tensor.paths": "alpha_max regularization_path",
    "models.tensor.stability": "stability_selection",
    "models.tensor.significance": "significance",
    "models.tensor.evaluation": "evaluate",
    "models.var": "SparseVAR",
}
_MODULES = {name: name for name in ("datasets", "io", "plot", "theory")} | {
    "metrics": "models.metrics"
}

__all__ = [
    "L1",
    "Graph",
    "Group",
    "Hierarchical",
    "Latent",
    "NonNegative",
    "Nuclear",
    "OverlappedNuclear",
    "PairwiseNuclear",
    "PairwiseRegression",
    "Penalty",
    "SparseVAR",
    "Symmetric",
    "TensorClassifier",
    "TensorClassifierCV",
    "TensorNuclear",
    "TensorRegression",
    "TensorRegressionCV",
    "TotalVariation",
    "alpha_max",
    "datasets",
    "evaluate",
    "io",
    "load",
    "metrics",
    "plot",
    "regularization_path",
    "save",
    "significance",
    "stability_selection",
    "theory",
]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"tenreg.{_MODULES[name]}")
    for home, names in _HOMES.items():
        if name in names.split():
            return getattr(import_module(f"tenreg.{home}"), name)
    raise AttributeError(f"module 'tenreg' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
