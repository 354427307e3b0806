"""Turns a user's tables into what the model's own `fit` got. Where files can't show that, the model is asked."""

import itertools
import math
import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shadowgraph.data.examples import Examples
from shadowgraph.data.features import categories
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.tabular import column_types, columns, named_columns
from shadowgraph.data.tabular.named_columns import Sheet
from shadowgraph.errors import InputError
from shadowgraph.inputs import Frame, Inputs, Numbers
from shadowgraph.inputs.numbers import NumbersWithGaps
from shadowgraph.progress import log
from shadowgraph.records import sampled

_ROWS_TRIED = 500  # A sample, as the model is asked once for each reading.
_CLEARLY_BETTER = 0.01  # Of the loss. The plainest reading wins a near tie.
_MOST_DATES_TRIED_APART = 3  # Each further column doubles the readings.

Columns = dict[Any, pd.Series]


@dataclass(frozen=True)
class _Reading:
    changed: Columns
    """The columns that differ from the plainest reading."""
    words: tuple[str, ...] = ()


def read_inputs(found: Sequence[Sheet], expected: Expected, examples_of: Callable[[Inputs], Examples]) -> Examples:
    """The sheets hold only the features, in the model's order."""
    examples = _as_written(found, expected, examples_of)
    if expected.misreads_zeros and expected.misreads_zeros(examples.inputs):
        with_gaps = zeros_as_gaps(examples.inputs.as_array(()))
        inputs = Frame(with_gaps) if isinstance(with_gaps, pd.DataFrame) else NumbersWithGaps(with_gaps)
        with suppress(ValueError):  # A pipeline's first steps may refuse gaps. The audit then asks for a matrix.
            if not expected.misreads_zeros(inputs):
                log.info("The model was fitted on sparse rows, whose zeros are missing values to it. Read them so.")
                return examples_of(inputs)
    return examples


def without_a_model(found: Sequence[Sheet]) -> Inputs:
    """A dataset's features are float64 if every cell is a number, and otherwise a table."""
    if not any(sheet.is_csv for sheet in found):  # Flags and decimals are numbers too.
        with suppress(InputError):
            given = [pa.table({str(name): sheet.cells(name) for name in sheet.columns}) for sheet in found]
            values = np.concatenate([columns.numbers(each, each.column_names, "") for each in given])
            if not np.isnan(values).any():
                return Numbers(values)
    frame = named_columns.usual_frame(found)
    if all(dtype.kind in "iuf" for dtype in frame.dtypes):
        values = np.stack([each.to_numpy(np.float64, na_value=np.nan) for _, each in frame.items()]).T
        return Frame(frame) if np.isnan(values).any() else Numbers(values)
    return Frame(frame)


def zeros_as_gaps(rows: Any) -> Any:
    """Of an array or a DataFrame."""
    if not isinstance(rows, pd.DataFrame):
        return np.where(np.asarray(rows) == 0, np.nan, rows)
    numbers = {name: each.astype(float) for name, each in rows.items() if each.dtype.kind in "biuf"}
    return pd.DataFrame(dict(rows.items()) | {name: each.mask(each == 0) for name, each in numbers.items()})


