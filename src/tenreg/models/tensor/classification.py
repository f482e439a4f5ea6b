"""The classifiers."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import ClassifierMixin

from tenreg.losses.logistic import LogisticLoss, per_class
from tenreg.models.inputs.labels import Labels, is_xarray, same_samples
from tenreg.models.tensor.base import TensorModel
from tenreg.models.tensor.searched import SearchedFit
from tenreg.models.tensor.single import SingleFit
from tenreg.numerics.arrays import to_numpy


class _Classifier(ClassifierMixin, TensorModel):
    loss_type = LogisticLoss
    class_weight: Any

    __metadata_request__predict_proba: ClassVar = {"confounders": True}
    __metadata_request__decision_function: ClassVar = {"confounders": True}

    def _loss_settings(self) -> dict[str, Any]:
        return {"loss_type": LogisticLoss, "class_weight": self.class_weight}

    def _logits(self, X: Any, confounders: Any) -> tuple[np.ndarray, Any]:
        logits, X = self._linear_prediction(X, confounders)
        return to_numpy(logits), X

    def _labelled(self, values: np.ndarray, X: Any) -> Any:
        labels = (
            Labels(("class",), (self.classes_.tolist(),)) if values.ndim > 1 else Labels((), ())
        )
        return labels.to_xarray(values, X) if is_xarray(X) else values

    def decision_function(self, X: Any, confounders: Any = None) -> Any:
        """Return the log-odds of the second class or, with more classes, a score for each."""
        return self._labelled(*self._logits(X, confounders))

    def predict_proba(self, X: Any, confounders: Any = None) -> Any:
        """Return each sample's probability of each of `classes_`."""
        logits, X = self._logits(X, confounders)
        return self._labelled(self.loss_type.mean(_per_class(logits)), X)

    def predict(self, X: Any, confounders: Any = None) -> Any:
        """Return each sample's most probable class."""
        logits, X = self._logits(X, confounders)
        return self._labelled(self.classes_[_per_class(logits).argmax(axis=1)], X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, confounders: Any = None) -> float:
        """Return the share of samples classified correctly."""
        from sklearn.metrics import accuracy_score

        predicted = self.predict(X, confounders)
        y = np.asarray(same_samples(predicted, y, "y"))
        weights = same_samples(predicted, sample_weight, "sample_weight")
        return float(accuracy_score(y, np.asarray(predicted), sample_weight=weights))


def _per_class(logits: np.ndarray) -> np.ndarray:
    return per_class(logits.reshape(len(logits), -1))


@dataclass(eq=False, repr=False, kw_only=True)
class TensorClassifier(SingleFit, _Classifier):
    """Logistic regression on tensors, for two classes or more.

    It minimises the weighted mean cross-entropy plus the penalties of `TensorRegression`, whose
    parameters and attributes it shares. With two classes, `tensor_` has the shape of a sample and
    gives the log-odds of the second. With more, it has a last axis named "class". If X is a matrix,
    `coef_` has a row for each class, or one row for two.

    Parameters
    ----------
    class_weight : dict or "balanced", optional

    Attributes
    ----------
    classes_ : ndarray
    """

    class_weight: Any = None


@dataclass(eq=False, repr=False, kw_only=True)
class TensorClassifierCV(SearchedFit, _Classifier):
    """`TensorClassifier` with its settings chosen as in `TensorRegressionCV`.

    An integer `cv` stratifies the classes. The held-out error, in `mse_path_` too, is the mean
    cross-entropy.

    Parameters
    ----------
    class_weight : dict or "balanced", optional
    """

    single_type = TensorClassifier
    class_weight: Any = None
