"""A record's text, with the tokens that gave it away marked."""

from itertools import groupby, islice
from operator import itemgetter

import numpy as np

from shadowgraph.extraction.masking import Mask
from shadowgraph.scoring.scored import RunScores

_TELLING_GAIN = np.log(3)
_MOST_TOKENS = 160


def marked_tokens(scored: RunScores, row: int, mask: Mask) -> list[tuple[str, bool]]:
    """Runs of text, and whether each is three times as likely as to shadows that never saw it, or else to the base."""
    subject, tokens, outside = scored.subject, scored.first.target.tokens, scored.first.outside
    if not (tokens and tokens.base and subject.spelling and subject.inputs):
        return []
    own = tokens.own
    places = slice(own.starts[row], own.starts[row] + own.lengths[row])
    usual = tokens.base.own_T[places]
    if outside and outside.count[row]:
        usual = np.asarray(outside.total_T)[places] / outside.count[row]
    telling = iter((own.own_T[places] - usual > _TELLING_GAIN).tolist())
    pieces = [(text, is_scored and next(telling)) for text, is_scored in subject.spelling.spell(subject.inputs[row])]
    hidden = iter(mask("".join(text for text, _ in pieces), subject.inputs.preview(row).text or ""))
    pieces = [("".join(islice(hidden, len(text))), mark) for text, mark in pieces]
    if len(pieces) > _MOST_TOKENS:  # The stretch with the most marks.
        start = int(np.convolve([mark for _, mark in pieces], np.ones(_MOST_TOKENS), "valid").argmax())
        shown, more = pieces[start : start + _MOST_TOKENS], [(" … ", False)]
        pieces = more * (start > 0) + shown + more * (start + _MOST_TOKENS < len(pieces))
    return [("".join(text for text, _ in run), mark) for mark, run in groupby(pieces, itemgetter(1))]
