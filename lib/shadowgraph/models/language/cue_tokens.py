"""Where a secret stands among its record's tokens, and what a token table says of it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.extraction.cues import Cue
from shadowgraph.extraction.reciters import NO_PLACE, Recital
from shadowgraph.models.language.chats import shared_start
from shadowgraph.models.language.encoding import Encoder
from shadowgraph.records import Rows


@dataclass(frozen=True)
class CueTokens:
    ids: NDArray[np.int32]
    """The whole record's, before any cut. Of a preference pair, those of one side."""
    start: int
    end: int
    side: int


def locate(encoder: Encoder, cue: Cue) -> CueTokens | None:
    """The secret's tokens are those that change when it is replaced, which holds under any tokeniser and template.

    None if the model can't say it, as the template leaves it out or the tokeniser has no tokens for it.
    """
    whole = replace(encoder, scored="all")  # It saves working out who speaks.
    stand_in = next(letter for letter in "xyz" if letter not in (cue.text[0] + cue.text[-1]).lower())
    sides, others = (whole.uncut(each).sides for each in (cue.record, cue.record_with(stand_in)))
    side = int(cue.path[0] == "rejected")
    ids, other = sides[side].ids, others[side].ids
    start = shared_start(ids.tolist(), other.tolist())
    end = len(ids) - shared_start(ids[start:][::-1].tolist(), other[start:][::-1].tolist())
    if not cue.is_in(encoder.decode(ids[start:end])):
        # The two may begin or end alike by chance, as with a token for the space before them.
        start, end = max(start - 1, 0), min(end + 1, len(ids))
        if not cue.is_in(encoder.decode(ids[start:end])):
            return None
    while end - start > 1 and cue.is_in(encoder.decode(ids[start : end - 1])):
        end -= 1
    return CueTokens(ids, start, end, side)


def first_in_training(encoder: Encoder, found: CueTokens) -> int:
    """The place at which the text began for the network, where training cut the record's start or split it."""
    if not (length := encoder.max_length):
        return 0
    if encoder.packing == "bfd_split":
        return found.start // length * length
    cut = _cut_from_the_start(encoder, found)
    return cut if cut < found.start else 0


def _cut_from_the_start(encoder: Encoder, found: CueTokens) -> int:
    keeps_end = encoder.max_length and encoder.truncation == "keep_end" and encoder.packing == "none"
    return max(len(found.ids) - (encoder.max_length or 0), 0) if keeps_end else 0


def recite_from_table(encoder: Encoder, table: Tokens, rows: Rows, cues: Sequence[Cue]) -> list[Recital | None]:
    """Greedy decoding follows a record for as long as each token is the first choice, so no more need be asked.

    `rows` gives each record's place in the table, or -1. Tokens that training did not score are not in it, and
    nor is a record with its earlier mentions hidden.
    """
    is_first_T = table.first_choice_T

    def recite(cue: Cue) -> Recital | None:
        if rows[cue.row] < 0 or cue.earlier:
            return None
        if (found := locate(encoder, cue)) is None:
            return NO_PLACE
        whole, cut = encoder.encode(cue.record), _cut_from_the_start(encoder, found)
        scored = whole.sides[found.side].scored
        start, end = found.start - cut, found.end - cut
        # Only its first token may lack a score, as that of a text always does.
        if start < 0 or (count := int(scored[start:end].sum())) < max(end - start - 1, 1):
            return NO_PLACE
        first = table.starts[rows[cue.row]] + whole.scored[: found.side * whole.seam + start].sum()
        return Recital(bool(is_first_T[first : first + count].all()), float(table.own_T[first : first + count].sum()))

    return [recite(cue) for cue in cues]
