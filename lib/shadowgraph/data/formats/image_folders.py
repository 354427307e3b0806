"""A folder of images for each class, perhaps below a folder for each split."""

from collections.abc import Sequence
from pathlib import PurePosixPath

import numpy as np

from shadowgraph import images
from shadowgraph.data.references.source_records import FOLDER, Fetch, Part, Reading, SourceFile, names_a_test_split
from shadowgraph.ids import Ids
from shadowgraph.inputs import Images
from shadowgraph.progress import log

_SPLIT_FOLDERS = {"train", "training", "test", "testing", "val", "valid", "validation"}
_SPLIT_FOLDERS |= {f"{split}{gap}set" for split in _SPLIT_FOLDERS for gap in "_-"}


def choose(names: list[str], fetch: Fetch) -> list[str]:
    pictures = [name for name in names if name.lower().endswith(images.SUFFIXES)]
    in_classes = [name for name in pictures if _class_of(name)]
    if len(set(map(_class_of, in_classes))) < 2:
        return []
    if len(in_classes) < len(pictures):
        log.info("Left out %d images that are in no class's folder.", len(pictures) - len(in_classes))
    return in_classes


def read(files: Sequence[SourceFile], reading: Reading) -> list[Part]:
    ids = [file.name for file in files]
    labels = _as_labels([_class_of(id_) or "" for id_ in ids])
    test = np.array([names_a_test_split(_split_of(id_) or "") for id_ in ids])
    return [Part(FOLDER, Ids(ids), Images([file.data for file in files]), labels, test=test)]


def _split_of(path: str) -> str | None:
    folders = PurePosixPath(path).parts[:-1]
    return folders[0] if len(folders) > 1 and folders[0].lower() in _SPLIT_FOLDERS else None


def _class_of(path: str) -> str | None:
    """The top folder, or the one below a split's folder."""
    folders = PurePosixPath(path).parts[:-1]
    return folders[bool(_split_of(path))] if folders else None


def _as_labels(folders: list[str]) -> Sequence[int | str]:
    """Folders called 0 to C - 1 are those classes, not the order 0, 1, 10, 2."""
    distinct = set(folders)
    return [int(name) for name in folders] if distinct == set(map(str, range(len(distinct)))) else folders
