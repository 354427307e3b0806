"""A user's tables, with their columns named and typed as pandas would give them to a model."""

import difflib
import itertools
import re
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from shadowgraph import limits
from shadowgraph.data.discretion import are_columns
from shadowgraph.data.formats import table_files
from shadowgraph.data.tabular import column_types, columns
from shadowgraph.errors import InputError
from shadowgraph.inputs.frame import join_columns
from shadowgraph.records import Floats

_MOSTLY = 0.98  # Among this many numbers, a word is a slip and not a category.
_MOST_CODES = 20  # Up to this many distinct numbers may be codes, beside a word such as 'other'.


@dataclass(frozen=True)
class Sheet:
    """One file, or one DataFrame."""

    name: str
    columns: dict[Any, Any]
    """A CSV's are Arrow's strings, which have no type yet. Any other's are pandas' Series."""
    metadata: Mapping[bytes, bytes] = field(default_factory=dict)
    is_csv: bool = False

    @classmethod
    def of_file(cls, data: bytes, name: str, with_index: bool = False) -> Self:
        """`with_index` makes an ordinary column of a named index that pandas saved in a Parquet file."""
        if table_files.is_parquet(data, name):
            table = table_files.read_parquet(data, name)
            sheet = cls.of_frame(table.to_pandas(), name)
            found = {n.strip(): sheet.columns[sheet.find(n)] for n in table.column_names if not table_files.is_index(n)}
            return cls(name, found if with_index else sheet.columns, table.schema.metadata or {})
        table = table_files.read_csv(data, name)
        names = [each.strip() or f"Unnamed: {place}" for place, each in enumerate(table.column_names)]
        return replace(cls._checked(name, names, table.columns), is_csv=True)

    @classmethod
    def of_frame(cls, frame: Any, name: str) -> Self:
        if not isinstance(frame, pd.DataFrame):
            frame = (frame if hasattr(frame, "to_pandas") else pa.table(frame)).to_pandas()
        indexed = [each for each in frame.index.names if each is not None and each not in frame.columns]
        found = [column.reset_index(drop=True) for _, column in frame.items()]
        sheet = cls._checked(name, list(frame.columns), found)
        index = {_Index(each): pd.Series(frame.index.get_level_values(each)) for each in indexed}
        return replace(sheet, columns=sheet.columns | index)

    @classmethod
    def _checked(cls, name: str, names: list[Any], found: Sequence[Any]) -> Self:
        table_files.check_names(names, name)
        if not found or not len(found[0]):
            raise InputError(f"{name} has no rows.")
        limits.check_table(name, len(found[0]), len(found))
        return cls(name, dict(zip(names, found, strict=True)))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    @property
    def names(self) -> list[Any]:
        """Without pandas' index, which is a column only to one who asks for it by name."""
        return [each for each in self.columns if not isinstance(each, _Index) and not table_files.is_index(str(each))]

    def find(self, wanted: Hashable) -> Any | None:
        """The column of that name, or else the only one that differs just in case, spaces or punctuation."""
        if wanted in self.columns:
            return wanted
        for loosely, names in self._spellings.items():
            if len(alike := names.get(loosely(str(wanted)), [])) == 1:
                return alike[0]
        return None

    @cached_property
    def _spellings(self) -> dict[Callable[[str], str], dict[str, list[Any]]]:
        found: dict[Callable[[str], str], dict[str, list[Any]]] = {table_files.tidy_name: {}, _with_underscores: {}}
        for (loosely, names), name in itertools.product(found.items(), self.columns):
            names.setdefault(loosely(str(name)), []).append(name)
        return found

    def need(self, wanted: Hashable, purpose: str) -> Any:
        if (found := self.find(wanted)) is None:
            names = [str(each) for each in self.names]
            are_columns([wanted])
            near = difflib.get_close_matches(str(wanted), names, n=1, cutoff=0.75)
            advice = f"Did you mean '{near[0]}'?" if near else f"Its columns are: {', '.join(names[:40])}."
            if all(self.find(each.strip()) is not None for each in str(wanted).split(",")):
                advice = "To name several columns, repeat the option for each."
            elif self.is_csv and not near:
                advice += " The file's first row must name them."
            raise InputError(f"{self.name} has no column '{wanted}', {purpose}. {advice}")
        return found

    def select(self, wanted: Sequence[Hashable], purpose: str) -> Self:
        """Those columns, under those names."""
        if len(lacking := [each for each in wanted if self.find(each) is None]) > 1:
            purpose += f" (nor {', '.join(repr(each) for each in lacking[1:12])})"
        found = [self.need(each, purpose) for each in wanted]
        for name, each in zip(wanted, found, strict=True):
            if name != each and found.count(each) > 1:
                raise InputError(f"{self.name} has no column '{name}', {purpose}.")
        return replace(self, columns={name: self.columns[each] for name, each in zip(wanted, found, strict=True)})

    def cells(self, column: Hashable) -> pa.ChunkedArray:
        """A CSV's are trimmed, and an empty one has no value."""
        found = self.columns[column]
        if not isinstance(found, pd.Series):
            return table_files.trimmed(found)
        try:
            return pa.table({"cells": pa.array(found, from_pandas=True)}).column(0)
        except pa.ArrowException:
            raise InputError(f"{self.name}: '{column}' must hold all numbers or all text.") from None

    def arrow(self, column: Hashable, name: str | None = None) -> pa.Table:
        """One column, as `columns` reads ids and membership."""
        return pa.table({name or str(column): self.cells(column)})

    def with_numbers(self, but: Collection[Hashable] = ()) -> Self:
        """Gives a type to those of a CSV's columns that are not text."""
        untyped = {n: each for n, each in self.columns.items() if not isinstance(each, pd.Series) and n not in but}
        return replace(self, columns=self.columns | column_types.quantities(untyped, self.name))

    def weights(self, column: Hashable) -> Floats:
        """NaN where a cell is empty."""
        found = self.typed(column)
        text = found.cast(pa.string()) if pa.types.is_dictionary(found.type) else found
        empty = found.is_null(nan_is_null=True).to_numpy()
        if pa.types.is_string(text.type) or pa.types.is_large_string(text.type):
            empty |= text.to_pandas().isin(column_types.EMPTY + column_types.PLACEHOLDERS).to_numpy()
            found = pa.array(np.where(empty, "0", text.to_numpy()))
        elif empty.all():
            return np.full(len(empty), np.nan)
        else:  # Any value will do for the empty cells.
            found = found.take(np.where(empty, empty.argmin(), np.arange(len(empty))))
        table = pa.table({str(column): found})
        values = np.where(empty, np.nan, columns.numbers(table, [str(column)], self.name)[:, 0])
        if (wrong := (values < 0) | np.isinf(values)).any():
            raise InputError(
                f"{self.name}: row {wrong.argmax() + 1} of '{column}' holds {values[wrong][0]:g}. "
                "A weight is a finite number, and not negative."
            )
        return values

    def typed(self, column: Hashable) -> pa.ChunkedArray:
        """The other columns may be needed to show what a comma marks."""
        try:
            return replace(self, columns={column: self.columns[column]}).with_numbers().cells(column)
        except InputError:
            return self.with_numbers().cells(column)


