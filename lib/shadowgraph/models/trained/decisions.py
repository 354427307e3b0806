"""What an estimator decided in `fit`, as the parameters that make a clone decide the same."""

import re
from typing import Any

import numpy as np
from sklearn import ensemble, linear_model, multioutput, neural_network

from shadowgraph.models.trained import lightgbm_settings

_EARLY_STOPPING = ("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change", "callbacks")
# A booster's other names for them outrank `n_estimators` and `random_state`.
_ALIASES = re.compile(r"num_(iteration|tree|round|boost_round)s?|n_iter|nrounds|max_iter|(.+_)?seed")
# "auto" stops early above 10,000 records. No shadow of a target with under half of that is so large.
_NEAR_AUTOMATIC_STOPPING = 5000


def decided(fitted: Any) -> dict[str, Any]:
    """Empty if a clone would decide nothing anew, so that its stored shadows stay in use."""
    if hasattr(fitted, "get_booster"):
        best = getattr(fitted, "best_iteration", None)
        return _of_booster(fitted, fitted.get_booster().num_boosted_rounds() if best is None else int(best) + 1)
    if hasattr(fitted, "booster_"):
        return _of_booster(fitted, lightgbm_settings.rounds_used(fitted.booster_))
    if isinstance(fitted, ensemble.HistGradientBoostingClassifier | ensemble.HistGradientBoostingRegressor):
        return _of_histogram_boosting(fitted)
    if isinstance(fitted, ensemble.GradientBoostingClassifier | ensemble.GradientBoostingRegressor):
        rounds = len(fitted.estimators_)
        return {"n_estimators": rounds} | ({"n_iter_no_change": rounds} if fitted.n_iter_no_change else {})
    if isinstance(fitted, ensemble.BaseEnsemble) and getattr(fitted, "warm_start", False):
        return {"n_estimators": len(fitted.estimators_)}
    if isinstance(fitted, neural_network.MLPClassifier | neural_network.MLPRegressor) and fitted.warm_start:
        epochs = len(getattr(fitted, "loss_curve_", ()))  # Of all the calls together.
        return {"max_iter": epochs, "n_iter_no_change": epochs, "warm_start": False} if epochs > fitted.max_iter else {}
    if isinstance(fitted, multioutput.ClassifierChain) and isinstance(fitted.order, str):  # It drew one at random.
        return {"order": np.asarray(fitted.order_).tolist()}
    return _of_penalty_search(fitted)


def without_aliases(booster: Any) -> Any:
    """An unfitted one. `set_params` can't take a parameter away."""
    parameters = booster.get_params(deep=False)
    kept = {name: value for name, value in parameters.items() if not _ALIASES.fullmatch(name)}
    return booster if len(kept) == len(parameters) else type(booster)(**kept)


def _of_booster(fitted: Any, rounds: int) -> dict[str, Any]:
    """It may have stopped early on records that its shadows don't have, or gone on from an earlier model."""
    parameters = fitted.get_params(deep=False)
    stopped = hasattr(fitted, "best_iteration") or bool(getattr(fitted, "best_iteration_", None))
    found: dict[str, Any] = {name: None for name in _EARLY_STOPPING if stopped and name in parameters}
    # A forest counts its trees in one round, and LightGBM ends by itself once no split is left.
    went_on = rounds > (fitted.n_estimators or 100)
    if (stopped or went_on or any(map(_ALIASES.fullmatch, parameters))) and "XGBRF" not in type(fitted).__name__:
        found["n_estimators"] = rounds
    return found


def _of_histogram_boosting(fitted: Any) -> dict[str, Any]:
    if fitted.do_early_stopping_:  # It still holds out its share of the records, but never stops by them.
        return {"early_stopping": True, "max_iter": fitted.n_iter_, "n_iter_no_change": fitted.n_iter_}
    records = fitted._predictors[0][0].nodes["count"][0] or np.inf  # A stripped file doesn't say.
    return {"max_iter": fitted.n_iter_} | ({"early_stopping": False} if records > _NEAR_AUTOMATIC_STOPPING else {})


def _of_penalty_search(fitted: Any) -> dict[str, Any]:
    """Like a grid search, these stand for the penalty that they chose."""
    if isinstance(fitted, linear_model.LogisticRegressionCV):
        return {"Cs": [float(np.mean(fitted.C_))]}
    if isinstance(fitted, linear_model.ElasticNetCV):
        return {"alphas": [float(fitted.alpha_)], "l1_ratio": float(fitted.l1_ratio_)}
    if isinstance(fitted, linear_model.LassoCV | linear_model.RidgeCV | linear_model.RidgeClassifierCV):
        return {"alphas": [float(np.mean(fitted.alpha_))]}
    return {}
