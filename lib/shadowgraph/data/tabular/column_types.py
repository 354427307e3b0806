"""What a CSV's cells stand for: numbers, true and false, dates, text or nothing. Types are those that pandas gives."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from shadowgraph.data.formats import table_files
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.parallel import each_column

EMPTY = (
    *("", "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A"),
    *("NA", "NULL", "NaN", "None", "n/a", "nan", "null"),
)
"""What pandas reads as an empty cell."""
PLACEHOLDERS = ("?", "-", "--", ".", "\u2013", "\u2014", "\\N")
"""What people also write for one."""

_FIRST_TRIED = 20  # Arrow goes on to a column's end after a cell that it can't read, and slowly.
_FLAGS = pa.array(["true", "false"])
_DATE_ORDERS = ("%d {m} {y}", "{m} %d {y}", "%Y {m} %d")
_DATE_FORMATS = tuple(
    dict.fromkeys(o.format(m=m, y=y) for m in ("%m", "%b", "%B") for y in ("%Y", "%y") for o in _DATE_ORDERS)
)
_TIME = r"(?:[ T,]+(\d{1,2}:\d\d.*))?"
_ISO_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d{_TIME}")
_DATE = re.compile(rf"(\d{{1,4}}|[^\W\d]{{3,9}})[-/., ]+(\d\d?|[^\W\d]{{3,9}})[-/., ]+(\d{{1,4}}){_TIME}")


def is_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column, skipna=True) == "string" and not column.array.isna().all()


def _emptied(cells: pa.ChunkedArray, words: tuple[str, ...]) -> pa.ChunkedArray:
    is_empty = pc.is_in(table_files.trimmed(cells), pa.array([*words, None]))
    return pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells


def as_text(cells: pa.ChunkedArray, empty: tuple[str, ...] = EMPTY) -> pd.Series:
    """With any spaces that the cells have."""
    if empty and _emptied(pa.chunked_array([cells.unique()]), empty).null_count:
        text = _emptied(cells, empty).to_pandas()
        return text.where(text.notna(), np.nan)
    return cells.to_pandas()


def quantities(found: Mapping[str, pa.ChunkedArray], where: str) -> dict[str, pd.Series]:
    """Those of a file's columns that hold only numbers, or only true and false. They share one decimal mark."""
    read = {name: each for name, each in zip(found, each_column(_typed, [*found.values()]), strict=True) if each}
    typed = {name: each.values for name, each in read.items() if each.values is not None}
    if len(typed) == len(read):
        return typed
    numeric = {name: each.numbers for name, each in read.items() if each.numbers is not None}
    # Beside a decimal comma, even 1.200 is not what it seems.
    values_NF = columns.numbers(pa.table({n: cells.fill_null("0") for n, cells in numeric.items()}), [*numeric], where)
    return typed | {name: pd.Series(_as_written(numeric[name], values_NF[:, n])) for n, name in enumerate(numeric)}


class _Typed(NamedTuple):
    values: pd.Series | None
    """None for numbers whose decimal mark is still to be settled."""
    numbers: pa.ChunkedArray | None = None
    """The cells, if they are numbers."""


def _typed(column: pa.ChunkedArray) -> _Typed | None:
    """None for text."""
    if _is_a_word(column[0].as_py().strip()):
        return None
    if (values := _plain_numbers(cells := table_files.trimmed(column))) is None:
        values = _plain_numbers(cells := _emptied(cells, EMPTY + PLACEHOLDERS))
    if cells.null_count == len(cells):
        is_empty = _emptied(column, EMPTY).null_count == len(column)
        return _Typed(pd.Series(np.full(len(cells), np.nan))) if is_empty else None
    if values is not None:
        return _Typed(pd.Series(values, copy=False), cells)
    tried = cells.drop_null()[:_FIRST_TRIED], cells
    if all(pc.all(pc.is_in(pc.utf8_lower(each.drop_null()), _FLAGS)).as_py() for each in tried):
        flags = pc.equal(pc.utf8_lower(cells), "true").to_pandas()
        return _Typed(flags.where(flags.notna(), np.nan))
    return _Typed(None, cells) if all(pc.all(columns.are_numbers(each)).as_py() for each in tried) else None


