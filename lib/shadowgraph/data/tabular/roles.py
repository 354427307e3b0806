"""Gives each of a table's columns its role: input, label, id, membership, split, person, group or weight."""

import difflib
from collections.abc import Hashable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from shadowgraph.data.formats import hugging_face, passages, table_files
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.references.source_records import Part, Reading, names_a_test_split, row_ids
from shadowgraph.data.tabular import column_types, columns
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.ids import Ids
from shadowgraph.inputs import Inputs, Numbers, Passages, Texts
from shadowgraph.progress import log
from shadowgraph.records import Flags

_ONE_FORM = "Give the training and the test records in one form: both as tables of the same columns, or neither."


@dataclass(frozen=True)
class Table:
    sheet: Sheet
    labels: list[Any]
    """Its label columns."""

    @classmethod
    def of(cls, sheet: Sheet, reading: Reading) -> Self:
        named = reading.labels
        if not named and reading.kind.column_count == 1:
            named = [next((name for name in hugging_face.LABEL_COLUMNS if sheet.find(name) is not None), "label")]
        if reading.kind.column_count not in (None, len(named)):
            takes = "one label" if reading.kind.column_count else "no labels"
            raise InputError(f"A {reading.kind.task} model has {takes}, but `label` names {', '.join(named)}.")
        return cls(sheet, [sheet.need(name, "to take as the `label`") for name in named])


