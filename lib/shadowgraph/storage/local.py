"""A store in a folder."""

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import BinaryIO, Self

from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import log
from shadowgraph.storage import privacy
from shadowgraph.storage.store import HALF_WRITTEN, Entry, MissingError, Store


@dataclass(frozen=True)
class LocalStore(Store):
    root: Path
    for_group: bool = False
    """Whether what is written is open to the folder's group, and not to its owner alone."""

    def uri(self, key: str = "") -> str:
        return str(self.root / key)

    def below(self, folder: str) -> Self:
        return replace(self, root=self.root / folder)

    def get(self, key: str) -> bytes:
        with self.open(key) as stream, self._explained(key):
            return stream.read()

    def open(self, key: str) -> BinaryIO:
        with self._explained(key):
            try:
                return (self.root / key).open("rb")
            except FileNotFoundError:
                raise MissingError(f"{self.uri(key)} does not exist.") from None

    def size(self, key: str) -> int | None:
        path = self.root / key
        with self._explained(key):
            return path.stat().st_size if path.is_file() else None

    def put(self, key: str, data: bytes) -> None:
        with self._written_beside(key, data) as finished:
            finished.replace(self.root / key)

    def create(self, key: str, data: bytes) -> bool:
        with self._written_beside(key, data) as finished:
            try:
                (self.root / key).hardlink_to(finished)  # Unlike a rename, a link never overwrites.
            except FileExistsError:
                return False
        return True

    def move(self, source: str, key: str) -> None:
        with self._explained(key):
            (self.root / source).replace(self.root / key)

    def delete(self, key: str) -> None:
        with self._explained(key):
            (self.root / key).unlink(missing_ok=True)

    def clear(self, folder: str = "") -> None:
        with self._explained(folder), suppress(FileNotFoundError):
            shutil.rmtree(self.root / folder)

    def entries(self, folder: str = "") -> list[Entry]:
        def refuse(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError | NotADirectoryError):
                raise error

        found = []
        with self._explained(folder):
            for parent, _, names in os.walk(self.root / folder, onerror=refuse, followlinks=True):
                for path in (Path(parent, name) for name in names):
                    with suppress(FileNotFoundError):  # Another writer has just removed it.
                        facts = path.lstat()
                        found.append(Entry(path.relative_to(self.root).as_posix(), facts.st_size, facts.st_mtime))
        return sorted(found, key=lambda entry: entry.key)

    def close(self, keys: Iterable[str]) -> None:
        """To other users, as a file that is written now would be."""
        if not self.for_group:
            privacy.close(self.root / key for key in keys)

    def protect(self) -> None:
        """For a store of artifacts, which holds the records: closes what is in it, and has git ignore it."""
        with self._explained(""):
            privacy.make_folders(self.root, self.for_group)
            if not self.for_group:
                privacy.close_store(self.root)
            if not self.exists(privacy.GIT_IGNORE):
                self.create(privacy.GIT_IGNORE, privacy.git_rules(self.root).encode())
            elif not {b"*", f"/{privacy.GIT_IGNORE}".encode()} & set(self.get(privacy.GIT_IGNORE).split()):
                log.warning("%s is yours, so see that it covers the store.", self.uri(privacy.GIT_IGNORE))

    @contextmanager
    def _written_beside(self, key: str, data: bytes) -> Iterator[Path]:
        path = (self.root / key).with_name(HALF_WRITTEN + uuid.uuid4().hex)
        with self._explained(key):
            privacy.make_folders(path.parent, self.for_group)
            try:
                with privacy.new_file(path, self.for_group) as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                yield path
            finally:
                path.unlink(missing_ok=True)

    @contextmanager
    def _explained(self, key: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            wrong_path = PermissionError | NotADirectoryError | IsADirectoryError | FileExistsError | FileNotFoundError
            kind = InputError if isinstance(error, wrong_path) else AuditError
            raise kind(f"Can't use {self.uri(key)}: {error.strerror}.") from error
