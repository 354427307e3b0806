"""The contract that every store keeps."""

import io
from dataclasses import dataclass
from typing import BinaryIO, Protocol, Self

from shadowgraph.errors import InputError

HALF_WRITTEN = ".writing-"
WRITE_CHECK = ".write-check-"
READS_AT_ONCE = 32


class MissingError(InputError):
    """The key does not exist. A refusal or a time-out is a different error, never a miss."""


def no_conditional_writes(uri: str) -> InputError:
    return InputError(
        f"{uri} does not honour conditional writes (If-None-Match), so two workers could overwrite each other's "
        "results there. Use Amazon S3, a recent MinIO or a folder."
    )


@dataclass(frozen=True)
class Entry:
    key: str
    size: int
    modified: float
    """In seconds since the epoch."""


class Store(Protocol):
    """Keys are relative paths with forward slashes. A store can be pickled, to reach Ray's workers."""

    def uri(self, key: str = "") -> str: ...

    def below(self, folder: str) -> Self:
        """The folder, as a store of its own."""

    def get(self, key: str) -> bytes:
        """Raises MissingError."""

    def open(self, key: str) -> BinaryIO:
        """To read it in parts. Raises MissingError."""
        return io.BytesIO(self.get(key))

    def size(self, key: str) -> int | None:
        """In bytes, or None if the key does not exist."""

    def exists(self, key: str) -> bool:
        return self.size(key) is not None

    def put(self, key: str, data: bytes) -> None:
        """Readers see the old value or the new one, never a part."""

    def create(self, key: str, data: bytes) -> bool:
        """Writes only if the key is absent. Of several racing writers, exactly one gets True."""

    def move(self, source: str, key: str) -> None:
        """As `put`, with the value of `source`, which is then gone."""

    def delete(self, key: str) -> None:
        """A missing key is not an error."""

    def clear(self, folder: str = "") -> None:
        """Deletes everything below the folder."""

    def entries(self, folder: str = "") -> list[Entry]:
        """Everything below the folder, sorted, even what a killed writer left half-written."""

    def keys(self, folder: str = "") -> list[str]:
        """Every key below the folder, sorted."""
        return [entry.key for entry in self.entries(folder) if not is_half_written(entry.key)]


def is_half_written(key: str) -> bool:
    return key.rpartition("/")[2].startswith(HALF_WRITTEN)
