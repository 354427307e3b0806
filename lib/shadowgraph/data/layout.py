"""Datasets in tables: the Hugging Face layout for images, texts, and rows of numbers."""

import difflib
import json
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data import columns, tables
from shadowgraph.data.examples import Examples
from shadowgraph.data.parts import Part, SourceFile, names_a_test_split
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.inputs import Images, Numbers, Texts
from shadowgraph.progress import log
from shadowgraph.records import Flags

_IMAGE_COLUMNS, _LABEL_COLUMNS = ("img", "image"), ("fine_label", "label")


def to_table(examples: Examples) -> pa.Table:
    inputs = examples.inputs.to_columns()
    features = {column: {"_type": "Image"} for column in inputs if column in _IMAGE_COLUMNS}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"id": examples.ids, **inputs}, metadata=metadata)
    return with_label(table, "label", examples.labels, examples.class_names)


def with_label(table: pa.Table, column: str, labels: NDArray[np.int64], class_names: list[str]) -> pa.Table:
    """`table` is from `to_table`."""
    described = json.loads(table.schema.metadata[b"huggingface"])
    described["info"]["features"][column] = {"_type": "ClassLabel", "names": class_names}
    return table.append_column(column, pa.array(labels)).replace_schema_metadata({"huggingface": json.dumps(described)})


def read_file(file: SourceFile, label: str | None, ignore: Sequence[str]) -> Part:
    wanted = (tables.tidy_name(label),) if label else _LABEL_COLUMNS
    table = tables.parse_table(file.data, file.name, landmarks=wanted)
    ignored = {tables.tidy_name(name) for name in ignore}
    kept = [name for name in table.column_names if name not in ignored]
    # A column may be absent, as from a pool. But a misspelt one would stay in as a feature.
    for absent in ignored - set(table.column_names):
        if difflib.get_close_matches(absent, kept, cutoff=0.8):
            raise InputError(f"{file.name} has no column '{absent}' to ignore. {did_you_mean(absent, kept)}")
    return from_table(table.select(kept), file.name, wanted)


def from_table(table: pa.Table, name: str, label_columns: tuple[str, ...] = _LABEL_COLUMNS) -> Part:
    if not len(table):
        raise InputError(f"{name} has no rows.")
    label = columns.first_present(table, label_columns, name)
    labels, declared = columns.labels(table, label, name), _declared_names(table, label)
    membership = columns.members(table, name) if "member" in table.column_names else None
    test = _test_rows(table, label)
    if any(column in table.column_names for column in _IMAGE_COLUMNS):
        return Part(name, *read_images(table, name), labels, declared, membership, test=test)

    ids = columns.text_ids(table, name) if "id" in table.column_names else row_ids(name, len(table))
    if "features" in table.column_names:
        return Part(
            name, ids, Numbers(columns.vectors(table, "features", name)), labels, declared, membership, test=test
        )
    not_inputs = {"id", "member", label} | (set() if test is None else {"split"})
    others = [column for column in table.column_names if column not in not_inputs]
    if "text" in others and _holds_words(table, name):
        if unused := [column for column in others if column not in ("text", "prediction")]:
            log.info("%s holds texts. Its columns %s are not used.", name, ", ".join(unused[:12]))
        return Part(name, ids, Texts.of(columns.texts(table, name)), labels, declared, membership, test=test)
    if not others or any(pa.types.is_struct(table[column].type) for column in others):
        columns.first_present(table, (*_IMAGE_COLUMNS, "text", "features"), name)
    try:
        features = columns.numbers(table, others, name)
    except InputError as error:
        raise InputError(f"{error} List any column that is not a feature under `ignore`.") from None
    return Part(name, ids, Numbers(features), labels, declared, membership, others, test)


def _holds_words(table: pa.Table, name: str) -> bool:
    """A column called text may be one feature among others."""
    try:
        columns.numbers(table.select(["text"]).drop_null(), ["text"], name)
    except InputError:
        return True
    return False


def _test_rows(table: pa.Table, label: str) -> Flags | None:
    """From a column called split, if it holds such names as train and test."""
    if "split" not in table.column_names or label == "split":
        return None
    splits = [str(split) for split in table["split"].to_pylist()]
    held_out = set(filter(names_a_test_split, set(splits)))
    if not held_out and not any("train" in split.lower() for split in set(splits)):
        return None
    return np.array([split in held_out for split in splits])


def row_ids(name: str, count: int) -> list[str]:
    """For records that have no id of their own: the file's name, and the row from 0."""
    return [f"{name.rpartition('.')[0] or name}/{row}" for row in range(count)]


def read_images(table: pa.Table, name: str) -> tuple[list[str], Images]:
    """Each row's id and encoded image."""
    column = columns.first_present(table, _IMAGE_COLUMNS, name)
    cells = columns.complete(table, column, name).to_pylist()
    cells = [cell if isinstance(cell, dict) else {"bytes": cell} for cell in cells]
    for row, cell in enumerate(cells):
        if not isinstance(cell.get("bytes"), bytes):
            raise InputError(f"{name}: row {row + 1} of '{column}' does not hold an image's bytes.")
    images = Images([cell["bytes"] for cell in cells])
    if "id" in table.column_names:
        return columns.text_ids(table, name), images
    # Many datasets on the hub record no paths.
    return [cell.get("path") or id_ for cell, id_ in zip(cells, row_ids(name, len(cells)), strict=True)], images


def _declared_names(table: pa.Table, column: str) -> list[str] | None:
    metadata = json.loads((table.schema.metadata or {}).get(b"huggingface", "{}"))
    features = {tables.tidy_name(name): value for name, value in metadata.get("info", {}).get("features", {}).items()}
    names = features.get(column, {}).get("names")
    return [str(name) for name in names] if names else None