def _as_written(found: Sequence[Sheet], expected: Expected, examples_of: Callable[[Inputs], Examples]) -> Examples:
    names = list(found[0].columns)
    if expected.loss is None and not expected.categories and not expected.category_columns:
        return examples_of(_forms(named_columns.usual_frame(found), expected)[0])
    called = {
        name: str(name if expected.feature_count is None or expected.columns else place)
        for place, name in enumerate(names)
    }
    known = {name: expected.categories[each] for name, each in called.items() if each in expected.categories}
    known |= _borne_out(found, {name: each for name, each in expected.possible_categories.items() if name not in known})
    as_given = named_columns.pooled(
        found, verbatim=[name for name, values in known.items() if categories.are_text(values)]
    )
    known |= {
        name: categories.completed(each, as_given[name]) for name, each in known.items() if categories.are_cut(each)
    }
    plain = as_given | {name: categories.spelled(as_given[name], values, name) for name, values in known.items()}
    text = [name for name in names if name not in known and column_types.is_text(plain[name])]
    from_csv = [name for name in text if not isinstance(found[0].columns[name], pd.Series)]
    plain |= {name: plain[name].str.strip() for name in from_csv}
    listed = [name for name in names if called[name] in expected.category_columns or plain[name].dtype == "category"]

    def finished(changed: Columns) -> pd.DataFrame:
        read = plain | changed
        relisted = [name for name in listed if read[name].dtype != "category" or read[name] is not as_given[name]]
        return pd.DataFrame(read | {name: categories.as_category(read[name], known.get(name, ())) for name in relisted})

    if expected.loss is None:
        named_columns.refuse_strays(found, {name: plain[name] for name in from_csv if name not in listed})
        return examples_of(_forms(finished({}), expected)[0])
    faults: list[str] = []
    spaced = {name: as_given[name] for name in from_csv if not as_given[name].equals(plain[name])}
    readings = _readings(plain, spaced, text, known, len(found[0]), faults)
    if spelt := [name for name in names if called[name] in expected.text_columns]:
        verbatim = named_columns.pooled(found, verbatim=spelt)
        readings = itertools.chain([_Reading({name: verbatim[name] for name in spelt})], readings)
    options = ((examples_of(each), r.words) for r in readings for each in _forms(finished(r.changed), expected))
    try:
        return _best(options, expected.loss)
    except _RefusedError as refusal:
        causes = faults + named_columns.strays(found, {name: plain[name] for name in text}, sure=False)
        if "infinity" in str(refusal).lower():
            infinite = {name: each.isin([np.inf, -np.inf]) for name, each in plain.items() if each.dtype.kind == "f"}
            causes += _first_cells(found, infinite, "an infinite value")
        if "nan" in str(refusal).lower():
            causes += _first_cells(found, {name: each.isna() for name, each in plain.items()}, "no value")
        if isinstance(refusal.__cause__, InputError) and not causes:  # It is not the model's, and names its own cause.
            raise refusal.__cause__ from None
        cause = "".join(f" {each.removesuffix('.')}." for each in causes[:3])
        raise InputError(
            f"The model can't take these records.{cause} Give them as its `fit` got them, after any step that is "
            f"not part of the model. It says: {refusal}"
        ) from None


def _borne_out(found: Sequence[Sheet], possible: dict[Any, list[object]]) -> dict[Any, list[object]]:
    text = {name: each for name, each in possible.items() if name in found[0].columns and categories.are_text(each)}
    written = named_columns.pooled(found, verbatim=text) if text else {}
    return {name: each for name, each in text.items() if written[name].dropna().isin(each).mean() > 0.5}


def _first_cells(found: Sequence[Sheet], flags: Columns, what: str) -> list[str]:
    """Names the first flagged cell of each column that has one."""
    places = {name: named_columns.place_of(int(each.argmax()), found) for name, each in flags.items() if each.any()}
    return [f"{where}: row {row + 1} has {what} for '{name}'" for name, (where, row) in places.items()]


def _forms(frame: pd.DataFrame, expected: Expected) -> list[Inputs]:
    """The ways in which the model may take a table, the likeliest first."""
    if expected.columns is not None:
        return [Frame(frame)]
    numbers = None
    if all(dtype.kind in "biuf" for dtype in frame.dtypes):
        numbers = frame.to_numpy(np.float32 if (frame.dtypes == np.float32).all() else np.float64, na_value=np.nan)
    if expected.feature_count is not None:
        return [Frame(frame.set_axis(range(frame.shape[1]), axis=1)) if numbers is None else NumbersWithGaps(numbers)]
    if numbers is None:
        return [Frame(frame)]
    if expected.loss:
        return [Frame(frame), NumbersWithGaps(numbers)]
    return [Frame(frame) if np.isnan(numbers).any() else Numbers(numbers)]


