"""The formats that a dataset may have. Its files' names tell which it is."""

import pkgutil
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from shadowgraph import images
from shadowgraph.data.formats import arrays, cifar, image_folders, table_files
from shadowgraph.data.references.source_records import Fetch, Part, Reading, SourceFile
from shadowgraph.errors import InputError
from shadowgraph.storage.locations import File, find_files


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    """The format is considered only if some file's name ends in one of these."""
    read: Callable[[Sequence[SourceFile], Reading], Iterable[Part]] | None
    """None for tables, whose columns must first get their roles."""
    choose: Callable[[list[str], Fetch], list[str]] | None = None
    """Picks its files from a folder's, or none if the folder is not of this format. By default, by their suffixes."""
    has_named_labels: bool = False


def _experiment(name: str) -> Callable[..., Any]:
    """The experiments build on this package, so their functions are named here, and imported when called."""
    return lambda *arguments: pkgutil.resolve_name(f"shadowgraph.experiments.{name}")(*arguments)


def _choose_csv(names: list[str], fetch: Fetch) -> list[str]:
    """A packed copy beside its file is left out."""
    found = [name for name in names if name.lower().endswith(table_files.CSV_SUFFIXES)]
    return [name for name in found if not (name.endswith(".gz") and name.removesuffix(".gz") in found)]


_PARQUET = Format((".parquet",), None)

# In order of preference, for a folder that holds several kinds.
FORMATS = (
    Format(("words.txt", "words.txt.gz"), _experiment("words:read"), _experiment("words:choose")),
    Format(images.SUFFIXES, image_folders.read, image_folders.choose),
    Format((".png",), _experiment("punks:read"), _experiment("punks:choose"), has_named_labels=True),
    _PARQUET,
    Format(arrays.IDX_SUFFIXES, arrays.read_idx),
    Format(cifar.SUFFIXES, cifar.read, has_named_labels=True),
    Format((".npz",), arrays.read_npz),
    Format(table_files.CSV_SUFFIXES, None, _choose_csv),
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


def read_parts(files: Sequence[SourceFile], reading: Reading) -> list[Part] | None:
    """None if the files are tables."""
    data, settings = {file.name: file.data for file in files}, reading.settings
    format_, _ = _recognise(list(data), data.__getitem__) or (_PARQUET, [])
    if format_.read is None:
        return None
    if len(reading.labels) > 1 or not (format_.has_named_labels or reading.label in (None, "label", "fine_label")):
        raise InputError(f"This dataset has one label for each record, and no column '{reading.labels[-1]}'.")
    for setting in ("text", "id"):
        if column := getattr(settings, setting):
            raise InputError(f"This dataset is not a table, so it has no column '{column}'. Leave `{setting}` out.")
    # Without these, an audit could miss the leak.
    for column in filter(None, [*settings.trait_columns.names, settings.weight]):
        raise InputError(
            f"This dataset is not a table, so it has no column '{column}'. Save it as Parquet or CSV, with that column."
        )
    return list(format_.read(files, reading))
