"""Finds the records that are copies of members. The model did train on those, so as non-members they hide the leak."""

import re
from collections.abc import Hashable, Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.progress import log
from shadowgraph.records import Flags, Membership, Predictions, Rows, each_label

_MOST_SHADOWS = 8  # Enough to find 99 of 100 copies among a forest's coarse votes, and each must be read.
_MOST_ALIKE = 10  # A larger set of records with the same outputs is likelier a leaf that all the models share.
_NOISE = 1e-5  # Of the outputs' spread. One record's float32 outputs vary by a tenth of this from batch to batch.
_LEAST_DISTINCT = 0.99  # Of the members. Then about 1 stranger in 100 meets a member's outputs by chance.
_FEWEST_MEMBERS = 100  # Fewer can't show a chance as small as that.
_LEAST_PROBABILITY = 1e-30


def set_aside(membership: Membership, copies: Flags, ids: Ids) -> Membership:
    """The copies' membership becomes unknown."""
    others = membership.known & ~membership.member
    if not (found := copies & others).any():
        return membership
    if found.sum() == others.sum():
        raise InputError(
            "Every test record is among the training records too, which leaves no non-member. "
            "Give records that the model did not train on, or no test records."
        )
    # An id of the user's own may be an e-mail address, or another secret.
    example = f", such as '{first}'," if re.fullmatch(r"\w+/\d{1,7}", first := ids[found.argmax()]) else ""
    log.info(
        "%s test records%s are among the training records too. They don't count as non-members.",
        f"{found.sum():,} of the {others.sum():,}",
        example,
    )
    return Membership(membership.member, membership.known & ~found)


def with_a_members_inputs(digests: Sequence[Hashable], member: Flags, of_others: Iterable[Hashable] = ()) -> Flags:
    """`of_others` are the digests of any further members."""
    trained_on = {*of_others, *(digest for digest, each in zip(digests, member, strict=True) if each)}
    return ~member & np.array([digest in trained_on for digest in digests], dtype=bool)


def with_a_members_outputs(target: Predictions, shadows: Iterable[Predictions], member: Flags) -> Flags:
    """For want of inputs: the records that have a member's label, and its outputs in every model.

    Coarse outputs, such as a tree's, are equal for strangers too. But a match by chance comes with near misses, so
    one counts only if no third record matches in all the models but one. The shadows' rows are in the target's order.
    """
    labels = _joined([np.unique(each, return_inverse=True)[1] for each in each_label(target.labels)])
    answers = [_answers(target, _NOISE)]
    remaining = iter(shadows)
    while (found := _beside_a_member(_joined([labels, *answers]), member)).any() and len(answers) <= _MOST_SHADOWS:
        if (shadow := next(remaining, None)) is None:
            break
        answers.append(_answers(shadow, _NOISE))
    if not found.any() or member.sum() < _FEWEST_MEMBERS:
        return np.zeros_like(member)
    if len(answers) == 1:  # One model can show no near miss. But its members show how often outputs meet by chance.
        groups = _joined([labels, _answers(target, 0)])
        are_distinct = np.mean(np.bincount(groups[member])[groups[member]] == 1) >= _LEAST_DISTINCT
        return _beside_a_member(groups, member) & are_distinct
    groups = _joined([labels, *answers])
    sizes = np.bincount(groups)
    found &= (sizes[groups] <= _MOST_ALIKE) & (len(groups) <= _MOST_ALIKE * len(sizes))
    for left_out in range(len(answers)):
        by_the_rest = _joined(answers[:left_out] + answers[left_out + 1 :])
        found &= np.bincount(by_the_rest)[by_the_rest] == sizes[groups]
    return found


def _beside_a_member(groups: Rows, member: Flags) -> Flags:
    return ~member & np.isin(groups, groups[member])


def _joined(numberings: Sequence[Rows]) -> Rows:
    """Two records get one number if they do in all of these."""
    joined = numberings[0]
    for each in numberings[1:]:
        joined = np.unique(joined * (each.max() + 1) + each, return_inverse=True)[1]
    return joined


def _answers(model: Predictions, noise: float) -> Rows:
    """Numbers the model's distinct rows of outputs."""
    outputs_NC: NDArray[np.float64] = model.outputs_NC.astype(np.float64)
    if model.kind == "probabilities":
        outputs_NC = np.log(np.maximum(outputs_NC, _LEAST_PROBABILITY))
    mixed = (outputs_NC * np.random.default_rng(0).normal(size=model.classes)).sum(axis=1)
    order = np.argsort(mixed)
    is_new = np.diff(mixed[order], prepend=mixed[order[0]]) > noise * mixed.std()
    return np.cumsum(is_new)[np.argsort(order)]
