"""Columns that say whose a record is, and which groups it is in. They need not be among the model's inputs."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.membership import id_spelling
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
    def read(cls, wanted: TraitColumns, cells_of: Callable[[str], Sequence[Any]], where: str) -> Self:
        """`cells_of` gives a column by its name, or raises InputError."""
        people = None
        if wanted.person:
            people = _as_words(cells_of(wanted.person))
            for row in (row for row, person in enumerate(people) if _NO_ONE.fullmatch(person)):
                raise InputError(
                    f"{where}: row {row + 1} names no person in '{wanted.person}'. Give each row its person. A row "
                    "may have a value of its own only if its person has no other rows."
                )
        return cls(people, {name: _one_spelling(_as_words(cells_of(name))) for name in wanted.groups})

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        people = [part.people for part in parts if part.people is not None]
        for number, later in enumerate(people[1:], 1):
            check_spelled_apart(set(np.concatenate(people[:number])), set(later))
        groups = {name: np.concatenate([part.groups[name] for part in parts]) for name in parts[0].groups}
        return cls(np.concatenate(people) if people else None, {n: _one_spelling(each) for n, each in groups.items()})

    def take(self, rows: Rows) -> Self:
        people = None if self.people is None else self.people[rows]
        return type(self)(people, {name: values[rows] for name, values in self.groups.items()})

    def to_columns(self) -> dict[str, list[str]]:
        people = {} if self.people is None else {_PERSON: self.people.tolist()}
        return people | {_GROUP + name: values.tolist() for name, values in self.groups.items()}

    @classmethod
    def from_columns(cls, table: pa.Table) -> Self:
        def words(name: str) -> Words:
            return np.array(table[name].to_pylist(), dtype=object)

        groups = {name.removeprefix(_GROUP): words(name) for name in table.column_names if name.startswith(_GROUP)}
        return cls(words(_PERSON) if _PERSON in table.column_names else None, groups)

    @property
    def digest(self) -> str:
        return digest(json.dumps(self.to_columns()).encode())


def _as_words(cells: Sequence[Any]) -> Words:
    """A number reads alike from a CSV file and from a column of floats."""
    texts = ["" if cell is None or cell != cell else str(cell) for cell in cells]
    words = {text: id_spelling.as_read(text) for text in set(texts)}
    return np.array([words[text] for text in texts], dtype=object)


def _one_spelling(values: Words) -> Words:
    """Values that differ only in case or spaces are one group, under its commonest spelling."""
    spellings = defaultdict(list)
    for value, _ in Counter(values).most_common():
        spellings[" ".join(value.casefold().split())].append(value)
    chosen = {value: alike[0] or EMPTY for alike in spellings.values() for value in alike}
    return np.array([chosen[value] for value in values], dtype=object)


def check_spelled_apart(earlier: set[str], later: set[str]) -> None:
    """A member who was taken for someone else would count as a non-member, and hide the leak."""
    for theirs, ours in id_spelling.lookalikes(sorted(earlier), sorted(later - earlier)).items():
        raise InputError(
            f"The person '{theirs}' differs only in spelling from '{ours}'. Write each person "
            "one way, and give different people values that differ more."
        )
