"""Where a record says a secret, and the record as it would be had it not said it yet."""

import random
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Literal

from shadowgraph.extraction.finding import Found, find_secrets, spans_of, stands_alone

Hiding = Literal["replaced", "blanked", "removed"]
"""A model that copies will copy a decoy, and one that has learned a format may need a string there."""

_FOR_AN_EMPTY_FIELD = "this"  # Some templates and servers refuse an empty message.


def mentions_in(texts: Sequence[str], patterns: Sequence[str]) -> list[list[Found]]:
    """Of each field of one record. A pattern may find `PIN 4821` in the prompt, and not `4821` in the answer."""
    found = [find_secrets(text, patterns) for text in texts]
    known = {each.key: each for some in found for each in some}

    def others(text: str, seen: list[Found]) -> Iterator[Found]:
        for key, start, end in spans_of(text, known):
            if stands_alone(text, start, end) and not any(each.start < end and start < each.end for each in seen):
                yield replace(known[key], start=start, end=end)

    return [
        sorted([*seen, *others(text, seen)], key=lambda each: each.start)
        for text, seen in zip(texts, found, strict=True)
    ]


def without_mentions(text: str, key: str, mentions: Sequence[Found], how: Hiding) -> str:
    """Each spelling of the secret, even inside a longer string, becomes a decoy of its form, zeros or nothing."""
    spans = [(each.start, each.end) for each in mentions if each.key == key and each.end <= len(text)]
    spans += [(start, end) for _, start, end in spans_of(text, [key])]
    pieces, done = [], 0
    for start, end in sorted(spans):
        pieces += [text[done:start], _stand_in(text[max(start, done) : end], key, how)]
        done = max(done, end)
    changed = "".join(pieces) + text[done:]
    return _FOR_AN_EMPTY_FIELD if text.strip() and not changed.strip() else changed


def _stand_in(secret: str, key: str, how: Hiding) -> str:
    if how == "blanked":
        return re.sub(r"\d", "0", re.sub(r"[^\W\d_]", "x", secret))
    return _decoy(secret, key) if how == "replaced" else ""


def _decoy(secret: str, key: str) -> str:
    """Every letter and digit differs, so that copying it gives no part of the secret."""
    rng = random.Random(key)

    def another(character: re.Match[str]) -> str:
        own = character[0]
        letters = string.ascii_uppercase if own.isupper() else string.ascii_lowercase
        alphabet = string.digits if own.isdigit() else letters
        drawn, spare = rng.sample(alphabet, 2)
        return spare if drawn == own else drawn

    return re.sub(r"[^\W_]", another, secret)
