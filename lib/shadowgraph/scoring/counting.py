"""What a run's figures count, and the true membership that they are measured against."""

from dataclasses import dataclass
from itertools import compress
from typing import Self

import numpy as np

from shadowgraph.data.membership.traits import check_spelled_apart
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.records import Flags, Membership, Rows, has_both_sides
from shadowgraph.scoring.people import People
from shadowgraph.scoring.settings import ScoreSettings

_ASIDE_SEED = 0xA51DE


@dataclass(frozen=True)
class Counting:
    """Figures count people if they are known, and otherwise records."""

    people: People | None
    of_record: Rows
    """Each record's place among what is counted."""
    truth: Membership | None
    aside: Flags | None = None
    """Known non-members that the attacks and the flags may use. `truth` has them as unknown."""

    @classmethod
    def of_records(cls, subject: Subject) -> Self:
        """For scores that no figure is measured on."""
        return cls(None, np.arange(len(subject.predictions)), None)

    @classmethod
    def of(cls, subject: Subject, settings: ScoreSettings) -> Self:
        truth, people, of_record = subject.truth, None, np.arange(len(subject.predictions))
        if subject.traits.people is not None:
            people = People.of(subject.traits.people)
            of_record, truth = people.of_record, truth and people.membership(truth)
            if truth and subject.truth and has_both_sides(subject.truth.member[subject.truth.known]):
                _check_some_are_not_members(truth)
                check_spelled_apart(*(set(compress(people.names, side)) for side in (truth.member, ~truth.member)))
        if not settings.set_aside:
            return cls(people, of_record, truth)
        others = np.flatnonzero(truth.known & ~truth.member) if truth else np.arange(0)
        chosen = np.random.default_rng(_ASIDE_SEED).permutation(others)[: round(settings.set_aside * len(others))]
        if not truth or settings.fpr * (len(chosen) + 1) < 1:
            raise InputError(
                f"set_aside takes {len(chosen):,} of the {len(others):,} known non-members, and a threshold for a "
                f"rate of {settings.fpr:g} needs {np.ceil(1 / settings.fpr - 1):,.0f}. Mark more with a `member` of "
                "false, or in the true membership, or leave it out."
            )
        aside = np.isin(np.arange(len(truth.known)), chosen)
        return cls(people, of_record, Membership(truth.member, truth.known & ~aside), aside)

    @property
    def records_aside(self) -> Flags | None:
        return None if self.aside is None else self.aside[self.of_record]


def _check_some_are_not_members(people: Membership) -> None:
    if not (people.known & ~people.member).any():
        raise InputError(
            "Every person has a record that the model trained on, which leaves no one to compare them with. Add the "
            "records of people whom it never saw, or train it again with whole people held out."
        )
