"""A fitted estimator with scikit-learn's interface, which XGBoost and LightGBM have too."""

import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.errors import InputError
from shadowgraph.models.estimators import EstimatorKind, estimator_inputs
from shadowgraph.models.loss_functions import ANY_OTHER
from shadowgraph.models.trained.catboost_settings import is_catboost, with_its_columns
from shadowgraph.models.trained.clones import clone_recipe
from shadowgraph.models.trained.known_columns import (
    category_columns,
    feature_names,
    known_categories,
    possible_categories,
)
from shadowgraph.models.trained.lightgbm_settings import ONE_AGAINST_ALL, saved_parameters
from shadowgraph.models.trained.model import Contents
from shadowgraph.models.trained.wrappers import OneAgainstAll
from shadowgraph.models.trained.xgboost_zeros import misreads_zeros
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions
from shadowgraph.tasks import task_of_estimator, task_of_labels


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any
    given: Any = None
    """As the user has it, with any search around it."""

    @classmethod
    def of(cls, estimator: Any, where: str) -> Self:
        given, estimator = estimator, getattr(estimator, "best_estimator_", estimator)
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            raise InputError(f"{where} has not been fitted. Give the trained model.") from None
        if not EstimatorKind.accepts(estimator):
            raise InputError(f"{where} must be {EstimatorKind.title}, and is a {type(estimator).__name__}. {ANY_OTHER}")
        pairwise = {
            path: "ovr" for path, value in estimator.get_params().items() if isinstance(value, str) and value == "ovo"
        }
        return cls(copy.deepcopy(estimator).set_params(**pairwise) if pairwise else estimator, given)

    @property
    def task(self) -> str:
        return task_of_estimator(self.estimator).name

    @property
    def expected(self) -> Expected:
        first = self.estimator
        while getattr(first, "steps", None):
            first = next((step for _, step in first.steps if step not in (None, "passthrough")), None)
        columns = feature_names(self.estimator)
        expected = Expected(
            columns=columns,
            feature_count=None if columns else getattr(self.estimator, "n_features_in_", None),
            classes=task_of_estimator(self.estimator).classes_of(self.estimator),
            categories=known_categories(self.estimator, columns or []),
            possible_categories=possible_categories(self.estimator),
            category_columns=category_columns(self.estimator, columns or []),
            texts=hasattr(first, "build_analyzer"),
        )
        if hasattr(last := self._learner, "get_booster"):
            before = [step for _, step in getattr(self.estimator, "steps", ())[:-1]]
            misreads = partial(misreads_zeros, last.get_booster(), before=before, missing=last.missing)
            return replace(expected, misreads_zeros=misreads)
        return with_its_columns(expected, first) if is_catboost(first) else expected

    @property
    def _learner(self) -> Any:
        return self.estimator[-1] if hasattr(self.estimator, "steps") else self.estimator

    def predict(self, examples: Examples) -> Predictions:
        inputs = estimator_inputs(examples.inputs).copy()  # Some transformers work in place.
        model, booster = self.estimator, getattr(self._learner, "booster_", None)
        if booster and saved_parameters(booster)["objective"] == ONE_AGAINST_ALL:
            model = OneAgainstAll.around(model)
        outputs = task_of_labels(examples).ask(model, inputs, examples.class_names, None)
        return Predictions(examples.ids, examples.labels, *outputs)

    def contents(self) -> Contents:
        return Contents(self.estimator if self.given is None else self.given)

    def own_recipe(self) -> LiveRecipe:
        return clone_recipe(self.estimator)
