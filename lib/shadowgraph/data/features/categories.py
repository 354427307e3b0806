"""Spells a column's cells as a model knows them. Many encoders take any other spelling for an unknown value."""

import datetime
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.data.discretion import unless_withheld
from shadowgraph.data.tabular import column_types
from shadowgraph.errors import InputError
from shadowgraph.progress import log

LOST = "\0"
"""Stands for each last letter of a known value that the model's library did not keep."""
_TYPOGRAPHY = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\u2212", "''\"\"---")
INFREQUENT = "(infrequent)"  # A stripped encoder lists this in place of its rare values, so no record has it.
_RARE_SHARE = 0.1  # Test records bring a few new values. More than this are other spellings.
_FEWEST_TO_JUDGE = 20  # Records for each unknown value. With fewer, as among names, new values are usual.
_FLAGS = {"true": 1.0, "yes": 1.0, "t": 1.0, "y": 1.0, "false": 0.0, "no": 0.0, "f": 0.0, "n": 0.0}


def filled(known: Sequence[Any]) -> list[Any]:
    return [
        each.item() if isinstance(each, np.number | np.bool_ | np.str_) else each for each in known if pd.notna(each)
    ]


def are_text(known: Sequence[Any]) -> bool:
    return any(isinstance(each, str) for each in known)


def are_cut(known: Sequence[Any]) -> bool:
    return any(isinstance(each, str) and each.endswith(LOST) for each in known)


def completed(known: Sequence[Any], column: pd.Series) -> list[Any]:
    """Each value that has lost letters becomes the column's first that fits it."""
    values, spare = list(known), sorted(set(map(str, column.dropna().unique())) - set(known))
    for place, cut in enumerate(known):
        if cut.endswith(LOST):
            fitting = (each for each in spare if len(each) == len(cut) and each.startswith(cut.rstrip(LOST)))
            values[place] = next(fitting, cut)
            spare = [each for each in spare if each != values[place]]
    return values


def _spaced(value: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(value)).split())


def _meaning(value: Any) -> Hashable:
    text = _spaced(value).casefold().translate(_TYPOGRAPHY)
    with suppress(ValueError):
        return float(text)
    return text


def _flag(value: Any) -> Hashable:
    return _FLAGS.get(_spaced(value).casefold(), _meaning(value))


def _unique_by(key: Callable[[Any], Hashable], values: list[Any]) -> dict[Hashable, Any]:
    counts = Counter(map(key, values))
    return {key(each): each for each in values if counts[key(each)] == 1}


def spelled(column: pd.Series, known: Sequence[Any], name: Hashable) -> pd.Series:
    """A value that the model does not know stays as it is, unless it stands for an empty cell."""
    values = filled(known)
    if not values:
        return column
    if all(isinstance(each, datetime.datetime | np.datetime64) for each in values):
        return column_types.as_dates(column, name) if column_types.is_text(column) else column
    codes, uniques = pd.factorize(column)
    distinct = uniques.tolist()
    keys: list[Callable[[Any], Hashable]] = [lambda value: value, _spaced, _meaning]
    if all(isinstance(each, bool) for each in values) or all(isinstance(each, bool) for each in distinct):
        keys.append(_flag)
    lookups = [(key, _unique_by(key, values)) for key in keys]

    def match(cell: Any) -> Any:
        # 'NA' and 'None' are empty cells, even beside a known 'na' or 'none'.
        tried = lookups[:2] if _spaced(cell) in column_types.EMPTY else lookups
        return next((by_key[key(cell)] for key, by_key in tried if key(cell) in by_key), None)

    matched = [match(cell) for cell in distinct]
    empty: Any = None if any(each is None for each in known) else np.nan
    if len(values) == len(known):  # The model saw no empty cell, but may have seen a mark that stands for one.
        marks = (each for each in values if _spaced(each) in ("", "?") and each not in matched)
        empty = next(marks, empty)
    unknown = [cell for cell, found in zip(distinct, matched, strict=True) if found is None]
    unknown = [cell for cell in unknown if _spaced(cell) not in column_types.EMPTY + column_types.PLACEHOLDERS]
    if unknown:
        _check_unknown(column, unknown, values, set(matched), name)
    others = {cell: _like(cell, values) for cell in unknown}
    new = [others.get(cell, empty) if found is None else found for cell, found in zip(distinct, matched, strict=True)]
    kept = all(a == b and isinstance(a, str) == isinstance(b, str) for a, b in zip(new, distinct, strict=True))
    if kept and ((codes >= 0).all() or empty is np.nan):
        return column
    result = pd.Series(np.array([*new, empty], dtype=object)[codes], dtype=object)
    result = result if empty is None else result.infer_objects()
    return result.astype("category") if column.dtype == "category" else result


def _check_unknown(column: pd.Series, unknown: list[Any], values: list[Any], met: set[Any], name: Hashable) -> None:
    """Test records may bring new values. But common ones, while known values never appear, are other spellings."""
    if not (values := [each for each in values if each != INFREQUENT]):
        return
    absent, count = [each for each in values if each not in met], int(column.isin(unknown).sum())
    advice = "Give the records as its `fit` got them."
    if len(absent) == len(values):
        raise InputError(
            f"The model knows none of the values in '{name}'. The column holds {_some(unknown)}, and the model was "
            f"fitted on {_some(values)}. {advice}"
        )
    made_by_an_imputer = bool(column.isna().any() or column.isin(column_types.EMPTY + column_types.PLACEHOLDERS).any())
    is_common = count > _RARE_SHARE * len(column) and len(column) >= _FEWEST_TO_JUDGE * len(unknown)
    if is_common and len(absent) > made_by_an_imputer:
        raise InputError(
            f"'{name}' holds {_some(unknown)} in {count:,} records, which the model does not know, and never holds "
            f"{_some(absent)}, which it was fitted on. {advice}"
        )
    log.info(
        "%s records have a value of '%s' that the model does not know, such as %s.", f"{count:,}", name, _some(unknown)
    )


def _like(cell: Any, values: list[Any]) -> Any:
    """Encoders refuse a column that mixes text and numbers."""
    if are_text(values):
        return str(cell).strip()
    number = _meaning(cell)
    if not isinstance(cell, str) or not isinstance(number, float):
        return cell
    return int(number) if number.is_integer() else number


def _some(values: list[Any]) -> str:
    return unless_withheld(", ".join(repr(each)[:40] for each in values[:4]))


def as_category(column: pd.Series, known: Sequence[Any] = ()) -> pd.Series:
    """The model's values come first, in its order, because some models go by a value's place in the list."""
    own = column.astype("category")
    if not (values := filled(known)):
        return own
    listed = set(values)
    return own.cat.set_categories([*values, *(each for each in own.cat.categories if each not in listed)])
