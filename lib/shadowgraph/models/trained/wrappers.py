"""Estimators that hold what `clone` would lose of a booster, or that ask it as its target is asked."""

from typing import Any, Self

from sklearn.base import BaseEstimator, MetaEstimatorMixin, clone
from sklearn.utils import get_tags
from sklearn.utils.metaestimators import available_if

from shadowgraph.records import Floats
from shadowgraph.tasks.classifiers import summing_to_one


class Wrapper(MetaEstimatorMixin, BaseEstimator):
    def __init__(
        self, estimator: Any, fit_arguments: dict[str, Any] | None = None, late_parameters: dict[str, Any] | None = None
    ) -> None:
        """`late_parameters` are set only for the fit, as CatBoost can't be cloned once it holds a list."""
        self.estimator, self.fit_arguments, self.late_parameters = estimator, fit_arguments, late_parameters

    def __sklearn_tags__(self) -> Any:
        return get_tags(self.estimator)

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.estimator_ = clone(self.estimator).set_params(**self.late_parameters or {})
        self.estimator_.fit(X, y, sample_weight=sample_weight, **self.fit_arguments or {})
        return self

    def unwrapped(self) -> Any:
        """The library's own estimator, fitted if this is."""
        return getattr(self, "estimator_", self.estimator)

    @property
    def classes_(self) -> Any:
        return self.estimator_.classes_

    def predict(self, X: Any) -> Any:
        return self.estimator_.predict(X)


class FittedWith(Wrapper):
    @available_if(lambda self: hasattr(self.estimator, "predict_proba"))
    def predict_proba(self, X: Any) -> Any:
        return self.estimator_.predict_proba(X)


class OneAgainstAll(Wrapper):
    """For a classifier with a sigmoid for each class."""

    @classmethod
    def around(cls, fitted: Any) -> Self:
        wrapper = cls(fitted)
        wrapper.estimator_ = fitted
        return wrapper

    def predict_proba(self, X: Any) -> Floats:
        return summing_to_one(self.estimator_.predict_proba(X))


class ByMargin(Wrapper):
    """For an XGBoost classifier whose objective gives no probabilities."""

    def decision_function(self, X: Any) -> Any:
        return self.estimator_.predict(X, output_margin=True)
