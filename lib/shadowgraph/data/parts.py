"""What each format's reader returns, and how a dataset's parts become one."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.classes import infer_classes, number_labels, numbered
from shadowgraph.data.columns import check_unique
from shadowgraph.data.examples import Examples
from shadowgraph.data.label_kinds import Classes, KnownClasses, LabelKind
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.data.traits import TraitColumns, Traits
from shadowgraph.errors import InputError
from shadowgraph.inputs import Inputs
from shadowgraph.records import Flags, Floats, Membership, Rows, has_both_sides


@dataclass(frozen=True)
class SourceFile:
    name: str
    """Relative to the dataset's folder."""
    data: bytes


Fetch = Callable[[str], bytes]
"""Reads a dataset's file by its name."""

FOLDER = "The dataset"
"""The name of a part whose ids are the paths of its files."""

_NO_LABEL = -1


@dataclass(frozen=True)
class Reading:
    """What the user said of a table's columns."""

    label: str | None = None
    ignore: Sequence[str] = ()
    text: str | None = None
    kind: LabelKind = field(default_factory=Classes)
    id: str | None = None
    traits: TraitColumns = field(default_factory=TraitColumns)
    weight: str | None = None

    @classmethod
    def of(cls, settings: ReferenceSettings, kind: LabelKind) -> Self:
        traits = settings.trait_columns
        return cls(settings.label, settings.ignore, settings.text, kind, settings.id, traits, settings.weight)


@dataclass(frozen=True)
class Part:
    name: str
    ids: list[str]
    inputs: Inputs
    labels: Sequence[Any]
    """Names or whole numbers, or a regression's quantities."""
    class_names: list[str] | None = None
    membership: Membership | None = None
    feature_names: list[str] | None = None
    test: Flags | None = None
    """The records that the dataset's standard split holds out."""
    column_names: list[str] | None = None
    """`feature_names`, as the user spelled them."""
    traits: Traits = field(default_factory=Traits)
    weights: Floats | None = None
    """NaN where a cell is empty."""
    label_names: Sequence[str] = ()

    @property
    def form(self) -> object:
        return self.inputs.form, self.feature_names

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            inputs=self.inputs.take(rows),
            labels=[self.labels[row] for row in rows],
            membership=self.membership and self.membership.take(rows),
            test=None if self.test is None else self.test[rows],
            traits=self.traits.take(rows),
            weights=None if self.weights is None else self.weights[rows],
        )


def row_ids(name: str, count: int) -> list[str]:
    """For records that have no id of their own: the file's name, and the row from 0."""
    name = name.removesuffix(".gz")
    return [f"{name.rpartition('.')[0] or name}/{row}" for row in range(count)]


def names_a_test_split(name: str) -> bool:
    return bool(re.search(r"(^|[/_-])(test|testing|t10k|val|valid|validation)($|[/_.-])", name.lower()))


def standard_test(parts: Sequence[Part]) -> Flags | None:
    """A part that does not say which of its records are for testing goes by its name."""
    flags = [np.full(len(p.ids), names_a_test_split(p.name)) if p.test is None else p.test for p in parts]
    test = np.concatenate(flags)
    return test if has_both_sides(test) else None


def only_labelled(parts: Sequence[Part], classes: list[str] | None) -> list[Part]:
    """Hugging Face gives -1 for a label that is withheld. Elsewhere it may be a class, so there must be a sign."""
    marked = [np.array([label == _NO_LABEL for label in part.labels], dtype=bool) for part in parts]
    everywhere = np.concatenate(marked)
    if everywhere.all() or not everywhere.any():
        return list(parts)
    if known := classes or next((part.class_names for part in parts if part.class_names), None):
        withheld = str(_NO_LABEL) not in known
    else:  # Whole files, or the whole test split.
        test = standard_test(parts)
        withheld = all(each.all() or not each.any() for each in marked) or np.array_equal(everywhere, np.array(test))
        withheld = withheld and len({label for part in parts for label in part.labels}) > 2
    if not withheld:
        return list(parts)
    return [part.take(np.flatnonzero(~each)) for part, each in zip(parts, marked, strict=True) if not each.all()]


def _where(parts: Sequence[Part]) -> str:
    return parts[0].name if len(parts) == 1 else "The dataset"


def join(
    parts: Sequence[Part], classes: list[str] | None = None, kind: LabelKind | None = None
) -> tuple[Examples, Membership | None]:
    ids = [id_ for part in parts for id_ in part.ids]
    if not ids:
        raise InputError(f"{_where(parts)} has no rows.")
    check_unique(ids, _where(parts))
    for part in parts:
        if part.form != parts[0].form:
            raise InputError(f"{part.name} has other columns than {parts[0].name}.")
    labels, names = (kind or Classes()).join(parts, KnownClasses(classes))
    inputs = parts[0].inputs.join([part.inputs for part in parts])
    traits = Traits.join([part.traits for part in parts])
    return Examples(ids, inputs, labels, names, parts[0].column_names, traits), join_membership(parts)


def join_classes(parts: Sequence[Part], classes: list[str] | None) -> tuple[NDArray[Any], list[str]]:
    """With the classes' names."""
    where, ids = _where(parts), [id_ for part in parts for id_ in part.ids]
    labels = [label for part in parts for label in part.labels]
    declared = next((part.class_names for part in parts if part.class_names), None)
    for part in parts:
        if part.class_names not in (None, declared):
            raise InputError(f"{part.name} has other columns or classes than {parts[0].name}.")
    if declared:  # The file's numbers are positions in its own list, even if the names are numbers too.
        by_position = all(isinstance(label, int) for label in set(labels))
        positions = number_labels(labels, numbered(len(declared)) if by_position else declared, ids, where)
    names = classes or declared or infer_classes(labels, where)
    if classes or not declared:  # The user's list gives the model's order.
        positions = number_labels([declared[each] for each in positions] if declared else labels, names, ids, where)
    return positions, names


def join_weights(parts: Sequence[Part], membership: Membership | None, column: str | None) -> Floats | None:
    """NaN for a record that has none, which only one that the target did not train on may be."""
    if not column and all(part.weights is None for part in parts):
        return None
    sizes = [len(part.ids) for part in parts]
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
    known = [part.membership or Membership(*np.zeros((2, len(part.ids)), dtype=bool)) for part in parts]
    return Membership(np.concatenate([k.member for k in known]), np.concatenate([k.known for k in known]))
