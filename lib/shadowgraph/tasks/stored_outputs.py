"""Estimators that hand back their inputs, so that scikit-learn's scorers can judge a model's stored outputs."""

from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from shadowgraph.records import Floats


class StoredQuantities(RegressorMixin, BaseEstimator):
    def predict(self, outputs: Floats) -> Floats:
        return outputs


class StoredClasses(ClassifierMixin, BaseEstimator):
    def __init__(self, labels: int, classes: int) -> None:
        self.labels, self.classes = labels, classes
        self.classes_ = np.arange(classes) if labels == 1 else [np.arange(classes)] * labels

    def predict_proba(self, p_NLK: Floats) -> Any:
        return p_NLK[:, 0] if self.labels == 1 else list(p_NLK.swapaxes(0, 1))

    def predict(self, p_NLK: Floats) -> Any:
        return p_NLK[:, 0].argmax(axis=1) if self.labels == 1 else p_NLK.argmax(axis=2)