def _with_underscores(name: str) -> str:
    return re.sub(r"[\s_.-]+", "_", table_files.tidy_name(name))


class _Index(str):
    """The name of a DataFrame's index."""


def pooled(sheets: Sequence[Sheet], verbatim: Collection[Hashable] = ()) -> dict[Any, pd.Series]:
    """The rows of sheets that have the same columns, with one type for each column. Text keeps its spaces.

    In the `verbatim` columns, a CSV's cells stay the text that they are, even if they look empty or like numbers.
    """
    typed = [sheet.with_numbers(but=verbatim) for sheet in sheets]
    return {name: _pooled_column(name, sheets, typed, name in verbatim) for name in sheets[0].columns}


def _pooled_column(name: Hashable, sheets: Sequence[Sheet], typed: Sequence[Sheet], verbatim: bool) -> pd.Series:
    given, read = ([sheet.columns[name] for sheet in each] for each in (sheets, typed))
    empty = () if verbatim else column_types.EMPTY
    if all(sheet.is_csv for sheet in sheets):  # The usual cases, which on a wide table are worth a short way.
        if not all(isinstance(each, pd.Series) for each in read):
            return column_types.as_text(pa.chunked_array([chunk for each in given for chunk in each.chunks]), empty)
        if len(read) == 1:
            return read[0]
        if all(each.dtype.kind in "if" for each in read):
            return pd.Series(np.concatenate([each.to_numpy() for each in read]), copy=False)
    own = [each for each in given if isinstance(each, pd.Series) and each.notna().any()]
    values = [pd.Series(each.cat.categories) if each.dtype == "category" else each for each in own]
    if any(map(column_types.is_text, values)) or not all(isinstance(each, pd.Series) for each in read):
        read = [each if isinstance(each, pd.Series) else column_types.as_text(each, empty) for each in given]
    if own and own[0].dtype.kind == "M":
        read = [column_types.as_dates(each, name) if column_types.is_text(each) else each for each in read]
    elif own and own[0].dtype.kind in "biuf" and not verbatim:
        for sheet, each in zip(sheets, read, strict=True):
            if column_types.is_text(each) and (stray := column_types.first_stray(each)):
                raise InputError(f"{_stray_cell(sheet.name, name, each, stray[0])}, as that column's others are.")
        read = [pd.to_numeric(each, errors="coerce") if column_types.is_text(each) else each for each in read]
    joined = join_columns(read)
    if own and joined.dtype != own[0].dtype and own[0].dtype.kind == joined.dtype.kind == "f":
        return joined.astype(own[0].dtype)
    return joined


