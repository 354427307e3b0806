"""A plain function from records to outputs, and the reading of outputs that don't say what they are."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from shadowgraph.data.classes import positions
from shadowgraph.data.columns import Label
from shadowgraph.data.examples import Examples
from shadowgraph.data.expected import Expected
from shadowgraph.data.predictions import as_classes
from shadowgraph.errors import InputError
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.models.trained.fitted_estimators import class_name
from shadowgraph.models.trained.wrappers import summing_to_one
from shadowgraph.records import OutputKind, Predictions


@dataclass(frozen=True)
class PlainFunction:
    """It gets the records as an estimator would. Its outputs follow the sorted order of the classes."""

    function: Callable[[Any], Any]
    task: None = None
    expected: Expected = field(default_factory=Expected)

    def predict(self, examples: Examples) -> Predictions:
        return as_predictions(examples, self.function(estimator_inputs(examples.inputs)))

    def own_recipe(self) -> None:
        return None


def as_predictions(
    examples: Examples, outputs: Any, classes: Sequence[Label] | None = None, kind: OutputKind | None = None
) -> Predictions:
    """`outputs` are quantities, probabilities, logits or predicted classes. `classes` names their columns."""
    given = np.asarray(outputs.detach().cpu() if hasattr(outputs, "detach") else outputs)
    if given.shape[:1] != (len(examples),):
        raise InputError(f"The model was given {len(examples):,} records, and its outputs have shape {given.shape}.")
    given, names = given.reshape(len(examples), -1), examples.class_names
    if not names:
        return Predictions(examples.ids, examples.labels, given.astype(np.float64), "quantities")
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
    outputs_NC = np.full((len(given), len(names)), 0.0 if kind == "probabilities" else given.min() - 30)
    outputs_NC[:, places] = given
    return Predictions(examples.ids, examples.labels, outputs_NC, kind)


def _places(classes: Sequence[Label], names: list[str]) -> Any:
    if ((places := positions(classes, names)) < 0).any():
        unknown = classes[int(np.argmin(places))]
        raise InputError(f"The model has a class {unknown!r}, and the records have only: {', '.join(names[:12])}.")
    return places
