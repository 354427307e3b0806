"""The one rule for whatever is written to a place that the user names.

Replace only what we wrote, never an input, and only once the new files are whole.

A folder of results has a hidden record of its files' checksums, so a file that a person put there or changed is
theirs. A lone table has no record beside it, and is known by its columns and by how it is encoded.
"""

import json
import os
import uuid
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import log
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.locations import File, check_writable, open_store
from shadowgraph.storage.store import HALF_WRITTEN, MissingError, Store

SUMMARY = "summary.json"
"""It is written last, and so marks a whole result."""

RECORD = ".written-by.json"
_TABLE_SUFFIXES = (".parquet", ".csv", ".tsv")


@dataclass(frozen=True)
class OutputFolder:
    store: Store
    command: str
    inputs: Collection[str] = ()
    """The locations of the files and folders that the results are made from."""
    unrecorded: Callable[[Store], Iterable[str]] = lambda store: ()
    """Finds the files that an earlier release wrote here, and that the record does not list."""

    def check(self, names: Iterable[str]) -> None:
        """Refuses before the costly work what `write` would refuse after it."""
        self._refuse_conflicts(names, self._own_files())
        refuse_among_input_tables(self.store, self.inputs)
        check_writable(self.store, commits=False)

    def write(self, files: Mapping[str, bytes], editable: Collection[str] = ()) -> None:
        """In place of all the earlier ones. An `editable` file that a person changed is left as it is."""
        own = self._own_files()
        edited = [name for name in editable if name not in own and _is_taken(self.store, name)]
        for name in edited:
            log.warning("Keeping your own %s. Delete it to have it written anew.", self.store.uri(name))
        new = {name: digest(files[name]) for name in sorted(files.keys() - edited, key=lambda name: name == SUMMARY)}
        self._refuse_conflicts(new, own)
        stale = [name for name in own.keys() - new.keys() if not _is_input(File(self.store, name), self.inputs)]

        # The earlier checksums too, so that every file is still known as ours if this process is killed midway.
        record = json.dumps({"command": self.command, "files": new, "earlier": own}).encode()
        if stale or any(own[name] != new[name] for name in own.keys() & new.keys()):
            swap_in(self.store, [(RECORD, record), *((name, files[name]) for name in new)], [SUMMARY, *stale])
        else:  # Nothing can be lost, and a store's policy may forbid deletes.
            self.store.put(RECORD, record)
            for name in (name for name in new if name not in own):
                self.store.put(name, files[name])
            if isinstance(self.store, LocalStore):
                self.store.close(own)

    def _own_files(self) -> dict[str, str]:
        """The checksum of each file that is still as we wrote it."""
        command, own = recorded_files(self.store)
        if own and command != self.command:
            raise InputError(f"{self.store.uri()} holds the results of another command. Choose another folder.")
        return own | {name: digest(self.store.get(name)) for name in self.unrecorded(self.store)}

    def _refuse_conflicts(self, names: Iterable[str], own: Collection[str]) -> None:
        for name in names:
            refuse_overwriting(File(self.store, name), self.inputs, is_own=name in own)


def recorded_files(folder: Store) -> tuple[str | None, dict[str, str]]:
    """The command that wrote here, and the checksums of those of its files that are still as it left them."""
    try:
        record = json.loads(folder.get(RECORD))
        command, listed = record["command"], {*record["files"].items(), *record.get("earlier", {}).items()}
    except (MissingError, ValueError, TypeError, KeyError, AttributeError):
        return None, {}
    names = {name for name, _ in listed if ".." not in name.split("/") and not name.startswith("/")}
    found = {name: digest(folder.get(name)) for name in names if folder.exists(name)}
    return command, {name: checksum for name, checksum in found.items() if (name, checksum) in listed}


@dataclass(frozen=True)
class OutputTable:
    file: File
    first_columns: Collection[tuple[str, ...]]
    """The ways in which a table of this kind may begin."""
    inputs: Collection[str] = ()

    def check(self) -> None:
        self._refuse_conflict()
        check_writable(self.file.store, commits=False)

    def write(self, data: bytes) -> None:
        self._refuse_conflict()
        self.file.write(data)

    def _refuse_conflict(self) -> None:
        store, key = self.file.store, self.file.key
        if not key or store.keys(key):
            raise InputError(f"{self.file} is a folder. Name a file to write.")
        data = self.file.read() if store.exists(key) else None
        schema = parquet.own_schema(data) if data else None
        names = () if schema is None else tuple(schema.names)
        is_own = data == b"" or any(names[: len(first)] == first for first in self.first_columns)
        refuse_overwriting(self.file, self.inputs, is_own)


def swap_in(folder: Store, files: Iterable[tuple[str, bytes]], remove: Iterable[str]) -> None:
    """Changes nothing until every file is whole under a hidden name. Then removes, and renames in their order."""
    staged: dict[str, str] = {}
    try:
        for name, data in files:
            parent, slash, _ = name.rpartition("/")
            staged[name] = f"{parent}{slash}{HALF_WRITTEN}{uuid.uuid4().hex}"
            folder.put(staged[name], data)
        for name in remove:
            folder.delete(name)
        for name in list(staged):
            folder.move(staged[name], name)
            del staged[name]
    finally:
        with suppress(AuditError):  # The first failure is the one to report.
            for key in staged.values():
                folder.delete(key)


def refuse_overwriting(file: File, inputs: Iterable[str], is_own: bool) -> None:
    if _is_input(file, inputs):
        raise InputError(f"The command would overwrite its own input, {file}. Choose another place for the results.")
    if not is_own and _is_taken(file.store, file.key):
        raise InputError(
            f"{file} was not written by this command, or has been changed since. "
            "Move it, or choose another place for the results."
        )


def refuse_among_input_tables(folder: Store, inputs: Iterable[str]) -> None:
    """A folder of tables is read to any depth."""
    for location in (location for location in inputs if is_inside(folder, location)):
        if any("/" not in key and key.lower().endswith(_TABLE_SUFFIXES) for key in open_store(location).keys()):
            raise InputError(
                f"The next run would read the results in {folder.uri()} as tables of {location}. "
                "Choose a folder outside it."
            )


def is_inside(folder: Store, location: str) -> bool:
    return f"{folder.uri().rstrip('/')}/".startswith(f"{open_store(location).uri().rstrip('/')}/")


def _is_input(file: File, inputs: Iterable[str]) -> bool:
    return open_store(str(file)).uri() in (open_store(location).uri() for location in inputs)  # With links resolved.


def _is_taken(store: Store, key: str) -> bool:
    """A folder, a device or a dangling link takes a name too."""
    return os.path.lexists(store.uri(key)) if isinstance(store, LocalStore) else store.exists(key)
