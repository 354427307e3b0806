"""The table of readers, and the way through pipelines and wrappers to the learners that they read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse

from shadowgraph.models.leaves import (
    catboost_reader,
    lightgbm_reader,
    onnx_reader,
    sklearn_boosting,
    sklearn_trees,
    xgboost_reader,
)
from shadowgraph.models.leaves.reading import Candidates, Reader
from shadowgraph.models.trained.onnx_files import tree_nodes
from shadowgraph.models.trained.onnx_models import OnnxModel
from shadowgraph.models.trained.parts import by_class, parts_of
from shadowgraph.models.trained.xgboost_settings import has_sums, saved_learner, trees_of

# By a class's package and name, which its subclasses share.
READERS: dict[str, Reader] = {
    "lightgbm.LGBMModel": lightgbm_reader.read,
    "lightgbm.Booster": lightgbm_reader.read,
    "xgboost.XGBModel": xgboost_reader.read,
    "xgboost.Booster": xgboost_reader.read,
    "catboost.CatBoost": catboost_reader.read,
    "shadowgraph.OnnxModel": onnx_reader.read,
    "sklearn.BaseDecisionTree": sklearn_trees.read_tree,
    "sklearn.ForestClassifier": sklearn_trees.read_forest,
    "sklearn.ForestRegressor": sklearn_trees.read_forest,
    "sklearn.BaseGradientBoosting": sklearn_boosting.read_exact,
    "sklearn.BaseHistGradientBoosting": sklearn_boosting.read_binned,
}
# These may hold any learner, and are read only if that is a tree.
_OF_TREES: dict[str, Reader] = {
    "sklearn.BaseBagging": sklearn_trees.read_bagging,
    "sklearn.BaseWeightBoosting": sklearn_trees.read_adaboost,
}
# What holds trees itself, whether or not it has a reader, and how to tell that it keeps more than prediction needs.
_KEEPS_SUMS: dict[str, Callable[[Any], bool]] = {
    "sklearn.Tree": sklearn_trees.has_counts,
    "sklearn.TreePredictor": lambda tree: tree.nodes["count"].any(),
    "lightgbm.Booster": lightgbm_reader.has_counts,
    "xgboost.Booster": lambda booster: has_sums(trees_of(saved_learner(booster))),
    "catboost.CatBoost": lambda model: True,
    "shadowgraph.OnnxModel": lambda model: False,
}


@dataclass(frozen=True)
class Learner:
    model: Any
    reader: Reader
    candidates: Candidates
    fitted_to: float = 1.0
    """The share of the members that it had, if some were held back to calibrate it or to stop it early."""


def trees_in(model: Any) -> list[Any]:
    if isinstance(model, OnnxModel):
        return [model] if tree_nodes(model.proto) else []
    holders = (part for part in parts_of(model) if by_class(_KEEPS_SUMS, part))
    holders = (part for part in holders if not hasattr(part, "is_fitted") or part.is_fitted())  # Not a mere pattern.
    return [part for part in holders if not (hasattr(part, "save_config") and '"gblinear"' in part.save_config())]


def is_stripped(model: Any) -> bool:
    return any((keeps_sums := by_class(_KEEPS_SUMS, part)) and not keeps_sums(part) for part in trees_in(model))


def learners_in(model: Any, candidates: Candidates, fitted_to: float = 1.0) -> Iterator[Learner]:
    """Those that have a reader, each with the candidates as it would have got them."""
    reader = by_class(READERS, model)
    if (of_trees := by_class(_OF_TREES, model)) and hasattr(model.estimators_[0], "tree_"):
        reader = of_trees
    if reader:
        yield Learner(model, reader, candidates, fitted_to * _not_held_back(model))
    elif (opener := by_class(WRAPPERS, model)) and trees_in(model):
        for inner, own, share in opener(model, candidates):
            yield from learners_in(inner, own, fitted_to * share)


def _not_held_back(model: Any) -> float:
    stops_early = getattr(model, "_use_validation_data", None)  # Only histogram boosting has this.
    stops_early = getattr(model, "n_iter_no_change", None) if stops_early is None else stops_early
    share = getattr(model, "validation_fraction", None)
    return 1 - share if stops_early and isinstance(share, float) else 1.0


Inner = Iterator[tuple[Any, Candidates, float]]


def _in_pipeline(model: Any, candidates: Candidates) -> Inner:
    *before, (_, last) = model.steps
    for _, step in before:
        yield step, candidates, 1.0
        if hasattr(step, "transform"):  # A resampler acts only in `fit`.
            candidates = replace(candidates, inputs=step.transform(candidates.inputs.copy()))  # It may work in place.
    yield last, candidates, 1.0


def _held_as(name: str) -> Callable[[Any, Candidates], Inner]:
    def open_(model: Any, candidates: Candidates) -> Inner:
        yield getattr(model, name) if hasattr(model, name) else model.estimator, candidates, 1.0

    return open_


def side_by_side(model: Any, candidates: Candidates) -> Inner:
    return ((each, candidates, 1.0) for each in model.estimators_)


def _after_elimination(model: Any, candidates: Candidates) -> Inner:
    yield model.estimator_, replace(candidates, inputs=model.transform(candidates.inputs)), 1.0


def _with_changed_labels(model: Any, candidates: Candidates) -> Inner:
    labels = np.asarray(model.transformer_.transform(candidates.labels[:, None])).ravel()
    yield model.regressor_, replace(candidates, labels=labels), 1.0


def _calibrated(model: Any, candidates: Candidates) -> Inner:
    folds = len(model.calibrated_classifiers_)
    return ((each.estimator, candidates, 1 - 1 / folds or 1.0) for each in model.calibrated_classifiers_)


def _one_for_each_output(model: Any, candidates: Candidates) -> Inner:
    labels = candidates.labels
    if labels.ndim == 1:  # Of two classes, the one learner has the second.
        labels = (labels[:, None] == np.arange(len(model.classes_)))[:, -len(model.estimators_) :].astype(np.intp)
    return ((each, replace(candidates, labels=own), 1.0) for each, own in zip(model.estimators_, labels.T, strict=True))


def _in_chain(model: Any, candidates: Candidates) -> Inner:
    """Each learner has the earlier labels as features, unless it had predictions of them."""
    labels, inputs = candidates.labels[:, model.order_], candidates.inputs
    for place, each in enumerate(model.estimators_ if model.cv is None else ()):
        parts = [inputs, labels[:, :place]]
        joined = scipy.sparse.hstack(parts, format="csr") if scipy.sparse.issparse(inputs) else np.hstack(parts)
        yield each, replace(candidates, inputs=joined, labels=labels[:, place]), 1.0


WRAPPERS: dict[str, Callable[[Any, Candidates], Inner]] = {
    "sklearn.Pipeline": _in_pipeline,
    "sklearn.BaseSearchCV": _held_as("best_estimator_"),
    "sklearn.FrozenEstimator": _held_as("estimator"),
    "sklearn.BaseThresholdClassifier": _held_as("estimator_"),
    "sklearn.SelectFromModel": _held_as("estimator_"),
    "shadowgraph.Wrapper": _held_as("estimator_"),
    "sklearn.RFE": _after_elimination,
    "sklearn.TransformedTargetRegressor": _with_changed_labels,
    "sklearn.CalibratedClassifierCV": _calibrated,
    "sklearn._BaseHeterogeneousEnsemble": side_by_side,
    "sklearn.OneVsRestClassifier": _one_for_each_output,
    "sklearn._MultiOutputEstimator": _one_for_each_output,
    "sklearn._BaseChain": _in_chain,
}
