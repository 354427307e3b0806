"""From labels, as names or numbers, to positions in a list of classes."""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from shadowgraph.data.columns import Label
from shadowgraph.errors import InputError

MAX_CLASSES = 100_000


def numbered(count: int) -> list[str]:
    return [str(number) for number in range(count)]


def infer_classes(labels: Sequence[Label], where: str) -> list[str]:
    """Numbers count from 0. Names go in alphabetical order, as scikit-learn and torchvision have them."""
    distinct = set(labels)
    if all(isinstance(label, int) for label in distinct):
        return numbered(min(max(int(label) for label in distinct) + 1, MAX_CLASSES))
    names = sorted(map(str, distinct))
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(unicodedata.normalize("NFKC", name).casefold(), name)) != name:
            raise InputError(
                f"{where} has both '{first}' and '{name}' as labels. List the classes, to say "
                "whether they are one or two."
            )
    return names


def positions(labels: Sequence[Label], classes: list[str]) -> NDArray[np.int64]:
    """-1 for a label that is none of the classes. Numbers are positions, unless the classes' names are numbers."""
    position_of = {name.casefold(): position for position, name in enumerate(classes)}
    position_of |= {name: position for position, name in enumerate(classes)}
    position_of = {str(int(name)): position for name, position in position_of.items() if name.isdecimal()} | position_of
    if not all(name.lstrip("-").isdecimal() for name in classes):
        position_of |= {str(position): position for position in range(len(classes)) if str(position) not in position_of}
    found = {label: position_of.get(str(label), position_of.get(str(label).casefold(), -1)) for label in set(labels)}
    return np.array([found[label] for label in labels], dtype=np.int64)


def number_labels(labels: Sequence[Label], classes: list[str], ids: list[str], where: str) -> NDArray[np.int64]:
    found = positions(labels, classes)
    if len(wrong := np.flatnonzero(found < 0)):
        row = wrong[0]
        known = f"0 to {len(classes) - 1}" if classes == numbered(len(classes)) else ", ".join(classes[:12])
        shifted = set(labels) <= set(range(1, len(classes) + 1))
        raise InputError(
            f"{where}: row {row + 1} (id '{ids[row]}') has label {labels[row]!r}, but the classes are {known}. "
            + ("The labels seem to start at 1, an offset of one: subtract 1 from each, or list" if shifted else "List")
            + " the classes in the order of the model's outputs."
        )
    return found
