"""Opens what a user gives as records. A table's columns have yet to get their roles, and any other form is a part."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.data.formats import datasets, in_memory, passages, recognition, table_files
from shadowgraph.data.references import matrices
from shadowgraph.data.references.source_records import Part, Reading, SourceFile
from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.data.tabular.roles import Table
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.storage.locations import find_files


def open_source(given: Any, name: str, reading: Reading) -> Sequence[Table | Part]:
    """`name` is the side, such as train."""
    if labels := reading.settings.label_files.get(name):
        if isinstance(given, tuple | list) or reading.kind.of_passages:
            raise InputError(f"`{name}_labels` is for a file or a matrix of features alone. Leave it out.")
        given = given, labels
    if isinstance(given, str | os.PathLike) and reading.kind.of_passages:
        files = find_files(os.fspath(given), (*passages.JSON_SUFFIXES, *table_files.SUFFIXES))
        table_files.check_files(files)
        return [_table(SourceFile(str(file), file.read()), reading) for file in files]
    if isinstance(given, str | os.PathLike | datasets.Files):
        found = given if isinstance(given, datasets.Files) else datasets.fetch(os.fspath(given))
        if len(found) == 1 and matrices.holds_a_matrix(found[0]) and not _names_its_records(found[0], reading):
            return [_in_a_file(found[0], None, name, reading)]
        return recognition.read_parts(found, reading) or [_table(file, reading) for file in found]
    if _is_frame(given):
        return [Table.of(Sheet.of_frame(given, name), reading)]
    if reading.kind.of_passages:
        if not isinstance(given, list | tuple | np.ndarray | pd.Series):
            raise InputError(f"{name} must be a path, a DataFrame or a list of texts, not {type(given).__name__}.")
        return [Table(passages.sheet_of(list(given), name, reading.settings.text), [])]
    if isinstance(given, tuple | list) and len(given) == 2:
        inputs, labels = given
        if not isinstance(inputs, str | os.PathLike):
            return [_pair(inputs, labels, name, reading)]
        if len(found := datasets.fetch(os.fspath(inputs))) > 1:
            raise InputError(f"Labels are matched to the rows of one file, and {inputs} holds {len(found):,}.")
        return [_in_a_file(found[0], labels, name, reading)]
    if reading.kind.column_count != 1 and hasattr(given, "shape"):  # Inputs alone.
        return [_pair(given, None, name, reading)]
    raise InputError(f"{name} must be a path, a DataFrame, or a pair (inputs, labels), not {type(given).__name__}.")


def _names_its_records(file: SourceFile, reading: Reading) -> bool:
    """An npz file that is not just one side may give ids, membership and splits of its own."""
    return file.name.lower().endswith(".npz") and not reading.settings.is_of_members


def _in_a_file(file: SourceFile, labels: Any, name: str, reading: Reading) -> Table | Part:
    """Its arrays are read as those in memory are. `labels` take the place of any that it has."""
    if not matrices.holds_a_matrix(file):
        return _with_labels(Sheet.of_file(file.data, file.name), labels, reading)
    inputs, own = matrices.features_and_labels(file, name, reading)
    if (labels := own if labels is None else labels) is None:
        if _is_frame(inputs):
            return Table.of(Sheet.of_frame(inputs, file.name), reading)
        if reading.kind.column_count == 1:
            advice = f"Give their file with --{name}-labels, or their column's position with --label."
            raise InputError(f"{file.name} has no labels. {advice}")
    return _pair(inputs, labels, file.name, reading)


def _labels_of(labels: Any, records: int, reading: Reading) -> Any:
    return matrices.read_labels(labels, records, reading) if isinstance(labels, str | os.PathLike) else labels


def _is_frame(given: object) -> bool:
    return hasattr(given, "columns") or hasattr(given, "to_pandas") or isinstance(given, dict)


def _table(file: SourceFile, reading: Reading) -> Table:
    if file.name.lower().endswith(passages.JSON_SUFFIXES) and not table_files.is_parquet(file.data, file.name):
        rows = passages.json_rows(table_files.as_text(file.data, file.name), file.name)
        return Table.of(passages.sheet_of(rows, file.name, reading.settings.text), reading)
    return Table.of(Sheet.of_file(file.data, file.name, with_index=reading.is_dataset), reading)


def _pair(inputs: Any, labels: Any, name: str, reading: Reading) -> Table | Part:
    settings, expected = reading.settings, reading.expected
    if not _is_frame(inputs) and not hasattr(inputs, "tocsr"):
        inputs = in_memory.as_array(inputs, name)
        if inputs.ndim == 2 and (expected.columns or (inputs.dtype.kind in "OU" and not expected.texts)):
            if expected.columns and len(expected.columns) != inputs.shape[1]:
                raise InputError(f"The model takes {len(expected.columns)} columns, but {name} has {inputs.shape[1]}.")
            inputs = pd.DataFrame(inputs, columns=expected.columns).infer_objects()
    if _is_frame(inputs):
        sheet = Sheet.of_frame(inputs, name)
        return Table(sheet, []) if labels is None else _with_labels(sheet, labels, reading)
    if settings.id:
        raise InputError(f"{name} is not a table, so it has no column '{settings.id}'. Leave `id` out.")
    for column in (*settings.trait_columns.names, *filter(None, [settings.weight])):
        raise InputError(f"{name} is not a table, so it has no column '{column}'. Give it as a DataFrame.")
    labels = _labels_of(labels, inputs.shape[0] if inputs.shape else 0, reading)
    part = in_memory.as_part(inputs, labels, None, reading.kind, name)
    return replace(part, ids=Ids(), inputs=part.inputs.with_gaps())


def _with_labels(sheet: Sheet, labels: Any, reading: Reading) -> Table:
    values = in_memory.as_array(_labels_of(labels, len(sheet), reading), f"{sheet.name}'s labels")
    if values.shape[:1] != (len(sheet),):
        raise InputError(f"{sheet.name} has {len(sheet):,} records, but its labels have shape {values.shape}.")
    name = reading.label if reading.label and sheet.find(reading.label) is None else "its label"
    column = pd.Series(list(values) if values.size > len(sheet) else values.reshape(-1))
    return Table(replace(sheet, columns=sheet.columns | {name: column}), [name])
