"""Deals the records into blocks, each of which is small enough to attack alone, and is like the rest."""

import numpy as np

from shadowgraph.data.subject import Subject
from shadowgraph.records import Flags, Predictions, Rows, sampled
from shadowgraph.scoring.counting import Counting

ENOUGH_TO_LEARN_FROM = 40_000
"""Records. Where a block has fewer, the learned attack is fitted to several."""

_MOST_RECORDS, _MOST_OUTPUTS = 50_000, 3_200_000  # A block of either size takes about 300 MB to attack.
_MOST_LEFT_WHOLE = 2  # Blocks' worth. For so few, cutting the shadows up costs more than it saves.
_FEWEST_ASIDE = 5000  # Each block's quantile attack learns from its own known non-members.
_FEWEST_PEOPLE = 300  # What is fitted to a block of fewer would be about those people, and not about the model.
_OF_A_CLASS = 512  # A record is compared with so many of its class, if its block has them.
_SEED = 0x1EA2_B10C


def block_size(model: Predictions) -> int:
    return max(min(_MOST_RECORDS, _MOST_OUTPUTS // model.classes), 1)


def of_each_side(members: Flags, known: Flags, most: int) -> Rows:
    """Up to that many known members, and as many known non-members. A plain sample could lose the rarer side."""
    sides = (np.flatnonzero(known & side) for side in (members, ~members))
    return np.sort(np.concatenate([rows[sampled(len(rows), most)] for rows in sides]))


def deal(subject: Subject, counting: Counting) -> list[Rows]:
    """At random, with people whole. Each block has its share of every class, or all of some if that share is small."""
    model, of_record, aside = subject.predictions, counting.of_record, counting.records_aside
    people, classes, rng = int(of_record.max()) + 1, len(subject.class_names), np.random.default_rng(_SEED)
    count = -(-len(model) // block_size(model))
    if counting.people:
        count = min(count, people // _FEWEST_PEOPLE)
    if aside is not None:
        count = min(count, int(aside.sum()) // _FEWEST_ASIDE)
    if count <= _MOST_LEFT_WHOLE:
        return [np.arange(len(model))]
    labels = np.zeros(people, np.min_scalar_type(classes))
    if subject.labelled and classes and model.labels.ndim == 1:
        labels[of_record] = model.labels
    order = rng.permutation(people)
    order = order[np.argsort(labels[order], kind="stable")]
    places = np.empty(people, np.min_scalar_type(count))
    if labels.max() > 1 and len(model) / count / classes < _OF_A_CLASS:
        together = max(min(_OF_A_CLASS, len(model) // count // 4) * people // len(model), 1)
        places[order] = _by_class(np.bincount(labels), together, count, rng)
    else:
        places[order] = np.arange(people) % count
    block_of = places[of_record]
    return np.split(np.argsort(block_of, kind="stable"), np.cumsum(np.bincount(block_of))[:-1])


def _by_class(sizes: Rows, together: int, blocks: int, rng: np.random.Generator) -> Rows:
    """A block for each one, in the order of their classes. A class is divided only if it has more than `together`."""
    runs = np.array(
        [len(run) for size in sizes[sizes > 0] for run in np.array_split(range(size), -(-size // together))]
    )
    shuffled, places = rng.permutation(len(runs)), np.empty(len(runs), np.intp)
    places[shuffled] = (runs[shuffled].cumsum() - runs[shuffled] / 2) * blocks // runs.sum()
    return places.repeat(runs)
