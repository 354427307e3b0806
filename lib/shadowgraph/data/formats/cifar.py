"""The official CIFAR-10 and CIFAR-100 archives, in their Python and binary versions."""

import io
import pickle
import re
import tarfile
import zlib
from collections.abc import Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from shadowgraph.data.formats.arrays import as_inputs
from shadowgraph.data.references.source_records import Part, Reading, SourceFile, row_ids
from shadowgraph.errors import InputError
from shadowgraph.storage.locations import check_size

SUFFIXES = (".tar.gz", ".tgz", ".tar")

_BATCH = re.compile(r"(data_batch_\d|test_batch|train|test)(\.bin)?")
_PIXELS = 3 * 32 * 32


class _Inert:
    """Takes the place of numpy's classes. It only remembers the state that the pickle hands it."""

    state: Any = None

    def __init__(self, *arguments: object) -> None:
        pass

    def __setstate__(self, state: object) -> None:
        self.state = state


class _DataOnlyUnpickler(pickle.Unpickler):
    """Imports nothing and so can call nothing: an array comes out as its raw bytes."""

    def find_class(self, module: str, name: str) -> type[_Inert]:
        if module.startswith("numpy") and name in ("_reconstruct", "ndarray", "dtype"):
            return _Inert
        raise pickle.UnpicklingError(f"it asks for {module}.{name}, and a dataset may not run code")


def read(files: Sequence[SourceFile], reading: Reading) -> Iterator[Part]:
    return (part for file in files for part in _read_archive(file, reading.label))


def _read_archive(file: SourceFile, label: str | None) -> Iterator[Part]:
    if label not in (None, "label", "fine_label", "coarse_label"):
        raise InputError(f"{file.name} has no label '{label}'. CIFAR-100 has fine_label and coarse_label.")
    try:
        contents = _contents(file)
        batches = sorted(name for name in contents if _BATCH.fullmatch(name))
        if not batches:
            raise ValueError("it holds no batch")
        for name in batches:
            read_batch = _binary_batch if name.endswith(".bin") else _pickled_batch
            yield read_batch(name, contents, "coarse" if label == "coarse_label" else "fine")
    except (
        tarfile.TarError,
        pickle.UnpicklingError,
        zlib.error,
        EOFError,
        OSError,
        ValueError,
        TypeError,
        KeyError,
        AttributeError,
    ) as error:
        raise InputError(f"{file.name} is not a CIFAR archive: {error}") from None


def _contents(file: SourceFile) -> dict[str, bytes]:
    """Read in memory, so that no path in the archive is ever written to."""
    contents, size = {}, 0
    with tarfile.open(fileobj=io.BytesIO(file.data)) as archive:
        for entry in archive:
            size += entry.size
            check_size(size, file.name)
            if entry.isfile() and (stream := archive.extractfile(entry)):
                contents[PurePosixPath(entry.name).name] = stream.read()
    return contents


def _unpickle(data: bytes) -> dict[bytes, Any]:
    return dict(_DataOnlyUnpickler(io.BytesIO(data), encoding="bytes").load())


def _pickled_batch(name: str, contents: dict[str, bytes], level: str) -> Part:
    batch = _unpickle(contents[name])
    prefix, meta = (b"", "batches.meta") if "batch" in name else (f"{level}_".encode(), "meta")
    names = [each.decode() for each in _unpickle(contents[meta])[prefix + b"label_names"]]
    pixels = np.frombuffer(batch[b"data"].state[-1], np.uint8).reshape(-1, 3, 32, 32)
    labels = [int(label) for label in batch[prefix + b"labels"]]
    if len(labels) != len(pixels):
        raise ValueError(f"{name} has {len(labels)} labels for {len(pixels)} images")
    return Part(name, row_ids(name, len(pixels)), as_inputs(pixels, name), labels, names)


def _binary_batch(name: str, contents: dict[str, bytes], level: str) -> Part:
    label_bytes, meta = (1, "batches.meta.txt") if "batch" in name else (2, f"{level}_label_names.txt")
    rows = np.frombuffer(contents[name], np.uint8).reshape(-1, label_bytes + _PIXELS)
    labels = rows[:, 0 if level == "coarse" else label_bytes - 1].tolist()
    images = as_inputs(rows[:, label_bytes:].reshape(-1, 3, 32, 32), name)
    return Part(name, row_ids(name, len(rows)), images, labels, contents[meta].decode().split())
