"""Sets what training saw against the records: how it read them, and which it reached.

The recorded tokens are never scored themselves. Non-members have none, and any difference in how the two sides were
read would pass for a leak. So they choose one reading, which then serves both sides and the shadows.
"""

import heapq
import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise, product
from typing import Any, Self

import numpy as np

from shadowgraph.errors import InputError
from shadowgraph.inputs.passages import words_of
from shadowgraph.models.language.encoding import Encoder, Window
from shadowgraph.models.recording.seen import lesson
from shadowgraph.models.recording.split import Split
from shadowgraph.records import Flags, sampled

Options = dict[str, Any]

_SCORED = ("all", "completions", "answers", "assistant")
_TEXTS_TRIED, _NEAREST = 8, 3  # Each reading tokenises the nearest records of so many texts, and of the longest.
_MOST_UNEXPLAINED = 0.01  # So few texts can't move a figure by more than its noise.
_PAIRS_THAT_PROVE = 20  # Of neighbouring words. A long record may have been cut, and so be found only in part.

UNEXPLAINED = (
    "{share:.0%} of the texts that training saw are not the records in any reading that the audit knows, so it could "
    "miss a leak. Give the callback the records as they are after any formatting, and don't join them end to end."
)
_GAP = "Some steps went unrecorded before training was resumed, so it is not known which records they reached."


def find_reading(encoder: Encoder, said: Options, texts: Sequence[Window], records: Sequence[str]) -> Options | None:
    """The first that gives a sample of the texts exactly, or else most of them. `said` is the trainer's own account."""
    longest = max(texts, key=lambda text: len(text.ids))
    few = [longest, *(texts[row] for row in sampled(len(texts), _TEXTS_TRIED))]
    wanted, near = set(map(lesson, few)), _nearest([_word_pairs(encoder.decode(text.ids)) for text in few], records)
    best, most = None, len(wanted) // 2
    for options in _readings(said, len(longest.ids)):
        with suppress(InputError):  # A template may refuse the chats in this reading.
            reading = encoder.with_options(options)
            if (count := len(wanted & {each for record in near for each in _lessons(reading, record)})) > most:
                best, most = options, count
        if most == len(wanted):
            break
    return best


@dataclass(frozen=True)
class Sides:
    """A record on neither side is left out."""

    members: Flags
    non_members: Flags
    options: Options
    notes: list[str]
    doubts: list[str]

    @classmethod
    def of(
        cls, split: Split, encoder: Encoder, said: Options, texts: list[Window], epochs: float, has_gap: bool
    ) -> Self:
        by_lesson = {lesson(text): text for text in texts}
        is_wrapped, every = said.get("packing") == "wrapped", [*split.records, *split.canaries]
        options = (None if is_wrapped else find_reading(encoder, said, texts, every)) or said
        reading = encoder.with_options(options)
        lessons = [_lessons(reading, record) for record in every]
        strays = [by_lesson[each] for each in by_lesson.keys() - {each for own in lessons for each in own}]
        lessons = lessons[: len(split.records)]
        is_scored = np.array([bool(own) for own in lessons])
        seen = np.array([bool(own) and own[0] in by_lesson for own in lessons])
        reached = seen.copy()
        if (strays or has_gap) and epochs >= 1:
            reached[:] = True
        elif strays:
            known = set().union(*(_word_pairs(encoder.decode(text.ids)) for text in strays))
            reached |= [_is_among(_word_pairs(words_of(json.loads(each))), known) for each in split.records]

        given, share = ~split.held_out, len(strays) / len(by_lesson)
        counts = {
            "records had no token with a label": ~is_scored,
            "records were never reached by training": given & is_scored & ~reached,
            "held-out records had tokens that training saw all the same": split.held_out & seen,
        }
        notes = [f"{rows.sum():,} {what}, and are left out." for what, rows in counts.items() if rows.any()]
        doubts = [UNEXPLAINED.format(share=share)] * (share > _MOST_UNEXPLAINED and not is_wrapped)
        doubts += [_GAP] * (has_gap and epochs < 1)
        return cls(given & is_scored & reached, split.held_out & is_scored & ~seen, options, notes, doubts)


def _readings(said: Options, longest: int) -> Iterator[Options]:
    """What the trainer said comes first, as a non-member may be longer than any text that it saw."""
    cuts: list[Options] = [
        {"max_length": "none"},
        *({"max_length": longest, "truncation": end} for end in ("keep_start", "keep_end")),
    ]
    choices: tuple[list[Options], ...] = (
        [{"roles": roles} for roles in ("standard", "as_written")],
        [{}] * ("max_length" in said) + cuts * ("packing" not in said),
        [{"trainer": each} for each in dict.fromkeys([said.get("trainer", "other"), "other", "trl"])],
        [{"scored": each} for each in dict.fromkeys([said.get("scored", "all"), *_SCORED])],
    )
    for roles, cut, trainer, scored in product(*choices):
        yield said | roles | cut | trainer | scored


def _lessons(encoder: Encoder, record: str) -> list[str]:
    """Of each piece that teaches anything, from the first."""
    return list(filter(None, map(lesson, encoder.pieces(encoder.as_trained(record)))))


def _word_pairs(text: str) -> set[tuple[str, ...]]:
    words = re.findall(r"\w+", text)
    return set(pairwise(words)) or {(*words,)}


def _nearest(texts: list[set[tuple[str, ...]]], records: Sequence[str]) -> set[str]:
    """The records that share most with each text, and of those the shortest."""
    shared = {}
    for record in records:
        own = _word_pairs(words_of(json.loads(record)))
        shared[record] = [(len(own & text), -len(own)) for text in texts]
    ranked = (heapq.nlargest(_NEAREST, shared, key=lambda record: shared[record][at]) for at in range(len(texts)))
    return {record for nearest in ranked for record in nearest}


def _is_among(own: set[tuple[str, ...]], known: set[tuple[str, ...]]) -> bool:
    return len(own & known) >= min(0.8 * len(own), _PAIRS_THAT_PROVE)
