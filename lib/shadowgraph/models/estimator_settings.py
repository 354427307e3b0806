"""An estimator's parameters, by the short names that a user would type."""

from collections.abc import Sequence
from typing import Any

from shadowgraph.models.remedies import Tunable
from shadowgraph.models.settings import RecipeOptions

# By part of a class's full name, or of one of its bases'. The first that fits decides.
_FAMILY_OF = {
    "boosting": ("GradientBoosting", "lightgbm.", "xgboost.", "catboost."),
    "trees": ("BaseForest", "BaseDecisionTree"),
    "neighbours": ("KNeighbors",),
    "kernel": ("BaseLibSVM", "KernelRidge"),
    "linear": ("sklearn.linear_model.",),
    "network": ("MultilayerPerceptron",),
}
# CatBoost lists only the parameters that it was given. These are the usual values of some others, by all their names.
_OF_CATBOOST: dict[tuple[str, ...], float] = {
    **{("max_depth", "depth"): 6, ("reg_lambda", "l2_leaf_reg"): 3, ("n_estimators", "iterations"): 1000},
    **{("rsm", "colsample_bylevel"): 1, ("border_count", "max_bin"): 254, ("subsample",): 0.8},
    **{("random_strength",): 1, ("one_hot_max_size",): 2, ("model_size_reg",): 0.5, ("max_ctr_complexity",): 4},
}


def tunable(estimator: Any) -> Tunable:
    """A short name is the learner's own, if it has one, and otherwise that of the only part that does."""
    parameters = estimator.get_params()
    parts = {f"{path}__": part for path, part in parameters.items() if hasattr(part, "fit")} | {"": estimator}
    known = [(prefix, family) for prefix, part in parts.items() if (family := _family(part))]
    prefix, family = known[-1] if known else ("", None)
    paths: dict[str, list[str]] = {}
    for path in parameters:
        paths.setdefault(path.rpartition("__")[2], []).append(path)
    own = {name: prefix + name for name in paths if prefix + name in parameters}
    spelled = {name: found[0] for name, found in paths.items() if len(found) == 1} | own
    if hasattr(parts[prefix], "get_cat_feature_indices"):
        for names, usual in _OF_CATBOOST.items():
            path = next((prefix + name for name in names if prefix + name in parameters), prefix + names[0])
            parameters.setdefault(path, usual)
            spelled |= dict.fromkeys(names, path)
    wrapped = prefix if prefix.removesuffix("estimator__") + "late_parameters" in parameters else ""
    return Tunable(family, parameters | {name: parameters[path] for name, path in spelled.items()}, spelled, wrapped)


def changed(estimator: Any, changes: RecipeOptions) -> Any:
    from sklearn.base import clone  # It is slow to import.

    settings = tunable(estimator)
    for name in changes:
        settings.check(name)
    values = {settings.spelled.get(name, name): None if v in ("None", "none") else v for name, v in changes.items()}
    return clone(estimator).set_params(**values)


def weighing_by_value(estimator: Any, values: Sequence[Any]) -> Any:
    """A recipe's `class_weight` names each class by its position. `values` are each label's classes."""
    from sklearn.base import clone

    def by_value(weights: dict[int, float], classes: Any) -> dict[Any, float]:
        return {classes.tolist()[place]: weight for place, weight in weights.items()}

    found = {
        path: by_value(weights, values[0]) if isinstance(weights, dict) else list(map(by_value, weights, values))
        for path, weights in estimator.get_params().items()
        if path.endswith("class_weight") and isinstance(weights, dict | list)
    }
    for path, late in estimator.get_params().items():  # CatBoost would put a list's classes in its own order.
        if path.endswith("late_parameters") and "class_weights" in (late or ()):
            found[path] = late | {"class_weights": by_value(dict(enumerate(late["class_weights"])), values[0])}
    return clone(estimator).set_params(**found) if found else estimator


def _family(part: Any) -> str | None:
    names = " ".join(f"{each.__module__}.{each.__name__}" for each in type(part).__mro__)
    return next((family for family, marks in _FAMILY_OF.items() if any(mark in names for mark in marks)), None)
