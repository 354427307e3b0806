"""Gets each record's weight to the learner within an estimator, as the user's own call of `fit` did."""

import inspect
from typing import Any

from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from shadowgraph.records import Floats

_WEIGHT = "sample_weight"


def fit_weighted(model: Any, inputs: Any, labels: Any, weights: Floats) -> None:
    """`model` must be a clone, as its parts may be told to ask for the weights."""
    if not _asks_for_weights(model) and (keyword := _keyword(model)):
        with config_context(enable_metadata_routing=False):
            model.fit(inputs, labels, **{keyword: weights})
        return
    with config_context(enable_metadata_routing=True):
        if not _asks_for_weights(model):
            for part in _parts(model):
                if has_fit_parameter(part, _WEIGHT) and hasattr(part, "set_fit_request"):
                    part.set_fit_request(sample_weight=hasattr(part, "predict"))
        model.fit(inputs, labels, sample_weight=weights)


def takes_sample_weights(model: Any) -> bool:
    if _asks_for_weights(model) or _keyword(model):
        return True
    learners = [part for part in _parts(model) if hasattr(part, "predict") and len(_parts(part)) == 1]
    return bool(learners) and all(has_fit_parameter(each, _WEIGHT) for each in learners)


def _asks_for_weights(model: Any) -> bool:
    """Whether its owner chose which parts get them, with `set_fit_request`."""
    with config_context(enable_metadata_routing=True):
        try:
            return bool(get_routing_for_object(model).consumes("fit", [_WEIGHT]))
        except NotImplementedError:  # AdaBoost, for one, has no routing.
            return False


def _keyword(model: Any) -> str | None:
    """The argument of `fit` that reaches the learner without scikit-learn's metadata routing, if there is one."""
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        return (inner := _keyword(last)) and f"{name}__{inner}"
    if isinstance(model, TransformedTargetRegressor) and model.regressor is not None:
        return _keyword(model.regressor)
    if hasattr(model, "refit") and hasattr(model, "error_score") and hasattr(model, "estimator"):  # A search.
        return _keyword(model.estimator)
    if any(isinstance(part, Pipeline) and hasattr(part, "predict") for part in _parts(model)):
        return None  # A wrapper would keep the weights from a pipeline, or fail.
    takes_any = any(each.kind is each.VAR_KEYWORD for each in inspect.signature(model.fit).parameters.values())
    is_the_users = not type(model).__module__.startswith("sklearn.")
    return _WEIGHT if has_fit_parameter(model, _WEIGHT) or (takes_any and is_the_users) else None


def _parts(model: Any) -> list[Any]:
    inner = model.get_params().values() if hasattr(model, "get_params") else ()
    return [model, *(part for part in inner if hasattr(part, "fit"))]
