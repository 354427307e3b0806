"""Where a reference dataset is, and how to read it."""

from typing import Any

from pydantic import PositiveInt, field_validator

from shadowgraph.data.membership.traits import TraitColumns
from shadowgraph.settings import ClassNames, Names, Settings, option
from shadowgraph.storage import migration


class ReferenceSettings(Settings):
    dataset: str = option(..., "A file or folder of records, or cifar100 or noisy-digits.", min_length=1)
    non_members: str | None = option(
        None, "Records that the model did not train on. `dataset` then holds those that it did.", min_length=1
    )
    all_members: bool = option(False, "The model trained on all of `dataset`. Give it if there are no `non_members`.")
    validation: str | None = option(
        None,
        "Records that steered early stopping, tuning or calibration. They are no non-members.",
        "FILE",
        min_length=1,
    )
    train_labels: str | None = option(
        None, "The labels of the training file's rows, if it has none.", "FILE", min_length=1
    )
    test_labels: str | None = option(None, "The same for the test file.", "FILE", min_length=1)
    validation_labels: str | None = option(None, "The same for the validation file.", "FILE", min_length=1)
    task: str = option(
        "classification",
        "The kind of output, such as regression. Default: the model's, or else classification.",
        "NAME",
    )
    label: str | list[str] | None = option(
        None, "The column of labels, or several in the order of the outputs. Default: fine_label or label.", "COLUMN"
    )
    id: str | None = option(None, "The column that names each record. Default: id, or file and row.", "COLUMN")
    text: str | None = option(None, "The column of texts, for a model that reads one. Default: text.", "COLUMN")
    classes: ClassNames | None = option(None, "The classes, in the order of the outputs.", "A,B,C")
    ignore: Names = option([], "The columns of a table that are not features.", "A,B")
    sample: PositiveInt | None = option(None, "Use only this many records, the same random ones every time.")
    person: str | None = option(None, "Rows with one value in this column are one person's.", "COLUMN", min_length=1)
    groups: Names = option([], "Report the exposure of each value of this column.", "COLUMN")
    weight: str | None = option(None, "The sample_weight that the model was fitted with.", "COLUMN", min_length=1)

    @property
    def is_of_members(self) -> bool:
        """Whether `dataset` is a training file."""
        return bool(self.all_members or self.non_members or self.validation)

    @property
    def label_files(self) -> dict[str, str]:
        """By the side that each is for."""
        files = {"train": self.train_labels, "test": self.test_labels, "validation": self.validation_labels}
        return {side: file for side, file in files.items() if file}

    @property
    def trait_columns(self) -> TraitColumns:
        return TraitColumns(self.person, list(dict.fromkeys(self.groups)))

    @field_validator("label")
    @classmethod
    def _one_label_is_a_name(cls, label: str | list[str] | None) -> str | list[str] | None:
        if isinstance(label, list) and len(set(label)) < max(len(label), 1):
            raise ValueError("must name at least one column, each once")
        return label[0] if isinstance(label, list) and len(label) == 1 else label

    def key_payload(self) -> dict[str, Any]:
        chosen = self.model_dump(exclude={"dataset", "non_members"}, exclude_defaults=True)
        return migration.ALWAYS_IN_A_DATASETS_KEY | chosen
