"""Finished work, kept so that it is done only once.

A writer puts its files under a folder of its own, then creates the manifest that names them, only if there
is none. So a killed writer leaves nothing that counts, and racing writers need no lock. Each file's
checksum is in the manifest, and is checked on every read.
"""

import hashlib
import json
import uuid
from dataclasses import dataclass
from typing import Any

from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import log
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.store import MissingError, Store

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class CorruptError(AuditError):
    pass


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def _json_digest(value: object) -> str:
    return digest(json.dumps(value, sort_keys=True, allow_nan=False).encode())


@dataclass(frozen=True)
class Key:
    """Everything that affects a result, and nothing that doesn't: no paths, rates or worker counts."""

    kind: str
    payload: dict[str, Any]

    @property
    def digest(self) -> str:
        return _json_digest(self.payload)[:24]

    @property
    def folder(self) -> str:
        return f"{self.kind}/{self.digest}"


@dataclass(frozen=True)
class Artifact:
    store: Store
    folder: str
    attempt: str
    checksums: dict[str, str]
    payload: dict[str, Any]
    facts: dict[str, Any]
    """What was learned in making it, such as counts and timings."""

    def uri(self, name: str) -> str:
        return self.store.uri(f"{self.folder}/{self.attempt}/{name}")

    def read(self, name: str) -> bytes:
        key = f"{self.folder}/{self.attempt}/{name}"
        try:
            data = self.store.get(key)
        except MissingError:
            raise CorruptError(f"{self.store.uri(key)} is missing.") from None
        if digest(data) != self.checksums[name]:
            raise CorruptError(f"{self.store.uri(key)} does not match its checksum.")
        return data


def commit(
    store: Store, folder: str, files: dict[str, bytes], payload: dict[str, Any], facts: dict[str, Any]
) -> Artifact:
    """Returns the artifact that counts, which is a rival's if that one came first."""
    if isinstance(store, LocalStore) and folder.startswith("datasets/"):  # Every store begins with one.
        store.protect()
    attempt = f"attempt-{uuid.uuid4().hex[:12]}"
    for name, data in files.items():
        store.put(f"{folder}/{attempt}/{name}", data)
    checksums = {name: digest(data) for name, data in files.items()}
    content = {"attempt": attempt, "checksums": checksums, "payload": payload, "facts": facts}
    manifest = {"format_version": FORMAT_VERSION, "checksum": _json_digest(content), "content": content}
    store.create(f"{folder}/{MANIFEST}", json.dumps(manifest, indent=1).encode())
    return read_manifest(store, folder)


def read_manifest(store: Store, folder: str) -> Artifact:
    """Raises MissingError if nothing was committed. Doesn't read the files."""
    key = f"{folder}/{MANIFEST}"
    try:
        manifest = json.loads(store.get(key))
        if manifest["format_version"] > FORMAT_VERSION:
            raise InputError(f"{store.uri(key)} was written by a newer shadowgraph. Upgrade to read it.")
        if _json_digest(manifest["content"]) == manifest["checksum"]:
            return Artifact(store, folder, **manifest["content"])
    except (ValueError, KeyError, TypeError):
        pass
    raise CorruptError(f"{store.uri(key)} is damaged.")


def find(store: Store, folder: str, withdraw: bool = True) -> Artifact | None:
    """The artifact, if it is there and whole. A damaged one is withdrawn, so that it can be made again."""
    try:
        artifact = read_manifest(store, folder)
        for name in artifact.checksums:
            artifact.read(name)
    except MissingError:
        return None
    except CorruptError as error:
        log.warning("%s It will be made again.", error)
        if withdraw:
            store.delete(f"{folder}/{MANIFEST}")
        return None
    return artifact


def remove(store: Store, folder: str) -> None:
    """The manifest goes first, so that no reader takes what is left for a damaged artifact."""
    store.delete(f"{folder}/{MANIFEST}")
    store.clear(folder)


def committed_below(store: Store, folder: str) -> list[str]:
    return [key.removesuffix(f"/{MANIFEST}") for key in store.keys(folder) if key.endswith(f"/{MANIFEST}")]
