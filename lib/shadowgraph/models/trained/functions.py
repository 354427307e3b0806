"""A plain function from records to outputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.tabular.columns import Label
from shadowgraph.models.estimators import estimator_inputs
from shadowgraph.records import OutputKind, Predictions
from shadowgraph.tasks import task_of_labels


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
    """`classes` names the columns of the outputs."""
    return task_of_labels(examples).from_outputs(examples, outputs, classes, kind)
