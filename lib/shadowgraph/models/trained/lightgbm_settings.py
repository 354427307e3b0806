"""How a LightGBM model was trained. Its text lists every parameter, whichever alias or call gave it."""

import functools
from typing import Any

import numpy as np

from shadowgraph.models.trained.wrappers import FittedWith, OneAgainstAll

ONE_AGAINST_ALL = "multiclassova"

# Always given, and by the estimator's own names, so that a sweep can change them.
_MAIN = {
    **{"boosting": "boosting_type", "feature_fraction": "colsample_bytree", "min_data_in_leaf": "min_child_samples"},
    **{"bagging_fraction": "subsample", "bagging_freq": "subsample_freq", "min_gain_to_split": "min_split_gain"},
    **{"lambda_l1": "reg_alpha", "lambda_l2": "reg_lambda", "min_sum_hessian_in_leaf": "min_child_weight"},
    **{name: name for name in ("learning_rate", "num_leaves", "max_depth", "max_bin", "extra_trees", "path_smooth")},
    **{name: name for name in ("scale_pos_weight", "is_unbalance", "linear_tree", "cat_smooth", "cat_l2", "objective")},
    **{name: name for name in ("alpha", "tweedie_variance_power", "fair_c", "sigmoid", "feature_fraction_bynode")},
}
# By part of their names. Any other parameter is taken to shape the trees, so that a new one is not lost.
_NOT_CLONED = (
    *("seed", "metric", "eval_at", "early_stopping", "multi_error", "auc_mu", "verbosity", "saved_feature"),
    *("device", "gpu", "num_threads", "force_col", "force_row", "deterministic", "histogram_pool", "tree_learner"),
    *("machine", "listen_port", "time_out", "pre_partition", "two_round", "header", "_column", "file", "parser"),
    *("num_iterations", "num_class", "categorical_feature"),
)


def saved_parameters(booster: Any) -> dict[str, Any]:
    import lightgbm

    return dict(lightgbm.Booster(model_str=booster.model_to_string(num_iteration=1)).params)


def class_count(saved: dict[str, Any]) -> int:
    """0 for a regressor."""
    if saved["objective"] in ("binary", "cross_entropy"):
        return 2
    return int(saved["num_class"]) if saved["objective"].startswith("multiclass") else 0


def rounds_used(booster: Any) -> int:
    return int(booster.best_iteration if booster.best_iteration > 0 else booster.current_iteration())


def estimator_like(booster: Any) -> Any:
    """None for a ranker, whose groups of records are not known."""
    import lightgbm

    saved, usual = saved_parameters(booster), _defaults()
    if "rank" in saved["objective"]:
        return None
    parameters = {name: saved[own] for own, name in _MAIN.items() if own in saved}
    for name, value in saved.items():
        if name not in (*_MAIN, "data", "valid") and value != usual.get(name):
            parameters |= {} if any(part in name for part in _NOT_CLONED) else {name: value}
    if saved["num_class"] == 2:  # The estimator counts them only if there are more.
        parameters["num_class"] = 2
    kind = lightgbm.LGBMClassifier if class_count(saved) else lightgbm.LGBMRegressor
    return fitted_like(kind(n_estimators=rounds_used(booster), verbose=-1, **parameters), booster)


def fitted_like(estimator: Any, booster: Any) -> Any:
    """With the categorical features that `fit` was told of, and outputs that sum to 1."""
    saved = saved_parameters(booster)
    listed = saved.get("categorical_feature") or []
    by_type = len(listed) == len(booster.pandas_categorical or ())  # Then a new fit finds the same ones.
    arguments = None if by_type else {"categorical_feature": listed}
    if saved["objective"] == ONE_AGAINST_ALL:
        return OneAgainstAll(estimator, arguments)
    return FittedWith(estimator, arguments) if arguments else estimator


@functools.cache
def _defaults() -> dict[str, Any]:
    import lightgbm

    quiet, values = {"verbosity": -1, "num_threads": 1}, np.arange(50.0)
    return saved_parameters(lightgbm.train(quiet, lightgbm.Dataset(values[:, None], values), 1))
