"""Temporary folders that don't stay for ever when their run is killed.

A run holds a lock on a file in each. The kernel frees that lock however the run ends, so a later run can tell what is
abandoned. A process id or an age could not tell it: ids are used again, and a run may last for days.
"""

import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

SHORT_PARENT = "/tmp"
"""For a folder whose path must be short, where the usual parent's is not."""

_PREFIX, _LOCK = "sg-", ".shadowgraph-in-use"


@contextmanager
def temporary_folder(parent: str | None = None) -> Iterator[str]:
    """No other user can enter it."""
    remove_abandoned()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=parent))
    with (unnamed := folder / f"{_LOCK}.new").open("wb") as lock:
        try:
            with suppress(OSError):  # On a file system with no locks it gets no name, and so is never taken.
                fcntl.flock(lock, fcntl.LOCK_EX)
                unnamed.rename(folder / _LOCK)  # Only now, or another run could find it free.
            yield str(folder)
        finally:
            _remove(folder)


def remove_abandoned() -> None:
    """Those of this user's runs that were killed."""
    for parent in {tempfile.gettempdir(), SHORT_PARENT}:
        for folder in Path(parent).glob(f"{_PREFIX}*"):
            with suppress(OSError):  # It is in use, or is not one of ours.
                if folder.lstat().st_uid == os.getuid() and not folder.is_symlink():
                    with (folder / _LOCK).open("r+b") as lock:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                        _remove(folder)


def _remove(folder: Path) -> None:
    """The lock goes last, so that a removal which is cut short is finished by the next run."""
    with suppress(OSError):
        for path in [each for each in folder.iterdir() if each.name != _LOCK]:
            if path.is_dir() and not path.is_symlink():
                shutil.rmtree(path)
            else:
                path.unlink()
        (folder / _LOCK).unlink(missing_ok=True)
        folder.rmdir()
