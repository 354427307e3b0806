"""Hides secrets in whatever a report shows."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from shadowgraph.extraction.finding import spans_to_hide, squeezed

_MARK = "•"
_SHOWN, _SHORTEST_TO_SHOW = 2, 10  # Two last digits let an owner recognise a number, and leave eight to guess.
_SHORTEST_PART = 3  # Of a secret that a text's edge cuts through.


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

    def known_in(self, text: str) -> str:
        """For an id, which may be a long number without being a secret of the records."""
        return _hidden(text, [(0, len(text))]) if squeezed(text) in self.keys else text


def _spans_of(text: str, keys: Collection[str], may_be_cut: Collection[str]) -> list[tuple[int, int]]:
    places = [place for place, character in enumerate(text) for _ in squeezed(character)]
    letters, spans = "".join(map(squeezed, text)), []
    for key in filter(letters.__contains__, keys):
        spans += [match.span() for match in re.finditer(re.escape(key), letters)]
    for key in may_be_cut:
        for length in range(_SHORTEST_PART, len(key)):
            spans += [(0, length)] * letters.startswith(key[-length:])
            spans += [(len(letters) - length, len(letters))] * letters.endswith(key[:length])
    return [(places[start], places[end - 1] + 1) for start, end in spans if start < end]


def _hidden(text: str, spans: list[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + re.sub(r"\S", _MARK, text[start:end]) + text[end:]
    return text
