"""Datasets in tables: the Hugging Face layout for images, texts, and rows of numbers."""

import difflib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data import columns, tables
from shadowgraph.data.examples import Examples
from shadowgraph.data.label_kinds import LabelKind
from shadowgraph.data.parts import Fetch, Part, Reading, SourceFile, names_a_test_split, row_ids
from shadowgraph.data.traits import TraitColumns, Traits
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.inputs import Frame, Images, Numbers, Texts
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats
from shadowgraph.storage import parquet

_IMAGE_COLUMNS, LABEL_COLUMNS = ("img", "image"), ("fine_label", "label")
_NOT_NUMBERS = Numbers(np.zeros((0, 0)))
"""Stands for a table's inputs until all the files have been read."""


def to_table(examples: Examples) -> pa.Table:
    inputs = examples.inputs.to_columns()
    features = {column: {"_type": "Image"} for column in inputs if column in _IMAGE_COLUMNS}
    metadata = {"huggingface": json.dumps({"info": {"features": features}})}
    table = pa.table({"id": examples.ids, **inputs}, metadata=metadata)
    if examples.labels.ndim > 1:
        return table.append_column("label", parquet.matrix_column(examples.labels))
    if not examples.class_names:
        return table.append_column("label", pa.array(examples.labels))
    return with_label(table, "label", examples.labels, examples.class_names)


def with_label(table: pa.Table, column: str, labels: NDArray[np.int64], class_names: list[str]) -> pa.Table:
    """`table` is from `to_table`."""
    described = json.loads(table.schema.metadata[b"huggingface"])
    described["info"]["features"][column] = {"_type": "ClassLabel", "names": class_names}
    return table.append_column(column, pa.array(labels)).replace_schema_metadata({"huggingface": json.dumps(described)})


def choose_csv(names: list[str], fetch: Fetch) -> list[str]:
    """A packed copy beside its file is left out."""
    found = [name for name in names if name.lower().endswith(tables.CSV_SUFFIXES)]
    copies = {f"{name}.gz" for name in found}
    return [name for name in found if name not in copies]


def read(files: Sequence[SourceFile], reading: Reading) -> list[Part]:
    labels = (tables.tidy_name(reading.label),) if reading.label else LABEL_COLUMNS
    text = tables.tidy_name(reading.text) if reading.text else None
    parts, spelled, ids_are_given = [], [], False
    for file in files:
        spelled.append(tables.parse_as_spelled(file.data, file.name, labels, tables.is_csv(file.name)))
        table = tables.tidy_cells(spelled[-1], file.name)
        traits = read_traits(table, reading.traits, file.name)
        table = _with_ids(_without_ignored(table, file, reading.ignore), file.name, reading.id)
        no_features = {tables.tidy_name(each) for each in (reading.traits.person, reading.weight) if each}
        table = table.select([name for name in table.column_names if name not in no_features - {"id", text, *labels}])
        part = _from_table(table, spelled[-1], file.name, labels, text, reading.kind)
        part = replace(part, traits=traits, weights=_weights(spelled[-1], file.name, reading.weight))
        if part.feature_names:
            spellings = {tables.tidy_name(name): name.strip() for name in spelled[-1].column_names}
            part = replace(part, column_names=[spellings[name] for name in part.feature_names])
        parts.append(part)
        ids_are_given |= "id" in table.column_names
    if any(part.inputs is _NOT_NUMBERS for part in parts):
        parts = _as_frames(parts, spelled)
    if ids_are_given:
        return parts
    ids = _distinct({part.name: part.ids for part in parts})
    return [replace(part, ids=ids[part.name]) for part in parts]


def _weights(spelled: pa.Table, name: str, column: str | None) -> Floats | None:
    if not column:
        return None
    from shadowgraph.data.sheets import Sheet  # It imports pandas, which is slow.

    return Sheet.of_file(spelled, name, tables.is_csv(name)).weights(column)


def read_traits(table: pa.Table, wanted: TraitColumns, where: str) -> Traits:
    """`table` has tidy names."""

    def cells_of(name: str) -> list[Any]:
        column = columns.first_present(table, (tables.tidy_name(name),), where)
        return with_declared_names(table[column].to_pylist(), table.schema.metadata or {}, column)

    return Traits.read(wanted, cells_of, where)


def with_declared_names(cells: list[Any], of_schema: Mapping[bytes, bytes], column: str) -> list[Any]:
    names = dict(enumerate(declared_names(of_schema, column) or ()))
    return [names.get(cell, cell) for cell in cells] if names else cells


def _with_ids(table: pa.Table, name: str, column: str | None) -> pa.Table:
    if not column or tables.tidy_name(column) == "id":
        return table
    column = columns.first_present(table, (tables.tidy_name(column),), name)
    return table.select([each for each in table.column_names if each not in (column, "id")]).append_column(
        "id", table[column]
    )


