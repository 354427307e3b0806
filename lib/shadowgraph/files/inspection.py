"""Runs each search on a model's file, and counts the people whose data it holds."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import chain

import numpy as np
import pandas as pd

from shadowgraph.data.examples import Examples
from shadowgraph.data.formats.matrix_files import NUMPY_SUFFIXES
from shadowgraph.files.other_files import TENSORS, read_other_file
from shadowgraph.files.people import Hit, People
from shadowgraph.files.per_record import of_chosen_records, per_record
from shadowgraph.files.pieces import FEWEST_IN_A_LIST, Inventory, Piece
from shadowgraph.files.quotes import passages, quoted_texts
from shadowgraph.files.rows import stored_rows
from shadowgraph.files.values import Column, listed_values
from shadowgraph.files.views import Views
from shadowgraph.files.walk import take_apart
from shadowgraph.files.words import listed_words
from shadowgraph.files.written_rows import written_tables
from shadowgraph.models.trained.model import Contents
from shadowgraph.records import Flags
from shadowgraph.verdict.stored import FileFindings, Stored, What

_MODEL = "the model itself"


def inspect_file(contents: Contents | None, examples: Examples, members: Flags) -> FileFindings:
    """`examples` are all the audit's records, as the model takes them. It needs no store and no cluster."""
    if contents is None:
        return FileFindings(unread=[_MODEL])
    inventory, people = take_apart(contents.held, contents.beside), People.of(examples, members)
    found: dict[tuple[What, str, str | None], list[Hit]] = defaultdict(list)
    explained: dict[str, str] = {}
    beside, unread = _search_other_files(contents, examples, people)
    for hit in chain(_search(inventory, contents, examples, people), beside):
        # Stored rows are values and entries for each record too. The first search that finds a place names it.
        if explained.setdefault(hit.where, hit.what) == hit.what:
            key = hit.what, hit.where, hit.column
            # The person or the id may be one of the inputs too.
            if hit.column not in ("person", "id") or key in found or all(each[1] != hit.where for each in found):
                found[key].append(hit)
    whose = {key: np.concatenate([hit.records for hit in hits]) for key, hits in found.items()}
    stored = [
        Stored(what, where, people.count(records), column, is_a_file=where in contents.other_files)
        for (what, where, column), records in whose.items()
    ]
    # The places of chosen records are in the order of the fit, which may not be the file's, so they only give a count.
    named = [records for (what, _, _), records in whose.items() if what != "of_chosen"]
    everyone = np.concatenate(named or [np.empty(0, dtype=int), *whose.values()])
    return FileFindings(
        stored=stored,
        people=max([people.count(everyone), *(each.people for each in stored)]),
        non_members=len(np.setdiff1d(people.of_record[everyone], people.of_record[members])),
        unread=list(dict.fromkeys(_MODEL if each == "the file" else each for each in inventory.unread)) + unread,
        has_trees=inventory.has_trees,
        unread_files=unread,
    )


def _search_other_files(contents: Contents, examples: Examples, people: People) -> tuple[list[Hit], list[str]]:
    """Also returns the names of those that can't be seen into."""
    if not contents.other_files:
        return [], []
    columns = examples.column_names or []
    held = {name: path and read_other_file(path, columns) for name, path in contents.other_files.items()}
    hits, unread, views = [], [name for name, each in held.items() if each is None], Views(examples, Contents(None))
    own, texts = _own_columns(examples, views, people), examples.inputs.words()
    for are_tensors in (False, True):  # A checkpoint is searched as a network's weights are.
        files = {name: each for name, each in held.items() if each and name.lower().endswith(TENSORS) == are_tensors}
        inventory = take_apart(None, files)
        rows = [hit for each in inventory.pieces if (hit := stored_rows(each, views, people, not are_tensors))]
        hits += [*rows, *(quoted_texts(inventory, texts, people) if texts else _written_rows(inventory, views, people))]
        hits += [*listed_values(inventory, own, numbers_too=not are_tensors), *listed_words(inventory, own[:-1])]
        # Arrays of numbers may be texts as tokens, or images at another size, which no search would know again.
        are_opaque = texts is not None or examples.inputs.has_pixels
        unread += [*inventory.unread, *(name for name in files if are_opaque and name.lower().endswith(NUMPY_SUFFIXES))]
        unread += [] if are_tensors else [each.where for each in inventory.pieces if _may_be_records(each, people)]
    return hits, sorted(set(unread) - {each.where for each in hits})


