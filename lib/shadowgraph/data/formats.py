"""The formats that a dataset may have. Its files' names tell which it is."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shadowgraph import images
from shadowgraph.data import arrays, cifar, image_folders, layout, tables
from shadowgraph.data.parts import Fetch, Part, Reading, SourceFile
from shadowgraph.errors import InputError
from shadowgraph.storage.locations import File, find_files


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    """The format is considered only if some file's name ends in one of these."""
    read: Callable[[Sequence[SourceFile], Reading], Iterable[Part]]
    choose: Callable[[list[str], Fetch], list[str]] | None = None
    """Picks its files from a folder's, or none if the folder is not of this format. By default, by their suffixes."""
    settings: tuple[str, ...] = ()
    """Which of `label` and `text` can name a column."""


def _experiment(name: str) -> Callable[..., Any]:
    """The experiments build on this package, so their functions are named here, and imported when called."""
    return lambda *arguments: pkgutil.resolve_name(f"shadowgraph.experiments.{name}")(*arguments)


_PARQUET = Format((".parquet",), layout.read, settings=("label", "text"))

# In order of preference, for a folder that holds several kinds.
FORMATS = (
    Format(("words.txt", "words.txt.gz"), _experiment("words:read"), _experiment("words:choose")),
    Format(images.SUFFIXES, image_folders.read, image_folders.choose),
    Format((".png",), _experiment("punks:read"), _experiment("punks:choose"), settings=("label",)),
    _PARQUET,
    Format(arrays.IDX_SUFFIXES, arrays.read_idx),
    Format(cifar.SUFFIXES, cifar.read, settings=("label",)),
    Format((".npz",), arrays.read_npz),
    Format(tables.CSV_SUFFIXES, layout.read, layout.choose_csv, settings=("label", "text")),
)


def _recognise(names: list[str], fetch: Fetch) -> tuple[Format, list[str]] | None:
    for format_ in FORMATS:
        chosen = [name for name in names if name.lower().endswith(format_.suffixes)]
        if chosen and (chosen := format_.choose(names, fetch) if format_.choose else chosen):
            return format_, chosen
    return None


def find_dataset(location: str) -> list[File]:
    files = {file.key: file for file in find_files(location, ("",))}
    if found := _recognise(list(files), lambda name: files[name].read()):
        return [files[name] for name in found[1]]
    if any(name.lower().endswith(images.SUFFIXES) for name in files):
        raise InputError(f"{location} needs a folder of images for each class, and at least two classes.")
    # A single file is a table, whatever it is called. A folder gets the message that lists the suffixes.
    return find_files(location, tuple(dict.fromkeys(s for each in FORMATS[1:] for s in each.suffixes)))


def _format_of(files: Sequence[SourceFile]) -> Format:
    data = {file.name: file.data for file in files}
    return (_recognise(list(data), data.__getitem__) or (_PARQUET, []))[0]


def are_tables(files: Sequence[SourceFile]) -> bool:
    return _format_of(files).read is layout.read


def read_parts(files: Sequence[SourceFile], reading: Reading) -> list[Part]:
    format_ = _format_of(files)
    if "label" not in format_.settings and reading.label not in (None, "label", "fine_label"):
        raise InputError(f"This dataset has one label for each record, and no column '{reading.label}'.")
    traits = reading.traits
    named = {"text": reading.text, "id": reading.id, "person": traits.person, "group": next(iter(traits.groups), None)}
    named["weight"] = reading.weight
    for setting, column in named.items():
        if column and "text" not in format_.settings:
            advice = "Save it as Parquet or CSV, with that column."
            if setting in ("text", "id"):  # Without the others, an audit could miss the leak.
                advice = f"Leave `{setting}` out."
            raise InputError(f"This dataset is not a table, so it has no column '{column}'. {advice}")
    return list(format_.read(files, reading))
