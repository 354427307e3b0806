"""The data files of a recipe: their names in a key, and their way to a worker on another node."""

import os
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from shadowgraph.provenance.source import scratch_folder

_BESIDE = "<recipe>/"
_MOST_BYTES_SENT = 256 * 2**20
_LARGEST_GUESS = 16 * 2**20  # Less, as a file that the code merely names may never be read.


@dataclass(frozen=True)
class RecipeFiles:
    """A file below either folder is named from there, so that moving the project changes no key."""

    recipe_folder: Path | None
    working_folder: Path
    copies: dict[Path, bytes] = field(default_factory=dict, repr=False)

    def name(self, path: Path) -> str:
        if self.recipe_folder and path.is_relative_to(self.recipe_folder):
            return _BESIDE + path.relative_to(self.recipe_folder).as_posix()
        return (path.relative_to(self.working_folder) if path.is_relative_to(self.working_folder) else path).as_posix()

    def path(self, name: str) -> Path:
        if self.recipe_folder and name.startswith(_BESIDE):
            return self.recipe_folder / name.removeprefix(_BESIDE)
        return self.working_folder / name

    def packed(self, names: Iterable[str], strings: Iterable[str]) -> Self:
        """With copies of the named files that are below the two folders.

        A file that is read only in training is not known yet, so any small one that the code names goes too.
        """
        folders = [folder for folder in (self.recipe_folder, self.working_folder) if folder]
        wanted = [(self.path(name), _MOST_BYTES_SENT) for name in names]
        wanted += [(Path(os.path.normpath(folder / each)), _LARGEST_GUESS) for each in strings for folder in folders]
        copies: dict[Path, bytes] = {}
        room = _MOST_BYTES_SENT
        for path, largest in wanted:
            with suppress(OSError, ValueError):  # Most strings are not file names.
                is_local = path not in copies and any(map(path.is_relative_to, folders)) and path.is_file()
                if is_local and path.stat().st_size <= min(largest, room):
                    copies[path] = path.read_bytes()
                    room -= len(copies[path])
        return replace(self, copies=copies)

    def unpacked(self) -> Self:
        """For a worker, whose working directory it sets. A node that lacks the files gets copies of both folders."""
        if not self.copies:
            return replace(self, working_folder=Path.cwd())
        root = None
        if not (self.working_folder.is_dir() and all(path.is_file() for path in self.copies)):
            root = Path(tempfile.mkdtemp(dir=scratch_folder())).resolve()

        def here(path: Path) -> Path:
            return root / path.relative_to(path.anchor) if root else path

        for path, data in self.copies.items() if root else ():
            here(path).parent.mkdir(parents=True, exist_ok=True)
            here(path).write_bytes(data)
        here(self.working_folder).mkdir(parents=True, exist_ok=True)
        os.chdir(here(self.working_folder))
        return type(self)(self.recipe_folder and here(self.recipe_folder), here(self.working_folder))


def in_words(name: str) -> str:
    return name.removeprefix(_BESIDE)