def _stray_cell(where: str, name: Hashable, column: pd.Series, row: int, kind: str = "number") -> str:
    return f"{where}: row {row + 1} of '{name}' holds '{column.iloc[row].strip()[:40]}', which is not a {kind}"


def place_of(row: int, sheets: Sequence[Sheet]) -> tuple[str, int]:
    """A pooled row's sheet, and its row there from 0."""
    for sheet in sheets:
        if row < len(sheet):
            break
        row -= len(sheet)
    return sheet.name, row


def strays(sheets: Sequence[Sheet], found: Mapping[Any, pd.Series], sure: bool) -> list[str]:
    """Names a cell in each column of text that may be one of numbers. If `sure`, only where that is nearly certain."""
    named = []
    for name, column in found.items():
        if not column_types.is_text(column) or not (stray := column_types.first_stray(column)):
            continue
        row, share = stray
        if sure and not share:
            continue
        garbled = bool(re.fullmatch(r"[-+\d]*(,[\d,]*\.|\.[\d.]*,)[\d.,]*", column.iloc[row].strip()))
        with_unit = bool(re.fullmatch(r"\W{0,3}\d[\d., ]*(\W{0,2}|\s*[a-zA-Z]{1,3})", column.iloc[row].strip()))
        nearly_all = share >= _MOSTLY and column.nunique() > _MOST_CODES
        if nearly_all or (garbled and share) or (not sure and (share >= 0.5 or with_unit)):
            kind = "date" if not garbled and column_types.look_like_dates(column.iloc[row : row + 1]) else "number"
            if kind == "date":  # Then the numbers are at fault, as where a spreadsheet wrote its count of days.
                row = int(pd.to_numeric(column, errors="coerce").notna().argmax())
            where, own_row = place_of(row, sheets)
            named.append(_stray_cell(where, name, column.iloc[row - own_row :], own_row, kind))
    return named


def refuse_strays(sheets: Sequence[Sheet], found: Mapping[Any, pd.Series]) -> None:
    if named := strays(sheets, found, sure=True):
        raise InputError(f"{named[0]}. Correct or empty that cell. If the column is text, save the table as Parquet.")


def usual_frame(sheets: Sequence[Sheet]) -> pd.DataFrame:
    """For when there is no model to ask. A CSV's text loses the spaces around it."""
    found = pooled(sheets)
    untyped = [name for name in found if not any(isinstance(sheet.columns[name], pd.Series) for sheet in sheets)]
    refuse_strays(sheets, {name: found[name] for name in untyped})
    return pd.DataFrame(
        found | {name: found[name].str.strip() for name in untyped if column_types.is_text(found[name])}, copy=False
    )
