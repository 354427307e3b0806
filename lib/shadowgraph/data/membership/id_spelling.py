"""Tells ids that differ only in how they are written from the ids of other records."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from urllib.parse import unquote

import numpy as np
import pyarrow.compute as pc

from shadowgraph import images
from shadowgraph.ids import Ids
from shadowgraph.records import Rows

_EXTENSIONS = (*images.SUFFIXES, ".txt", ".json", ".npy", ".pt", ".wav", ".mp3", ".flac", ".mp4", ".dcm", ".pdf")
_PRINTED_BY_PYTHON = re.compile(r"b'(.*)'|(?:tensor|np\.\w+)\((.*)\)")
_GROUPED = re.compile(r"\d{1,3}([,' ]\d{3})+|\d{1,3}(\.\d{3}){2,}")
_DECIMAL = re.compile(r"-?\d+([.,]\d*)?(e[+-]?\d{1,3})?")
# The patterns from here on are Arrow's.
_SCIENTIFIC = r"\d([.,]\d+)?e\+\d+"
_LONG_NUMBER = r"\d{16,40}"
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SHOWN_AS_A_DATE = (
    rf"\d\d?[-. ]+{_MONTH}([- ]\d+)?|{_MONTH}[- ]\d+|\d\d?[./]\d\d?[./]\d{{4}}|\d{{4}}-\d\d-\d\d( 00:00:00)?"
)
_TAKEN_FOR_A_DATE = rf"\d{{1,4}}([-/]\d{{1,4}}){{1,2}}|{_MONTH}[a-z]*-?\d{{1,4}}"
_MAY_READ_OTHERWISE = r"""(?s-i).*([^!-~].*|["']|\.0)"""
_PLAIN = r"^\w[\w.@:#-]*(/\w[\w.@:#-]*)*$"
_NOT_WHOLE = r"(?i)^\d+(\.[\d.]*(e-?\d+)?|e-?\d+)$"
_TO_A_GIST = (
    (r"(?s)^.*/", ""),
    (rf"({'|'.join(map(re.escape, _EXTENSIONS))})+$", ""),
    (r"(^|\D)0+", r"\1"),
    (r"[^a-z\d]+", ""),
)
_ROUNDINGS: tuple[Callable[[str], str], ...] = (
    lambda digits: digits[:15].ljust(len(digits), "0"),  # A spreadsheet's.
    lambda digits: str(int(float(digits))),
)


def as_read(id_: str) -> str:
    """Without what saving adds to an id: spaces, quotes, a float's '.0', and a choice of Unicode form."""
    text = unicodedata.normalize("NFC", id_).strip()
    if not text.endswith(('"', "'", ".0")):  # As for most, which the pattern would only slow.
        return text
    wrapped = re.fullmatch(r"\"(.+)\"|b?'(.+)'|(-?\d{1,15})\.0", text)
    return wrapped[wrapped.lastindex or 0] if wrapped else text


def _loosely(id_: str) -> str:
    with suppress(UnicodeError):  # UTF-8 that was opened as Windows' encoding.
        id_ = id_.encode("cp1252").decode()
    text = unicodedata.normalize("NFKC", unquote(id_)).casefold().strip(" ,;[]\ufeff\u200b")
    if printed := _PRINTED_BY_PYTHON.fullmatch(text):
        text = printed[printed.lastindex or 0]
    text = text.strip(" \"'=\u2018\u2019\u201c\u201d")
    text = re.sub(r"\D", "", text) if _GROUPED.fullmatch(text) else text
    if _DECIMAL.fullmatch(text):
        number = f"{Decimal(text.replace(',', '.')):f}"
        return number.rstrip("0").rstrip(".") if "." in number else number
    text = text.rpartition(".")[0] if text.endswith(_EXTENSIONS) else text
    text = re.sub(r"(?<![\d.])0+(?=\d)", "", re.sub(r"[\s_]+", " ", text))
    return "/".join(part for part in re.split(r"[/\\]", text) if part not in ("", "."))


def _tails(path: str) -> Iterator[str]:
    parts = path.split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _gists(ids: Ids) -> Ids:
    """Ids that may be alike have the same gist, which Arrow finds far sooner than Python could compare them.

    It is the lower-case letters and the numbers of the last part of a path. Only an odd id needs Python's help.
    """
    array = ids.array
    is_odd = pc.or_(pc.invert(pc.match_substring_regex(array, _PLAIN)), pc.match_substring_regex(array, _NOT_WHOLE))
    if pc.any(is_odd).as_py():
        array = pc.replace_with_mask(array, is_odd, Ids(map(_loosely, Ids(array.filter(is_odd)))).array)
    array = pc.ascii_lower(array)
    for pattern, replacement in _TO_A_GIST:
        if pc.any(pc.match_substring_regex(array, pattern)).as_py():
            array = pc.replace_substring_regex(array, pattern, replacement)
    return Ids(array)


def lookalikes(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Each of their ids that may be one of ours, with that one.

    A folder may have been dropped. But train/1 and test/1, in different folders, are different records.
    """
    if not ours or not theirs:
        return {}
    ours, theirs = Ids(ours), Ids(theirs)
    our_gists, their_gists = _gists(ours), _gists(theirs)
    theirs = theirs.take(near := np.flatnonzero(their_gists.rows_in(our_gists) >= 0))
    ours = ours.take(np.flatnonzero(our_gists.rows_in(their_gists.take(near)) >= 0))
    whole = {_loosely(id_): id_ for id_ in ours}
    shortened = {tail: id_ for path, id_ in whole.items() for tail in _tails(path)}
    found = {}
    for id_ in theirs:
        path = _loosely(id_)
        if like := next((whole[tail] for tail in _tails(path) if tail in whole), shortened.get(path)):
            found[id_] = like
    return found


def same_as_read(ours: Ids, theirs: Ids) -> Rows:
    """For each of our ids that reads as just one of theirs, and as no other of ours, that one's row. Otherwise -1."""
    changed = Ids(map(as_read, Ids.joined(_matching(each, _MAY_READ_OTHERWISE) for each in (ours, theirs))))
    groups: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, ids in enumerate((ours, theirs)):
        for id_ in chain(_matching(ids, _MAY_READ_OTHERWISE), ids.take(np.flatnonzero(ids.rows_in(changed) >= 0))):
            groups[as_read(id_)][side].add(id_)
    pairs = {own.pop(): other.pop() for own, other in groups.values() if len(own) == len(other) == 1}
    return np.append(Ids(pairs.values()).rows_in(theirs), -1)[ours.rows_in(Ids(pairs))]


def rounded(ids: Ids, unmatched: Ids, others_unmatched: Ids) -> str | None:
    """One of `ids` that has lost digits by being treated as a number, and so can't name its record."""
    if (scientific := _matching(unmatched, _SCIENTIFIC)) and _matching(others_unmatched, r"(?s)\p{Nd}.*"):
        return scientific[0]
    if not (long := _matching(ids, _LONG_NUMBER)):
        return None
    for rounding in _ROUNDINGS:
        if all(rounding(id_) == id_ for id_ in long):
            others = Ids(map(rounding, _matching(others_unmatched, _LONG_NUMBER)))
            if len(found := np.flatnonzero(others.rows_in(long) >= 0)):
                return others[found[0]]
    return None


def turned_into_a_date(unmatched: Ids, others_unmatched: Ids) -> str | None:
    """One that a spreadsheet may have made of one of the others, as it makes 14-Mar of 3-14."""
    if not (others_unmatched and (dates := _matching(unmatched, _SHOWN_AS_A_DATE))):
        return None
    taken = _matching(others_unmatched, _TAKEN_FOR_A_DATE)
    return dates[0] if len(_matching(taken, _SHOWN_AS_A_DATE)) < len(taken) else None


def _matching(ids: Ids, pattern: str) -> Ids:
    array = ids.array
    return Ids(array.filter(pc.match_substring_regex(array, f"(?i)^({pattern})$")))
