"""From records to the rows of a training batch. A packed row holds several texts, so an epoch has fewer steps."""

from bisect import bisect_left, insort
from collections.abc import Sequence

import numpy as np

from shadowgraph.models.language.encoding import Encoder, Window

Row = list[Window]
"""Its windows count as one in a batch, but can't see each other."""

_PACKED_AT_ONCE = 1000  # TRL packs each batch of `Dataset.map` by itself.


def training_rows(encoder: Encoder, records: Sequence[Window]) -> list[Row]:
    """Takes what `Encoder.as_trained` gives."""
    by_trl = encoder.trainer == "trl"
    if encoder.packing == "none":
        rows = [[each] for each in records if each.scored.any() or not by_trl]
    else:
        shares = (records[start : start + _PACKED_AT_ONCE] for start in range(0, len(records), _PACKED_AT_ONCE))
        rows = [row for share in shares for row in _packed(encoder, share)]
    width = encoder.context if by_trl else encoder.context - 1
    return [[window for piece in row for window in encoder.slide(piece, width)] for row in rows]


def _packed(encoder: Encoder, records: Sequence[Window]) -> list[Row]:
    assert encoder.max_length
    if encoder.packing == "wrapped":
        ids, scored = np.concatenate([each.ids for each in records]), np.concatenate([each.scored for each in records])
        return [[piece] for piece in Window(ids, scored).split(encoder.max_length)]
    return _best_fit([piece for each in records for piece in encoder.pieces(each)], encoder.max_length)


def _best_fit(pieces: list[Window], length: int) -> list[Row]:
    """From the longest piece down, each joins the fullest row that has room for it."""
    rows: list[Row] = []
    gaps: list[tuple[int, int, Row]] = []  # In order of their size, and then of their age.
    for age, piece in enumerate(sorted(pieces, key=lambda piece: -len(piece.ids))):
        if (place := bisect_left(gaps, (len(piece.ids),))) < len(gaps):
            room, _, row = gaps.pop(place)
        else:
            room, row = length, []
            rows.append(row)
        row.append(piece)
        insort(gaps, (room - len(piece.ids), age, row))
    return rows
