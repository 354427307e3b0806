"""Values that belong to one person, in a list that the model keeps: an encoder's categories, or a look-up's keys."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from shadowgraph.files.people import Hit, People
from shadowgraph.files.pieces import FEWEST_IN_A_LIST, Inventory, as_numbers, dense
from shadowgraph.records import Flags, Floats, Rows, sampled

# There are about so many countries. A column with more rare values than that is no short list that people share.
_LONGEST_SHARED_LIST = 250
_MOST_ROWS_OF_A_PERSON = 20  # On average, for a column to be taken for people's though it was not given as that.
_MOST_CUT_POINTS = 256  # That a booster keeps for one column.
_FEWEST_TEXTS = 5
_ADDRESS = re.compile(r"[^@\s]+@[\w.-]+\.[a-z]{2,}")
_VALUES_IN_A_TRIAL, _WIDEST_TABLE_OF_LISTS = 32, 256


def tells_people_apart(sharing: Rows) -> bool:
    """`sharing` says how many people have each value. Chao's estimate gives how many more there are than were seen.

    In a small sample many countries occur once, but about as many occur twice, so few can be unseen.
    """
    once, twice = int((sharing == 1).sum()), int((sharing == 2).sum())
    return max(once, once * (once - 1) / (2 * (twice + 1))) >= _LONGEST_SHARED_LIST


@dataclass(frozen=True)
class Column:
    name: str
    cells: pd.Series
    people: People

    @cached_property
    def _coded(self) -> tuple[Rows, Any]:
        codes, distinct = pd.factorize(self.cells, use_na_sentinel=False)
        return codes, np.asarray(distinct)

    @cached_property
    def own(self) -> Flags:
        """Of its distinct values, those that are one person's. None are, in a column such as a country."""
        return self._are_addresses | self._own_by_count()

    @cached_property
    def _are_addresses(self) -> Flags:
        """An e-mail address is one person's, however many rows have it."""
        if self.texts is None:
            return np.zeros(len(self._coded[1]), dtype=bool)
        return np.array(["@" in each and bool(_ADDRESS.fullmatch(each)) for each in self.texts], dtype=bool)

    def _own_by_count(self) -> Flags:
        codes, distinct = self._coded
        sharing = self.people.sharing(codes)
        of_members, of_others = (
            np.bincount(codes[side], minlength=len(distinct)) > 0
            for side in (self.people.members, ~self.people.members)
        )
        # People with several rows each, on one side of the split: the non-members never have a member's value.
        is_split = of_others.sum() >= 2 * FEWEST_IN_A_LIST and (of_members & of_others).sum() <= 0.01 * of_others.sum()
        if is_split and _MOST_ROWS_OF_A_PERSON * len(distinct) >= len(codes) and len(distinct) >= _LONGEST_SHARED_LIST:
            return (of_members != of_others) & (sharing <= 5 * _MOST_ROWS_OF_A_PERSON)
        return (sharing == 1) & tells_people_apart(sharing)

    @cached_property
    def _of_members(self) -> Flags:
        return np.bincount(self._coded[0][self.people.members], minlength=len(self.own)) > 0

    @cached_property
    def texts(self) -> pd.Index | None:
        distinct = self._coded[1]
        return _plain(distinct) if distinct.dtype.kind in "OUT" else None

    @cached_property
    def numbers(self) -> Floats | None:
        """An account may be a number in the records and a text in the model, or the other way round."""
        return dense(as_numbers(self._coded[1])) if self.texts is None else _parsed(self.texts)

    def coverage(self, listed: Flags) -> float:
        return float(listed[self.own & self._of_members].mean()) if (self.own & self._of_members).any() else 0.0

    def hit(self, where: str, listed: Flags) -> Hit:
        codes = self._coded[0]
        records = np.flatnonzero((listed & self.own)[codes])
        records = records[np.argsort(~self.people.members[records], kind="stable")]
        # One record stands for an address, a member's if there is one, so that its person counts once.
        is_repeat = self._are_addresses[codes[records]] & pd.Index(codes[records]).duplicated()
        return Hit("values", where, records[~is_repeat], self.name)


