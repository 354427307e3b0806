"""Images with several labels each: from a dataset's columns, or from the fields of its files' names."""

import hashlib
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from numpy.typing import NDArray

from shadowgraph import images
from shadowgraph.data.formats import datasets, hugging_face, table_files
from shadowgraph.data.formats.queries import read_queries
from shadowgraph.data.labels.classes import are_numbers
from shadowgraph.data.references.pipeline import read_dataset
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.ids import Ids
from shadowgraph.inputs import Images, Inputs
from shadowgraph.progress import log
from shadowgraph.records import Floats, sampled

Bins = int | list[float]
"""A number of bins that are about equally full, or the values at which a new bin starts."""


@dataclass(frozen=True)
class Attribute:
    name: str
    labels: NDArray[np.int64]
    values: list[str]


@dataclass(frozen=True)
class Described:
    """In the order of the ids."""

    ids: Ids
    images: list[bytes]
    attributes: list[Attribute]
    malformed_names: int
    copies: int


@dataclass(frozen=True)
class _Column:
    """Numbers to be binned, or else positions in `names`."""

    values: NDArray[np.int64] | Floats
    names: list[str] | None = None


def read_attributes(
    dataset: str, names: Sequence[str], bins: Mapping[str, Bins], fields: Sequence[str], sample: int | None
) -> Described:
    malformed = 0
    if fields:
        ids, inputs, found, malformed = _from_names(dataset, names, bins, fields)
    else:
        ids, inputs, found = _from_columns(dataset, names, bins)
    if not inputs.has_pixels:
        raise InputError(f"Buckets are for a gallery of images, and {dataset} holds none.")
    # A copy on each side of the split would flatter the classifiers, and be found twice in the gallery.
    first_of: dict[bytes, int] = {}
    for row in ids.order().tolist():
        first_of.setdefault(_pixel_digest(ids[row], inputs[row]), row)
    rows = np.array(list(first_of.values()))[sampled(len(first_of), sample or len(first_of))]
    attributes = [
        _attribute(name, _Column(column.values[rows], column.names), bins.get(name))
        for name, column in zip(names, found, strict=True)
    ]
    return Described(ids.take(rows), [inputs[r] for r in rows], attributes, malformed, len(ids) - len(first_of))


def _pixel_digest(id_: str, data: bytes) -> bytes:
    return hashlib.sha256(images.canonical_bytes(images.decode_record(id_, data))).digest()


def _from_columns(dataset: str, names: Sequence[str], bins: Mapping[str, Bins]) -> tuple[Ids, Inputs, list[_Column]]:
    files, found = datasets.fetch(dataset), []
    ids = Ids()
    inputs: Inputs = Images([])
    for name in names:
        if name in bins and files[0].name.lower().endswith(".parquet"):  # Its numbers need not be whole.
            read = {file.name: table_files.parse_table(file.data, file.name) for file in files}
            ids, inputs = hugging_face.read_images(read)
            columns.check_unique(ids, dataset)
            numbers = [
                columns.numbers(table, [table_files.tidy_name(name)], where)[:, 0] for where, table in read.items()
            ]
            found.append(_Column(np.concatenate(numbers)))
            continue
        examples = read_dataset(dataset, name).examples
        ids, inputs = examples.ids, examples.inputs
        if name in bins and not are_numbers(examples.class_names):
            raise InputError(f"'{name}' holds names, so it can't be binned.")
        found.append(_Column(examples.labels, examples.class_names))
    return ids, inputs, found


def _from_names(
    dataset: str, names: Sequence[str], bins: Mapping[str, Bins], fields: Sequence[str]
) -> tuple[Ids, Inputs, list[_Column], int]:
    for name in names:
        if name not in fields:
            raise InputError(f"The files' names have no field '{name}'. {did_you_mean(name, fields)}")
    ids, inputs = read_queries(dataset)
    parsed = {row: each for row, id_ in enumerate(ids) if (each := _parse_name(id_, fields, bins))}
    if malformed := [id_ for row, id_ in enumerate(ids) if row not in parsed]:
        problem = f"{len(malformed):,} of the {len(ids):,} names are not {'_'.join(fields)}, such as '{malformed[0]}'"
        if len(malformed) > len(parsed):
            raise InputError(f"{problem}. List every field, in order, even those that are not attributes.")
        log.warning("%s. They are skipped.", problem)
    found = []
    for name in names:
        texts = [own[name] for own in parsed.values()]
        if name in bins:
            found.append(_Column(np.array(texts, dtype=np.float64)))
        else:
            values = [str(int(text)) if text.isdecimal() else text for text in texts]
            known = sorted(set(values), key=lambda text: (0, int(text), "") if text.isdecimal() else (1, 0, text))
            position_of = {value: position for position, value in enumerate(known)}
            found.append(_Column(np.array([position_of[value] for value in values]), known))
    kept = inputs.take(np.array(list(parsed), dtype=np.intp))
    return ids.take(list(parsed)), kept, found, len(malformed)


def _parse_name(id_: str, fields: Sequence[str], bins: Mapping[str, Bins]) -> dict[str, str] | None:
    name = PurePosixPath(id_).name.lower()
    stem = PurePosixPath(id_).name[: min((name.find(s) for s in images.SUFFIXES if s in name), default=len(name))]
    values = [value.strip() for value in stem.split("_")]
    if len(values) != len(fields) or not all(values):
        return None
    found = dict(zip(fields, values, strict=True))
    try:
        return found if all(math.isfinite(float(found[field])) for field in bins) else None
    except ValueError:
        return None


def _attribute(name: str, column: _Column, bins: Bins | None) -> Attribute:
    labels, names = column.values, column.names or []
    if bins is not None:
        if not np.isfinite(labels).all():
            raise InputError(f"'{name}' has a value that is missing or infinite.")
        if isinstance(bins, int):
            bins = np.quantile(labels, np.arange(1, bins) / bins, method="higher").tolist()
        edges = np.unique(bins)
        labels = np.searchsorted(edges, labels, side="right")
        between = [f"{low:.15g} to under {high:.15g}" for low, high in itertools.pairwise(edges)]
        names = [f"under {edges[0]:.15g}", *between, f"{edges[-1]:.15g} and over"]
    present, positions = np.unique(labels, return_inverse=True)
    if len(present) < 2:
        raise InputError(f"Every record has the same '{name}', so it can't choose a bucket.")
    return Attribute(name, positions, [names[label] for label in present])
