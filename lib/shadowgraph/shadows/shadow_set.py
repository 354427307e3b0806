"""The shadows of one audit, wherever their tables are."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import pyarrow as pa

from shadowgraph.data.formats import table_files
from shadowgraph.data.outputs import predictions
from shadowgraph.data.outputs.prediction_files import read_file
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.storage.locations import File, find_files

NEAR_COPIES_IN_METADATA = b"shadowgraph.near_copies"
_MOST_BYTES_KEPT = 2**25  # Of each table that is previewed, and at most nine are.


@dataclass(frozen=True)
class TableSource:
    """A prediction table that is read only when, and where, it is needed."""

    title: str
    where: str
    read: Callable[[], tuple[pa.Table, str]]
    """Returns the table, and the SHA-256 of its bytes."""

    def preview(self) -> tuple[pa.Table, str]:
        """As `read`, for one who knows that it will be read again."""
        return self.read.preview() if isinstance(self.read, _Previewed) else self.read()

    @classmethod
    def in_file(cls, file: File) -> Self:
        return cls(file.key, str(file), partial(read_file, file))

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
        """The first table, and a set that keeps what it previews."""
        previewing = replace(self, tables=[replace(each, read=_Previewed(each.read)) for each in self.tables])
        first, _ = previewing.tables[0].preview()
        noted = (first.schema.metadata or {}).get(NEAR_COPIES_IN_METADATA)
        return replace(previewing, near_copies=Estimate(*json.loads(noted)) if noted else None), first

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


@dataclass
class _Previewed:
    """Hands a table that was looked at early to its next reader, if it is small enough to keep until then."""

    read: Callable[[], tuple[pa.Table, str]]
    kept: tuple[pa.Table, str] | None = None

    def __call__(self) -> tuple[pa.Table, str]:
        kept, self.kept = self.kept, None
        return kept or self.read()

    def preview(self) -> tuple[pa.Table, str]:
        found = self()
        self.kept = found if found[0].nbytes <= _MOST_BYTES_KEPT else None
        return found


def _read_memory(table: pa.Table, name: str) -> tuple[pa.Table, str]:
    return table_files.tidy(table, name), parquet.digest_of(table)


def _read_stored(artifact: Artifact, class_names: list[str]) -> tuple[pa.Table, str]:
    """With today's names: renaming a class does not retrain a shadow."""
    ((name, checksum),) = artifact.checksums.items()
    table = parquet.from_bytes(artifact.read(name), artifact.folder)
    return predictions.with_class_names(table, class_names), checksum
