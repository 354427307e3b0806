"""A fitted estimator with scikit-learn's interface, which XGBoost and LightGBM have too."""

import copy
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from shadowgraph.data.classes import positions
from shadowgraph.data.examples import Examples
from shadowgraph.data.expected import Expected
from shadowgraph.errors import InputError
from shadowgraph.models.estimators import EstimatorKind, ask, estimator_inputs, is_a_regressor
from shadowgraph.models.source import LiveRecipe
from shadowgraph.models.trained.clones import clone_recipe
from shadowgraph.records import Predictions


@dataclass(frozen=True)
class FittedEstimator:
    estimator: Any

    @classmethod
    def of(cls, estimator: Any, where: str) -> Self:
        estimator = getattr(estimator, "best_estimator_", estimator)
        try:
            check_is_fitted(estimator)
        except NotFittedError:
            raise InputError(f"{where} has not been fitted. Give the trained model.") from None
        if not EstimatorKind.accepts(estimator):
            raise InputError(f"{where} must be {EstimatorKind.title}, and is a {type(estimator).__name__}.")
        if np.ndim(getattr(estimator, "classes_", [0])[0]):
            raise InputError(f"{where} predicts several labels for each record. An audit takes one.")
        pairwise = {
            path: "ovr" for path, value in estimator.get_params().items() if isinstance(value, str) and value == "ovo"
        }
        return cls(copy.deepcopy(estimator).set_params(**pairwise) if pairwise else estimator)

    @property
    def task(self) -> str:
        return "regression" if is_a_regressor(self.estimator) else "classification"

    @property
    def _classes(self) -> list[str]:
        return [] if self.task == "regression" else [class_name(each) for each in self.estimator.classes_]

    @property
    def expected(self) -> Expected:
        first = self.estimator
        while getattr(first, "steps", None):
            first = next((step for _, step in first.steps if step not in (None, "passthrough")), None)
        columns = feature_names(self.estimator)
        return Expected(
            columns=columns,
            feature_count=None if columns else getattr(self.estimator, "n_features_in_", None),
            classes=self._classes or None,
            categories=dict(_known_categories(self.estimator)),
            category_columns=category_columns(self.estimator, columns or []),
            texts=hasattr(first, "build_analyzer"),
        )

    def predict(self, examples: Examples) -> Predictions:
        inputs = estimator_inputs(examples.inputs, natural_shape(examples))
        columns = positions(self._classes, examples.class_names)
        return Predictions(
            examples.ids, examples.labels, *ask(self.estimator, inputs, columns, len(examples.class_names))
        )

    def own_recipe(self) -> LiveRecipe:
        return clone_recipe(self.estimator)


def natural_shape(examples: Examples) -> tuple[int, ...]:
    """Only images need one, and the commonest among the first few will do."""
    few = examples.take(np.arange(min(len(examples), 50)))
    return tuple(few.inputs.describe(few.ids).shape)


def class_name(value: Any) -> str:
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)


def feature_names(estimator: Any) -> list[str] | None:
    names = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
    made_up = names == [f"Column_{number}" for number in range(len(names))]  # By LightGBM, for an array.
    return None if made_up else names


def category_columns(model: Any, names: list[str]) -> list[str]:
    """Those that had pandas' category type. A fitted model may take them without it, though a new fit would differ."""
    if hasattr(model, "get_booster") or hasattr(model, "booster_"):
        model = model.get_booster() if hasattr(model, "get_booster") else model.booster_
    if steps := getattr(model, "steps", None):
        return category_columns(steps[0][1], names)
    if hasattr(model, "transformers_"):
        pairs = zip(model.transformers, model.transformers_, strict=False)
        return [name for asked, found in pairs if _selects_only_categories(asked[2]) for name in found[2]]
    if getattr(model, "pandas_categorical", None):  # LightGBM lists their places in its text.
        places = re.search(r"\[categorical_feature: ([\d,]*)\]", model.model_to_string(num_iteration=1))
        flags = [str(place) in (places[1].split(",") if places else ()) for place in range(len(names))]
    elif str(getattr(model, "categorical_features", None)) == "from_dtype":
        flags = [] if model.is_categorical_ is None else model.is_categorical_
    else:
        flags = [kind == "c" for kind in getattr(model, "feature_types", None) or ()]
    return [name for name, flag in zip(names, flags, strict=False) if flag]


def _selects_only_categories(selector: Any) -> bool:
    return list(map(str, np.atleast_1d(np.array(getattr(selector, "dtype_include", None), dtype=object)))) == [
        "category"
    ]


def _known_categories(estimator: Any) -> Iterator[tuple[str, list[object]]]:
    """From the encoders within it, which may ignore a value that is spelt another way."""
    if names := feature_names(estimator):
        for step in [step for _, step in getattr(estimator, "steps", ())] or [estimator]:
            # After an imputer, an encoder sees the same columns without their names.
            own = feature_names(step) or names
            if isinstance(found := getattr(step, "categories_", None), list) and len(found) == len(own):
                yield from ((name, values.tolist()) for name, values in zip(own, found, strict=True))
    inner = [*getattr(estimator, "steps", ()), *getattr(estimator, "transformers_", ())]
    for _, part, *_ in inner:
        yield from _known_categories(part)
