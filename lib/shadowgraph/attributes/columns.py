"""A sensitive column: where it is among the features, and which of its values an attacker tries."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from shadowgraph.data.examples import Examples
from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.inputs import Inputs
from shadowgraph.inputs.columns import HasColumns
from shadowgraph.records import Rows, sampled

JOINED_BY = "+"

_MOST_EXACT_NUMBERS = 20  # A column of more is a quantity, and a guess at it need only be near.
_BANDS = 10
_TRIED_IN_A_BAND = 5  # A model may remember a record only close to its own value.
_MOST_TRIED = 250  # Each costs a question about every record. These cover nearly everyone, even for diagnosis codes.
_MOST_UNTRIED = 0.5
_RECORDS_FOR_EACH_VALUE = 10  # Any two columns match one to one if no value repeats.
_ROWS_FOR_A_FIRST_LOOK, _MOST_COLUMNS_COMPARED = 500, 5000  # About a second.


@dataclass(frozen=True)
class SensitiveColumn:
    """In shapes, K counts the values that are tried. An empty cell is a value like any other."""

    name: str
    places: list[int]
    """Of the features that hold it. A one-hot encoded column has several."""
    value: Rows
    """Each record's place among the values that are tried, or -1."""
    donors_K: Rows
    """A record that has each value."""
    answer_K: Rows
    """What each value counts as: itself, or its band. A guess is right if it has the record's answer."""
    is_banded: bool
    twins: list[str]
    """Other features that say just the same. They are among the `places`, as one who lacks it lacks them too."""

    @classmethod
    def find(cls, name: str, examples: Examples) -> Self:
        inputs = examples.inputs
        if not isinstance(inputs, HasColumns):
            raise InputError(f"`sensitive` names a column of a table or a matrix, and these records are {inputs.kind}.")
        places = _places(name, inputs, examples.column_names)
        cells = pd.DataFrame({place: inputs.column(place) for place in places})
        first = cells[places[0]]
        codes = cells.groupby(places, dropna=False, observed=True, sort=False).ngroup().to_numpy()
        twins = [place for place in _twins(codes, examples.inputs) if place not in places]
        hidden, named = sorted([*places, *twins]), [_names(inputs, examples.column_names)[place] for place in twins]
        if len(places) == 1 and first.dtype.kind in "iufmM" and first.nunique() > _MOST_EXACT_NUMBERS:
            return cls(name, hidden, *_in_bands(first), is_banded=True, twins=named)
        _, firsts, codes, counts = np.unique(codes, return_index=True, return_inverse=True, return_counts=True)
        if len(counts) == 1:
            raise InputError(f"The sensitive column '{name}' is the same for everyone, so there is nothing to infer.")
        order = np.argsort(-counts, kind="stable")
        value = np.argsort(order)[codes]
        if (value >= _MOST_TRIED).mean() > _MOST_UNTRIED:
            raise InputError(
                f"The sensitive column '{name}' has {len(counts):,} values, and most records have a rare one. The "
                f"attack tries the commonest {_MOST_TRIED}, so it would miss most of a leak. Name a column with fewer."
            )
        donors_K = firsts[order[:_MOST_TRIED]]
        value = np.where(value < _MOST_TRIED, value, -1)
        return cls(name, hidden, value, donors_K, np.arange(len(donors_K)), is_banded=False, twins=named)

    @property
    def answer(self) -> Rows:
        """Each record's, or -1 if its value is not tried."""
        return np.where(self.value < 0, -1, self.answer_K[self.value])

    @property
    def answers(self) -> int:
        return int(self.answer_K.max()) + 1


def _names(inputs: HasColumns, given: list[str] | None) -> list[str]:
    return given if given and len(given) == inputs.column_count else [str(each) for each in range(inputs.column_count)]


def _twins(codes: Rows, inputs: Inputs) -> list[int]:
    """The columns whose values match these one to one, as a name matches its code."""
    rows = sampled(len(codes), _ROWS_FOR_A_FIRST_LOOK)
    few = inputs.take(rows)
    assert isinstance(inputs, HasColumns) and isinstance(few, HasColumns)
    if inputs.column_count > _MOST_COLUMNS_COMPARED or len(codes) < _RECORDS_FOR_EACH_VALUE * (codes.max() + 1):
        return []

    def match(own: Rows, cells: Any) -> bool:
        return np.array_equal(pd.factorize(own)[0], pd.factorize(cells, use_na_sentinel=False)[0])

    every = range(inputs.column_count)
    return [place for place in every if match(codes[rows], few.column(place)) and match(codes, inputs.column(place))]


def _places(name: str, inputs: HasColumns, given: list[str] | None) -> list[int]:
    if (names := _names(inputs, given)) != given:
        advice = f"These features have no names, so give a position, from 0 to {len(names) - 1}."
    else:
        advice = f"The label, and a column that the model does not take, can't be tested. {did_you_mean(name, names)}"

    def places_of(part: str) -> list[int]:
        if part in names:
            return [names.index(part)]
        # As pandas' get_dummies and scikit-learn's encoders name the flags that they make of a column.
        named = (place for place, each in enumerate(names) if each.startswith((f"{part}_", f"{part}=")))
        if flags := [place for place in named if pd.Series(inputs.column(place)).dropna().isin([0, 1]).all()]:
            return flags
        raise InputError(f"The sensitive column '{part}' is none of the model's features. {advice}")

    parts = [name] if name in names else name.split(JOINED_BY)
    return sorted({place for part in parts for place in places_of(part)})


def _in_bands(cells: pd.Series) -> tuple[Rows, Rows, Rows]:
    """Bands of about equally many records, each cut into steps, and each step tried at its median."""
    codes, _ = pd.factorize(cells, sort=True)
    # A value that most records have, such as 0, must leave some bands for the others.
    weights = np.minimum(np.bincount(codes[codes >= 0]), 2 * (codes >= 0).sum() / _BANDS)
    steps = _BANDS * _TRIED_IN_A_BAND
    step_of_code = (steps * (np.cumsum(weights) - weights / 2) / weights.sum()).astype(np.intp)
    used, value, counts = np.unique(
        np.where(codes < 0, steps, step_of_code[codes]), return_inverse=True, return_counts=True
    )
    medians_K = np.lexsort((codes, value))[np.cumsum(counts) - (counts + 1) // 2]
    return value, medians_K, np.unique(used // _TRIED_IN_A_BAND, return_inverse=True)[1]
