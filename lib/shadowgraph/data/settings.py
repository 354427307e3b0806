"""Where a reference dataset is, and how to read it."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from shadowgraph.data.traits import TraitColumns
from shadowgraph.settings import ClassNames, Names, Settings

TaskName = Literal["classification", "regression", "language"]

_IN_KEY_ONLY_IF_SET = ("text", "task", "id", "person", "groups", "weight")
_DEFAULT = {"task": "classification"}


class ReferenceSettings(Settings):
    dataset: str = Field(min_length=1)
    non_members: str | None = Field(default=None, min_length=1)
    """Records that the model did not train on. With it, `dataset` holds those that it did."""
    task: TaskName = "classification"
    label: str | None = None
    id: str | None = None
    text: str | None = None
    classes: ClassNames | None = None
    ignore: Names = Field(default_factory=list)
    sample: PositiveInt | None = None
    person: str | None = Field(default=None, min_length=1)
    groups: Names = Field(default_factory=list)
    weight: str | None = Field(default=None, min_length=1)
    """The column of the `sample_weight` that the target was fitted with."""

    @property
    def trait_columns(self) -> TraitColumns:
        return TraitColumns(self.person, list(dict.fromkeys(self.groups)))

    @model_validator(mode="after")
    def _has_classes_only_to_classify(self) -> Self:
        if self.classes and self.task == "regression":
            raise ValueError("a regression has no classes. Leave `classes` out")
        return self

    def key_payload(self) -> dict[str, Any]:
        """Datasets that were stored without the later settings keep their keys."""
        unset = {name for name in _IN_KEY_ONLY_IF_SET if (getattr(self, name) or None) in (None, _DEFAULT.get(name))}
        return self.model_dump(exclude={"dataset", "non_members", *unset})
