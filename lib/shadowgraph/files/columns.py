"""Which of the records' columns a matrix's columns are, judged by their values alone."""

import numpy as np

from shadowgraph.files.pieces import FEWEST_IN_A_LIST, dense
from shadowgraph.files.table import Table
from shadowgraph.records import Flags, Floats

_ANCHORS = 8  # The matrix's most varied columns, of which one must be among the records'.
_MOST_ROWS_AGREE = 0.8
_ZERO = 1e-7
_MOST_PAIRS = 200_000  # Beyond that, a column is too plain to say which record a row is.


def match_columns(rows: Floats, table: Table) -> tuple[list[int], list[int]]:
    """The places of the columns that agree: in these rows, and in the table."""
    rows = np.where(np.abs(rows) > _ZERO, rows, 0)  # A network's dead weights would each match every zero.
    variety = np.array([len(np.unique(column)) for column in rows.T])
    order = [int(place) for place in np.argsort(-variety, kind="stable") if variety[place] > 1]
    best: dict[int, int] = {}
    for anchor in (place for place in order[:_ANCHORS] if variety[place] >= FEWEST_IN_A_LIST / 2):
        for place, known in enumerate(table.sorted_columns):
            if _are_among(np.unique(rows[:, anchor]), known).mean() >= _MOST_ROWS_AGREE:
                best = max(best, _grown({anchor: place}, order, rows, table), key=len)
                if len(best) > max(len(order) / 2, 2):
                    return list(best), list(best.values())
    return list(best), list(best.values())


def _reach(values: Floats) -> Floats:
    """A few steps of float32."""
    return 4e-7 * np.abs(values) + _ZERO


def _are_among(values: Floats, known: Floats) -> Flags:
    return np.searchsorted(known, values + _reach(values)) > np.searchsorted(known, values - _reach(values))


def _grown(matched: dict[int, int], order: list[int], rows: Floats, table: Table) -> dict[int, int]:
    """Each row keeps the records that it could still be, and each column takes the place that leaves most rows one."""
    ((anchor, place),) = matched.items()
    values = rows[:, anchor, None]
    which, records = np.nonzero(np.abs(dense(table.numbers[:, place]) - values) <= _reach(values))
    if len(which) > _MOST_PAIRS:
        return {}
    candidates = dense(table.numbers[records])
    for column in (each for each in order if each != anchor):
        values = rows[which, column, None]
        agree = np.abs(candidates - values) <= _reach(values)
        starts = np.flatnonzero(np.diff(which, prepend=-1))
        kept = np.logical_or.reduceat(agree, starts).sum(axis=0)
        kept[list(matched.values())] = 0
        if kept.max() >= _MOST_ROWS_AGREE * len(rows):
            matched[column] = int(kept.argmax())
            which, candidates = which[agree[:, matched[column]]], candidates[agree[:, matched[column]]]
    return matched
