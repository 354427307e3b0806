"""Tells a dataset's format from its files' names, and reads it."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from shadowgraph import images
from shadowgraph.data import arrays, cifar, layout
from shadowgraph.data.parts import Part, SourceFile, names_a_test_split
from shadowgraph.errors import InputError
from shadowgraph.experiments import punks, words
from shadowgraph.inputs import Images
from shadowgraph.progress import log
from shadowgraph.storage.locations import File, find_files, open_store

# In order of preference, for a folder that holds several kinds.
_OTHER_KINDS = ((".parquet",), arrays.IDX_SUFFIXES, cifar.SUFFIXES, (".npz",), (".csv", ".tsv"))
_SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_SPLIT_FOLDERS |= {f"{split}{gap}set" for split in _SPLIT_FOLDERS for gap in "_-"}


def find_dataset(location: str) -> list[File]:
    folder = open_store(location)
    if any(map(folder.exists, words.DICTIONARIES)):
        lists = [File(folder, key) for key in folder.keys() if words.belongs(key)]
        if len(lists) > 1:
            return lists
    files = find_files(location, (*images.SUFFIXES, *(suffix for kind in _OTHER_KINDS for suffix in kind)))
    pictures = [file for file in files if file.key.lower().endswith(images.SUFFIXES)]
    in_classes = [file for file in pictures if _class_of(file.key)]
    if len({_class_of(file.key) for file in in_classes}) > 1:
        if len(in_classes) < len(pictures):
            log.info("Left out %d images that are in no class's folder.", len(pictures) - len(in_classes))
        return in_classes
    if punks.are_punks(beside := [file for file in files if "/" not in file.key]):
        return beside
    for kind in _OTHER_KINDS:
        if chosen := [file for file in files if file.key.lower().endswith(kind)]:
            return chosen
    if pictures:
        raise InputError(f"{location} needs a folder of images for each class, and at least two classes.")
    return files


def _split_of(path: str) -> str | None:
    folders = PurePosixPath(path).parts[:-1]
    return folders[0] if len(folders) > 1 and folders[0].lower() in _SPLIT_FOLDERS else None


def _class_of(path: str) -> str | None:
    """The top folder, or the one below a split's folder."""
    folders = PurePosixPath(path).parts[:-1]
    return folders[bool(_split_of(path))] if folders else None


def read_parts(files: Sequence[SourceFile], label: str | None, ignore: Sequence[str] = ()) -> list[Part]:
    name = files[0].name.lower()
    if len({file.name.lower().endswith(images.SUFFIXES) for file in files}) > 1:  # A sheet, and its table.
        return [punks.read(files, label)]
    are_words = len(files) > 1 and any(file.name in words.DICTIONARIES for file in files)
    has_columns = not (are_words or name.endswith((*images.SUFFIXES, *arrays.IDX_SUFFIXES, ".npz")))
    if not has_columns and label not in (None, "label", "fine_label"):
        raise InputError(f"This dataset has one label for each record, and no column '{label}'.")
    if are_words:
        return list(words.read(files))
    if name.endswith(images.SUFFIXES):
        ids = [file.name for file in files]
        labels = _as_labels([_class_of(id_) or "" for id_ in ids])
        test = np.array([names_a_test_split(_split_of(id_) or "") for id_ in ids])
        return [Part("The dataset", ids, Images([file.data for file in files]), labels, test=test)]
    if name.endswith(arrays.IDX_SUFFIXES):
        return list(arrays.read_idx(files))
    if name.endswith(cifar.SUFFIXES):
        return [part for file in files for part in cifar.read_archive(file, label)]
    if name.endswith(".npz"):
        return [part for file in files for part in arrays.read_npz(file)]
    return [layout.read_file(file, label, ignore) for file in files]


def _as_labels(folders: list[str]) -> Sequence[int | str]:
    """Folders called 0 to C - 1 are those classes, not the order 0, 1, 10, 2."""
    distinct = set(folders)
    return [int(name) for name in folders] if distinct == set(map(str, range(len(distinct)))) else folders
