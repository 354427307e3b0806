"""Rows of records that a model holds: all or some, in any order, as they are or as the model has changed them."""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse

from shadowgraph.files.columns import match_columns
from shadowgraph.files.people import Hit, People
from shadowgraph.files.pieces import FEWEST_IN_A_LIST, Holder, Piece, dense
from shadowgraph.files.table import Table, unit_rows
from shadowgraph.files.views import View, Views
from shadowgraph.records import Rows, sampled

_ROWS_IN_A_TRIAL = 64
_MOST_SCALES = 6  # Of the vectors near a matrix, any two of which may have centred and scaled it.
# A single row is no chance if so many of its values are rare. A median or a centroid has one or two, if any.
_RARE_VALUES, _RARE_SHARE = 3, 0.01
_WIDEST_REARRANGED = 1000


def stored_rows(piece: Piece, views: Views, people: People, thoroughly: bool) -> Hit | None:
    """Unless `thoroughly`, the rows must be as the model takes them, which costs a network's weights little."""
    for table, rows in _comparisons(piece, views, thoroughly):
        found = table.find(rows)
        if _is_no_chance(table, rows, found, people):
            return Hit("rows", piece.where, _records(table, found, people))
    return None


def _comparisons(piece: Piece, views: Views, thoroughly: bool) -> Iterator[tuple[Table, Any]]:
    """The cheapest and likeliest first."""
    is_one_row = math.prod(piece.shape) == views.raw.width
    seen = views.seen_by(piece.holder)[::-1] if thoroughly and not is_one_row else views.given
    near = views.made_near(piece.holder) if thoroughly and math.prod(piece.shape) >= FEWEST_IN_A_LIST else []
    others = [*(view for stages in near for view in stages), views.quantities] if thoroughly else []
    alike = [(view, rows) for view in dict.fromkeys([*seen, *others]) for rows in _as_rows_of(piece, view.width)]
    for view, rows in alike:
        if table := views.table(view):
            yield table, rows
    if not thoroughly:
        return
    for view, rows in alike:
        if rows.shape[0] >= FEWEST_IN_A_LIST and (table := views.table(view)):
            yield from _scaled_otherwise(table, rows, piece.holder)
    for view in dict.fromkeys([*seen, *others]):
        for rows in _laid_out_otherwise(piece, view.width):
            if table := views.table(view):
                yield table, rows
    if len(piece.shape) == 2 and max(piece.shape) >= FEWEST_IN_A_LIST and min(piece.shape) > 1:
        for view in dict.fromkeys([seen[0], views.raw, *(stages[-1] for stages in near)]):
            yield from _rearranged(piece, view, views)


def _as_rows_of(piece: Piece, width: int) -> Iterator[Any]:
    """ONNX keeps a matrix as one long list, and a model may keep a record in each column."""
    shape = piece.shape
    if width < 2:
        return
    if len(shape) == 2:
        yield from [piece.numbers] if shape[1] == width else []
        yield from [piece.numbers.T] if shape[0] == width and shape[1] > 1 else []
    elif any(math.prod(shape[at:]) == width for at in range(len(shape))) or (len(shape) == 1 and shape[0] % width == 0):
        yield piece.numbers.reshape(-1, width)


def _laid_out_otherwise(piece: Piece, width: int) -> Iterator[Any]:
    """With a label or an index at either end, or in one long list that goes column by column."""
    is_flat = len(piece.shape) == 1
    if width < _RARE_VALUES or len(piece.shape) > 2:
        return
    if is_flat and piece.shape[0] > width and piece.shape[0] % width == 0:
        yield piece.numbers.reshape(width, -1).T
    for rows in _as_rows_of(piece, width + 1):
        yield from (rows[:, :-1], rows[:, 1:])


