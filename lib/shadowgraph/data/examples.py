"""Labelled records, as a model takes them."""

from dataclasses import dataclass, field, replace
from typing import Any, Self

from numpy.typing import NDArray

from shadowgraph.data.membership.traits import Traits
from shadowgraph.ids import Ids
from shadowgraph.inputs import Inputs
from shadowgraph.records import Flags, Floats, Rows


@dataclass(frozen=True)
class Examples:
    ids: Ids
    inputs: Inputs
    labels: NDArray[Any]
    """A value or a row for each record, as its `LabelKind` has them: a class is its position, and no label is 0."""
    class_names: list[str]
    column_names: list[str] | None = None
    """As the user spelled them, if the inputs came from a table."""
    traits: Traits = field(default_factory=Traits)
    weights: Floats | None = None
    """For training alone. No attack or control gets them."""
    validation: Flags | None = None
    """The records that steered the target's early stopping, tuning or calibration. No shadow has them as members."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", Ids(self.ids))

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: Rows) -> Self:
        ids = self.ids.take(rows)
        inputs, traits = self.inputs.take(rows), self.traits.take(rows)
        weights = None if self.weights is None else self.weights[rows]
        labels, validation = self.labels[rows], None if self.validation is None else self.validation[rows]
        return replace(
            self, ids=ids, inputs=inputs, labels=labels, traits=traits, weights=weights, validation=validation
        )
