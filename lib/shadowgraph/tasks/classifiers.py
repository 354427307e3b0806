"""Asks a classifier, and puts each of its outputs in the column of its class."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.classes import positions
from shadowgraph.data.outputs.predictions import as_classes, as_matrix
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.records import Floats, OutputKind, Predictions, Rows

# How far below a record's lowest score to put a class that the model never saw. A logit must be finite.
UNSEEN_CLASS_GAP = 30.0
_LEAST_PROBABILITY = -1e-3  # Rounding takes none this far below 0, so a lower output is a raw score.


def ask(estimator: Any, inputs: Any, class_names: list[str], places: Rows | None) -> tuple[Floats, OutputKind]:
    columns = (
        positions(classes_of(estimator), class_names)
        if places is None
        else places[np.array(estimator.classes_, np.intp)]
    )
    outputs_NC = np.zeros((inputs.shape[0], len(class_names)))
    if hasattr(estimator, "predict_proba"):
        scores = np.asarray(estimator.predict_proba(inputs)).reshape(len(outputs_NC), -1)
        if not (has_a_raw_objective(estimator) or scores.min() < _LEAST_PROBABILITY):
            outputs_NC[:, columns] = scores
            return outputs_NC, "probabilities"
        if scores.shape[1] == 2 and np.allclose(scores.sum(axis=1), 1, atol=1e-3):  # The first is 1 minus the score.
            scores = scores[:, 1:]
    else:
        scores = np.asarray(estimator.decision_function(inputs)).reshape(len(outputs_NC), -1)
    if scores.shape[1] == 1:  # Of two classes, it scores the second.
        scores = np.column_stack([np.zeros(len(scores)), scores])
    outputs_NC += scores.min(axis=1, keepdims=True) - UNSEEN_CLASS_GAP
    outputs_NC[:, columns] = scores
    return outputs_NC, "logits"


def classes_of(estimator: Any) -> list[str]:
    return [class_name(each) for each in estimator.classes_]


def has_a_raw_objective(model: Any) -> bool:
    """Its `predict_proba` then gives margins, even where they all happen to lie between 0 and 1."""
    while hasattr(model, "steps") or hasattr(model, "best_estimator_"):
        model = model.steps[-1][1] if hasattr(model, "steps") else model.best_estimator_
    objective = getattr(model, "objective", None)
    return objective == "binary:logitraw" or (callable(objective) and type(model).__module__.startswith("lightgbm."))


def from_outputs(
    examples: Examples, outputs: Any, classes: Sequence[Label] | None, kind: OutputKind | None
) -> Predictions:
    """`outputs` are probabilities, logits or predicted classes."""
    given, names = as_matrix(outputs, len(examples)), examples.class_names
    if given.shape[1] == 1 and kind is None and (given.dtype.kind != "f" or (len(names) > 2 and not (given % 1).any())):
        chosen = _places([class_name(each) for each in given[:, 0]], names)
        return Predictions(
            examples.ids, examples.labels, 1.0 * (chosen[:, None] == np.arange(len(names))), "probabilities"
        )
    if given.shape[1] == 1 and len(names) > 2:
        raise InputError(f"The model gives one number for {len(names):,} classes. If it is a regression, set the task.")

    given = given.astype(np.float64)
    are_shares = given.min() > -1e-5 and given.max() < 1 + 1e-5
    if kind is None and are_shares and given.sum(axis=1).max() >= 1.05:  # A sigmoid for each class.
        given = summing_to_one(given)
    kind = kind or ("probabilities" if are_shares else "logits")
    given = as_classes(given.clip(0, 1) if kind == "probabilities" else given, kind)
    places = np.arange(given.shape[1]) if classes is None else _places(classes, names)
    if len(places) != given.shape[1] or places.max() >= len(names):
        raise InputError(f"The model gives {given.shape[1]} outputs, and the records have {len(names)} classes.")
    outputs_NC = np.full((len(given), len(names)), 0.0 if kind == "probabilities" else given.min() - UNSEEN_CLASS_GAP)
    outputs_NC[:, places] = given
    return Predictions(examples.ids, examples.labels, outputs_NC, kind)


def _places(classes: Sequence[Label], names: list[str]) -> Any:
    if ((places := positions(classes, names)) < 0).any():
        unknown = classes[int(np.argmin(places))]
        raise InputError(f"The model has a class {unknown!r}, and the records have only: {', '.join(names[:12])}.")
    return places


def summing_to_one(sigmoids_NC: Floats) -> Floats:
    """As scikit-learn's one-against-the-rest classifiers report them."""
    positive_NC = np.maximum(sigmoids_NC, np.finfo(np.float32).tiny, dtype=np.float64)
    return np.asarray(positive_NC / positive_NC.sum(axis=1, keepdims=True))


def class_name(value: Any) -> str:
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)
