"""What each format's reader returns, and how a dataset's parts become one."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shadowgraph.data.classes import infer_classes, number_labels, numbered
from shadowgraph.data.columns import Label, check_unique
from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError
from shadowgraph.inputs import Inputs
from shadowgraph.records import Flags, Membership, has_both_sides


@dataclass(frozen=True)
class SourceFile:
    name: str
    """Relative to the dataset's folder."""
    data: bytes


@dataclass(frozen=True)
class Part:
    name: str
    ids: list[str]
    inputs: Inputs
    labels: Sequence[Label]
    class_names: list[str] | None = None
    membership: Membership | None = None
    feature_names: list[str] | None = None
    test: Flags | None = None
    """The records that the dataset's standard split holds out."""

    @property
    def form(self) -> object:
        return self.inputs.form, self.feature_names


def names_a_test_split(name: str) -> bool:
    return bool(re.search(r"(^|[/_-])(test|testing|t10k|val|valid|validation)($|[/_.-])", name.lower()))


def standard_test(parts: Sequence[Part]) -> Flags | None:
    """A part that does not say which of its records are for testing goes by its name."""
    flags = [np.full(len(p.ids), names_a_test_split(p.name)) if p.test is None else p.test for p in parts]
    test = np.concatenate(flags)
    return test if has_both_sides(test) else None


def join(parts: Sequence[Part], classes: list[str] | None = None) -> tuple[Examples, Membership | None]:
    where = parts[0].name if len(parts) == 1 else "The dataset"
    ids = [id_ for part in parts for id_ in part.ids]
    if not ids:
        raise InputError(f"{where} has no rows.")
    check_unique(ids, where)
    declared = next((part.class_names for part in parts if part.class_names), None)
    for part in parts:
        if part.form != parts[0].form or part.class_names not in (None, declared):
            raise InputError(f"{part.name} has other columns or classes than {parts[0].name}.")

    labels = [label for part in parts for label in part.labels]
    if declared:  # The file's numbers are positions in its own list, even if the names are numbers too.
        by_position = all(isinstance(label, int) for label in set(labels))
        positions = number_labels(labels, numbered(len(declared)) if by_position else declared, ids, where)
    names = classes or declared or infer_classes(labels, where)
    if classes or not declared:  # The user's list gives the model's order.
        positions = number_labels([declared[each] for each in positions] if declared else labels, names, ids, where)
    examples = Examples(ids, parts[0].inputs.join([part.inputs for part in parts]), positions, names)

    if not any(part.membership for part in parts):
        return examples, None
    known = [part.membership or Membership(*np.zeros((2, len(part.ids)), dtype=bool)) for part in parts]
    return examples, Membership(np.concatenate([k.member for k in known]), np.concatenate([k.known for k in known]))
