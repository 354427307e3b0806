"""Finding things in a JSON response. Paths are JMESPath, such as `data.items[*].scores`."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal

import jmespath
import numpy as np
from pydantic import AfterValidator

from shadowgraph.data.outputs.predictions import as_classes, check_outputs
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.records import Floats, OutputKind, Predictions
from shadowgraph.remote.calls import UnexpectedResponseError

Outputs = Literal["probabilities", "logits", "labels", "quantities"]

_SCORES_OF_LISTED_CLASSES = ("scores", "score", "confidences", "confidence")
_USUAL_OUTPUT_NAMES: dict[Outputs, tuple[str, ...]] = {
    "probabilities": ("probabilities", "predict_proba", "probs", "probability", *_SCORES_OF_LISTED_CLASSES),
    "logits": ("logits", "scores", "score"),
    "labels": ("label", "labels", "classes", "class_ids", "predict"),
    "quantities": ("predict", "prediction", "predictions", "value"),
}
_LISTS_OF_CLASSES = ("all_classes", "classes", "labels", "label", "displayNames", "class_ids")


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


def choose_output(names: list[str], outputs: Outputs, output_name: str | None) -> str:
    """Taking the first of several could take the labels for the probabilities, and understate the leak."""
    usual = [name for usual in _USUAL_OUTPUT_NAMES[outputs] for name in names if name.lower() == usual]
    chosen = output_name or next(iter(names if len(names) == 1 else usual), None)
    if chosen is None or chosen not in names:
        raise UnexpectedResponseError(f"set output_name to one of the model's outputs: {', '.join(names[:12])}.")
    return chosen


def as_prediction(
    value: Any, outputs: Outputs, class_names: list[str] | None, output_name: str | None = None
) -> Floats:
    """One record's outputs: a list, one number, a label, or scores by class, with those left out as 0."""
    if outputs == "labels" and isinstance(value, list) and len(value) == 1:
        (value,) = value
    if isinstance(value, dict) and _holds_named_outputs(value, outputs, class_names, output_name):
        value = _from_named_outputs(value, outputs, class_names, output_name)
    if outputs == "labels":
        label = value[0] if isinstance(value, list) and len(value) == 1 else value
        if isinstance(label, list | dict):
            raise UnexpectedResponseError(
                f'outputs = "labels" expects one label for each record, not {str(value)[:60]}'
            )
        value = {label: 1.0}
    elif isinstance(value, list) and value and all(isinstance(each, dict) for each in value):
        value = {str(field(each, "label")): field(each, "score") for each in value}
    elif isinstance(value, list) and value and all(map(_is_label_and_score, value)):
        # TF Serving leaves the labels empty for a model that has none.
        value = dict(value) if any(label for label, _ in value) else [score for _, score in value]
    if isinstance(value, dict):
        value = _by_class(value, class_names, left_out=-np.inf if outputs == "logits" else 0.0)
    numbers = value if isinstance(value, list) else [value]
    if not numbers or not all(isinstance(number, int | float) and number < np.inf for number in numbers):
        raise UnexpectedResponseError(f'a prediction is not what outputs = "{outputs}" expects: {str(value)[:60]}')
    return np.array(numbers, dtype=np.float64)


def _is_label_and_score(value: Any) -> bool:
    return isinstance(value, list) and len(value) == 2 and isinstance(value[0], str)


def _holds_named_outputs(
    value: dict[str, Any], outputs: Outputs, class_names: list[str] | None, output_name: str | None
) -> bool:
    """As opposed to a score for each class."""
    if outputs == "labels" or output_name in value or any(isinstance(each, list | dict) for each in value.values()):
        return True
    return any(name.lower() in _USUAL_OUTPUT_NAMES[outputs] and name not in (class_names or ()) for name in value)


def _from_named_outputs(
    named: dict[str, Any], outputs: Outputs, class_names: list[str] | None, output_name: str | None
) -> Any:
    """The output that the settings mean. If a list of classes runs beside it, as for top-k, the two are paired."""
    name = choose_output(list(named), outputs, output_name)
    scores = named[name]
    if outputs == "labels" or isinstance(scores, dict):
        return scores
    scores = scores if isinstance(scores, list) else [scores]
    # Beside the label that it chose, a binary model's one number is class 1's, unless it is called that label's score.
    if len(scores) == 1 and len(class_names or ()) == 2 and name.lower() not in _SCORES_OF_LISTED_CLASSES:
        return scores
    for listed in (named[key] for key in _LISTS_OF_CLASSES if key in named):
        classes = listed if isinstance(listed, list) else [listed]
        if len(classes) == len(scores) and all(isinstance(each, str | int | float) for each in classes):
            return dict(zip(classes, scores, strict=True))
    return scores


def as_predictions(ids: Sequence[str], labels: np.ndarray, outputs_NC: Floats, outputs: Outputs) -> Predictions:
    if outputs == "quantities":
        if outputs_NC.shape[1] > 1 or not np.isfinite(outputs_NC).all():
            raise InputError("For a regression, the target must give one finite number for each record.")
        return Predictions(Ids(ids), labels, outputs_NC, "quantities")
    kind: OutputKind = "logits" if outputs == "logits" else "probabilities"
    predictions = Predictions(Ids(ids), labels, as_classes(outputs_NC, kind), kind)
    check_outputs(predictions, "The target's answers")
    return predictions


def _by_class(scores: dict[Any, Any], class_names: list[str] | None, left_out: float) -> list[Any]:
    if class_names is None:
        raise UnexpectedResponseError("outputs that name their classes need a reference; use `audit`.")
    # LABEL_0 is what Hugging Face calls a class that was given no name.
    position_of = {f"{prefix}{position}": position for position in range(len(class_names)) for prefix in ("", "label_")}
    position_of |= {name.casefold(): position for position, name in enumerate(class_names)}
    position_of |= {name: position for position, name in enumerate(class_names)}
    row = [left_out] * len(class_names)
    for label, score in scores.items():
        name = str(int(label)) if isinstance(label, int | float) and float(label).is_integer() else str(label)
        if (position := position_of.get(name, position_of.get(name.casefold()))) is None:
            raise UnexpectedResponseError(f"the response names class {name[:40]!r}, which the reference does not have.")
        row[position] = score
    return row