def listed_values(inventory: Inventory, columns: list[Column], numbers_too: bool) -> Iterator[Hit]:
    texts = [(where, _plain(each)) for where, each in inventory.texts if len(each) >= _FEWEST_TEXTS]
    after_names = [(where, _plain(text.rpartition("=")[2] for text in each)) for where, each in texts]
    lists = [(where, parsed) for where, each in after_names if (parsed := _parsed(each)) is not None]
    lists += _lists_of_numbers(inventory) if numbers_too else []
    lists = [(where, each) for where, each in lists if len(each) >= FEWEST_IN_A_LIST]
    trials = [each[sampled(len(each), _VALUES_IN_A_TRIAL)] for _, each in lists]
    tried = np.concatenate([np.empty(0), *trials]).clip(-1e38, 1e38).astype(np.float32)
    owner = np.repeat(np.arange(len(lists)), [len(each) for each in trials])
    for column in columns:
        if texts and column.texts is not None and column.own.any():
            yield from filter(None, (_in_texts(column, *each) for each in texts))
        if lists and column.numbers is not None:
            seen = np.bincount(owner[pd.Index(tried).isin(_rounded(column.numbers))], minlength=len(lists))
            likely = [lists[place] for place in np.flatnonzero(seen >= 3)]
            yield from filter(None, (_in_numbers(column, *each) for each in likely if column.own.any()))


def _plain(values: Any) -> pd.Index:
    return pd.Index([str(each).strip().casefold() for each in values], dtype=object)


def _parsed(texts: pd.Index) -> Floats | None:
    if pd.to_numeric(texts[sampled(len(texts), _VALUES_IN_A_TRIAL)], errors="coerce").isna().mean() > 0.5:
        return None
    return dense(pd.to_numeric(texts, errors="coerce"))


def _rounded(numbers: Floats) -> Any:
    return numbers.clip(-1e38, 1e38).astype(np.float32)


def _lists_of_numbers(inventory: Inventory) -> Iterator[tuple[str, Floats]]:
    for piece in inventory.pieces:
        if len(piece.shape) == 1:
            yield piece.where, dense(piece.numbers)
        elif len(piece.shape) == 2 and piece.shape[1] <= min(_WIDEST_TABLE_OF_LISTS, piece.shape[0]):
            yield from ((piece.where, column) for column in dense(piece.numbers).T)


def _in_texts(column: Column, where: str, held: pd.Index) -> Hit | None:
    """A vocabulary has the whole of any one-word text, so most of the list, or most of the column, must agree."""
    assert column.texts is not None
    # A vectoriser of dictionaries and `get_dummies` put the column's name first.
    prefixes = tuple(f"{column.name.casefold()}{mark}" for mark in "=_")
    held = pd.Index([each[len(prefixes[0]) :] if each.startswith(prefixes) else each for each in held], dtype=object)
    listed = column.texts.isin(held)
    is_a_list = column.coverage(listed) >= 0.5 or 2 * listed.sum() >= held.nunique()
    return column.hit(where, listed) if is_a_list and (listed & column.own).sum() >= _FEWEST_TEXTS else None


def _in_numbers(column: Column, where: str, held: Floats) -> Hit | None:
    assert column.numbers is not None
    distinct, ours = np.unique(held), column.numbers
    are_whole = bool((distinct == distinct.round()).all())
    if not are_whole or (_rounded(distinct) == distinct).all():  # Else a long number would be taken for the next.
        distinct, ours = _rounded(distinct), _rounded(ours)
    listed = np.isin(ours, distinct)
    if (listed & column.own).sum() < FEWEST_IN_A_LIST:
        return None
    coverage, share = column.coverage(listed), np.isin(distinct, ours).mean()
    if are_whole and np.isin(distinct + 1, ours).mean() > 0.25 and distinct[0] <= 1 + distinct[-1] / len(distinct):
        # Counts and places are small whole numbers too, so only the column's own list will do.
        is_a_list = coverage == 1 and share == 1 and len(held) == len(distinct)
    elif (np.diff(held) >= 0).all():
        # Cut points and quantiles are sorted, and are a few of the values. Categories are all that the fit saw.
        is_a_list = coverage == 1 or (coverage >= 0.5 and len(distinct) > _MOST_CUT_POINTS)
    else:
        is_a_list = coverage >= 0.5 or share >= 0.9
    return column.hit(where, listed) if is_a_list else None
