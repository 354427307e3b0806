"""Deals the records into blocks, each of which is small enough to attack alone, and is like the rest."""

import numpy as np

from shadowgraph.data.subject import Subject
from shadowgraph.records import Flags, Predictions, Rows, sampled
from shadowgraph.scoring.counting import Counting

ENOUGH_TO_LEARN_FROM = 40_000
"""Records. Where a block has fewer, the learned attack is fitted to several."""

_MOST_RECORDS, _MOST_OUTPUTS = 50_000, 3_200_000  # A block of either size takes about 300 MB to attack.
_MOST_LEFT_WHOLE = 2  # Blocks' worth. The attack is a little stronger for seeing all the records together.
_FEWEST_ASIDE = 5000  # Each block's quantile attack learns from its own known non-members.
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
    count = -(-len(model) // block_size(model))
    if aside is not None:
        count = min(count, int(aside.sum()) // _FEWEST_ASIDE)
    if count <= _MOST_LEFT_WHOLE:
        return [np.arange(len(model))]
    sizes = np.bincount(of_record)
    order, run = np.random.default_rng(_SEED).permutation(len(sizes)), 1
    if subject.labelled and subject.class_names and model.labels.ndim == 1:
        labels = np.zeros(len(sizes), np.min_scalar_type(len(subject.class_names)))
        labels[of_record] = model.labels
        order = order[np.argsort(labels[order], kind="stable")]
        if len(subject.class_names) > 2 and len(model) / count / len(subject.class_names) < _OF_A_CLASS:
            run = max(min(_OF_A_CLASS, len(model) // count // 4) * len(sizes) // len(model), 1)
    places = np.empty(len(sizes), np.min_scalar_type(count))
    places[order] = np.arange(len(sizes)) // run % count
    block_of = places[of_record]
    return np.split(np.argsort(block_of, kind="stable"), np.cumsum(np.bincount(block_of))[:-1])
