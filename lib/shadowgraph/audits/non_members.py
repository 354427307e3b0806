"""Settles, before any shadow trains, whether the test records can serve as non-members, and what shadows train on.

Where they can't, shadows are folded from the training records alone, and those that a shadow left out stand in.
"""

from dataclasses import replace

import numpy as np

from shadowgraph.audits.config import AuditConfig
from shadowgraph.data.examples import Examples
from shadowgraph.data.membership.people_columns import MOST_SHARED
from shadowgraph.data.references.reference import Reference
from shadowgraph.metrics.shift import other_labelling, other_records
from shadowgraph.progress import log
from shadowgraph.records import Flags, Membership, NoNonMembers, Rows
from shadowgraph.scoring.people import People


def with_non_members_settled(reference: Reference, config: AuditConfig) -> Reference:
    """As it was, unless the training file is whole and shadows train on it, as replicas can't be fitted otherwise."""
    reading, shadows, truth = config.reference, config.shadows_for(reference.task), reference.membership()
    if not (truth and shadows and reading.is_of_members) or shadows.pool or reading.sample or config.score.truth:
        return reference
    examples = reference.load().examples
    if cause := _why_none(examples, truth):
        return replace(reference, no_non_members=cause, trainable=truth.member)
    return reference if examples.validation is None else replace(reference, trainable=truth.known)


def _why_none(examples: Examples, truth: Membership) -> NoNonMembers | None:
    if truth.member[truth.known].all():
        log.info("There are no test records, so shadows are folded from the training records.")
        return "no_test_records"
    rows = np.flatnonzero(truth.known)
    members, person = _people(examples, truth, rows)
    if (shared := members[person][~truth.member[rows]].mean()) > MOST_SHARED:
        log.info("%.0f%% of the test records are of people who have training records too.", 100 * shared)
        return "same_people"
    labels, inputs_NF, words = examples.labels, examples.inputs.rough_features(), examples.inputs.take(rows).words()
    # Copies of members are the commonest records, so the test records would seem harder without them.
    drawn = np.arange(len(examples)) if examples.validation is None else np.flatnonzero(~examples.validation)
    evidence = other_records(labels[rows], inputs_NF[rows], words, members, person)
    if evidence := evidence or other_labelling(labels[drawn], inputs_NF[drawn], *_people(examples, truth, drawn)):
        log.info("The test records differ from the training records: %s.", evidence)
        return "shift"
    return None


def _people(examples: Examples, truth: Membership, rows: Rows) -> tuple[Flags, Rows]:
    """Which of these rows' people are members, and whose each row is. Unless they are named, a row is a person."""
    if examples.traits.people is None:
        return truth.member[rows], np.arange(len(rows))
    people = People.of(examples.traits.people[rows])
    return people.membership(truth.take(rows)).member, people.of_record