@dataclass(frozen=True)
class Roles:
    """Which columns are the inputs. The first training table settles that for all the others."""

    reading: Reading
    is_alone: bool
    """Whether there are no test records."""
    text: bool = False
    text_column: Any = None
    columns: list[Any] = field(default_factory=list)
    """The features. Their types are settled for all the tables together, after they have become parts."""

    @classmethod
    def of(cls, first: Table | Part, reading: Reading, is_alone: bool) -> Self:
        expected = reading.expected
        roles = cls(reading, is_alone, text=bool(expected.texts or reading.settings.text or reading.kind.of_passages))
        if isinstance(first, Part):
            return roles
        if reading.settings.weight:
            first.sheet.need(reading.settings.weight, "to take as the `weight`")
        if roles.text:
            return roles if reading.kind.of_passages else replace(roles, text_column=roles._text_column(first))
        if roles._whole_inputs(first) is not None:
            return roles
        if expected.columns or expected.feature_count or expected.loss or not roles._has_text(first):
            return replace(roles, columns=roles._feature_names(first))
        others = roles._without_bookkeeping(first, roles._remaining(first))
        known = {first.sheet.find(name) for name in ("text", "prediction", *reading.settings.trait_columns.names)}
        if unused := [str(name) for name in others if name not in known]:
            log.info("%s holds texts. Its columns %s are not used.", first.sheet.name, ", ".join(unused[:12]))
        return replace(roles, text=True, text_column="text")

    def part(self, table: Table | Part) -> Part:
        if isinstance(table, Part):
            if self.columns:
                raise InputError(_ONE_FORM)
            columns.check_unique(table.ids, table.name)
            return table
        sheet, settings, kind = table.sheet, self.reading.settings, self.reading.kind
        given = {str(name): sheet.typed(name) if kind.is_numeric else sheet.cells(name) for name in table.labels}
        member = self._optional(table, "member") if self.is_alone and "member" not in self.columns else None
        weight = sheet.find(settings.weight) if settings.weight else None
        part = Part(
            sheet.name,
            Ids(),
            self._inputs(table),
            kind.read(pa.table(given), sheet.name) if given else [0.0] * len(sheet),
            hugging_face.declared_names(sheet.metadata, next(iter(given), "")),
            None if member is None else columns.members(sheet.arrow(member, "member"), sheet.name),
            self._test_rows(table),
            Traits.read(settings.trait_columns, lambda name: self._trait(sheet, name), sheet.name),
            None if weight is None else sheet.weights(weight),
            list(given),
        )
        return self._with_own_ids(part, table)

    def features(self, table: Table | Part) -> Sheet:
        assert isinstance(table, Table)
        if self.reading.is_dataset and len(self._feature_names(table)) > len(self.columns):
            raise InputError(f"{table.sheet.name} has other columns than the dataset's first file.")
        purpose = "which the model needs" if self.reading.expected.columns else "which the first file has"
        return table.sheet.select(self.columns, purpose)

    def _optional(self, table: Table, name: str) -> Any | None:
        """A column that has its role by its name alone."""
        found, ignored = table.sheet.find(name), map(table_files.tidy_name, self.reading.settings.ignore)
        return None if found in table.labels or name in ignored else found

    def _with_own_ids(self, part: Part, table: Table) -> Part:
        """Only a dataset has any, unless the user names their column."""
        sheet, named = table.sheet, self.reading.settings.id
        whole = None if self.text or self.columns else self._whole_inputs(table)
        if not named and not (self.reading.is_dataset or (whole is not None and self.is_alone)):
            return part
        if (column := sheet.need(named, "to take as the `id`") if named else self._optional(table, "id")) is not None:
            ids = columns.text_ids(sheet.arrow(column), sheet.name, str(column))
            columns.check_unique(ids, sheet.name)
            return replace(part, ids=ids)
        if part.inputs.has_pixels:
            return replace(part, ids=hugging_face.image_names(sheet.cells(whole), sheet.name), ids_are_file_names=True)
        return replace(part, ids=row_ids(sheet.name, len(sheet)))

    def _trait(self, sheet: Sheet, name: str) -> Coded:
        purpose = "to take as the `person`" if name == self.reading.settings.person else "to group by"
        return hugging_face.with_declared_names(sheet.cells(sheet.need(name, purpose)), sheet.metadata, name)

    def _test_rows(self, table: Table) -> Flags | None:
        """From a dataset's column called split, if it holds such names as train and test."""
        if not self.reading.is_dataset or (column := self._optional(table, "split")) is None:
            return None
        splits = [str(split) for split in table.sheet.cells(column).to_pylist()]
        held_out = set(filter(names_a_test_split, set(splits)))
        if not held_out and not any("train" in split.lower() for split in set(splits)):
            return None
        return np.array([split in held_out for split in splits])

    def _inputs(self, table: Table) -> Inputs:
        sheet = table.sheet
        if self.reading.kind.of_passages:
            return Passages.holding(passages.passages_in(sheet, self.reading.settings.text))
        if self.text:
            column = sheet.need(self.text_column or self._text_column(table), "to take as the `text`")
            if sheet.is_csv and not self.reading.is_dataset:  # Spaces count to some tokenisers.
                return Texts.of(sheet.columns[column].to_pylist())
            return Texts.of(columns.texts(sheet.arrow(column), sheet.name, str(column)))
        if self.columns:
            return Numbers(np.zeros((len(sheet), 0)))
        if (whole := self._whole_inputs(table)) is None:
            raise InputError(_ONE_FORM)
        if table_files.tidy_name(whole) in hugging_face.IMAGE_COLUMNS:
            return hugging_face.images_in(sheet.arrow(whole), whole, sheet.name)
        return Numbers(columns.vectors(sheet.arrow(whole), whole, sheet.name))

    def _whole_inputs(self, table: Table) -> Any | None:
        """The column that holds images, or lists of numbers."""
        expected = self.reading.expected
        for name in () if expected.columns else (*hugging_face.IMAGE_COLUMNS, "features"):
            if (found := self._optional(table, name)) is None:
                continue
            column = table.sheet.cells(found)
            is_whole = columns.holds_rows(column) or pa.types.is_struct(column.type) or "binary" in str(column.type)
            if is_whole or (name != "features" and (expected.images or self.reading.is_dataset)):
                return found
        if expected.images:
            table.sheet.need("image", "to take as the model's images")
        for name in self._remaining(table) if self.reading.is_dataset and not table.sheet.is_csv else ():
            if isinstance(table.sheet.columns[name].iloc[0], dict):  # As an image is, in the Hugging Face layout.
                table.sheet.need("image", f"and '{name}' can't be a feature")
        return None

    def _remaining(self, table: Table) -> list[Any]:
        sheet, settings = table.sheet, self.reading.settings
        left_out = {*table.labels, *(sheet.find(name) for name in (*settings.ignore, settings.id) if name)}
        names = [name for name in sheet.names if name not in left_out]
        # A column may be absent, as from a pool. But a misspelt one would stay in as a feature.
        for absent in (name for name in settings.ignore if sheet.find(name) is None):
            if difflib.get_close_matches(absent.lower(), [str(name).lower() for name in names], cutoff=0.8):
                advice = did_you_mean(absent, map(str, names))
                raise InputError(f"{sheet.name} has no column '{absent}' to ignore. {advice}")
        return names

    def _without_bookkeeping(self, table: Table, names: list[Any]) -> list[Any]:
        left_out = ["id", "member"] + (
            ["split"] if not self.reading.is_dataset or self._test_rows(table) is not None else []
        )
        return [name for name in names if str(name).strip().lower() not in left_out]

    def _feature_names(self, table: Table) -> list[Any]:
        sheet, settings, expected = table.sheet, self.reading.settings, self.reading.expected
        if expected.columns:
            for label in (name for name in expected.columns if sheet.find(name) in table.labels):
                raise InputError(f"The model takes '{label}' as a feature, so it is not the `label`. Name that column.")
            return list(expected.columns)
        names, count = self._remaining(table), expected.feature_count
        # Without the model's own names, only their number shows whether such columns are features too.
        person, weight, *groups = (n and sheet.find(n) for n in (settings.person, settings.weight, *settings.groups))
        if len(names) != count:
            names = [name for name in names if name != weight]
        if len(names) != count:
            names = [name for name in self._without_bookkeeping(table, names) if name != person]
        if len(others := [name for name in names if name not in groups]) == count:
            names = others
        if not names or count not in (None, len(names)):
            takes = f"The model takes {count} features, but " if count else ""
            advice = "Give the table as the model's `fit` got it, after any encoding."
            if len(names) > (count or 0):
                advice = "List those that it does not take under `ignore`."
            listed = ", ".join(map(str, names[:60])) or "none"
            raise InputError(f"{takes}{sheet.name} has {len(names)} columns beside the label: {listed}. {advice}")
        return names

    def _has_text(self, table: Table) -> bool:
        """A column called text may be one feature among others."""
        return (name := self._optional(table, "text")) is not None and _holds_text(table.sheet, name)

    def _text_column(self, table: Table) -> Any:
        sheet, settings = table.sheet, self.reading.settings
        if settings.text or self._has_text(table):
            return settings.text or "text"
        names = self._without_bookkeeping(table, self._remaining(table))
        traits = list(map(sheet.find, settings.trait_columns.names))
        texts = [name for name in names if name not in traits and _holds_text(sheet, name)]
        if len(texts) != 1:
            listed = ", ".join(map(str, texts or names))
            raise InputError(f"The model reads one text. Name its column in {sheet.name} as `text`, from: {listed}.")
        return texts[0]


def _holds_text(sheet: Sheet, name: Hashable) -> bool:
    column = sheet.columns[name]
    column = column if isinstance(column, pd.Series) else column_types.as_text(column)
    return column_types.is_text(column) and column_types.first_stray(column) is not None
