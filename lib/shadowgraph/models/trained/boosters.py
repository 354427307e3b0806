"""XGBoost's and LightGBM's own files and Booster objects. Their shadows use those libraries' estimators."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.labels.classes import numbered
from shadowgraph.errors import InputError, optional_library
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.trained import lightgbm_settings, xgboost_settings
from shadowgraph.models.trained.clones import identity_of
from shadowgraph.models.trained.functions import as_predictions
from shadowgraph.models.trained.known_columns import category_columns, known_categories
from shadowgraph.models.trained.model import Contents, Loading
from shadowgraph.models.trained.tree_checks import check_lightgbm_text, check_xgboost
from shadowgraph.models.trained.xgboost_zeros import misreads_zeros
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import OutputKind, Predictions
from shadowgraph.tasks.classifiers import summing_to_one


@dataclass(frozen=True)
class Booster:
    """Its classes are numbered from 0, in the sorted order of their names."""

    booster: Any
    ask: Callable[[Any], Any]
    expected: Expected
    estimator: Any
    """None if the file does not say enough about its training."""
    kind: OutputKind | None
    """Of a classifier's outputs."""

    @property
    def task(self) -> str:
        return "classification" if self.expected.classes else "regression"

    def predict(self, examples: Examples) -> Predictions:
        return as_predictions(examples, self.ask(estimator_inputs(examples.inputs)), kind=self.kind)

    def contents(self) -> Contents:
        return Contents(self.booster)

    def own_recipe(self) -> LiveRecipe | None:
        return None if self.estimator is None else LiveRecipe(self.estimator, identity=identity_of(self.estimator))


def load(data: bytes, where: str, loading: Loading) -> Booster:
    if data.startswith(b"tree"):
        check_lightgbm_text(data.decode())
        return _of_lightgbm(optional_library("lightgbm", where, "lightgbm").Booster(model_str=data.decode()))
    if b"learner" not in data[:200]:
        raise InputError(f"{where} is not a model that XGBoost (as JSON or UBJSON) or LightGBM saved with save_model.")
    booster = optional_library("xgboost", where, "xgboost").Booster(model_file=bytearray(data))
    check_xgboost(booster)
    # After early stopping, XGBoost's estimators answer with the best round, and a Booster with all that it kept.
    if booster.attr("scikit_learn") and (best := booster.attr("best_iteration")):
        return _of_xgboost(booster, int(best) + 1)
    return _of_xgboost(booster)


def from_object(model: Any) -> Booster | None:
    readers: dict[str, Callable[[Any], Booster]] = {"xgboost": _of_xgboost, "lightgbm": _of_lightgbm}
    read = readers.get(type(model).__module__.partition(".")[0]) if type(model).__name__ == "Booster" else None
    return read(model) if read else None


def _expected(booster: Any, names: list[str] | None, count: int, classes: int) -> Expected:
    named = names if names and not names[0].startswith("Column_") else None
    known, listed = known_categories(booster, named or []), category_columns(booster, named or [])
    return Expected(named, None if named else count, numbered(classes) or None, known, category_columns=listed)


def _of_lightgbm(booster: Any) -> Booster:
    saved = lightgbm_settings.saved_parameters(booster)
    if saved["objective"] == "custom":
        raise InputError("This LightGBM model has an objective of its own. Give `check` a function that applies it.")
    classes = lightgbm_settings.class_count(saved)

    def ask(inputs: Any) -> Any:
        outputs = booster.predict(inputs)
        return summing_to_one(outputs) if saved["objective"] == lightgbm_settings.ONE_AGAINST_ALL else outputs

    expected = _expected(booster, booster.feature_name(), booster.num_feature(), classes)
    like = lightgbm_settings.estimator_like(booster)
    return Booster(booster, ask, expected, like, "probabilities" if classes else None)


def _of_xgboost(booster: Any, rounds: int | None = None) -> Booster:
    import xgboost

    learner, rounds = xgboost_settings.saved_learner(booster), rounds or booster.num_boosted_rounds()
    classes = xgboost_settings.class_count(learner)

    def ask(inputs: Any) -> Any:
        # As margins, which every objective of a classifier gives.
        matrix = xgboost.DMatrix(inputs, enable_categorical=True)
        return booster.predict(matrix, iteration_range=(0, rounds), output_margin=bool(classes))

    expected = _expected(booster, booster.feature_names, booster.num_features(), classes)
    expected = replace(expected, misreads_zeros=partial(misreads_zeros, booster))
    like = xgboost_settings.estimator_like(booster, rounds)
    return Booster(booster, ask, expected, like, "logits" if classes else None)
