"""What users type for a place: a path, or s3://bucket/prefix."""

import os
import uuid
from dataclasses import dataclass
from pathlib import Path

from shadowgraph.environment import joins_a_cluster
from shadowgraph.errors import InputError
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.store import Store

DEFAULT_STORE = "shadowgraph-store"
STORE_PATIENCE_MINUTES = 10
WRITE_CHECK = ".write-check-"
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
    return LocalStore(Path(location).expanduser().resolve())


def _may_use_instance_role() -> bool:
    """Local mode contacts only its target and its store, unless the user says otherwise."""
    return joins_a_cluster() or os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "false"


@dataclass(frozen=True)
class File:
    store: Store
    key: str

    def __str__(self) -> str:
        return self.store.uri(self.key)

    def read(self) -> bytes:
        check_size(self.store.size(self.key) or 0, str(self))
        return self.store.get(self.key)

    def write(self, data: bytes) -> None:
        self.store.put(self.key, data)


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
    keys = folder.keys()
    visible = (key for key in keys if not any(part.startswith(".") for part in key.split("/")))
    files = [File(folder, key) for key in visible if key.lower().endswith(suffixes)]
    if not files:
        problem = f"holds no file that ends in {', '.join(suffixes)}" if keys else "does not exist, or is empty"
        raise InputError(f"{location} {problem}.")
    return files


def check_writable(store: Store) -> None:
    """Finds out before the costly work, not after it."""
    if "/runtime_resources/" in store.uri():
        raise InputError(
            f"{store.uri()} is in the job's temporary folder, which Ray deletes. Give an absolute path, or s3://."
        )
    key = f"{WRITE_CHECK}{uuid.uuid4().hex}"
    store.create(key, b"")  # As a commit does.
    store.delete(key)


def check_output_file(file: File) -> None:
    if not file.key or file.store.keys(file.key) or Path(str(file)).is_dir():
        raise InputError(f"{file} is a folder. Name a file to write.")
    check_writable(file.store)