def _as_frames(parts: list[Part], spelled: list[pa.Table]) -> list[Part]:
    """If one file has text, dates or empty cells, all become tables, with the same types."""
    from shadowgraph.data.sheets import Sheet, usual_frame  # It imports pandas, which is slow.

    names, sheets = parts[0].column_names or [], []
    for part, table in zip(parts, spelled, strict=True):
        if set(part.feature_names or ()) != set(parts[0].feature_names or ()):
            raise InputError(f"{part.name} has other columns than {parts[0].name}.")
        sheets.append(Sheet.of_file(table, part.name, tables.is_csv(part.name)).select(names, "which is a feature"))
    frame, ends = usual_frame(sheets), np.cumsum([len(part.ids) for part in parts])
    return [
        replace(part, inputs=Frame(frame.iloc[end - len(part.ids) : end]), feature_names=parts[0].feature_names)
        for part, end in zip(parts, ends, strict=True)
    ]


def _distinct(ids: dict[str, list[str]]) -> dict[str, list[str]]:
    """Hugging Face keeps only an image's file name, which images from different folders may share."""
    if len({id_ for each in ids.values() for id_ in each}) == sum(map(len, ids.values())):
        return ids
    by_row = {name: row_ids(name, len(each)) for name, each in ids.items()}
    if by_row != ids:
        log.info(
            "Some images share a file name, so ids are file and row, such as '%s'.", row_ids(next(iter(ids)), 1)[0]
        )
    return by_row


def _without_ignored(table: pa.Table, file: SourceFile, ignore: Sequence[str]) -> pa.Table:
    ignored = {tables.tidy_name(name) for name in ignore}
    kept = [name for name in table.column_names if name not in ignored]
    # A column may be absent, as from a pool. But a misspelt one would stay in as a feature.
    for absent in ignored - set(table.column_names):
        if difflib.get_close_matches(absent, kept, cutoff=0.8):
            raise InputError(f"{file.name} has no column '{absent}' to ignore. {did_you_mean(absent, kept)}")
    return table.select(kept)


def _from_table(
    table: pa.Table, spelled: pa.Table, name: str, label_columns: tuple[str, ...], text: str | None, kind: LabelKind
) -> Part:
    if not len(table):
        raise InputError(f"{name} has no rows.")
    label = columns.first_present(table, label_columns, name)
    labels: Sequence[Any]
    if kind.is_numeric:
        from shadowgraph.data.sheets import Sheet

        sheet = Sheet.of_file(spelled, name, tables.is_csv(name))
        labels = sheet.quantity(sheet.find(label)).tolist()
    else:
        labels = columns.labels(table, label, name)
    declared = declared_names(table.schema.metadata or {}, label)
    membership = columns.members(table, name) if "member" in table.column_names else None
    test = _test_rows(table, label)
    if not text and any(column in table.column_names for column in _IMAGE_COLUMNS):
        return Part(name, *_images(table, name), labels, declared, membership, test=test)

    ids = columns.text_ids(table, name) if "id" in table.column_names else row_ids(name, len(table))
    if not text and "features" in table.column_names:
        return Part(
            name, ids, Numbers(columns.vectors(table, "features", name)), labels, declared, membership, test=test
        )
    not_inputs = {"id", "member", label} | (set() if test is None else {"split"})
    others = [column for column in table.column_names if column not in not_inputs]
    if text := text or ("text" if "text" in others and _holds_words(table, name) else None):
        texts = Texts.of(columns.texts(table, name, text))
        if unused := [column for column in others if column not in (text, "prediction")]:
            log.info("%s holds texts. Its columns %s are not used.", name, ", ".join(unused[:12]))
        return Part(name, ids, texts, labels, declared, membership, test=test)
    if not others or any(pa.types.is_struct(table[column].type) for column in others):
        columns.first_present(table, (*_IMAGE_COLUMNS, "text", "features"), name)
    inputs = _NOT_NUMBERS
    with suppress(InputError):
        features = columns.numbers(table, others, name)
        inputs = _NOT_NUMBERS if np.isnan(features).any() else Numbers(features)
    return Part(name, ids, inputs, labels, declared, membership, others, test)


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


def read_images(found: Mapping[str, pa.Table]) -> tuple[list[str], Images]:
    """The ids and images of several tables, which are given by name."""
    read = {name: _images(table, name) for name, table in found.items()}
    ids = {name: each for name, (each, _) in read.items()}
    if not any("id" in table.column_names for table in found.values()):
        ids = _distinct(ids)
    return [id_ for each in ids.values() for id_ in each], Images.join([each for _, each in read.values()])


def _images(table: pa.Table, name: str) -> tuple[list[str], Images]:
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


def declared_names(of_schema: Mapping[bytes, bytes], column: str) -> list[str] | None:
    metadata = json.loads(of_schema.get(b"huggingface", "{}"))
    features = {tables.tidy_name(name): value for name, value in metadata.get("info", {}).get("features", {}).items()}
    names = features.get(column, {}).get("names")
    return [str(name) for name in names] if names else None