def _readings(
    plain: Columns,
    spaced: Columns,
    text: list[Hashable],
    known: dict[Any, list[object]],
    first_rows: int,
    faults: list[str],
) -> Iterator[_Reading]:
    """What the usual options of `read_csv`, and `astype`, make of the columns. Adds to `faults` where one can't."""
    spellings = [_Reading({})]
    if spaced:
        spellings.append(_Reading(spaced, ("text with its spaces",)))
    marks = {name: plain[name].isin(column_types.PLACEHOLDERS) for name in text}
    if marked := [name for name in text if marks[name].any()]:
        spellings += [
            _Reading(
                each.changed | {name: (plain | each.changed)[name].mask(marks[name]) for name in marked},
                (*each.words, "marks such as '?' as empty cells"),
            )
            for each in spellings
        ]

    dates: Columns = {}
    for name, column in plain.items():
        try:
            if name in text and column_types.look_like_dates(column):
                dates[name] = column_types.as_dates(column, name)
            elif column.dtype == object and pd.api.types.infer_dtype(column) == "date":
                dates[name] = pd.to_datetime(column)
        except InputError as error:
            faults.append(str(error))
    sizes = range(len(dates), 0, -1) if len(dates) <= _MOST_DATES_TRIED_APART else [len(dates)]
    parsed = [(), *(each for size in sizes for each in itertools.combinations(dates, size))]

    for chosen, spelling in itertools.product(parsed, spellings):
        changed = spelling.changed | {name: dates[name] for name in chosen}
        words = (*spelling.words, *(f"'{name}' as dates" for name in chosen))
        yield _Reading(changed, words)
        others = [name for name in text if name not in chosen]
        known_text = [name for name, values in known.items() if categories.are_text(values)]
        for group in dict.fromkeys(map(frozenset, (known, [*known, *others], [*known_text, *others]))):
            if recast := [name for name in group if plain[name].dtype != "category"]:
                listed = {name: categories.as_category((plain | changed)[name], known.get(name, ())) for name in recast}
                yield _Reading(changed | listed, (*words, "text as categories"))
                # Its `fit` may have had only the first file's categories, and some models go by their codes.
                unlisted = {name: listed[name] for name in recast if name not in known}
                own = {
                    name: each[:first_rows].cat.remove_unused_categories().cat.categories
                    for name, each in unlisted.items()
                }
                if shifted := [name for name in own if len(own[name]) < len(listed[name].cat.categories)]:
                    listed = listed | {
                        name: categories.as_category(listed[name], own[name].tolist()) for name in shifted
                    }
                    yield _Reading(changed | listed, (*words, "text as the training file's categories"))


class _RefusedError(Exception):
    """The model takes none of the readings."""


def _best(options: Iterator[tuple[Examples, tuple[str, ...]]], loss: Callable[[Examples], float]) -> Examples:
    """The first that the model takes, unless it does clearly better on another. Membership has no part in this."""
    best, least, refusals, first_error = None, math.inf, [], None
    for examples, words in options:
        rows = np.union1d(sampled(len(examples), _ROWS_TRIED), _rows_with_gaps(examples.inputs)).astype(np.int64)
        try:
            with warnings.catch_warnings(action="ignore"):
                value = float(loss(examples.take(rows)))
        except Exception as error:  # The model's own code may raise anything.
            first_error = first_error or error
            refusals.append(" ".join(str(error).split())[:300] or type(error).__name__)
            continue
        value = value if math.isfinite(value) else math.inf
        if best is None or value + _CLEARLY_BETTER * abs(value) < least:
            best, least = (examples, words), value
    if best is None:
        raise _RefusedError(" Read another way: ".join(list(dict.fromkeys(refusals))[:3])) from first_error
    if best[1]:
        log.info("Read %s, which suits the model best.", ", and ".join(best[1]))
    return best[0]


def _rows_with_gaps(inputs: Inputs) -> list[int]:
    """One for each column that has any, since a sample would miss a lone empty cell that the model refuses."""
    empty_NF = np.asarray(pd.isna(inputs.as_array(())))
    return list(empty_NF.argmax(axis=0)[empty_NF.any(axis=0)])
