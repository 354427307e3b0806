"""Finding things in a JSON response. Paths are JMESPath, such as `data.items[*].scores`."""

from typing import Annotated, Any, Literal

import jmespath
import numpy as np
from pydantic import AfterValidator

from shadowgraph.data.predictions import as_classes, check_outputs
from shadowgraph.records import Floats, OutputKind, Predictions
from shadowgraph.targets.calls import UnexpectedResponseError

Outputs = Literal["probabilities", "logits", "labels"]


def _valid_path(path: str) -> str:
    try:
        jmespath.compile(path)
    except jmespath.exceptions.JMESPathError:
        raise ValueError("is not a field path, such as data.items[*].scores") from None
    return path


FieldPath = Annotated[str, AfterValidator(_valid_path)]


def field(document: Any, path: str) -> Any:
    found = jmespath.search(path, document)
    if found is None:
        keys = f" Its fields are: {', '.join(list(document)[:12])}." if isinstance(document, dict) else ""
        raise UnexpectedResponseError(f"the response has nothing at '{path}'.{keys}")
    return found


def as_prediction(value: Any, outputs: Outputs, class_names: list[str] | None) -> Floats:
    """One record's outputs: a list, one number, a label, or scores by class, with those left out as 0."""
    if outputs == "labels":
        label = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(label, list | dict):
            raise UnexpectedResponseError(
                f'outputs = "labels" expects one label for each record, not {str(value)[:60]}'
            )
        value = {label: 1.0}
    elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = {str(field(each, "label")): field(each, "score") for each in value}
    if isinstance(value, dict):
        value = _by_class(value, class_names, left_out=-np.inf if outputs == "logits" else 0.0)
    numbers = value if isinstance(value, list) else [value]
    if not numbers or not all(isinstance(number, int | float) and number < np.inf for number in numbers):
        raise UnexpectedResponseError(f'a prediction is not what outputs = "{outputs}" expects: {str(value)[:60]}')
    return np.array(numbers, dtype=np.float64)


def as_predictions(ids: list[str], labels: np.ndarray, outputs_NC: Floats, outputs: Outputs) -> Predictions:
    kind: OutputKind = "logits" if outputs == "logits" else "probabilities"
    predictions = Predictions(ids, labels, as_classes(outputs_NC, kind), kind)
    check_outputs(predictions, "The target's answers")
    return predictions


def _by_class(scores: dict[Any, Any], class_names: list[str] | None, left_out: float) -> list[Any]:
    if class_names is None:
        raise UnexpectedResponseError("outputs that name their classes need a reference; use `audit`.")
    position_of = {str(position): position for position in range(len(class_names))}
    position_of |= {name.casefold(): position for position, name in enumerate(class_names)}
    position_of |= {name: position for position, name in enumerate(class_names)}
    row = [left_out] * len(class_names)
    for label, score in scores.items():
        name = str(int(label)) if isinstance(label, int | float) and float(label).is_integer() else str(label)
        if (position := position_of.get(name, position_of.get(name.casefold()))) is None:
            raise UnexpectedResponseError(f"the response names class {name[:40]!r}, which the reference does not have.")
        row[position] = score
    return row
