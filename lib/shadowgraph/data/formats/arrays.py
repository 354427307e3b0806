"""Datasets as arrays: npz files, IDX files, and arrays from Python."""

import gzip
import io
import math
import re
import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph import limits
from shadowgraph.data.formats import matrix_files
from shadowgraph.data.labels.kinds import Classes, LabelKind
from shadowgraph.data.references.source_records import Part, Reading, SourceFile, row_ids
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.images import from_pixels, to_png
from shadowgraph.inputs import Frame, Images, Inputs, Numbers, Sparse, Texts
from shadowgraph.storage.locations import check_size

IDX_SUFFIXES = ("-ubyte", "-ubyte.gz")

NPZ_PAIRS = {"x": "y", "images": "labels", "features": "labels", "data": "labels", "inputs": "labels"}
_IDX_UNSIGNED_BYTES = b"\0\0\x08"


def as_inputs(array: NDArray[Any], name: str) -> Inputs:
    """Bytes in the shape of pictures are images. Any other numbers are features, and are kept exactly."""
    if array.size == len(array) and all(isinstance(each, str) for each in array.flat):
        return Texts.of(array.reshape(-1).tolist())
    if array.ndim < 2 or array.dtype.kind not in "biuf":
        raise InputError(
            f"{name} must be numbers with a row for each record, not {array.dtype} of shape {array.shape}."
        )
    if array.dtype != np.uint8 or array.ndim not in (3, 4):
        return Numbers(array if array.dtype == np.float32 else array.astype(np.float64))
    if array.ndim == 4 and array.shape[3] not in (1, 3, 4):
        if array.shape[1] not in (1, 3, 4):
            raise InputError(f"{name} has shape {array.shape}; images need 1, 3 or 4 channels, first or last.")
        array = array.transpose(0, 2, 3, 1)
    return Images([to_png(from_pixels(pixels)) for pixels in array])


def from_arrays(
    name: str,
    inputs: NDArray[Any] | Frame | Sparse,
    by_record: dict[str, NDArray[Any]],
    ids: Ids,
    kind: LabelKind | None = None,
) -> Part:
    """`by_record` has 'label', and perhaps 'id' and 'member'. `ids` stand in for a missing 'id'."""
    found = {}
    for column, values in by_record.items():
        sizes = [size for size in values.shape if size != 1]
        one_hot = column == "label" and len(sizes) == 2 and sizes[0] == len(inputs)
        if values.size != len(inputs) and not one_hot:
            raise InputError(f"{name} has {len(inputs):,} records, but '{column}' has shape {values.shape}.")
        try:
            found[column] = columns.from_array(values.reshape(sizes if one_hot else -1))
        except pa.ArrowException as error:
            raise InputError(f"{name}: '{column}' must hold all numbers or all text: {error}") from None
    table = pa.table(found)
    return Part(
        name,
        columns.text_ids(table, name) if "id" in by_record else ids,
        as_inputs(inputs, name) if isinstance(inputs, np.ndarray) else inputs,
        (kind or Classes()).read(table.select(["label"]), name) if "label" in by_record else [0.0] * len(inputs),
        membership=columns.members(table, name) if "member" in by_record else None,
    )


def read_npz(files: Sequence[SourceFile], reading: Reading) -> Iterator[Part]:
    return (part for file in files for part in _npz_parts(file, reading.kind))


def _npz_parts(file: SourceFile, kind: LabelKind) -> Iterator[Part]:
    arrays = matrix_files.read_numpy(file)
    found = False
    for split in ("{}", "{}_train", "{}_val", "{}_test", "train_{}", "val_{}", "test_{}"):
        for inputs, labels in NPZ_PAIRS.items():
            if split.format(inputs) in arrays and split.format(labels) in arrays:
                found, name = True, split.format(inputs)
                limits.check_table(file.name, *arrays[name].shape[:1] or [1])
                sources = {labels: "label", "id": "id", "ids": "id", "member": "member"}
                by_record = {c: arrays[split.format(s)] for s, c in sources.items() if split.format(s) in arrays}
                stem = file.name if split == "{}" else f"{file.name.removesuffix('.npz')}/{name}.npy"
                given = Sparse(arrays[name]) if hasattr(arrays[name], "tocsr") else arrays[name]
                part = from_arrays(file.name, given, by_record, row_ids(stem, len(given)), kind)
                yield part if split == "{}" else replace(part, test=np.full(len(part.ids), "train" not in split))
    if not found:
        raise InputError(f"{file.name} needs arrays x and y, or images and labels. It has: {', '.join(arrays)}.")


def read_idx(files: Sequence[SourceFile], reading: Reading) -> Iterator[Part]:
    by_name = {file.name.removesuffix(".gz"): file for file in files}
    pictures = [name for name in by_name if re.search(r"images[-.]idx3", name)]
    for name in pictures or by_name:
        split = re.split(r"[-_]?images[-.]idx3", name)[0]
        labels = re.sub(r"images([-.])idx3", r"labels\1idx1", name)
        if labels == name or labels not in by_name:
            raise InputError(f"{name} is half of a pair. Give the folder that has IDX files of images and of labels.")
        pixels = _idx_array(by_name[name])
        yield from_arrays(name, pixels, {"label": _idx_array(by_name[labels])}, row_ids(split, len(pixels)))


def _idx_array(file: SourceFile) -> NDArray[np.uint8]:
    stream = gzip.GzipFile(fileobj=io.BytesIO(file.data)) if file.name.endswith(".gz") else io.BytesIO(file.data)
    try:
        kind, dimensions = struct.unpack("3sB", stream.read(4))
        if kind != _IDX_UNSIGNED_BYTES:
            raise ValueError("its header is not that of unsigned bytes")
        shape = struct.unpack(f">{dimensions}I", stream.read(4 * dimensions))
        check_size(math.prod(shape), file.name)
        return np.frombuffer(stream.read(math.prod(shape)), np.uint8).reshape(shape)
    except (ValueError, OSError, EOFError, struct.error, zlib.error) as error:
        raise InputError(f"{file.name} is not a whole IDX file: {error}") from None
