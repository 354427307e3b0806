"""A workload's output folder. It replaces its own earlier files there, and nobody else's."""

import json
from collections.abc import Sequence
from typing import Any

from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.report.history import SUMMARY
from shadowgraph.storage.locations import check_writable, open_store
from shadowgraph.storage.store import MissingError, Store

FORMAT_VERSION = 1
_OWNER = ".written-by.json"


def _earlier(out: Store) -> dict[str, Any]:
    try:
        return dict(json.loads(out.get(_OWNER)))
    except (MissingError, ValueError, TypeError):
        return {}


def check_folder(out: Store, command: str, dataset: str | None = None) -> None:
    if dataset and f"{out.uri().rstrip('/')}/".startswith(f"{open_store(dataset).uri().rstrip('/')}/"):
        raise InputError(f"{out.uri()} is inside the dataset, where its files would be read as records.")
    owner = _earlier(out).get("command")
    if owner not in (None, command) or (owner is None and out.exists(SUMMARY)):
        raise InputError(f"{out.uri()} holds the results of another command. Choose another folder.")
    check_writable(out)


def write_early(out: Store, command: str, files: dict[str, bytes], keep: Sequence[str] = ()) -> None:
    """Removes this command's earlier files, but for those to `keep`. The folder has no summary until the end."""
    ours = [name for name in _earlier(out).get("files", []) if ".." not in name.split("/") and name[:1] != "/"]
    for name in files:
        if name not in ours and out.exists(name):
            raise InputError(f"{out.uri(name)} was not written by this command. Move it, or choose another folder.")
    for name in (SUMMARY, *ours):
        if name not in keep:
            out.delete(name)
    out.put(_OWNER, json.dumps({"command": command, "files": [*keep, *files]}).encode())
    for name, data in files.items():
        out.put(name, data)


def write_folder(
    out: Store, command: str, files: dict[str, bytes], figures: dict[str, Any], keep: Sequence[str] = ()
) -> dict[str, Any]:
    """Returns the summary, which goes last and marks a whole result."""
    write_early(out, command, files, keep)
    summary = {"format_version": FORMAT_VERSION, "command": command, **figures}
    out.put(SUMMARY, json.dumps(summary, indent=1, allow_nan=False).encode())
    log.info("Wrote the results to %s.", out.uri())
    return summary
