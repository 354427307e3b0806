"""Several labels for each record, and the classes of each. Their names run on in one list, as in "smokes = yes"."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.labels.classes import check_spelling, coded, number_labels, numbered
from shadowgraph.data.labels.kinds import Joined, KnownClasses, LabelKind
from shadowgraph.data.references.source_records import Part
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids

Classes = dict[str, list[str]]
"""Each label's, in the order of the outputs."""

_IS = " = "


class SeveralLabels(LabelKind):
    task = "multilabel"
    column_count = None

    def read(self, table: pa.Table, where: str) -> Sequence[Any]:
        first, *others = table.column_names
        if not others and columns.holds_rows(table[first]):
            table = pa.table({str(n): each for n, each in enumerate(zip(*table[first].to_pylist(), strict=True))})
        return list(zip(*(columns.labels(table, name, where) for name in table.column_names), strict=True))

    def join(self, parts: Sequence[Part], known: KnownClasses) -> Joined:
        labels_NL, ids = [row for part in parts for row in part.labels], Ids.joined(part.ids for part in parts)
        if len(counts := {np.size(row) for row in labels_NL}) > 1 or counts == {1}:
            raise InputError("This model has several labels. Name each one's column, in the order of its outputs.")
        given, names = list(zip(*labels_NL, strict=True)), list(map(str, parts[0].label_names or ()))
        names = names if len(names) == len(given) else unnamed(len(given))
        if len(set(names)) < len(names) or any(_IS in name for name in names):
            raise InputError(f"Each label needs a column of its own, with no '{_IS}' in its name.")
        classes = by_label(known.listed or []) or dict(zip(names, map(classes_among, given), strict=True))
        if list(classes) != names:
            raise InputError("Each of several labels has the classes that its column holds. Leave `classes` out.")
        return numbered_labels(given, classes, ids, parts[0].name), joined_names(classes)

    def in_words(self, class_names: list[str]) -> str:
        return f"with {len(by_label(class_names))} labels"


def joined_names(classes: Classes) -> list[str]:
    return [label + _IS + name for label, names in classes.items() for name in names]


def by_label(class_names: list[str]) -> Classes:
    """Empty unless they are several labels' class names."""
    classes: Classes = {}
    for label, _, name in (each.partition(_IS) for each in class_names if _IS in each):
        classes.setdefault(label, []).append(name)
    return classes


def widths_of(classes: Classes) -> tuple[int, ...]:
    return tuple(map(len, classes.values()))


def unnamed(count: int) -> list[str]:
    return [f"label {number}" for number in range(count)]


def classes_among(labels: Sequence[Label]) -> list[str]:
    """A yes or no has two classes, even if no record has one of them."""
    values = Coded.of(labels).values
    check_spelling(names := numbered(2) if set(values) <= {0, 1} else coded(values), "The dataset")
    return names


def numbered_labels(given: Sequence[Sequence[Label]], classes: Classes, ids: Ids, where: str) -> NDArray[np.int64]:
    pairs = zip(given, classes.items(), strict=True)
    return np.column_stack([number_labels(each, names, ids, f"{where}, '{label}'") for each, (label, names) in pairs])
