"""Keeps what is written to a folder from other users, and a store from git.

Every file and folder that we make is closed, whatever the umask. A folder that the user made keeps its mode, unless it
holds a store and nothing else. To share on purpose, the user gives a folder to a group alone, with mode 2770.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from shadowgraph.progress import log
from shadowgraph.storage.store import HALF_WRITTEN, WRITE_CHECK

GIT_IGNORE = ".gitignore"

_GROUP_ONLY = 0o2770  # The 2 makes new files belong to the folder's group.
_OTHERS = 0o077
_KEY = "[0-9a-f]" * 24
_KINDS = ("datasets", "shadows", "snapshots", "checkpoints", "features", "practice", "models", "submissions")
# As both git and glob read them. They are exact, as a user's own folder may be called datasets or models too.
_STORED = (
    *(f"{kind}/{_KEY}" for kind in _KINDS),
    *(f"{kind}/{_KEY}.json" for kind in ("baselines", "dependencies")),
    "runs/????????T??????.??????Z-????",
)


def is_for_a_group(folder: Path) -> bool:
    with suppress(OSError):
        return stat.S_IMODE(folder.stat().st_mode) == _GROUP_ONLY
    return False


def make_folders(folder: Path, for_group: bool) -> None:
    if not folder.is_dir():
        make_folders(folder.parent, for_group)
        try:
            folder.mkdir(0o700)
        except FileExistsError:  # Another writer was first. If it is a file, the next step says so.
            return
        if for_group:
            folder.chmod(_GROUP_ONLY)


def new_file(path: Path, for_group: bool) -> BinaryIO:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    if for_group:
        os.fchmod(descriptor, 0o660)
    return os.fdopen(descriptor, "wb")


def close(paths: Iterable[Path]) -> None:
    """For what an earlier release wrote. A link is not followed."""
    refused = []
    for path in paths:
        try:
            mode = path.lstat().st_mode
            if mode & _OTHERS and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
        except FileNotFoundError:
            continue
        except OSError:  # It is another user's, or its file system has no modes.
            refused.append(path)
    if refused:
        log.warning("Other users may be able to read %s, and its mode can't be changed from here.", refused[0])


def stored_in(root: Path) -> list[Path]:
    return [path for pattern in _STORED for path in root.glob(pattern)]


def close_store(root: Path) -> None:
    for path in stored_in(root):
        with suppress(FileNotFoundError):  # Another run has just removed it.
            if path.lstat().st_mode & _OTHERS and not path.is_symlink():
                close([*path.rglob("*"), path])
    if _holds_only_a_store(root):
        close([root, *root.iterdir()])


def git_rules(root: Path) -> str:
    rules = ["*"] if _holds_only_a_store(root) else [f"/{pattern}" for pattern in (GIT_IGNORE, *_STORED)]
    return "\n".join(["# Written by shadowgraph, whose store holds a copy of the audited records.", *rules, ""])


def _holds_only_a_store(root: Path) -> bool:
    """A sticky folder, such as /tmp, is for everyone even while it is empty."""

    def within(folder: Path) -> set[Path]:
        return {path for path in folder.iterdir() if not path.name.startswith((GIT_IGNORE, HALF_WRITTEN, WRITE_CHECK))}

    ours, kinds = set(stored_in(root)), {pattern.partition("/")[0] for pattern in _STORED}
    is_common = root.stat().st_mode & stat.S_ISVTX
    return not is_common and all(each.name in kinds and each.is_dir() and within(each) <= ours for each in within(root))
