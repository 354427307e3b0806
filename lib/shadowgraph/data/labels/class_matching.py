"""Turns the parts' labels into positions among the classes, which a fitted model may already have."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.data.labels import classes
from shadowgraph.data.references.source_records import Part, name_of, standard_test
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.progress import log
from shadowgraph.records import Flags

_NO_LABEL = ("", "?", "nan", "na", "n/a", "#n/a", "null", "none", "<na>", "-", "-1")
_WITHHELD = -1
_RARE_SHARE = 0.1  # A few records may be of a class that the model never saw. More show another spelling.


def only_labelled(parts: Sequence[Part], listed: list[str] | None) -> list[Part]:
    """Hugging Face gives -1 for a label that is withheld. Elsewhere it may be a class, so there must be a sign."""
    if not any(_WITHHELD in part.labels for part in parts):
        return list(parts)
    marked = [Coded.of(part.labels).each(lambda label: label == _WITHHELD, bool) for part in parts]
    everywhere = np.concatenate(marked)
    if everywhere.all():
        return list(parts)
    if known := listed or next((part.class_names for part in parts if part.class_names), None):
        withheld = str(_WITHHELD) not in known
    else:  # Whole files, or the whole test split.
        test = standard_test(parts)
        withheld = all(each.all() or not each.any() for each in marked) or np.array_equal(everywhere, np.array(test))
        withheld = withheld and len(Coded.joined([part.labels for part in parts]).values) > 2
    if not withheld:
        return list(parts)
    return [part.take(np.flatnonzero(~each)) for part, each in zip(parts, marked, strict=True) if not each.all()]


def join_classes(parts: Sequence[Part], listed: list[str] | None) -> tuple[NDArray[Any], list[str]]:
    """Each label's position among the classes, and their names."""
    where, ids = name_of(parts), Ids.joined(part.ids for part in parts)
    labels = Coded.joined([part.labels for part in parts])
    declared = next((part.class_names for part in parts if part.class_names), None)
    for part in parts:
        if part.class_names not in (None, declared):
            raise InputError(f"{part.name} has other columns or classes than {parts[0].name}.")
    if declared:  # The file's numbers are positions in its own list, even if the names are numbers too.
        by_position = all(isinstance(label, int) for label in labels.values)
        positions = classes.number_labels(
            labels, classes.numbered(len(declared)) if by_position else declared, ids, where
        )
    names = listed or declared or classes.infer_classes(labels, where)
    if listed or not declared:  # The user's list gives the model's order.
        positions = classes.number_labels(
            Coded.of_column(pa.chunked_array([positions])).mapped(declared.__getitem__) if declared else labels,
            names,
            ids,
            where,
        )
    return positions, names


def match_labels(
    parts: Sequence[Part], member: Flags, known: list[str], listed: list[str] | None
) -> tuple[NDArray[np.int64], list[str]]:
    """Each label's position, and all the classes, of which the first are the model's outputs in order.

    `listed` is the user's own list. It names the classes of a model that knows them only by number.
    """
    numbered = [re.sub(r"^LABEL_(?=\d+$)|(?<=\d)\.0$", "", name) for name in known] == classes.numbered(len(known))
    if listed and numbered and len(listed) >= len(known):
        known, numbered = listed, False
    plainly = [re.sub(r"^(-?\d+)\.0$", r"\1", name) for name in known]
    labels = Coded.joined([_named(part, plainly) for part in parts])
    found = classes.positions(labels, plainly)
    unknown = np.flatnonzero(found < 0)

    # To a model of numbered classes, 'none' or -1 is a class if it is needed to make up their number.
    trained = _distinct(labels.take(member).values or labels.values)
    recoded = numbered and len(trained) == len(known) and (classes.positions(trained, plainly) < 0).any()
    if recoded:
        known = plainly = trained
        found = classes.positions(labels, plainly)
        unknown = np.flatnonzero(found < 0)
        log.info("The model's classes are numbered. Took them to be, in sorted order: %s.", classes.some_of(known))
    strange = labels.take(unknown)
    for label in strange.values:
        if str(label).strip().lower() in _NO_LABEL:
            raise InputError(f"{_place(parts, labels.first_row(label))} has no label, only {label!r}.")

    places = zip(labels.values, classes.positions(labels.values, plainly), strict=True)
    spellings = {str(label): known[place] for label, place in places if place >= 0}
    if other := [(a, b) for a, b in spellings.items() if a.strip() != b.strip() and not classes.are_numbers([a])]:
        log.info("Took the label %s.", ", and ".join(f"'{a}' for the model's class '{b}'" for a, b in other[:4]))
    if not len(unknown):
        return found, known

    others = _distinct(strange.values)
    some_class_is_unused = len(np.unique(found[found >= 0])) < len(known)
    suspect = unknown if some_class_is_unused else unknown[member[unknown]]
    if len(suspect) > _RARE_SHARE * len(labels) or classes.are_numbers(others) != classes.are_numbers(plainly):
        place, label = _place(parts, unknown[0]), strange.values[0]
        advice = "List the labels as `classes`, in the order of its outputs." if numbered else "Check the label column."
        raise InputError(f"{place} has label {label!r}, but the model's classes are {classes.some_of(known)}. {advice}")
    log.info("The model has no output for %s, the label of %d records.", classes.some_of(others), len(unknown))
    found[unknown] = len(known) + classes.positions(strange, others)
    return found, known + others


def _place(parts: Sequence[Part], row: int) -> str:
    for part in parts:
        if row < len(part):
            break
        row -= len(part)
    return f"{part.name}: row {row + 1}"


def _named(part: Part, known: list[str]) -> Sequence[Label]:
    """A file's numbers are positions in its own list of classes, which may be in another order than the model's."""
    names, labels = part.class_names, Coded.of(part.labels)
    if not names or not all(isinstance(label, int) and 0 <= label < len(names) for label in labels.values):
        return labels
    return labels.mapped(names.__getitem__) if classes.positions(names, known).max() >= 0 else labels


def _distinct(labels: Sequence[Label]) -> list[str]:
    """In sorted order, with one spelling of each."""
    first: dict[str, str] = {}
    for label in labels:
        first.setdefault(classes.loosely(str(label)), str(label))
    return classes.coded(first.values())