def _scaled_otherwise(table: Table, rows: Any, holder: Holder) -> Iterator[tuple[Table, Any]]:
    """By a model that has no step for it: to unit length, by one factor, or by a centre and a scale that it holds."""
    if rows.shape[1] > _RARE_VALUES:
        yield table.by_direction, unit_rows(rows)
    if scipy.sparse.issparse(rows):
        return
    near = (each for owner in filter(None, (holder, holder.parent)) for each in owner.pieces)
    alike = (each for each in near if math.prod(each.shape) == rows.shape[1])
    vectors = [dense(each.numbers).ravel() for each in itertools.islice(alike, _MOST_SCALES)]
    some = dense(rows[sampled(len(rows), _ROWS_IN_A_TRIAL)])
    for centre, other in itertools.permutations([np.zeros(rows.shape[1]), np.ones(rows.shape[1]), *vectors], 2):
        inverse = np.divide(1, other, out=np.zeros_like(other), where=other != 0)
        # A spread, its inverse, a variance, or the top of a range. The centre may also have been added last.
        ways = [(scale, centre) for scale in (other, inverse, np.sqrt(abs(other)), other - centre)]
        for scale, shift in [*ways, (inverse, -centre * inverse)] if vectors else ():
            if (table.find(some * scale + shift) >= 0).any():
                yield table, dense(rows) * scale + shift


def _rearranged(piece: Piece, view: View, views: Views) -> Iterator[tuple[Table, Any]]:
    """With only some of the columns, in another order, or with others added."""
    if max(view.width, min(piece.shape)) > _WIDEST_REARRANGED or scipy.sparse.issparse(piece.held):
        return
    if (table := views.table(view)) and not table.is_sparse:
        rows = dense(piece.numbers if piece.shape[0] >= piece.shape[1] else piece.numbers.T)
        theirs, ours = match_columns(rows[sampled(len(rows), _ROWS_IN_A_TRIAL)], table)
        if len(theirs) >= max(2, rows.shape[1] / 2):
            yield Table(table.numbers[:, ours]), rows[:, theirs]


def _is_no_chance(table: Table, rows: Any, found: Rows, people: People) -> bool:
    """Only a row that is one person's alone is evidence, and only with two values that are not zero."""
    if not (found >= 0).any():
        return False
    rows = scipy.sparse.csr_array(rows) if scipy.sparse.issparse(rows) else dense(rows)
    is_own = (found >= 0) & (people.sharing(table.groups)[found] == 1) & ((rows != 0).sum(axis=1) > 1)
    groups, first = np.unique(found[is_own], return_index=True)
    if not scipy.sparse.issparse(rows) and len(rows) > 2 and (np.diff(rows, axis=0) >= 0).all():
        return False  # Each column is sorted apart, as in a table of quantiles.
    # Where records have few possible rows, any matrix of such values has some of them.
    if len(groups) >= FEWEST_IN_A_LIST and (found >= 0).mean() >= 0.9:
        return True
    own = rows[np.flatnonzero(is_own)[first[:FEWEST_IN_A_LIST]]]
    return any(_rare_values(table, row, people) >= _RARE_VALUES for row in dense(own))


def _rare_values(table: Table, row: Any, people: People) -> int:
    """Not counting the members' least and greatest, which a scaler keeps."""
    places = np.flatnonzero(row)[:_ROWS_IN_A_TRIAL]
    columns, values = dense(table.numbers[:, places]), row[places]
    same = np.isclose(columns, values, rtol=1e-5, atol=1e-6)
    above, below = (((side & ~same)[people.members]).any(axis=0) for side in (columns > values, columns < values))
    return int((above & below & same.any(axis=0) & (same.sum(axis=0) <= max(_RARE_SHARE * len(same), 1))).sum())


def _records(table: Table, found: Rows, people: People) -> Rows:
    """Of the records that share a row, as many as the model has copies of it, the members first."""
    copies = np.bincount(found[found >= 0], minlength=table.groups.max() + 1)
    order = np.lexsort((~people.members, table.groups))
    groups = table.groups[order]
    place = np.arange(len(order)) - np.searchsorted(groups, groups)
    has_member = np.bincount(table.groups, people.members) > 0
    return order[(place < copies[groups]) & (people.members[order] | ~has_member[groups])]
