"""Finds the records that are copies of members. The model did train on those, so as non-members they hide the leak."""

import re
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, Membership, Predictions, Rows, each_label, row_blocks, working_copy

_MOST_SHADOWS = 8  # Enough to find 99 of 100 copies among a forest's coarse votes, and each must be read.
_MOST_ALIKE = 10  # A larger set of records with the same outputs is likelier a leaf that all the models share.
_NOISE = 1e-5  # Of the outputs' spread. One record's float32 outputs vary by a tenth of this from batch to batch.
_LEAST_DISTINCT = 0.99  # Of the members. Then about 1 stranger in 100 meets a member's outputs by chance.
_FEWEST_MEMBERS = 100  # Fewer can't show a chance as small as that.
_LEAST_PROBABILITY = 1e-30


def set_aside(membership: Membership, copies: Flags, ids: Ids, by_outputs: bool = False) -> Membership:
    """The copies' membership becomes unknown. Those found `by_outputs` may be strangers, and are not called copies."""
    others = membership.known & ~membership.member
    if not (found := copies & others).any():
        return membership
    count, what = (
        found.sum(),
        "given a member's outputs by every model" if by_outputs else "among the training records too",
    )
    if count == others.sum():
        raise InputError(
            f"Every test record is {what}, which leaves no non-member. "
            "Give records that the model did not train on, or no test records."
        )
    # An id of the user's own may be an e-mail address, or another secret.
    example = f", such as '{first}'," if re.fullmatch(r"\w+/\d{1,7}", first := ids[found.argmax()]) else ""
    if count == 1:
        example, told = example.replace(" such as", ""), f"is {what}. It doesn't count as a non-member"
    else:
        told = f"are {what}. They don't count as non-members"
    log.info("%s test records%s %s.", f"{count:,} of the {others.sum():,}", example, told)
    return Membership(membership.member, membership.known & ~found)


def with_a_members_inputs(digests: Sequence[Hashable], member: Flags) -> Flags:
    """`digests` may be Arrow's array."""
    every = pa.array(digests)
    return ~member & np.asarray(pc.is_in(every, every.filter(member)))


def with_a_members_outputs(target: Predictions, shadows: Iterable[Floats], member: Flags) -> Flags:
    """For want of inputs: the records that have a member's label, and its outputs in every model.

    Coarse outputs, such as a tree's, are equal for strangers too. But a match by chance comes with near misses, so
    one counts only if no third record matches in all the models but one. `shadows` gives `answers_of` each, in the
    target's order, and is asked only while some record may be a copy.
    """
    if member.sum() < _FEWEST_MEMBERS:
        return np.zeros_like(member)
    labels, own = _joined([_numbered(each, 0) for each in each_label(target.labels)]), answers_of(target)
    answers, remaining = [_numbered(own, _NOISE)], iter(shadows)
    rows, groups = np.arange(len(member)), labels
    while True:  # Each model leaves fewer records that share a group with one of the other side.
        groups = _joined([groups, answers[-1][rows]])
        is_mixed = _beside(groups, member[rows]) & _beside(groups, ~member[rows])
        rows, groups = rows[is_mixed], groups[is_mixed]
        if not len(rows):
            return np.zeros_like(member)
        if len(answers) > _MOST_SHADOWS or (shadow := next(remaining, None)) is None:
            break
        answers.append(_numbered(shadow, _NOISE))
    if len(answers) == 1:  # One model can show no near miss. But its members show how often outputs meet by chance.
        groups = _joined([labels, _numbered(own, 0)])
        are_distinct = np.mean(np.bincount(groups[member])[groups[member]] == 1) >= _LEAST_DISTINCT
        return ~member & _beside(groups, member) & are_distinct
    sizes, found = np.bincount(groups)[groups], np.zeros_like(member)
    is_copy = ~member[rows] & (sizes <= _MOST_ALIKE)
    if not is_copy.any() or len(member) > _MOST_ALIKE * (_joined([labels, *answers]).max() + 1):
        return found
    for left_out in range(len(answers)):
        is_copy &= _how_many_alike(answers[:left_out] + answers[left_out + 1 :], rows) == sizes
    found[rows] = is_copy
    return found


def answers_of(model: Predictions) -> Floats:
    """One number for each row of outputs, which rows that are close share."""
    weights_C, mixed = np.random.default_rng(0).normal(size=model.classes), np.empty(len(model))
    for rows in row_blocks(model.outputs_NC):
        some_NC = working_copy(model.outputs_NC[rows])
        if model.kind == "probabilities":
            np.log(np.maximum(some_NC, _LEAST_PROBABILITY, out=some_NC), out=some_NC)
        mixed[rows] = (some_NC * weights_C).sum(axis=1)  # BLAS could round equal rows differently.
    return mixed


def _beside(groups: Rows, flags: Flags) -> Flags:
    """Whether each one's group has a flagged record."""
    has_one = np.zeros(groups.max() + 1, bool)
    has_one[groups[flags]] = True
    return has_one[groups]


def _how_many_alike(numberings: Sequence[Rows], rows: Rows) -> Rows:
    """For each of those rows, the records that have its number in all of these."""
    is_asked = np.zeros(len(numberings[0]), bool)
    is_asked[rows] = True
    near = np.flatnonzero(np.all([_beside(each, is_asked) for each in numberings], axis=0))
    groups = _joined([each[near] for each in numberings])
    return np.bincount(groups)[groups[is_asked[near]]]


def _joined(numberings: Sequence[Rows]) -> Rows:
    """Two records get one number if they do in all of these."""
    joined = numberings[0]
    for each in numberings[1:]:
        joined = _numbered(joined.astype(np.int64) * (each.max() + 1) + each, 0)
    return joined


def _numbered(values: NDArray[Any], noise: float) -> NDArray[Any]:
    """From 0. Values get one number if no gap between them is over `noise` times their spread."""
    order, numbers = np.argsort(values), np.zeros(len(values), np.int32)
    numbers[order[1:]] = np.cumsum(np.diff(values[order]) > (noise and noise * values.std()), dtype=np.int32)
    return numbers
