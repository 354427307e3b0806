"""Gets the validation records to an estimator whose parameters ask for them: to stop early, or to calibrate."""

from typing import Any

from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from shadowgraph.models.weighted_fit import fit_weighted
from shadowgraph.records import Floats

PREFIT = "prefit"
"""As the `cv` of a calibrator or a threshold's tuner: its estimator gets the members, and it the validation records."""

_PATIENCE = (
    *("early_stopping_rounds", "early_stopping_round", "early_stopping", "n_iter_no_change"),
    *("od_wait", "od_pval", "use_best_model"),
)

Labelled = tuple[Any, Any]
"""Inputs and their labels."""


def fit(model: Any, members: Labelled, weights: Floats | None, validation: Labelled | None) -> None:
    """`model` must be a clone."""
    if validation is not None and _wants_validation(model):
        _fit_beside(model, members, weights, validation)
    elif weights is None:
        model.fit(*members)
    else:
        fit_weighted(model, *members, weights)


def _fit_beside(model: Any, members: Labelled, weights: Floats | None, validation: Labelled) -> None:
    if isinstance(model, Pipeline):
        if len(steps := model[:-1]):
            members = steps.fit_transform(*members), members[1]
            validation = steps.transform(validation[0]), validation[1]
            model.steps[:-1] = steps.steps
        fit(model[-1], members, weights, validation)
    elif _is_second_stage(model):
        fit(model.estimator, members, weights, validation)
        if isinstance(model, CalibratedClassifierCV):
            model.set_params(estimator=FrozenEstimator(model.estimator), cv=None)
        model.fit(*validation)
    else:
        model.fit(*members, sample_weight=weights, **_keywords(model, *validation))


def _wants_validation(model: Any) -> bool:
    if isinstance(model, Pipeline):
        return _wants_validation(model[-1])
    if _is_second_stage(model):
        return True
    parameters = model.get_params(deep=False)
    if has_fit_parameter(model, "X_val"):  # A clone that only holds out its target's share of records never stops.
        return parameters.get("early_stopping") is True and parameters["n_iter_no_change"] < parameters["max_iter"]
    by_callback = any(type(each).__name__ == "EarlyStopping" for each in parameters.get("callbacks") or ())
    return has_fit_parameter(model, "eval_set") and (by_callback or any(map(parameters.get, _PATIENCE)))


def _is_second_stage(model: Any) -> bool:
    return isinstance(cv := getattr(model, "cv", None), str) and cv == PREFIT


def _keywords(model: Any, inputs: Any, labels: Any) -> dict[str, Any]:
    """Each library has its own names for them."""
    for names in (("X_val", "y_val"), ("eval_X", "eval_y")):
        if has_fit_parameter(model, names[0]):
            return dict(zip(names, (inputs, labels), strict=True))
    return {"eval_set": [(inputs, labels)]} | ({"verbose": False} if hasattr(model, "get_booster") else {})
