"""Turns an audit's records into the attacker's list, as a fitted model knows them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.classes import positions
from shadowgraph.models.leaves.reading import Candidates
from shadowgraph.records import Rows
from shadowgraph.tasks.classifiers import classes_of


def candidates_of(
    model: Any, inputs: Any, examples: Examples, member_share: float, places: Rows | None = None
) -> Candidates:
    """`places` gives the records' class for each number that a shadow was fitted to."""
    weights = np.ones(len(examples)) if examples.weights is None else examples.weights
    return Candidates(inputs, _own_labels(model, examples, places), weights, member_share, examples.traits.people)


def _own_labels(model: Any, examples: Examples, places: Rows | None) -> NDArray[Any]:
    if not examples.class_names:
        return examples.labels.astype(np.float64)
    if examples.labels.ndim > 1 or not hasattr(model, "classes_"):
        return examples.labels
    names = examples.class_names
    known = positions(classes_of(model), names) if places is None else places[np.array(model.classes_, np.intp)]
    return among(known, examples.labels)


def among(known: Rows, labels: Rows) -> Rows:
    """Each label's position among a model's own classes. A record of another is no member, whatever it adds."""
    own = np.zeros(max(known.max(), labels.max()) + 1, dtype=np.intp)
    own[known] = np.arange(len(known))
    return own[labels]