def _is_a_word(cell: str) -> bool:
    return cell not in EMPTY + PLACEHOLDERS and not re.search(r"\d|inf|nan|true|false", cell, re.IGNORECASE)


def _plain_numbers(cells: pa.ChunkedArray) -> np.ndarray | None:
    """None unless each is empty, or written as a program would write it."""
    try:
        cells[:_FIRST_TRIED].cast(pa.float64())
        return _as_written(cells, cells.cast(pa.float64()).to_numpy())
    except pa.ArrowInvalid:
        return None


def _as_written(cells: pa.ChunkedArray, values: np.ndarray) -> np.ndarray:
    """Whole numbers are integers only if none is empty or has decimals."""
    if cells.null_count:
        return np.where(cells.is_null().to_numpy(), np.nan, values)
    if len(cells) > _FIRST_TRIED and _as_written(cells[:_FIRST_TRIED], values[:_FIRST_TRIED]).dtype.kind == "f":
        return values
    if (values != values.round()).any():
        return values
    try:
        return np.asarray(cells.cast(pa.int64()).to_numpy())
    except pa.ArrowInvalid:
        digits = pc.replace_substring_regex(cells, r"\D", "")
    if (np.abs(values) < 2**53).all() and (digits.cast(pa.float64()).to_numpy() == np.abs(values)).all():
        return values.astype(np.int64)
    return values


def first_stray(column: pd.Series) -> tuple[int, float] | None:
    """In a column of text, the first row that is not a number, and the share of the filled cells that are."""
    codes, distinct = pd.factorize(column)
    if len(distinct) and all(_is_a_word(cell.strip()) for cell in distinct.tolist()):
        return int((codes >= 0).argmax()), 0.0
    cells = _emptied(pa.chunked_array([distinct.to_numpy(object)], pa.string()), EMPTY + PLACEHOLDERS)
    numbers = columns.are_numbers(cells).take(pa.array(codes, mask=codes < 0))
    row = pc.index(numbers, False).as_py()
    return (row, pc.mean(numbers).as_py()) if row >= 0 else None


def look_like_dates(column: pd.Series) -> bool:
    start = [cell for each in column.dropna().iloc[:50] if (cell := each.strip()) not in PLACEHOLDERS]
    return bool(start) and all(map(_DATE.fullmatch, start))


def as_dates(column: pd.Series, name: object) -> pd.Series:
    """ISO dates, or dates in any one order of day, month and year that the column shows."""
    text = column.str.strip()
    distinct = [cell for cell in text.dropna().unique().tolist() if cell not in PLACEHOLDERS]
    iso = {cell: cell for cell in distinct if _ISO_DATE.fullmatch(cell)}
    iso |= _as_iso([cell for cell in distinct if cell not in iso], name)
    try:
        dates = pd.to_datetime(pd.Series(list(iso.values()), index=list(iso)), format="mixed")
    except ValueError as error:
        raise InputError(f"'{name}' has a date that can't be read: {str(error).splitlines()[0]}") from None
    return dates.reindex(text.to_numpy(object)).set_axis(column.index)


def _as_iso(cells: list[str], name: object) -> dict[str, str]:
    matches = [match for cell in cells if (match := _DATE.fullmatch(cell))]
    if len(matches) < len(cells):
        odd = next(cell for cell in cells if not _DATE.fullmatch(cell))
        raise InputError(f"'{name}' holds '{odd[:40]}', which is not a date. Write dates as 2024-01-31.")
    if not cells:
        return {}
    days = pd.Series([" ".join(match.groups()[:3]) for match in matches])
    tried = [pd.to_datetime(days, format=each, errors="coerce") for each in _DATE_FORMATS]
    readings = [each for each in tried if each.notna().all()]
    if not readings:
        odd = cells[max(tried, key=lambda each: each.count()).isna().argmax()]
        raise InputError(f"'{name}' holds '{odd}', which is not a date like its others. Write dates as 2024-01-31.")
    for other in readings[1:]:
        if (differ := other != readings[0]).any():
            raise InputError(
                f"'{name}' holds '{cells[differ.argmax()]}', and none of its dates shows whether the day or the "
                "month comes first. Write dates as 2024-01-31."
            )
    dates = zip(matches, readings[0].dt.strftime("%Y-%m-%d"), strict=True)
    return {match[0]: f"{day} {match[4] or ''}".strip() for match, day in dates}
