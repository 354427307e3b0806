"""Tells ids that differ only in how they are written from the ids of other records."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from urllib.parse import unquote

from shadowgraph import images

_EXTENSIONS = (*images.SUFFIXES, ".txt", ".json", ".npy", ".pt", ".wav", ".mp3", ".flac", ".mp4", ".dcm", ".pdf")
_PRINTED_BY_PYTHON = re.compile(r"b'(.*)'|(?:tensor|np\.\w+)\((.*)\)")
_GROUPED = re.compile(r"\d{1,3}([,' ]\d{3})+|\d{1,3}(\.\d{3}){2,}")
_DECIMAL = re.compile(r"-?\d+([.,]\d*)?(e[+-]?\d{1,3})?")
_SCIENTIFIC = re.compile(r"\d([.,]\d+)?e\+\d+", re.IGNORECASE)
_LONG_NUMBER = re.compile(r"[0-9]{16,40}")
_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_SHOWN_AS_A_DATE = re.compile(
    rf"\d\d?[-. ]+{_MONTH}([- ]\d+)?|{_MONTH}[- ]\d+|\d\d?[./]\d\d?[./]\d{{4}}|\d{{4}}-\d\d-\d\d( 00:00:00)?",
    re.IGNORECASE,
)
_TAKEN_FOR_A_DATE = re.compile(rf"\d{{1,4}}([-/]\d{{1,4}}){{1,2}}|{_MONTH}[a-z]*-?\d{{1,4}}", re.IGNORECASE)
_ROUNDINGS: tuple[Callable[[str], str], ...] = (
    lambda digits: digits[:15].ljust(len(digits), "0"),  # A spreadsheet's.
    lambda digits: str(int(float(digits))),
)


def as_read(id_: str) -> str:
    """Without what saving adds to an id: spaces, quotes, a float's '.0', and a choice of Unicode form."""
    text = unicodedata.normalize("NFC", id_).strip()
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


def lookalikes(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Each of their ids that may be one of ours, with that one.

    A folder may have been dropped. But train/1 and test/1, in different folders, are different records.
    """
    if not ours or not theirs:
        return {}
    whole = {_loosely(id_): id_ for id_ in ours}
    shortened = {tail: id_ for path, id_ in whole.items() for tail in _tails(path)}
    found = {}
    for id_ in theirs:
        path = _loosely(id_)
        if like := next((whole[tail] for tail in _tails(path) if tail in whole), shortened.get(path)):
            found[id_] = like
    return found


def same_as_read(ours: Sequence[str], theirs: Sequence[str]) -> dict[str, str]:
    """Each of our ids that reads as exactly one of theirs, and as no other of ours, with that one."""
    groups: dict[str, tuple[set[str], set[str]]] = defaultdict(lambda: (set(), set()))
    for side, ids in enumerate((ours, theirs)):
        for id_ in ids:
            groups[as_read(id_)][side].add(id_)
    return {own.pop(): other.pop() for own, other in groups.values() if len(own) == len(other) == 1}


def rounded(ids: Sequence[str], unmatched: Sequence[str], others_unmatched: Sequence[str]) -> str | None:
    """One of `ids` that has lost digits by being treated as a number, and so can't name its record."""
    if any(other[:1].isdecimal() for other in others_unmatched):
        for id_ in filter(_SCIENTIFIC.fullmatch, unmatched):
            return id_
    long = set(filter(_LONG_NUMBER.fullmatch, ids))
    for rounding in _ROUNDINGS:
        if all(rounding(id_) == id_ for id_ in long):
            for other in filter(_LONG_NUMBER.fullmatch, others_unmatched):
                if rounding(other) in long:
                    return rounding(other)
    return None


def turned_into_a_date(unmatched: Sequence[str], others_unmatched: Sequence[str]) -> str | None:
    """One that a spreadsheet may have made of one of the others, as it makes 14-Mar of 3-14."""
    if any(_TAKEN_FOR_A_DATE.fullmatch(id_) and not _SHOWN_AS_A_DATE.fullmatch(id_) for id_ in others_unmatched):
        return next(filter(_SHOWN_AS_A_DATE.fullmatch, unmatched), None)
    return None
