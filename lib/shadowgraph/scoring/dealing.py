"""Deals the records into blocks, each of which is small enough to attack alone."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shadowgraph.data.subject import Subject
from shadowgraph.records import Flags, Predictions, Rows, sampled
from shadowgraph.scoring.counting import Counting

ENOUGH_TO_LEARN_FROM = 40_000
"""Records. Where a block has fewer, the learned attack is fitted to several."""

_MOST_RECORDS, _MOST_OUTPUTS = 50_000, 2_000_000  # A block of either size takes about 300 MB to attack.
_FEWEST_RECORDS = 500  # However many classes they have. Some of the attacks' settings are chosen on one block.
# Up to so many blocks of records, and so many outputs, cutting them up costs more than it saves.
_MOST_LEFT_WHOLE, _MOST_OUTPUTS_LEFT_WHOLE = 2, 6_400_000
_FEWEST_ASIDE = 5000  # Each block's quantile attack learns from its own known non-members.
_FEWEST_PEOPLE = 300  # What is fitted to a block of fewer would be about those people, and not about the model.
_OF_A_CLASS = 512  # A record is compared with so many of its class, if its block has them.
_FEWEST_OF_A_CLASS = 32  # With fewer, the attack would learn that a class says nothing of its records.
_SEED = 0x1EA2_B10C


def block_size(model: Predictions) -> int:
    return min(_MOST_RECORDS, max(_MOST_OUTPUTS // model.classes, _FEWEST_RECORDS))


def most_left_whole(model: Predictions) -> int:
    return min(_MOST_LEFT_WHOLE * _MOST_RECORDS, _MOST_OUTPUTS_LEFT_WHOLE // model.classes)


def of_each_side(members: Flags, known: Flags, most: int) -> Rows:
    """Up to that many known members, and as many known non-members. A plain sample could lose the rarer side."""
    sides = (np.flatnonzero(known & side) for side in (members, ~members))
    return np.sort(np.concatenate([rows[sampled(len(rows), most)] for rows in sides]))


def enough(counts: Sequence[int], wanted: float) -> int:
    """How many blocks it takes for their counts to reach that, or else all."""
    return min(int(np.searchsorted(np.cumsum(counts), wanted)) + 1, len(counts))


@dataclass(frozen=True)
class Dealt:
    blocks: list[Rows]
    to_learn_from: int = 1
    """So many blocks, from the first, are a fair sample of the records."""


def deal(subject: Subject, counting: Counting) -> Dealt:
    """At random, with people whole. Each block has its share of every class, unless that share would be small."""
    model, of_record, aside = subject.predictions, counting.of_record, counting.records_aside
    people, classes, rng = int(of_record.max()) + 1, len(subject.class_names), np.random.default_rng(_SEED)
    count = -(-len(model) // block_size(model))
    if counting.people:
        count = min(count, people // _FEWEST_PEOPLE)
    if aside is not None:
        count = min(count, int(aside.sum()) // _FEWEST_ASIDE)
    if count <= 1 or len(model) <= most_left_whole(model):
        return Dealt([np.arange(len(model))])
    labels = np.zeros(people, np.min_scalar_type(classes))
    if subject.labelled and classes and model.labels.ndim == 1:
        labels[of_record] = model.labels
    order = rng.permutation(people)
    order = order[np.argsort(labels[order], kind="stable")]
    places, fair = np.empty(people, np.min_scalar_type(count)), 0
    if aside is None and labels.max() > 1 and len(model) / count / classes < _OF_A_CLASS:
        places[order], fair = _by_class(np.bincount(labels), people / len(model), count, rng)
    else:
        places[order] = np.arange(people) % count
    block_of = places[of_record]
    blocks = np.split(np.argsort(block_of, kind="stable"), np.cumsum(np.bincount(block_of))[:-1])
    sizes = [len(rows) for rows in blocks]
    return Dealt(blocks, min(max(enough(sizes, ENOUGH_TO_LEARN_FROM), fair), enough(sizes, 2 * ENOUGH_TO_LEARN_FROM)))


def _by_class(sizes: Rows, people_a_record: float, blocks: int, rng: np.random.Generator) -> tuple[Rows, int]:
    """A block for each person, in the order of their classes, and how many blocks it takes to have every class.

    A class is dealt in runs. Every class's first run comes before any second, as a leak may be in only a few classes.
    """
    sizes = sizes[sizes > 0]
    longest = max(min(int(_OF_A_CLASS * people_a_record), int(sizes.sum()) // blocks // 4), 1)
    first = int(np.clip(max(ENOUGH_TO_LEARN_FROM / len(sizes), _FEWEST_OF_A_CLASS) * people_a_record, 1, longest))
    runs, is_later = [], []
    for size in sizes.tolist():
        own = size if size <= min(2 * first, longest) else min(first, size)
        rest = np.diff(np.linspace(own, size, -(-(size - own) // longest) + 1).round().astype(np.intp)).tolist()
        runs += [own, *rest]
        is_later += [False] + [True] * len(rest)
    lengths, places = np.array(runs), np.empty(len(runs), np.intp)
    later = np.array(is_later)
    order = np.lexsort((rng.permutation(len(runs)), later))
    places[order] = (lengths[order].cumsum() - lengths[order] / 2) * blocks // lengths.sum()
    return places.repeat(lengths), int(places[~later].max()) + 1
