"""Columns that say whose a record is, and which groups it is in. They need not be among the model's inputs."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shadowgraph import limits
from shadowgraph.data.labels.classes import loosely
from shadowgraph.data.membership import id_spelling
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.errors import InputError
from shadowgraph.records import Rows
from shadowgraph.storage.artifacts import digest

EMPTY = "(empty)"
_PERSON, _GROUP = "person", "group:"
_NO_ONE = re.compile(r"(nan|none|null|n/?a|<na>|#n/a|\?|-)?", re.IGNORECASE)

Words = NDArray[np.object_]


@dataclass(frozen=True)
class TraitColumns:
    """Their names, as the user gave them."""

    person: str | None = None
    groups: Sequence[str] = ()

    @property
    def names(self) -> list[str]:
        return [name for name in (self.person, *self.groups) if name]


@dataclass(frozen=True)
class Traits:
    people: Words | None = None
    groups: dict[str, Words] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.people is not None or bool(self.groups)

    @classmethod
    def read(cls, wanted: TraitColumns, cells_of: Callable[[str], Coded], where: str) -> Self:
        """`cells_of` gives a column by its name, or raises InputError."""
        people = None
        if wanted.person:
            named = cells_of(wanted.person).mapped(_as_word)
            for no_one in filter(_NO_ONE.fullmatch, named.values):
                raise InputError(
                    f"{where}: row {named.first_row(no_one) + 1} names no person in '{wanted.person}'. Give each row "
                    "its person. A row may have a value of its own only if its person has no other rows."
                )
            people = named.each(str, object)
        return cls(people, {name: _groups(cells_of(name), f"{where}: '{name}'") for name in wanted.groups})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        people = [part.people for part in parts if part.people is not None]
        for number, later in enumerate(people[1:], 1):
            check_spelled_apart(set(np.concatenate(people[:number])), set(later))
        groups = {name: np.concatenate([part.groups[name] for part in parts]) for name in parts[0].groups}
        return cls(
            np.concatenate(people) if people else None,
            {n: _one_spelling(Coded.of(each.tolist())) for n, each in groups.items()},
        )

    def take(self, rows: Rows) -> Self:
        people = None if self.people is None else self.people[rows]
        return type(self)(people, {name: values[rows] for name, values in self.groups.items()})

    def to_columns(self) -> dict[str, list[str]]:
        people = {} if self.people is None else {_PERSON: self.people.tolist()}
        return people | {_GROUP + name: values.tolist() for name, values in self.groups.items()}

    @classmethod
    def from_columns(cls, table: pa.Table) -> Self:
        def words(name: str) -> Words:
            return Coded.of_column(table[name]).each(str, object)

        groups = {name.removeprefix(_GROUP): words(name) for name in table.column_names if name.startswith(_GROUP)}
        return cls(words(_PERSON) if _PERSON in table.column_names else None, groups)

    @property
    def digest(self) -> str:
        return digest(json.dumps(self.to_columns()).encode())


def numbered_people(people: Words) -> tuple[list[str], Rows]:
    """Their names in order, and each record's place among them. numpy would compare them in Python."""
    coded = pa.array(people).dictionary_encode()
    order = pc.sort_indices(coded.dictionary)
    places = np.empty(len(order), np.intp)
    places[order] = np.arange(len(order))
    return coded.dictionary.take(order).to_numpy(zero_copy_only=False).tolist(), places[coded.indices]


def _as_word(cell: Any) -> str:
    """A number reads alike from a CSV file and from a column of floats."""
    return "" if cell is None or cell != cell else id_spelling.as_read(str(cell))


def _groups(cells: Coded, where: str) -> Words:
    try:
        np.array([cell for cell in cells.values if cell is not None], dtype=float)
    except (TypeError, ValueError):  # A column of many numbers is cut into a few bands, so it has no limit.
        limits.check_groups(where, len(cells.values))
    return _one_spelling(cells.mapped(_as_word))


def _one_spelling(words: Coded) -> Words:
    """Values that differ only as two spellings of a label may are one group, under its commonest spelling."""
    spellings = defaultdict(list)
    for code in np.argsort(-np.bincount(words.codes), kind="stable").tolist():
        spellings[loosely(words.values[code])].append(words.values[code])
    chosen = {value: alike[0] or EMPTY for alike in spellings.values() for value in alike}
    return words.each(chosen.__getitem__, object)


def check_spelled_apart(earlier: set[str], later: set[str]) -> None:
    """A member who was taken for someone else would count as a non-member, and hide the leak."""
    for theirs, ours in id_spelling.lookalikes(sorted(earlier), sorted(later - earlier)).items():
        raise InputError(
            f"The person '{theirs}' differs only in spelling from '{ours}'. Write each person "
            "one way, and give different people values that differ more."
        )