def _written_rows(inventory: Inventory, views: Views, people: People) -> Iterator[Hit]:
    return filter(None, (stored_rows(each, views, people, thoroughly=True) for each in written_tables(inventory)))


def _may_be_records(piece: Piece, people: People) -> bool:
    """A table about as long as the training file may be that file before it was scaled or encoded."""
    fewest = max(people.members.sum() / 2, 5 * FEWEST_IN_A_LIST)
    return len(piece.shape) > 1 and piece.shape[1] > 2 and bool(piece.shape[0] >= fewest)


def _own_columns(examples: Examples, views: Views, people: People) -> list[Column]:
    """The last is the id."""
    cells = [*_columns(examples, views), ("id", np.array(examples.ids, dtype=object))]
    return [Column(name, pd.Series(each), people) for name, each in cells]


def _search(inventory: Inventory, contents: Contents, examples: Examples, people: People) -> Iterator[Hit]:
    views, thoroughly = Views(examples, contents), not contents.is_network
    has_rows = set()
    for piece in inventory.pieces:
        if hit := stored_rows(piece, views, people, thoroughly or bool(contents.stages)):
            has_rows.add(piece)
            yield hit
    inventory.pieces = [each for each in inventory.pieces if each not in has_rows]
    texts = examples.inputs.words()
    yield from () if texts else _written_rows(inventory, views, people)
    *columns, ids = _own_columns(examples, views, people)
    inventory.texts += [(where, own) for each in inventory.hashed for where, own in each.recovered(columns) if own]
    yield from listed_values(inventory, [*columns, ids], numbers_too=thoroughly)
    yield from quoted_texts(passages(inventory), texts, people) if texts else ()
    yield from listed_words(inventory, columns)
    yield from per_record(inventory, examples, views, people, by_length=thoroughly)
    yield from of_chosen_records(inventory, people) if thoroughly else ()


def _columns(examples: Examples, views: Views) -> Iterator[tuple[str, object]]:
    """All that is known of each record, and not only what the model takes."""
    if (texts := examples.inputs.words()) is not None:
        yield "text", np.array(texts, dtype=object)
    elif not (examples.inputs.has_pixels or examples.inputs.is_sparse):
        frame = pd.DataFrame(views.data(views.raw))
        names = examples.column_names if len(examples.column_names or ()) == frame.shape[1] else None
        yield from zip(names or map(str, frame.columns), (cells for _, cells in frame.items()), strict=True)
        yield from _from_dummies(frame.set_axis(names or frame.columns.map(str), axis=1))
    if examples.labels.ndim == 1 and not examples.class_names:
        yield "label", examples.labels
    if examples.traits.people is not None:
        yield "person", examples.traits.people


def _from_dummies(frame: pd.DataFrame) -> Iterator[tuple[str, object]]:
    """A column that was one-hot encoded before the model got it. Its values are then in the columns' names."""
    by_prefix = defaultdict(list)
    for name in (each for each in frame.columns if "_" in each):
        by_prefix[name.partition("_")[0]].append(name)
    for prefix, names in by_prefix.items():
        if len(names) >= FEWEST_IN_A_LIST and all(each.kind in "biuf" for each in frame[names].dtypes):
            flags = frame[names].to_numpy() != 0
            if flags.sum(axis=1).max() == 1:
                values = np.array([each.partition("_")[2] for each in names], dtype=object)
                yield prefix, np.where(flags.any(axis=1), values[flags.argmax(axis=1)], "")
