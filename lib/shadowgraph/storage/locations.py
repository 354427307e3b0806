"""What users type for a place: a path, or s3://bucket/prefix."""

import io
import os
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from shadowgraph.environment import is_in_a_jobs_folder, joins_a_cluster
from shadowgraph.errors import InputError
from shadowgraph.storage import privacy
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.store import READS_AT_ONCE, WRITE_CHECK, Store, no_conditional_writes

DEFAULT_STORE = "shadowgraph-store"
STORE_PATIENCE_MINUTES = 10
MAX_FILE_BYTES = 8 * 2**30


def check_size(size: int, name: str) -> None:
    """For a file, or for what a compressed one says that it holds."""
    if size > MAX_FILE_BYTES:
        raise InputError(f"{name} holds {size / 2**30:.1f} GiB; the limit for one file is {MAX_FILE_BYTES >> 30} GiB.")


def open_store(location: str, patience_minutes: float = STORE_PATIENCE_MINUTES) -> Store:
    if location.startswith("s3://"):
        from shadowgraph.storage.s3 import S3Store  # boto3 is slow to import.

        bucket, _, prefix = location.removeprefix("s3://").partition("/")
        return S3Store(bucket, prefix.strip("/"), _may_use_instance_role(), 60 * patience_minutes)
    if "://" in location:
        raise InputError(f"{location} is neither a path nor an s3:// address.")
    root = Path(location).expanduser().resolve()
    return LocalStore(root, privacy.is_for_a_group(root))


def _may_use_instance_role() -> bool:
    """Local mode contacts only its target and its store, unless the user says otherwise."""
    return joins_a_cluster() or os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"


@dataclass(frozen=True)
class File:
    store: Store
    key: str
    listed_size: int | None = field(default=None, compare=False)
    """Saves a request for it."""

    def __str__(self) -> str:
        return self.store.uri(self.key)

    def read(self) -> bytes:
        self._check_size()
        return self.store.get(self.key)

    def open(self) -> BinaryIO:
        """It can seek, even if the file is a pipe."""
        if self._check_size():
            return self.store.open(self.key)
        return io.BytesIO(self.store.get(self.key))

    def _check_size(self) -> int:
        check_size(size := self.listed_size or self.store.size(self.key) or 0, str(self))
        return size

    def write(self, data: bytes) -> None:
        self.store.put(self.key, data)


def read_files(files: Sequence[File]) -> list[bytes]:
    """In their order. Each read from an object store is a round trip, so those run side by side."""
    if all(isinstance(file.store, LocalStore) for file in files):
        return [file.read() for file in files]
    with ThreadPoolExecutor(READS_AT_ONCE) as readers:
        return list(readers.map(File.read, files))


def open_file(location: str) -> File:
    if "://" not in location:
        path = Path(location).expanduser().absolute()
        return File(open_store(str(path.parent)), path.name)
    parent, _, name = location.rstrip("/").rpartition("/")
    return File(open_store(location), "") if parent.endswith(":/") else File(open_store(parent), name)


def find_files(location: str, suffixes: tuple[str, ...]) -> list[File]:
    """The file at `location`, or the files below it that have one of the suffixes and aren't hidden."""
    single = open_file(location)
    if single.store.exists(single.key):
        return [single]
    folder = open_store(location)
    entries = folder.entries()
    files = [
        File(folder, entry.key, None if isinstance(folder, LocalStore) else entry.size)  # A link lists its own size.
        for entry in entries
        if entry.key.lower().endswith(suffixes) and not any(part.startswith(".") for part in entry.key.split("/"))
    ]
    if not files:
        problem = f"holds no file that ends in {', '.join(suffixes)}" if entries else "does not exist, or is empty"
        raise InputError(f"{location} {problem}.")
    return files


def check_writable(store: Store, commits: bool = True) -> None:
    """Finds out before the costly work, not after it. Committing artifacts also needs conditional writes."""
    if is_in_a_jobs_folder(store.uri()):
        raise InputError(
            f"{store.uri()} is in the job's temporary folder, which Ray deletes. Give an absolute path, or s3://."
        )
    key = f"{WRITE_CHECK}{uuid.uuid4().hex}"
    (store.create if commits else store.put)(key, b"")
    overwrites = commits and store.create(key, b"")
    store.delete(key)
    if overwrites:
        raise no_conditional_writes(store.uri())
    if commits and isinstance(store, LocalStore) and privacy.stored_in(store.root):
        store.protect()  # One from an earlier release. A new one is protected by its first commit.


def open_writable_store(location: str) -> Store:
    store = open_store(location)
    check_writable(store)
    return store
