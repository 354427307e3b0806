"""A workload's output folder. It replaces the files that it wrote there, and never one that a person changed."""

import json
from collections.abc import Collection
from typing import Any

from shadowgraph.audits.run_files import SUMMARY, WRITTEN_BY
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import check_writable, open_store
from shadowgraph.storage.store import MissingError, Store

FORMAT_VERSION = 1


def _ledger(out: Store) -> tuple[str | None, dict[str, str]]:
    """The command that wrote here, and the checksum of each of its files."""
    try:
        found = json.loads(out.get(WRITTEN_BY))
        return found["command"], {n: c for n, c in found["files"].items() if ".." not in n.split("/") and n[:1] != "/"}
    except (MissingError, ValueError, TypeError, KeyError, AttributeError):
        return None, {}


def _is_theirs(out: Store, name: str, ours: dict[str, str]) -> bool:
    return out.exists(name) and (name not in ours or digest(out.get(name)) != ours[name])


def check_folder(out: Store, command: str, dataset: str) -> None:
    if f"{out.uri().rstrip('/')}/".startswith(f"{open_store(dataset).uri().rstrip('/')}/"):
        raise InputError(f"{out.uri()} is inside the dataset, where its files would be read as records.")
    owner, ours = _ledger(out)
    if owner not in (None, command) or (SUMMARY not in ours and out.exists(SUMMARY)):
        raise InputError(f"{out.uri()} holds the results of another command. Choose another folder.")
    check_writable(out)


def withdraw(out: Store, keep: Collection[str] = ()) -> None:
    """Removes what was written here, the summary first."""
    _, ours = _ledger(out)
    for name in sorted(ours.keys() - keep, key=lambda name: name != SUMMARY):
        if not _is_theirs(out, name, ours):
            out.delete(name)


def write_files(
    out: Store, command: str, files: dict[str, bytes], keep: Collection[str] = (), editable: Collection[str] = ()
) -> None:
    """In place of the earlier ones, but for those to `keep`. An `editable` file that was changed is left as it is."""
    _, ours = _ledger(out)
    theirs = [name for name in files if _is_theirs(out, name, ours)]
    for name in theirs:
        if name not in editable:
            raise InputError(f"{out.uri(name)} is not as this command left it. Move it, or choose another folder.")
        log.warning("Keeping your own %s. Delete it to have it written for this model.", out.uri(name))
    withdraw(out, keep)
    new = {name: data for name, data in files.items() if name not in theirs}
    checksums = {name: ours[name] for name in keep} | {name: digest(data) for name, data in new.items()}
    out.put(WRITTEN_BY, json.dumps({"command": command, "files": checksums}).encode())
    for name, data in new.items():
        out.put(name, data)


def write_folder(
    out: Store,
    command: str,
    files: dict[str, bytes],
    figures: dict[str, Any],
    keep: Collection[str] = (),
    editable: Collection[str] = (),
) -> dict[str, Any]:
    """Returns the summary, which goes last and marks a whole result."""
    summary = {"format_version": FORMAT_VERSION, "command": command, **figures}
    write_files(
        out, command, files | {SUMMARY: json.dumps(summary, indent=1, allow_nan=False).encode()}, keep, editable
    )
    log.info("Wrote the results to %s.", out.uri())
    return summary
