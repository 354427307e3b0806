"""A training set or a test set as a user gives it, split into ids, labels and what the model takes."""

import difflib
import os
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shadowgraph.data import cells, classes, columns, formats, in_memory, layout, parts, sources, tables
from shadowgraph.data.expected import Expected
from shadowgraph.data.label_kinds import LabelKind, NoLabel
from shadowgraph.data.parts import Part, SourceFile
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.data.sheets import Sheet
from shadowgraph.data.traits import Traits
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.inputs import Numbers, Texts
from shadowgraph.inputs.numbers import NumbersWithGaps
from shadowgraph.progress import log

Given = str | os.PathLike[str] | in_memory.DataFrame | tuple[Any, Any] | in_memory.Weighted
"""A location, a DataFrame, or inputs and their labels."""

_BOOKKEEPING = ("id", "member", "split")


@dataclass(frozen=True)
class Side:
    parts: list[Part]
    features: list[Sheet]
    """For tables, whose parts have no inputs yet: all the tables' types are settled together."""


@dataclass(frozen=True)
class _Table:
    sheet: Sheet
    labels: list[Any]


def read_sides(
    train: Given, test: Given | None, settings: ReferenceSettings, expected: Expected, kind: LabelKind
) -> list[Side]:
    if isinstance(train, in_memory.Weighted):
        first_side, *others = read_sides(train.records, test, settings, expected, kind)
        return [replace(first_side, parts=_with_weights(first_side.parts, train.weights)), *others]
    given = {"train": train} | ({} if test is None else {"test": test})
    opened = {name: _open(each, name, settings, expected, kind) for name, each in given.items()}
    first = opened["train"][0]
    is_text = bool(expected.texts or settings.text)
    wanted = []
    if isinstance(first, _Table):
        if settings.weight:
            first.sheet.need(settings.weight, "to take as the `weight`")
        wanted = _text_column(first, settings) if is_text else _feature_names(first, settings, expected)
        if not (is_text or expected.columns or expected.feature_count or expected.loss) and _has_text(first):
            is_text, wanted = True, [first.sheet.find("text")]

    sides = []
    for name, found in opened.items():
        side, start = Side([], []), 0
        for each in found:
            if not is_text and isinstance(each, _Table) != isinstance(first, _Table):
                raise InputError("Give the training and the test records in one form: both as tables, or neither.")
            part = (
                each
                if isinstance(each, Part)
                else _labelled(each, settings, kind, test is None and "member" not in wanted)
            )
            if isinstance(each, _Table) and is_text:
                part = replace(part, inputs=_texts(each.sheet, (wanted or _text_column(each, settings))[0]))
            elif isinstance(each, _Table):
                purpose = "which the model needs" if expected.columns else f"which {name} must share with train"
                side.features.append(each.sheet.select(wanted, purpose))
            if not settings.id and not (isinstance(each, Part) and test is None and not isinstance(train, tuple)):
                by_path = part.name == parts.FOLDER
                own = part.ids if by_path else range(start, start + len(part.ids))
                part = replace(part, ids=[f"{name}/{id_}" for id_ in own], name=name if by_path else part.name)
            side.parts.append(part)
            start += len(part.ids)
        sides.append(side)
    return sides


def _with_weights(found: list[Part], given: object) -> list[Part]:
    values, ends = in_memory.as_array(given, "weight"), np.cumsum([len(part.ids) for part in found])
    if values.shape != (ends[-1],):
        raise InputError(f"There are {ends[-1]:,} training records, but weight has shape {values.shape}.")
    weights = Sheet("weight", {"weight": pd.Series(values)}).weights("weight")
    assert weights is not None
    return [replace(part, weights=own) for part, own in zip(found, np.split(weights, ends[:-1]), strict=True)]


def _open(
    given: Given, name: str, settings: ReferenceSettings, expected: Expected, kind: LabelKind
) -> Sequence[_Table | Part]:
    if isinstance(given, str | os.PathLike):
        return _open_files(sources.fetch(os.fspath(given)), settings, expected, kind)
    if _is_frame(given):
        return [_with_label(Sheet.of_frame(given, name), settings, kind)]
    if not isinstance(given, tuple | list) or len(given) != 2:
        raise InputError(f"{name} must be a path, a DataFrame, or a pair (inputs, labels), not {type(given).__name__}.")
    inputs, labels = given
    if not _is_frame(inputs) and not hasattr(inputs, "tocsr"):
        inputs = in_memory.as_array(inputs, name)
        if inputs.ndim == 2 and (expected.columns or (inputs.dtype.kind in "OU" and not expected.texts)):
            if expected.columns and len(expected.columns) != inputs.shape[1]:
                raise InputError(f"The model takes {len(expected.columns)} columns, but {name} has {inputs.shape[1]}.")
            inputs = pd.DataFrame(inputs, columns=expected.columns).infer_objects()
    if _is_frame(inputs) and labels is None:
        return [_Table(Sheet.of_frame(inputs, name), [])]
    if _is_frame(inputs):
        sheet, values = Sheet.of_frame(inputs, name), in_memory.as_array(labels, f"{name}'s labels")
        if values.shape[:1] != (len(sheet),):
            raise InputError(f"{name} has {len(sheet):,} records, but its labels have shape {values.shape}.")
        label = (
            settings.label if isinstance(settings.label, str) and sheet.find(settings.label) is None else "its label"
        )
        column = pd.Series(list(values) if values.size > len(sheet) else values.reshape(-1))
        return [_Table(replace(sheet, columns=sheet.columns | {label: column}), [label])]
    if settings.id:
        raise InputError(f"{name} is not a table, so it has no column '{settings.id}'. Leave `id` out.")
    for column in (*settings.trait_columns.names, *filter(None, [settings.weight])):
        raise InputError(f"{name} is not a table, so it has no column '{column}'. Give it as a DataFrame.")
    part = in_memory.as_part(inputs, labels, None, kind, name)
    return [replace(part, inputs=NumbersWithGaps(part.inputs.values)) if isinstance(part.inputs, Numbers) else part]


