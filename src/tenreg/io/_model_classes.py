"""The only classes that a model file can name.

The keys are written into files, so they never change. If a class moves or is renamed, change
its value here.
"""

from importlib import import_module

ESTIMATORS = {
    "tensor-regression": "tenreg:TensorRegression",
    "tensor-regression-cv": "tenreg:TensorRegressionCV",
    "tensor-classifier": "tenreg:TensorClassifier",
    "tensor-classifier-cv": "tenreg:TensorClassifierCV",
    "pairwise-regression": "tenreg:PairwiseRegression",
    "sparse-var": "tenreg:SparseVAR",
}
# Values that their constructor's arguments describe in full.
RECORDS = {
    "l1": "tenreg.penalties:L1",
    "group": "tenreg.penalties:Group",
    "hierarchical": "tenreg.penalties:Hierarchical",
    "nuclear": "tenreg.penalties:Nuclear",
    "overlapped-nuclear": "tenreg.penalties:OverlappedNuclear",
    "pairwise-nuclear": "tenreg.penalties:PairwiseNuclear",
    "tensor-nuclear": "tenreg.penalties:TensorNuclear",
    "total-variation": "tenreg.penalties:TotalVariation",
    "graph": "tenreg.penalties:Graph",
    "latent": "tenreg.penalties:Latent",
    "symmetric": "tenreg.penalties:Symmetric",
    "non-negative": "tenreg.penalties:NonNegative",
    "sum": "tenreg.penalties:Sum",
    "structure": "tenreg.penalties:Structure",
    "evidence": "tenreg.inference.signal:Evidence",
    "uncertainty": "tenreg.inference.intervals:Uncertainty",
    "held-out": "tenreg.inference.held_out:HeldOut",
    "labels": "tenreg.models.inputs.labels:Labels",
    "schema": "tenreg.models.inputs.covariates:Schema",
    "coding": "tenreg.models.inputs.confounders:Coding",
    "panel": "tenreg.models.var.panel:Panel",
    "member": "tenreg.models.var.tuning:Member",
    "recipe": "tenreg.models.var.recipes:Recipe",
    "transform": "tenreg.models.var.transform:Transform",
    "cycle": "tenreg.models.var.seasons:Cycle",
    "spread": "tenreg.models.var.distribution:Spread",
    "k-fold": "sklearn.model_selection:KFold",
    "group-k-fold": "sklearn.model_selection:GroupKFold",
    "stratified-k-fold": "sklearn.model_selection:StratifiedKFold",
    "stratified-group-k-fold": "sklearn.model_selection:StratifiedGroupKFold",
    "shuffle-split": "sklearn.model_selection:ShuffleSplit",
    "group-shuffle-split": "sklearn.model_selection:GroupShuffleSplit",
    "stratified-shuffle-split": "sklearn.model_selection:StratifiedShuffleSplit",
    "time-series-split": "sklearn.model_selection:TimeSeriesSplit",
    "leave-one-out": "sklearn.model_selection:LeaveOneOut",
    "leave-one-group-out": "sklearn.model_selection:LeaveOneGroupOut",
    "predefined-split": "sklearn.model_selection:PredefinedSplit",
}


def class_of(tag: str, classes: dict[str, str]) -> type:
    """Return the class that a file names."""
    if tag not in classes:
        raise ValueError(f"it names the unknown class {tag!r}")
    module, name = classes[tag].split(":")
    return getattr(import_module(module), name)


def tag_of(value: object, classes: dict[str, str]) -> str | None:
    """Return the tag of a value's class. Subclasses have none: they may behave differently."""
    for tag, home in classes.items():
        if home.endswith(f":{type(value).__name__}") and class_of(tag, classes) is type(value):
            return tag
    return None
