"""From a fitted estimator to the recipe that trains others like it."""

import copy
import inspect
import pickle
import sys
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from shadowgraph.models.trained import catboost_settings, lightgbm_settings, xgboost_settings
from shadowgraph.models.trained.decisions import decided, without_aliases
from shadowgraph.models.trained.parts import visit_parts
from shadowgraph.provenance.file_reads import LIBRARY_FOLDERS
from shadowgraph.provenance.fingerprints import digest_of_code
from shadowgraph.provenance.source import OWN_CODE, LiveRecipe, find_recipe


def clone_recipe(fitted: Any) -> LiveRecipe:
    fresh = _unfitted(fitted)
    # Shadows get their labels as positions among the classes.
    classes = list(getattr(fitted, "classes_", ()))
    of_each_label = classes if any(map(np.ndim, classes)) else [classes]
    places = [{value: position for position, value in enumerate(each)} for each in of_each_label]

    def by_position(weights: dict[Any, float], number: int = 0) -> dict[Any, float]:
        return {places[number].get(label, label): weight for label, weight in weights.items()}

    for path, value in fresh.get_params().items():
        if path.endswith("class_weight") and isinstance(value, dict):
            fresh.set_params(**{path: by_position(value)})
        elif path.endswith("class_weight") and isinstance(value, list) and len(value) == len(places):
            fresh.set_params(**{path: list(map(by_position, value, range(len(value))))})
        elif path.rpartition("__")[2] == "cv" and isinstance(value, list):  # Its rows are the target's.
            fresh.set_params(**{path: max(len(value), 2)})
        elif path.endswith("random_state"):  # Each shadow gets its own, so a new seed needs no new shadows.
            owner = fresh.get_params().get(path.rpartition("__")[0], fresh)
            fresh.set_params(**{path: 0 if catboost_settings.is_catboost(owner) else None})  # It forgets a None.
    return LiveRecipe(fresh, identity=identity_of(fresh))


def _unfitted(fitted: Any) -> Any:
    """As `clone`, but with what the fit itself decided, such as a search's choice or where early stopping stopped."""
    # A frozen part would survive cloning with all that it remembers of the target's own members.
    while hasattr(fitted, "best_estimator_") or isinstance(fitted, FrozenEstimator):
        fitted = fitted.estimator if isinstance(fitted, FrozenEstimator) else fitted.best_estimator_
    if not hasattr(fitted, "get_params"):  # "passthrough" or "drop".
        return fitted
    if catboost_settings.is_catboost(fitted):
        return catboost_settings.estimator_like(fitted)
    parameters = fitted.get_params(deep=False)
    # XGBoost's `load_model` sets this list, and none of the training's parameters.
    if hasattr(fitted, "get_booster") and isinstance(parameters["base_score"], list):
        booster, best = fitted.get_booster(), getattr(fitted, "best_iteration", None)
        like = xgboost_settings.estimator_like(booster, booster.num_boosted_rounds() if best is None else best + 1)
        if like is not None:
            return like
    # Its parts are replaced first, as some can't be cloned as they are.
    fresh = clone(_with(fitted, parts) if (parts := _unfitted_parts(fitted)) else fitted)
    while frozen := next(
        (path for path, part in fresh.get_params().items() if isinstance(part, FrozenEstimator)), None
    ):
        fresh.set_params(**{frozen: _unfitted(fresh.get_params()[frozen])})
        if parameters.get("ensemble") == "auto":  # A calibrator, which must still hold one model.
            fresh.set_params(ensemble=False)
    if changes := {name: each for name, each in decided(fitted).items() if not np.array_equal(each, parameters[name])}:
        fresh.set_params(**changes)
    if hasattr(fitted, "booster_"):
        return lightgbm_settings.fitted_like(without_aliases(fresh), fitted.booster_)
    return without_aliases(fresh) if hasattr(fitted, "get_booster") else fresh


def _with(fitted: Any, parts: dict[str, Any]) -> Any:
    changed = copy.copy(fitted)
    vars(changed).update(parts)
    return changed


def _unfitted_parts(fitted: Any) -> dict[str, Any]:
    """By the parameters that hold them, for an estimator that fits each of its parts once."""
    if steps := getattr(fitted, "steps", None):
        return {"steps": [(name, _unfitted(step)) for name, step in steps], "memory": None}
    found = {}
    if named := getattr(fitted, "named_estimators_", None):
        found["estimators"] = [(name, _unfitted(named[name])) for name, _ in fitted.estimators]
    for name in ("regressor", "final_estimator"):
        if getattr(fitted, name, None) is not None and hasattr(fitted, f"{name}_"):
            found[name] = _unfitted(getattr(fitted, f"{name}_"))
    return found


def identity_of(estimator: Any) -> dict[str, str] | None:
    """Its parameters, and the code of any part that is the user's own. None if that code can't be read."""
    modules = set()

    def note(part: Any) -> None:
        if inspect.isclass(part) or inspect.isfunction(part):
            modules.add(part.__module__)

    try:
        visit_parts(estimator, note)
    except (pickle.PicklingError, AttributeError, TypeError):  # A lambda, or the like.
        return None
    identity = {"estimator": type(estimator).__name__, "parameters": joblib.hash(estimator, "sha1")}
    for name in sorted(modules):
        if name.partition(".")[0] in (*sys.stdlib_module_names, "shadowgraph"):
            continue
        path = getattr(sys.modules.get(name), "__file__", None)
        if name == "__main__" or not path:
            return None
        if not set(Path(path).parts) & set(LIBRARY_FOLDERS):
            code = find_recipe(f"{name}:_")  # With the local modules that it imports.
            identity |= {
                f"{OWN_CODE}{file}": digest_of_code(text) for file, text in (code.files | code.elsewhere).items()
            }
    return identity