def _is_frame(given: object) -> bool:
    return hasattr(given, "columns") or isinstance(given, dict)


def _open_files(
    files: list[SourceFile], settings: ReferenceSettings, expected: Expected, kind: LabelKind
) -> Sequence[_Table | Part]:
    if formats.are_tables(files) and not expected.images:
        found = [_with_label(_sheet(file, settings, expected, kind), settings, kind) for file in files]
        if expected.columns or expected.texts or settings.text or not any(map(_holds_whole_inputs, found)):
            return found
    read = formats.read_parts(files, parts.Reading.of(settings, kind))
    return kind.labelled(read, settings.classes)


def _holds_whole_inputs(table: _Table) -> bool:
    """Images, or lists of numbers."""
    for name in ("img", "image", "features"):
        if (found := table.sheet.find(name)) is not None:
            column = table.sheet.arrow(found)[0]
            if columns.holds_rows(column) or pa.types.is_struct(column.type) or "binary" in str(column.type):
                return True
    return False


def _sheet(file: SourceFile, settings: ReferenceSettings, expected: Expected, kind: LabelKind) -> Sheet:
    is_csv = not file.data.startswith(b"PAR1") and not file.name.lower().endswith(".parquet")
    labels = _named_labels(settings) or layout.LABEL_COLUMNS
    if is_csv and kind.column_count != 1 and not settings.label:
        first = re.split(r"[,;\t|]", tables.as_text(file.data, file.name).lstrip().partition("\n")[0])[-1]
        labels = (first.strip().strip('"'),)
    try:
        table = tables.parse_as_spelled(file.data, file.name, tuple(map(tables.tidy_name, labels)), is_csv)
    except tables.NoHeaderError:
        table = _without_its_label(file, labels[-1], expected)
        if table is None:
            raise
    return Sheet.of_file(table, file.name, is_csv)


def _without_its_label(file: SourceFile, label: str, expected: Expected) -> pa.Table | None:
    """For a CSV file in which no row names the label: the model's columns may show its header, or stand for one."""
    if not expected.columns:
        return None
    try:
        return tables.parse_as_spelled(file.data, file.name, tuple(map(tables.tidy_name, expected.columns)), True)
    except tables.NoHeaderError:
        table = tables.parse_headless(file.data, file.name, len(expected.columns) + 1)
    if table is None or not expected.classes:
        return None
    ends = {0: [label, *expected.columns], -1: [*expected.columns, label]}
    values = {end: [cell.strip() for cell in table.columns[end].unique().to_pylist()] for end in ends}
    fitting = [end for end in ends if classes.positions(values[end], expected.classes).min() >= 0]
    if len(fitting) != 1:
        return None
    log.info("%s has no header. Took its columns to be: %s.", file.name, ", ".join(ends[fitting[0]]))
    return table.rename_columns(ends[fitting[0]])


def _named_labels(settings: ReferenceSettings) -> list[str]:
    return [settings.label] if isinstance(settings.label, str) else list(settings.label or ())


def _with_label(sheet: Sheet, settings: ReferenceSettings, kind: LabelKind) -> _Table:
    usual = next((name for name in layout.LABEL_COLUMNS if sheet.find(name) is not None), "label")
    names = _named_labels(settings) or ([usual] if kind.column_count == 1 else [])
    return _Table(sheet, [sheet.need(name, "to take as the `label`") for name in names])


def unlabelled_part(sheet: Sheet, settings: ReferenceSettings, may_have_members: bool) -> Part:
    """Its ids, membership and traits. Every label is 0."""
    return _labelled(_Table(sheet, []), settings, NoLabel(), may_have_members)


