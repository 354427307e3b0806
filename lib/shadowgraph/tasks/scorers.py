"""The test score by which a sweep compares models. It is computed from stored outputs, so it needs no model.

In shapes, L counts a record's labels, and K the classes of each.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import NDArray

from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.records import Floats, Predictions, each_label

# Where one class has more of the records than this, accuracy mostly counts that class.
_COMMONEST_SHARE = 0.8
# For these, scikit-learn's scorers have a positive class of their own: the second.
_YES_OR_NO = (["0", "1"], ["-1", "1"], ["False", "True"])

Score = Callable[[Predictions, Floats | None], float]
"""Of some records' outputs and weights. Higher is better."""


@dataclass(frozen=True)
class Scorer:
    name: str
    score: Score
    constant: Callable[[Predictions, Floats | None], Predictions] | None = None
    """Puts in the outputs' place the one answer that suits their labels best."""
    names_one_class: Callable[[Predictions], bool] = lambda model: False
    """A scorer that the user named says for itself whether that matters."""


def of_each_record(name: str, each_quality: Callable[[Predictions], Any]) -> Scorer:
    return Scorer(name, lambda model, weights: float(np.average(each_quality(model), weights=weights)))


def of_quantities(usual_name: str, named: str | None) -> Scorer:
    scorer = _named(named or "r2")

    def score(model: Predictions, weights: Floats | None) -> float:
        from shadowgraph.tasks.stored_outputs import StoredQuantities

        return scorer(StoredQuantities(), model.outputs_NC[:, 0], model.labels, weights)

    def constant(model: Predictions, weights: Floats | None) -> Predictions:
        return replace(model, outputs_NC=np.full_like(model.outputs_NC, np.average(model.labels, weights=weights)))

    return Scorer(named or usual_name, score, constant)


def of_classes(usual: Scorer, labels: NDArray[Any], class_names: list[str], named: str | None) -> Scorer:
    """`labels` are all the records', so that the choice does not turn on the luck of a small test file."""
    counts = [np.bincount(each) for each in each_label(labels)]
    if named:
        flips = len(counts) == 1 and len(class_names) == 2 and class_names not in _YES_OR_NO and counts[0].argmax() == 1
        return Scorer(named, partial(_by_scikit_learn, _named(named), bool(flips)), _class_shares)
    if max(each.max() for each in counts) > _COMMONEST_SHARE * len(labels):
        judged = [(label, each) for label, found in enumerate(counts) for each in _classes_to_find(found)]
        usual = Scorer("mean " * (len(judged) > 1) + "average precision", partial(_average_precision, judged))
    return replace(usual, constant=_class_shares, names_one_class=_names_one_class)


def _classes_to_find(counts: NDArray[np.intp]) -> list[int]:
    """Of two, the rarer."""
    present = np.flatnonzero(counts)
    return present.tolist() if len(present) > 2 else [] if len(present) < 2 else [present[counts[present].argmin()]]


def _probabilities_NLK(model: Predictions) -> Floats:
    outputs_NLK = model.outputs_NC.astype(np.float64).reshape(len(model), len(each_label(model.labels)), -1)
    return np.asarray(scipy.special.softmax(outputs_NLK, axis=2)) if model.kind == "logits" else outputs_NLK


def _average_precision(judged: list[tuple[int, int]], model: Predictions, weights: Floats | None) -> float:
    from sklearn.metrics import average_precision_score  # It is slow to import.

    p_NLK, labels_LN = _probabilities_NLK(model), each_label(model.labels)
    found = [
        average_precision_score(is_it, p_NLK[:, label, place], sample_weight=weights)
        for label, place in judged
        if (is_it := labels_LN[label] == place).any()
    ]
    if not found:
        raise ValueError("they hold no record of the rare class")
    return float(np.mean(found))


def _by_scikit_learn(scorer: Callable[..., float], flips: bool, model: Predictions, weights: Floats | None) -> float:
    from shadowgraph.tasks.stored_outputs import StoredClasses

    p_NLK, labels = _probabilities_NLK(model), model.labels
    if flips:  # The rarer of two classes with names is the one to find.
        p_NLK, labels = p_NLK[..., ::-1], 1 - labels
    return scorer(StoredClasses(*p_NLK.shape[1:]), p_NLK, labels, weights)


def _class_shares(model: Predictions, weights: Floats | None) -> Predictions:
    classes = _probabilities_NLK(model).shape[2]
    counts_LK = np.array([np.bincount(each, weights, classes) for each in each_label(model.labels)])
    shares = (counts_LK / counts_LK.sum(axis=1, keepdims=True)).ravel()
    return replace(model, outputs_NC=np.tile(shares, (len(model), 1)), kind="probabilities")


def _names_one_class(model: Predictions) -> bool:
    chosen_NL = _probabilities_NLK(model).argmax(axis=2)
    return bool((chosen_NL == chosen_NL[0]).all())


def _named(name: str) -> Callable[..., float]:
    from sklearn.metrics import get_scorer, get_scorer_names

    if name not in get_scorer_names():
        raise InputError(f"scikit-learn has no scorer '{name}'. {did_you_mean(name, get_scorer_names())}")
    scorer = get_scorer(name)

    def score(estimator: Any, outputs: Floats, labels: NDArray[Any], weights: Floats | None) -> float:
        return float(scorer(estimator, outputs, labels, sample_weight=weights))

    return score
