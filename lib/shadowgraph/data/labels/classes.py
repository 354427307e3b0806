"""From labels, as names or numbers, to positions in a list of classes."""

import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.discretion import unless_withheld
from shadowgraph.data.tabular.coded import Coded
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.limits import MAX_CLASSES


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def are_numbers(names: Iterable[Label]) -> bool:
    return all(str(name).removeprefix("-").isdecimal() for name in names)


def coded(labels: Iterable[Label]) -> list[str]:
    """A class for each distinct label, in the order that scikit-learn gives them."""
    names = sorted(set(map(str, labels)))
    return sorted(names, key=int) if are_numbers(names) else names


def loosely(name: str) -> str:
    """Signs stay, since C and C++, or A+ and A-, are different classes."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split()).strip(" \"'").rstrip(" .,;:") or name


def lookalike_pair(names: Iterable[str]) -> tuple[str, str] | None:
    seen: dict[str, str] = {}
    return next(((first, name) for name in names if (first := seen.setdefault(loosely(name), name)) != name), None)


def check_spelling(names: Iterable[str], where: str) -> None:
    if pair := lookalike_pair(names):
        raise InputError(
            f"{where} has both '{pair[0]}' and '{pair[1]}' as labels. List the classes, to say "
            "whether they are one or two."
        )


def infer_classes(labels: Sequence[Label], where: str) -> list[str]:
    """Numbers count from 0. Names go in alphabetical order, as scikit-learn and torchvision have them."""
    distinct = set(Coded.of(labels).values)
    if distinct == {-1, 1}:
        return coded(distinct)
    if all(isinstance(label, int) for label in distinct):
        return numbered(min(max(0, *(int(label) for label in distinct)) + 1, MAX_CLASSES))
    names = sorted(set(map(str, distinct)))
    check_spelling(names, where)
    return names


def positions(labels: Sequence[Label], classes: list[str]) -> NDArray[np.int64]:
    """-1 for a label that is none of the classes. Numbers are positions, unless the classes' names are numbers."""
    position_of = {name: position for position, name in enumerate(classes)}
    position_of = {str(int(name)): position for name, position in position_of.items() if name.isdecimal()} | position_of
    if not are_numbers(classes):
        position_of |= {str(position): position for position in range(len(classes)) if str(position) not in position_of}
    loose = [loosely(name) for name in classes]
    counts = Counter(loose)
    near = {name: position for position, name in enumerate(loose) if counts[name] == 1}
    return Coded.of(labels).each(lambda label: position_of.get(str(label), near.get(loosely(str(label)), -1)), np.int64)


def start_at_one(labels: Sequence[Label], count: int) -> bool:
    return count in labels and set(Coded.of(labels).values) <= set(range(1, count + 1))


def some_of(classes: Sequence[str]) -> str:
    """For a message. A class may be a person, or a diagnosis."""
    return unless_withheld(", ".join(classes[:12]))


def number_labels(labels: Sequence[Label], classes: list[str], ids: Sequence[str], where: str) -> NDArray[np.int64]:
    found = positions(labels, classes)
    if len(wrong := np.flatnonzero(found < 0)):
        row = wrong[0]
        known = f"0 to {len(classes) - 1}" if classes == numbered(len(classes)) else some_of(classes)
        advice = "List the classes in the order of the model's outputs."
        if start_at_one(labels, len(classes)):
            advice = f"The labels seem to start at 1, an offset of one: subtract 1 from each, or l{advice[1:]}"
        elif len(classes) == MAX_CLASSES:
            advice = "If the labels are quantities, set `task` to regression."
        elif labels[row] == -1:
            advice = "If -1 is a class, list it among the classes. If it means no label, take those rows out."
        raise InputError(
            f"{where}: row {row + 1} (id '{ids[row]}') has label {labels[row]!r}, but the classes are {known}. {advice}"
        )
    return found
