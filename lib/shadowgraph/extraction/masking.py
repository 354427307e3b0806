"""Hides secrets in whatever a report shows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from shadowgraph.extraction.finding import find_secrets, spans_of, spans_to_hide, squeezed, stands_alone

_MARK = "•"
_SHOWN, _SHORTEST_TO_SHOW = 2, 10  # Two last digits let an owner recognise a number, and leave eight to guess.
_SHORTEST_PART = 3  # Of a secret that a text's edge cuts through.
_SHORTEST_INSIDE = 6  # A shorter secret is part of a longer id by chance.
_USUAL_IN_IDS = ("account", "key")  # As row numbers and UUIDs are.


def masked(secret: str) -> str:
    """Its form alone, and the end of a long number."""
    key = squeezed(secret)
    hidden = len(secret) - _SHOWN * (key.isdecimal() and len(key) >= _SHORTEST_TO_SHOW)
    return re.sub(r"[^\s().@/-]", _MARK, secret[:hidden]) + secret[hidden:]


@dataclass(frozen=True)
class Mask:
    patterns: Sequence[str] = ()
    keys: Collection[str] = ()
    """Of the secrets in all the records. A pattern may find one in one record, and not in the next."""

    def __call__(self, text: str, whole: str = "") -> str:
        """The length stays the same. `whole` is the record, if `text` is only a part of it or is spelled otherwise."""
        own = [squeezed(whole[start:end]) for start, end in spans_to_hide(whole, self.patterns)]
        return _hidden(text, spans_to_hide(text, self.patterns) + _spans_of(text, [*own, *self.keys], own))

    def in_id(self, text: str) -> str:
        """An id may be a long number or random text without being a secret of the records."""
        letters = squeezed(text)  # A lookup for each part of it, as there may be as many keys as ids.
        parts = {letters[at : at + length] for length in self._lengths for at in range(len(letters) - length + 1)}
        known = spans_of(text, [part for part in parts if part in self.keys])
        spans = [(a, b) for key, a, b in known if len(key) >= _SHORTEST_INSIDE or stands_alone(text, a, b)]
        found = find_secrets(text, self.patterns)
        spans += [(each.start, each.end) for each in found if each.kind not in _USUAL_IN_IDS or each.key in self.keys]
        return _hidden(text, spans)

    @cached_property
    def _lengths(self) -> set[int]:
        return set(map(len, self.keys))


def _spans_of(text: str, keys: Collection[str], may_be_cut: Collection[str]) -> list[tuple[int, int]]:
    places = [place for place, character in enumerate(text) for _ in squeezed(character)]
    letters, cut = "".join(map(squeezed, text)), []
    for key in may_be_cut:
        for length in range(_SHORTEST_PART, len(key)):
            cut += [(0, length)] * letters.startswith(key[-length:])
            cut += [(len(letters) - length, len(letters))] * letters.endswith(key[:length])
    whole = [(start, end) for _, start, end in spans_of(text, list(filter(None, keys)))]
    return whole + [(places[start], places[end - 1] + 1) for start, end in cut]


def _hidden(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + re.sub(r"\S", _MARK, text[start:end]) + text[end:]
    return text
