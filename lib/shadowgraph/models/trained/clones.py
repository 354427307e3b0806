"""From a fitted estimator to the recipe that trains others like it."""

import inspect
import io
import pickle
import sys
from pathlib import Path
from typing import Any

import joblib
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from shadowgraph.models.file_reads import LIBRARY_FOLDERS
from shadowgraph.models.fingerprints import digest_of_code
from shadowgraph.models.source import OWN_CODE, LiveRecipe, find_recipe

_EARLY_STOPPING = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change", "callbacks")


def clone_recipe(fitted: Any) -> LiveRecipe:
    fresh = _unfitted(fitted)
    # Shadows get their labels as positions among the classes.
    place = {value: position for position, value in enumerate(getattr(fitted, "classes_", ()))}
    for path, value in fresh.get_params().items():
        if path.endswith("class_weight") and isinstance(value, dict):
            fresh.set_params(**{path: {place.get(label, label): weight for label, weight in value.items()}})
        elif path.rpartition("__")[2] == "cv" and isinstance(value, list):  # Its rows are the target's.
            fresh.set_params(**{path: max(len(value), 2)})
        elif path.endswith("random_state"):  # Each shadow gets its own, so a new seed needs no new shadows.
            fresh.set_params(**{path: None})
    return LiveRecipe(fresh, identity=identity_of(fresh))


def _unfitted(fitted: Any) -> Any:
    """As `clone`, but with what the fit itself decided: a search's choice, and where early stopping stopped."""
    # A frozen part would survive cloning with all that it remembers of the target's own members.
    while hasattr(fitted, "best_estimator_") or isinstance(fitted, FrozenEstimator):
        fitted = fitted.estimator if isinstance(fitted, FrozenEstimator) else fitted.best_estimator_
    fresh = clone(fitted)
    parameters = fitted.get_params(deep=False)
    if steps := parameters.get("steps"):
        steps = [(name, _unfitted(step) if hasattr(step, "get_params") else step) for name, step in steps]
        return fresh.set_params(steps=steps, memory=None)
    while frozen := next(
        (path for path, part in fresh.get_params().items() if isinstance(part, FrozenEstimator)), None
    ):
        fresh.set_params(**{frozen: _unfitted(fresh.get_params()[frozen])})
        if parameters.get("ensemble") == "auto":  # A calibrator, which must still hold one model.
            fresh.set_params(ensemble=False)
    if rounds := _rounds_kept(fitted):
        fresh.set_params(n_estimators=rounds, **{name: None for name in _EARLY_STOPPING if name in parameters})
    return fresh


def _rounds_kept(fitted: Any) -> int | None:
    """For a booster that stopped early on a validation set, which its shadows don't have."""
    if hasattr(fitted, "get_booster") and hasattr(fitted, "best_iteration"):
        return int(fitted.best_iteration) + 1
    return getattr(fitted, "best_iteration_", None) if hasattr(fitted, "booster_") else None


class _ModuleFinder(pickle.Pickler):
    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.modules: set[str] = set()

    def reducer_override(self, value: Any) -> Any:
        if inspect.isclass(value) or inspect.isfunction(value):
            self.modules.add(value.__module__)
        return NotImplemented


def identity_of(estimator: Any) -> dict[str, str] | None:
    """Its parameters, and the code of any part that is the user's own. None if that code can't be read."""
    finder = _ModuleFinder()
    try:
        finder.dump(estimator)
    except (pickle.PicklingError, AttributeError, TypeError):  # A lambda, or the like.
        return None
    identity = {"estimator": type(estimator).__name__, "parameters": joblib.hash(estimator, "sha1")}
    for name in sorted(finder.modules):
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
