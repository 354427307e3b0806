"""The shadows of one audit, wherever their tables are."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import pyarrow as pa

from shadowgraph.data.formats import table_files
from shadowgraph.data.outputs import predictions
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import Artifact, digest
from shadowgraph.storage.locations import File, find_files

NEAR_COPIES_IN_METADATA = b"shadowgraph.near_copies"


@dataclass(frozen=True)
class TableSource:
    """A prediction table that is read only when, and where, it is needed."""

    title: str
    where: str
    read: Callable[[], tuple[pa.Table, str]]
    """Returns the table, and the SHA-256 of its bytes."""

    @classmethod
    def in_file(cls, file: File) -> Self:
        return cls(file.key, str(file), partial(_read_file, file))

    @classmethod
    def in_memory(cls, table: pa.Table, name: str) -> Self:
        return cls(name, name, partial(_read_memory, table, name))


@dataclass(frozen=True)
class ShadowSet:
    tables: Sequence[TableSource] = ()
    on_this_machine: bool = False
    """Whether the other nodes of a cluster may be unable to read them."""
    near_copies: Estimate | None = None
    """Among the first one's non-members, if its trainer measured that and it has been read."""

    def __len__(self) -> int:
        return len(self.tables)

    def with_first_read(self) -> tuple[Self, pa.Table]:
        """The first table, and a set that holds it, so that it is not read again."""
        first, *others = self.tables
        read = first.read()
        noted = (read[0].schema.metadata or {}).get(NEAR_COPIES_IN_METADATA)
        near_copies = Estimate(*json.loads(noted)) if noted else None
        return replace(self, tables=[replace(first, read=lambda: read), *others], near_copies=near_copies), read[0]

    @classmethod
    def in_folder(cls, location: str) -> Self:
        return cls(
            [TableSource.in_file(file) for file in find_files(location, table_files.SUFFIXES)], "://" not in location
        )

    @classmethod
    def in_memory(cls, given: Sequence[pa.Table]) -> Self:
        return cls([TableSource.in_memory(table, f"shadow {number}") for number, table in enumerate(given)])

    @classmethod
    def in_store(cls, stored: Sequence[Artifact], class_names: list[str], shared: bool) -> Self:
        """`shared` says that every node mounts the store, if it is a folder."""
        sources = [
            TableSource(each.folder, each.store.uri(each.folder), partial(_read_stored, each, class_names))
            for each in stored
        ]
        return cls(sources, not shared and any("://" not in each.where for each in sources))


def _read_file(file: File) -> tuple[pa.Table, str]:
    data = file.read()
    return table_files.parse_table(data, str(file)), digest(data)


def _read_memory(table: pa.Table, name: str) -> tuple[pa.Table, str]:
    return table_files.tidy(table, name), digest(parquet.to_bytes(table))


def _read_stored(artifact: Artifact, class_names: list[str]) -> tuple[pa.Table, str]:
    """With today's names: renaming a class does not retrain a shadow."""
    ((name, checksum),) = artifact.checksums.items()
    table = parquet.from_bytes(artifact.read(name), artifact.folder)
    return predictions.with_class_names(table, class_names), checksum
