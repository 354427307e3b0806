"""Which class each of a model's outputs stands for, and which classes it has no output for."""

from collections.abc import Sequence
from itertools import compress

import numpy as np

from shadowgraph.data.labels.classes import (
    are_numbers,
    check_spelling,
    coded,
    number_labels,
    numbered,
    positions,
    some_of,
    start_at_one,
)
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError, advice_on_classes
from shadowgraph.ids import Ids
from shadowgraph.records import Flags, Floats

_RARE_SHARE = 0.1


def _unknown(labels: Sequence[Label], classes: list[str]) -> list[Label]:
    """Each once."""
    values = Coded.of(labels).values
    return list(compress(values, positions(values, classes) < 0))


def _with_labels(classes: list[str], labels: Sequence[Label]) -> list[str]:
    """Adds the labels that are none of the classes: in their place if the list is sorted, and otherwise at its end."""
    others = coded(_unknown(labels, classes))
    if classes and are_numbers(others) != are_numbers(classes):  # Numbers are then positions, and no new classes.
        return classes
    return coded(classes + others) if classes == coded(classes) else classes + others


def name_outputs(
    outputs_NC: Floats, ids: Ids, labels: Coded, member: Flags, classes: list[str] | None, where: str
) -> tuple[list[str], list[str]]:
    """For outputs whose columns have no names. Returns their classes, and all classes."""
    count, whole = outputs_NC.shape[1], all(isinstance(label, int) for label in labels.values)
    if classes and len(classes) == count:
        return classes, with_unseen(classes, labels, member, where)
    if not classes and whole and (set(labels.values) <= set(range(count)) or start_at_one(labels, count)):
        return numbered(count), numbered(count)

    every = classes if classes and classes != coded(classes) else _with_labels(classes or [], labels)
    if every != classes:
        check_spelling(every, where)
    found = number_labels(labels, every, ids, where)
    # A model has an output for each class that it trained on, as in scikit-learn.
    for places in (np.arange(len(every)), *(np.flatnonzero(np.bincount(each)) for each in (found[member], found))):
        if len(places) == count:
            names = [every[place] for place in places]
            if whole and not classes and _fit_better_as_positions(outputs_NC, labels, names):
                return numbered(count), numbered(count)
            named = Coded(positions(labels.values, every).tolist(), labels.codes).mapped(every.__getitem__)
            return names, every if set(with_unseen(names, named, member, where)) >= set(named.values) else names
    advice = advice_on_classes(count, len(every))
    if len(every) > count:
        advice = f"To say which classes have an output, name the columns, as in prediction_{every[0]}"
        advice += "." if classes else ", or list only those classes, in the order of the outputs."
        if every == numbered(count + 1) and 0 not in labels:
            advice += " If the labels start at 1, that offset adds an empty class 0."
        elif are_numbers(every):
            advice += " Columns that count from 0 with no gap name no class: add the missing class's, filled with 0."
    raise InputError(f"{where} has {count} outputs, but {len(every)} classes are known: {some_of(every)}. {advice}")


def with_unseen(names: list[str], labels: Sequence[Label], member: Flags, where: str) -> list[str]:
    """Adds the classes that the model never saw, unless those labels look more like a mistake."""
    if not (others := coded(_unknown(labels, names))):
        return names
    found = positions(labels, names)
    unseen = found < 0
    some_output_is_unused = len(np.unique(found[~unseen])) < len(names)
    if (
        member[unseen].any()
        or (some_output_is_unused and unseen.mean() > _RARE_SHARE)
        or start_at_one(labels, len(names))
        or (are_numbers(others) and int(others[0]) < 0)  # It marks a missing label.
    ):
        return names
    check_spelling(others, where)
    return _with_labels(names, labels)


def _fit_better_as_positions(outputs_NC: Floats, labels: Coded, names: list[str]) -> bool:
    """Labels 0, 1 and 99 of three outputs may be three codes, or two positions and a stray value."""
    chosen = outputs_NC.argmax(axis=1)
    return bool((chosen == labels.each(float, float)).sum() > (chosen == positions(labels, names)).sum())


def name_predicted(predicted: Coded, labels: Coded, classes: list[str] | None, where: str) -> list[str]:
    """The classes of a table that gives only each record's predicted class."""
    known = classes or coded(labels.values)
    every, strange = _with_labels(known, predicted), _unknown(predicted, known)
    if np.mean(positions(predicted, known) < 0) > _RARE_SHARE or _unknown(strange, every):
        raise InputError(
            f"{where}: row {predicted.first_row(strange[0]) + 1} has prediction {strange[0]!r}, which is neither a "
            f"probability from 0 to 1 nor one of the classes: {some_of(known)}. If it is a class, list them all."
        )
    if are_numbers(predicted.values) and len(known) not in predicted and start_at_one(labels, len(known)) and strange:
        raise InputError(f"{where}: its labels start at 1 and its predictions at 0, an offset of one. Use one coding.")
    if not classes and are_numbers(predicted.values) and not are_numbers(known) and len(known) - 1 not in predicted:
        raise InputError(
            f"{where}: its labels are names and its predictions are numbers. List the classes that the numbers stand "
            "for, in order."
        )
    if every != classes:
        check_spelling(every, where)
    return every
