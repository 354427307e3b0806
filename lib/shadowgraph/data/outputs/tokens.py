"""Token tables: a language model's log-probability for each token of each record. In shapes, T counts tokens."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.outputs.predictions import PredictionTable, ids_and_membership
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.records import Flags, Floats, Predictions, Rows

OWN, TOP = "token_logprobs", "top_logprobs"

_LOWEST = -100.0  # Servers give -9999, or minus infinity, for a token that they rule out.
_ROUNDING, _SAME = 1e-3, 1e-6
_FEWEST_TO_CORRELATE, _LEAST_SPREAD, _LEAST_CORRELATION = 1000, 1.5, 0.1
_STILL_HARD = -1.0


@dataclass(frozen=True)
class Tokens:
    """The records' tokens, end to end."""

    lengths: Rows
    own_T: NDArray[np.float32]
    top_T: NDArray[np.float32] | None = None
    """Of the likeliest token at each place."""

    is_whole: ClassVar[bool] = True

    @classmethod
    def of(cls, own: Sequence[Floats], top: Sequence[Floats] | None = None) -> Self:
        def joined(rows: Sequence[Floats]) -> NDArray[np.float32]:
            return np.concatenate([np.zeros(0), *rows], dtype=np.float32).clip(_LOWEST, 0)

        return cls(np.array([len(each) for each in own], np.intp), joined(own), None if top is None else joined(top))

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        tops = [part.top_T for part in parts if part.top_T is not None]
        lengths, own_T = (
            np.concatenate([part.lengths for part in parts]),
            np.concatenate([part.own_T for part in parts]),
        )
        return cls(lengths, own_T, np.concatenate(tops) if len(tops) == len(parts) else None)

    @cached_property
    def starts(self) -> Rows:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def record_T(self) -> Rows:
        return np.repeat(np.arange(len(self.lengths)), self.lengths)

    @property
    def place_T(self) -> Rows:
        """In its record, from 0."""
        return np.arange(len(self.own_T)) - self.starts[self.record_T]

    @property
    def first_choice_T(self) -> Flags:
        """Without `top_T`, only a token with over half of the probability is known to be one."""
        return self.own_T > np.log(0.5) if self.top_T is None else self.own_T >= self.top_T - _SAME

    def total(self, values_T: Floats | Flags) -> Floats:
        """Over each record's tokens."""
        return np.asarray(np.bincount(self.record_T, values_T, len(self.lengths)), dtype=np.float64)

    def mean(self, values_T: Floats | Flags) -> Floats:
        """A record that has no token takes the mean of all."""
        totals = self.total(values_T)
        return np.where(self.lengths, totals / np.maximum(self.lengths, 1), totals.sum() / max(len(self.own_T), 1))

    @property
    def size(self) -> int:
        return self.own_T.size * (1 if self.top_T is None else 2)

    def take(self, rows: Rows) -> Self:
        lengths = self.lengths[rows]
        places = np.repeat(self.starts[rows] - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())
        return type(self)(lengths, self.own_T[places], None if self.top_T is None else self.top_T[places])

    def to_columns(self) -> dict[str, Any]:
        offsets, named = np.r_[self.starts, len(self.own_T)], {OWN: self.own_T, TOP: self.top_T}
        return {name: pa.LargeListArray.from_arrays(offsets, each) for name, each in named.items() if each is not None}

    def as_predictions(self, ids: Ids) -> Predictions:
        """A record's one output is the mean of its tokens."""
        return Predictions(ids, np.zeros(len(ids)), self.mean(self.own_T)[:, None], "tokens", self)


def tokens_of(predictions: Predictions) -> Tokens:
    assert isinstance(predictions.detail, Tokens)
    return predictions.detail


def check_lengths(target: Predictions, other: Predictions, where: str) -> None:
    """They list the same records. Set against other tokens, a member would look like any record."""
    ours, theirs = tokens_of(target).lengths, tokens_of(other).lengths
    if len(differ := np.flatnonzero(ours != theirs)):
        row = differ[0]
        example = f"such as '{target.ids[row]}', with {theirs[row]} tokens for {ours[row]}"
        raise _not_lined_up(where, f"{len(differ):,} records differ in length, {example}")


def check_against_base(target: Predictions, base: Predictions) -> None:
    """A model and its base agree on which tokens are hard, unless one finds all alike."""
    ours, theirs = (tokens_of(each).own_T.astype(np.float64) for each in (target, base))
    if len(ours) >= _FEWEST_TO_CORRELATE and min(ours.std(), theirs.std()) > _LEAST_SPREAD:
        # A template that the model has learned is easy for it and hard for the base, so the rest count apart too.
        hard = ours < min(_STILL_HARD, float(np.median(ours)))
        parts = [np.ones(len(ours), dtype=bool), *[hard] * bool(hard.sum() > _FEWEST_TO_CORRELATE / 10)]
        aligned, *shifted = (
            max(np.corrcoef(ours[p], np.roll(theirs, by)[p])[0, 1] for p in parts) for by in (0, 1, -1)
        )
        if max(shifted) > max(aligned, 0) + _LEAST_CORRELATION:
            raise _not_lined_up("the base", "they are shifted by one place")
        if aligned < _LEAST_CORRELATION:
            raise _not_lined_up("the base", "they are unrelated")


def _not_lined_up(where: str, cause: str) -> InputError:
    return InputError(
        f"The tokens of {where} don't line up with the target's: {cause}. Read the same texts with one tokeniser, and "
        "score the same tokens of each."
    )


def from_table(table: pa.Table, where: str, needs_ids: bool = True) -> PredictionTable:
    ids, membership = ids_and_membership(table, where, needs_ids)
    own = _lists(table, OWN, ids, where)
    top = _lists(table, TOP, ids, where) if TOP in table.column_names and table[TOP].null_count < len(ids) else None
    for row, (each, best) in enumerate(zip(own, top, strict=True) if top else ()):
        if len(each) != len(best) or (each > best + _ROUNDING).any():
            raise InputError(
                f"{where}: row {row + 1} (id '{ids[row]}') must have a value in '{TOP}' for each in '{OWN}', and none "
                "that is lower. Check that one list is not shifted."
            )
    return PredictionTable(Tokens.of(own, top).as_predictions(ids), [], membership)


def _lists(table: pa.Table, name: str, ids: Ids, where: str) -> list[Floats]:
    if name not in table.column_names:
        raise InputError(f"{where} has no column '{name}'. Its columns are: {', '.join(table.column_names[:12])}.")
    rows = []
    for row, cell in enumerate(columns.complete(table, name, where).to_numpy(zero_copy_only=False)):
        place = f"{where}: row {row + 1} (id '{ids[row]}') of '{name}'"
        try:
            values = np.array(json.loads(cell) if isinstance(cell, str) else cell, dtype=np.float32)
            (_,) = values.shape
        except (ValueError, TypeError):
            raise InputError(f"{place} must be a list of numbers, which in a CSV file is written as JSON.") from None
        values = values[1:] if np.isnan(values[:1]).any() else values  # Servers give null for the first token.
        if np.isnan(values).any():
            raise InputError(f"{place} has a value that is empty or NaN.")
        if (values > _ROUNDING).any():
            raise InputError(f"{place} has a value over 0. Give log-probabilities, not losses or probabilities.")
        rows.append(values)
    return rows
