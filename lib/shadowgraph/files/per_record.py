"""Arrays with an entry for each training record: labels, cached predictions, weights, or rows past recognising."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse
from scipy.stats import rankdata

from shadowgraph.data.examples import Examples
from shadowgraph.files.people import Hit, People
from shadowgraph.files.pieces import FEWEST_IN_A_LIST, Inventory, Piece, as_numbers, dense
from shadowgraph.files.views import Views
from shadowgraph.records import Floats, Rows

_COLUMNS_COMPARED = 32
_STANDARD_ERRORS = 7  # Of a correlation, among a thousand pairs of columns in each of many arrays.
_SAME = 0.999


def per_record(
    inventory: Inventory, examples: Examples, views: Views, people: People, by_length: bool
) -> Iterator[Hit]:
    """Such an array follows the records, in their order. With `by_length`, a length that nothing else explains will do.

    A model that was fitted before the split has an entry for each record of every file.
    """
    widths = {each.shape[-1] for each in inventory.pieces if len(each.shape) > 1 and each.shape[0] != each.shape[-1]}
    # A curve of training may have one entry more than there are rounds.
    explained = widths | inventory.settings | {each + 1 for each in inventory.settings} | {views.raw.width}
    steering = np.zeros(len(examples), dtype=bool) if examples.validation is None else examples.validation
    sides = np.ones(len(examples), dtype=bool), steering, people.members | steering, people.members
    for count, records in {int(side.sum()): np.flatnonzero(side) for side in sides}.items():
        # Where a network's layers are as wide, comparing them would mean reading all of it.
        if count < 2 * FEWEST_IN_A_LIST or (count in widths and not by_length):
            continue
        pieces = [each for each in inventory.pieces if count in each.shape]
        known = _known_of(examples, views, records) if pieces else np.empty(0)
        for piece in pieces:
            entries = _entries(piece, count)
            if _is_per_record(entries, known, examples.labels[records], by_length and count not in explained):
                yield Hit("per_record", piece.where, records)


def of_chosen_records(inventory: Inventory, people: People) -> Iterator[Hit]:
    """Beside a list of places among the training records, such as a machine's support, whatever has as many entries."""
    members = np.flatnonzero(people.members)
    if any(0.9 * len(members) <= each <= len(members) for each in inventory.settings):
        return  # They may be places among its features.
    for listed in (each for each in inventory.pieces if len(each.shape) == 1 and each.shape[0] >= FEWEST_IN_A_LIST):
        places = listed.held
        if not (isinstance(places, np.ndarray) and places.dtype.kind in "iu" and places.min() >= 0):
            continue
        if len(places) < len(members) and 0.9 * len(members) <= places.max() < len(members) and _differ(places):
            for each in listed.holder.pieces:
                if len(each.shape) > 1 and len(places) in each.shape and each.numbers.dtype.kind == "f":
                    yield Hit("of_chosen", each.where, members[places])


def _differ(values: Any) -> bool:
    return len(np.unique(values)) == len(values)


def _entries(piece: Piece, count: int) -> Floats:
    """Some of its columns that vary, with a row for each record."""
    numbers, axis = piece.numbers, piece.shape.index(count)
    if scipy.sparse.issparse(numbers):
        rows = numbers.T if axis else numbers
        numbers, axis = rows @ np.random.default_rng(0).standard_normal((rows.shape[1], 1)), 0
    rows = np.moveaxis(numbers, axis, 0).reshape(count, math.prod(numbers.shape) // count)
    return _varying(dense(rows[:, :: -(-rows.shape[1] // _COLUMNS_COMPARED)]))


def _varying(columns: Floats) -> Floats:
    return columns[:, (columns != columns[0]).any(axis=0)]


def _known_of(examples: Examples, views: Views, records: Rows) -> Floats:
    labels = as_numbers(examples.labels[records]).reshape(len(records), -1)
    classes = [labels[:, :1] == np.arange(min(len(examples.class_names), _COLUMNS_COMPARED))]
    table = views.table(views.raw)
    step = -(-views.raw.width // _COLUMNS_COMPARED)
    features = [dense(table.numbers[:, ::step][records])] if table else []
    return _varying(np.column_stack([labels[:, :_COLUMNS_COMPARED], *classes, *features]))


def _is_per_record(entries: Floats, known: Floats, labels: Any, length_will_do: bool) -> bool:
    if not entries.size or (entries.shape[1] == 1 and _are_places(entries[:, 0])):
        return False
    correlation = _closest(entries, known)
    counts = np.unique(entries[:, 0], return_counts=True)[1]
    if entries.shape[1] == 1 and len(counts) == 2:
        # A flag of the fit's own making, such as an outlier's, gives no value back. A label does, in any order.
        are_labels = sorted(counts) == sorted(np.unique(labels, return_counts=True)[1])
        return correlation > _SAME or (are_labels and length_will_do)
    return length_will_do or correlation > min(_STANDARD_ERRORS / math.sqrt(len(entries)), _SAME)


def _are_places(values: Floats) -> bool:
    """An order or a draw of the records, or an even grid, which say nothing of any."""
    if np.allclose(np.diff(values), values[1] - values[0]):
        return True
    are_whole = (values == values.round()).all() and values.min() >= 0 and values.max() <= len(values)
    return bool(are_whole and len(np.unique(values)) > len(values) / 2)


def _closest(entries: Floats, known: Floats) -> float:
    """The highest correlation of their ranks' steps, as a sorted file would follow any curve of training."""
    steps = [np.diff(rankdata(each, axis=0), axis=0) for each in (entries, known) if each.size]
    ours, *theirs = (each / np.linalg.norm(each, axis=0) for each in steps)
    return float(np.abs(ours.T @ theirs[0]).max()) if theirs else 0.0
