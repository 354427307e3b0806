"""The parts of an estimator that are fitted already, and that stay so in its clones."""

import inspect
import pickle
import sys
from contextlib import suppress
from typing import Any

from sklearn.base import clone
from sklearn.frozen import FrozenEstimator

from shadowgraph.models.trained.parts import by_class, parts_of

# A mean and a scale for each column remember next to nothing of a record.
_SCALERS = {f"sklearn.{name}Scaler": True for name in ("Standard", "MinMax", "MaxAbs", "Robust")}
_ALWAYS_FITTED = dict.fromkeys(("torch.Module", "keras.Layer", "lightgbm.Booster", "xgboost.Booster"), True)


def fitted_part(estimator: Any) -> str | None:
    """In words. It may be in a FrozenEstimator, or be what a FunctionTransformer calls."""
    parts = _parts(clone(estimator))
    for function in [each for each in parts if inspect.isfunction(each)]:
        with suppress(ValueError):  # A variable that it uses has no value yet.
            used = inspect.getclosurevars(function)
            parts += [part for each in {**used.globals, **used.nonlocals}.values() for part in _parts(each)]
    return next((f"a {type(each).__name__} that is fitted already" for each in parts if _is_fitted(each)), None)


def _parts(value: Any) -> list[Any]:
    try:
        return parts_of(value)
    except (pickle.PicklingError, AttributeError, TypeError):  # A module, or a handle.
        return [value]


def _is_fitted(part: Any) -> bool:
    if inspect.isclass(part) or isinstance(part, (type(sys), FrozenEstimator)) or by_class(_SCALERS, part):
        return False
    if not hasattr(part, "fit") or by_class(_ALWAYS_FITTED, part):
        return bool(by_class(_ALWAYS_FITTED, part))
    if hasattr(part, "is_fitted"):  # CatBoost's.
        return bool(part.is_fitted())
    return any(name.endswith("_") and not name.startswith("_") for name in getattr(part, "__dict__", ()))
