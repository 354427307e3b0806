"""Words of a vocabulary that belong to one person. An ordinary rare word is in one text too, so it takes more."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from shadowgraph.files.people import Hit
from shadowgraph.files.pieces import Inventory
from shadowgraph.files.values import Column, tells_people_apart
from shadowgraph.records import Flags, Rows

_A_LONG_NUMBER = r"(\D*\d){8}"
_A_CODE = r"(\D*\d){6}|^\pL+\d{4}|\d{4}\pL{3}"
_ROUND = r"000$"
_FEWEST_PEOPLE = 3  # For what only may be theirs: ordinary texts have the odd product code, or a name that is a word.
_TIMES_CHANCE = 5


def listed_words(inventory: Inventory, columns: list[Column]) -> Iterator[Hit]:
    held = [(where, pc.unique(words_in(texts)[0])) for where, texts in inventory.texts]
    for column in (each for each in columns if held and each.texts is not None):
        words, records = words_in([cell if isinstance(cell, str) else "" for cell in column.cells.tolist()])
        coded = pc.dictionary_encode(words)
        codes, distinct = coded.indices.to_numpy(), coded.dictionary
        if not len(codes):
            continue
        sharing = column.people.sharing(codes, records)
        surely, likely = _personal(codes, records, distinct, sharing)
        of_members = np.bincount(codes[column.people.members[records]], minlength=len(distinct)) > 0
        for where, theirs in held if likely.any() else ():
            listed = np.zeros(len(distinct), dtype=bool)
            places = np.flatnonzero(likely)
            listed[places] = _flags(pc.is_in(distinct.take(places), theirs))
            whose = np.unique(records[listed[codes]])
            is_many = column.people.count(whose) >= _FEWEST_PEOPLE
            if (listed & surely).any() or (is_many and _came_from_members(listed[likely], of_members[likely])):
                yield Hit("words", where, whose, column.name)


def _came_from_members(listed: Flags, of_members: Flags) -> bool:
    """A list of jobs has the surnames Cook and Baker by chance, and has non-members' as often as members'."""
    ours, others = listed[of_members], listed[~of_members]
    by_chance = len(ours) * (others.sum() + 1) / (len(others) + 1)
    return bool(ours.sum() >= max(min(len(ours) / 2, _TIMES_CHANCE * by_chance), 1))


def words_in(texts: list[str]) -> tuple[pa.Array, Rows]:
    """Runs of letters and digits, and "@", with the text that each is from."""
    given = pa.array([each.encode(errors="replace") for each in texts], pa.large_binary()).cast(pa.large_string())
    split = pc.split_pattern_regex(pc.replace_substring(pc.utf8_lower(given), "@", " @ "), r"[^\pL\pN@]+")
    words, origins = pc.list_flatten(split), pc.list_parent_indices(split).to_numpy()
    filled = _flags(pc.not_equal(words, ""))
    return words.filter(filled), origins[filled]


def _flags(values: Any) -> Flags:
    return np.asarray(values.to_numpy(zero_copy_only=False), dtype=bool)


def _personal(codes: Rows, records: Rows, distinct: pa.Array, sharing: Rows) -> tuple[Flags, Flags]:
    """For each distinct word that one person has: whether it is surely theirs, and whether it is likely to be."""

    def look(pattern: str) -> Flags:
        return _flags(pc.match_substring_regex(distinct, pattern))

    def ever(places: Flags) -> Flags:
        return np.bincount(codes[places], minlength=len(distinct)) > 0

    start = len(distinct)  # It stands before a text's first word.
    before = np.where(np.diff(records, prepend=-1) == 0, np.roll(codes, 1), start)
    is_an_address = ever(np.roll(np.append(look("^@$"), False)[codes] & (before != start), -1)) & look("^.{4}")
    ends_a_number = ever(np.append(look(r"^\d{2,4}$"), False)[before]) & look(r"^\d{4}$")
    surely = is_an_address | (look(_A_LONG_NUMBER) & ~look(_ROUND))
    likely = surely | ((look(_A_CODE) | ends_a_number) & ~look(_ROUND)) | ever(_in_a_blank(codes, before, sharing))
    return surely & (sharing == 1), likely & (sharing == 1)


def _in_a_blank(codes: Rows, before: Rows, sharing: Rows) -> Flags:
    """A word such as "Dear" is like a column's name, if what follows it is mostly someone's own."""
    followed, by_own = np.bincount(before), np.bincount(before, sharing[codes] == 1)
    likely = np.flatnonzero((by_own >= 20) & (2 * by_own >= followed))
    return np.isin(before, [each for each in likely if tells_people_apart(sharing[np.unique(codes[before == each])])])