def _labelled(table: _Table, settings: ReferenceSettings, kind: LabelKind, may_have_members: bool) -> Part:
    """Without its inputs."""
    sheet = table.sheet
    found = {str(name): (sheet._typed if kind.is_numeric else sheet.arrow)(name).column(0) for name in table.labels}
    labels = kind.read(pa.table(found), sheet.name) if found else [0.0] * len(sheet)
    ids = [""] * len(sheet)
    if settings.id:
        ids = columns.text_ids(
            sheet.arrow(sheet.need(settings.id, "to take as the `id`"), settings.id), sheet.name, settings.id
        )
        columns.check_unique(ids, sheet.name)
    member = (
        sheet.find("member") if may_have_members and "member" not in map(tables.tidy_name, settings.ignore) else None
    )
    membership = None if member in (None, *table.labels) else columns.members(sheet.arrow(member, "member"), sheet.name)
    declared = layout.declared_names(sheet.metadata, tables.tidy_name(next(iter(found), "")))

    def cells_of(name: str) -> list[Any]:
        found = sheet.arrow(sheet.need(name, "to take as the `person`" if name == settings.person else "to group by"))
        return layout.with_declared_names(found.column(0).to_pylist(), sheet.metadata, tables.tidy_name(name))

    traits = Traits.read(settings.trait_columns, cells_of, sheet.name)
    no_inputs, weights = Numbers(np.zeros((len(sheet), 0))), sheet.weights(settings.weight)
    return Part(
        sheet.name,
        ids,
        no_inputs,
        labels,
        declared,
        membership,
        traits=traits,
        weights=weights,
        label_names=list(found),
    )


def _remaining(table: _Table, settings: ReferenceSettings) -> list[Any]:
    sheet = table.sheet
    left_out = {*table.labels, *(sheet.find(name) for name in (*settings.ignore, settings.id) if name)}
    names = [name for name in sheet.names if name not in left_out]
    for absent in (name for name in settings.ignore if sheet.find(name) is None):
        if difflib.get_close_matches(absent, list(map(str, names)), cutoff=0.8):
            raise InputError(
                f"{sheet.name} has no column '{absent}' to ignore. {did_you_mean(absent, map(str, names))}"
            )
    return names


def _without_bookkeeping(names: list[Any]) -> list[Any]:
    return [name for name in names if tables.tidy_name(str(name)) not in _BOOKKEEPING]


def _feature_names(table: _Table, settings: ReferenceSettings, expected: Expected) -> list[Any]:
    sheet = table.sheet
    if expected.columns:
        for label in (name for name in expected.columns if sheet.find(name) in table.labels):
            raise InputError(f"The model takes '{label}' as a feature, so it is not the `label`. Name that column.")
        return list(expected.columns)
    names = _remaining(table, settings)
    # Without the model's own names, only their number shows whether such columns are features too.
    person, groups = sheet.find(settings.person) if settings.person else None, list(map(sheet.find, settings.groups))
    if settings.weight and len(names) != expected.feature_count:
        names = [name for name in names if name != sheet.find(settings.weight)]
    if len(names) != expected.feature_count:
        names = [name for name in _without_bookkeeping(names) if name != person]
    if len(others := [name for name in names if name not in groups]) == expected.feature_count:
        names = others
    if not names or expected.feature_count not in (None, len(names)):
        takes = f"The model takes {expected.feature_count} features, but " if expected.feature_count else ""
        advice = "Give the table as the model's `fit` got it, after any encoding."
        if len(names) > (expected.feature_count or 0):
            advice = "List those that it does not take under `ignore`."
        listed = ", ".join(map(str, names[:60])) or "none"
        raise InputError(f"{takes}{sheet.name} has {len(names)} columns beside the label: {listed}. {advice}")
    return names


def _holds_text(sheet: Sheet, name: Hashable) -> bool:
    column = sheet.columns[name]
    column = column if isinstance(column, pd.Series) else cells.as_text(column)
    return cells.is_text(column) and cells.first_stray(column) is not None


def _has_text(table: _Table) -> bool:
    return (name := table.sheet.find("text")) not in (None, *table.labels) and _holds_text(table.sheet, name)


def _text_column(table: _Table, settings: ReferenceSettings) -> list[Any]:
    if settings.text or _has_text(table):
        return [settings.text or "text"]
    names = _without_bookkeeping(_remaining(table, settings))
    traits = list(map(table.sheet.find, settings.trait_columns.names))
    texts = [name for name in names if name not in traits and _holds_text(table.sheet, name)]
    if len(texts) != 1:
        listed = ", ".join(map(str, texts or names))
        raise InputError(f"The model reads one text. Name its column in {table.sheet.name} as `text`, from: {listed}.")
    return texts


def _texts(sheet: Sheet, name: Hashable) -> Texts:
    """Exactly as they are written, since spaces count to some tokenisers."""
    found = sheet.need(name, "to take as the `text`")
    column = sheet.columns[found]
    if isinstance(column, pd.Series):
        return Texts.of(columns.texts(sheet.arrow(found), sheet.name, str(found)))
    return Texts.of(column.to_pylist())
