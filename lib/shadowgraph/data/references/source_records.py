"""What each format's reader returns, and how a dataset's parts become one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.membership.people_columns import PeopleColumns
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Inputs
from shadowgraph.inputs.kind import Description
from shadowgraph.records import Flags, Floats, Membership, Rows, has_both_sides

if TYPE_CHECKING:
    from shadowgraph.data.labels.kinds import LabelKind


@dataclass(frozen=True)
class SourceFile:
    name: str
    """Relative to the dataset's folder."""
    data: bytes


Fetch = Callable[[str], bytes]
"""Reads a dataset's file by its name."""

FOLDER = "The dataset"
"""The name of a part whose ids are the paths of its files."""


@dataclass(frozen=True)
class Reading:
    """What the user and the model say of how to read the records."""

    settings: ReferenceSettings
    kind: "LabelKind"
    expected: Expected
    is_dataset: bool
    """There is no model to ask, and no test file. Then the columns called id and split have those roles."""

    @property
    def labels(self) -> list[str]:
        named = self.settings.label
        return [named] if isinstance(named, str) else list(named or ())

    @property
    def label(self) -> str | None:
        """For a form that has one label at most."""
        return ",".join(self.labels) or None


@dataclass(frozen=True)
class Part:
    name: str
    ids: Ids
    """Empty if the records have none of their own."""
    inputs: Inputs
    labels: Sequence[Any]
    """As their `LabelKind` reads them."""
    class_names: list[str] | None = None
    membership: Membership | None = None
    test: Flags | None = None
    """The records that the dataset's standard split holds out."""
    traits: Traits = field(default_factory=Traits)
    weights: Floats | None = None
    """NaN where a cell is empty."""
    label_names: Sequence[str] = ()
    ids_are_file_names: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", Ids(self.ids))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            ids=self.ids and self.ids.take(rows),
            inputs=self.inputs.take(rows),
            labels=[self.labels[row] for row in rows],
            membership=self.membership and self.membership.take(rows),
            test=None if self.test is None else self.test[rows],
            traits=self.traits.take(rows),
            weights=None if self.weights is None else self.weights[rows],
        )


@dataclass(frozen=True)
class Records:
    """All the parts, joined."""

    examples: Examples
    membership: Membership | None = None
    test: Flags | None = None
    unlabelled: int = 0
    in_both: int = 0
    described: Description | None = None
    """Where the checks needed it. It is slow to make."""
    people_columns: PeopleColumns = field(default_factory=PeopleColumns)


def numbered_ids(prefix: str, rows: range) -> Ids:
    return Ids.numbered(rows).with_prefix(f"{prefix}/")


def row_ids(name: str, count: int) -> Ids:
    """For records that have no id of their own: the file's name, and the row from 0."""
    name = name.removesuffix(".gz")
    return numbered_ids(name.rpartition(".")[0] or name, range(count))


def names_a_test_split(name: str) -> bool:
    return bool(re.search(r"(^|[/_-])(test|testing|t10k|val|valid|validation)($|[/_.-])", name.lower()))


def standard_test(parts: Sequence[Part]) -> Flags | None:
    """A part that does not say which of its records are for testing goes by its name."""
    flags = [np.full(len(p), names_a_test_split(p.name)) if p.test is None else p.test for p in parts]
    test = np.concatenate(flags)
    return test if has_both_sides(test) else None


def name_of(parts: Sequence[Part]) -> str:
    return parts[0].name if len(parts) == 1 else "The dataset"


def join_weights(parts: Sequence[Part], membership: Membership | None, column: str | None) -> Floats | None:
    """NaN for a record that has none, which only one that the target did not train on may be."""
    if not column and all(part.weights is None for part in parts):
        return None
    sizes = [len(part) for part in parts]
    member = membership.member if membership and membership.member.any() else np.ones(sum(sizes), dtype=bool)
    found = []
    for part, needed in zip(parts, np.split(member, np.cumsum(sizes)[:-1]), strict=True):
        if part.weights is None and needed.any():
            raise InputError(f"{part.name} has no column '{column}', to take as the `weight`.")
        found.append(np.full(len(needed), np.nan) if part.weights is None else part.weights)
        if (empty := needed & np.isnan(found[-1])).any():
            raise InputError(
                f"{part.name}: row {empty.argmax() + 1} has no weight. Give each training record the weight that the "
                "model was fitted with. A record may lack one only if it is in the test file, or its `member` is false."
            )
    return np.concatenate(found)


def join_membership(parts: Sequence[Part]) -> Membership | None:
    if not any(part.membership for part in parts):
        return None
    known = [part.membership or Membership(*np.zeros((2, len(part)), dtype=bool)) for part in parts]
    return Membership(np.concatenate([k.member for k in known]), np.concatenate([k.known for k in known]))
