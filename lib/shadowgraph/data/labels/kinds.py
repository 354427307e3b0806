"""The kinds of label that a record can have. A task owns one, and its caller hands it to `ingest`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.labels.class_matching import join_classes, match_labels, only_labelled
from shadowgraph.data.references.source_records import Part
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.records import Flags

Joined = tuple[NDArray[Any], list[str]]
"""A value or a row for each record, which the store keeps as it is, and the names of the classes if there are any."""


@dataclass(frozen=True)
class KnownClasses:
    """What is known of the classes apart from the records' own labels."""

    listed: list[str] | None = None
    """By the user."""
    of_model: list[str] | None = None
    """In the order of its outputs."""
    member: Flags | None = None
    """The records that the model trained on, all of whose classes it must know."""


class LabelKind(Protocol):
    """A subclass need only set `task`, and write `read`."""

    task: str
    """The name of the task that owns it, which a stored reference keeps."""
    column_count: int | None = 1
    """How many columns the label has. None is as many as the user names, which may be none."""
    is_numeric: bool = False
    """Whether a CSV's cells become numbers before `read` gets them, by the decimal mark of the whole file."""
    of_passages: bool = False
    """Whether the records are passages, in which each token is the label of those before it."""

    def read(self, table: pa.Table, where: str) -> Sequence[Any]:
        """A value or a list for each row, from one part's label columns. Raises InputError for one that is not valid.

        A matrix of labels from Python is one column of lists. With no label column, this is not called, and each is 0.
        """

    def labelled(self, parts: Sequence[Part], listed: list[str] | None) -> list[Part]:
        """Without the records whose label is withheld."""
        return list(parts)

    def join(self, parts: Sequence[Part], known: KnownClasses) -> Joined:
        """Each part has the `labels` that `read` gave, and the `label_names` of their columns."""
        try:
            return np.concatenate([np.asarray(part.labels) for part in parts]), []
        except ValueError:
            raise InputError("The records do not all have the same number of labels.") from None

    def in_words(self, class_names: list[str]) -> str:
        """Ends the phrase "1,000 records ..."."""
        return f"for {self.task}"


class Classes(LabelKind):
    """One class for each record, kept as its position among the classes."""

    task = "classification"

    def read(self, table: pa.Table, where: str) -> Sequence[Any]:
        return columns.labels(table, table.column_names[0], where)

    def labelled(self, parts: Sequence[Part], listed: list[str] | None) -> list[Part]:
        return only_labelled(parts, listed)

    def join(self, parts: Sequence[Part], known: KnownClasses) -> Joined:
        if known.of_model and known.member is not None:
            return match_labels(parts, known.member, known.of_model, known.listed)
        return join_classes(parts, known.listed)

    def in_words(self, class_names: list[str]) -> str:
        return f"in {len(class_names)} classes"


class Quantity(LabelKind):
    """One finite number for each record."""

    task = "regression"
    is_numeric = True

    def read(self, table: pa.Table, where: str) -> Sequence[Any]:
        return list(columns.quantities(table, table.column_names[0], where).tolist())

    def join(self, parts: Sequence[Part], known: KnownClasses) -> Joined:
        try:
            return np.array([label for part in parts for label in part.labels], dtype=np.float64), []
        except ValueError:
            raise InputError(f"{parts[0].name} has classes as labels, and a regression needs quantities.") from None


class NoLabel(LabelKind):
    """A language model's. Every record's label is 0."""

    task = "language"
    column_count = 0
    of_passages = True

    def read(self, table: pa.Table, where: str) -> Sequence[Any]:
        raise InputError(f"{where}: a language model has no labels.")


def kind_named(task: "str | LabelKind") -> LabelKind:
    if not isinstance(task, str):
        return task
    return {kind.task: kind for kind in (Classes(), Quantity(), NoLabel())}[task]
