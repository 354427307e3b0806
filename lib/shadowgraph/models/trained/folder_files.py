"""Which files of a model's folder are left to search, once the model itself has been read."""

from collections.abc import Collection, Iterable
from fnmatch import fnmatch
from pathlib import Path

# What Python, the hub's client and a file manager leave behind. A compiled module's source is searched.
_LITTER = ("*__pycache__/*.pyc", ".cache/huggingface/*", "*.DS_Store")
_HISTORY = ".git"


def other_files(
    folder: Path, read: Collection[Path], metadata: Iterable[str] = (), elsewhere: Iterable[str] = ()
) -> dict[str, Path | None]:
    """`metadata` are patterns of names that hold no records. None is for a file that isn't here to be read."""
    found: dict[str, Path | None] = dict.fromkeys(elsewhere)
    for path in sorted(folder.rglob("*")):
        name = path.relative_to(folder)
        if name.parts[0] == _HISTORY:
            found[_HISTORY] = None
        elif path in read:
            found.pop(name.as_posix(), None)
        elif path.is_symlink() or not path.is_dir():  # A link to a folder is not followed, so it counts as unread.
            found[name.as_posix()] = path if path.is_file() else None
    return {
        name: path
        for name, path in found.items()
        if not any(fnmatch(name, each) for each in _LITTER)
        and not any(fnmatch(name.rpartition("/")[2], each) for each in metadata)
    }
