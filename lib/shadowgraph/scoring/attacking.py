"""Runs the attacks on one list of records, for the target's outputs or for a what-if's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from shadowgraph.attacks.held_out import KnownNonMembers
from shadowgraph.attacks.suite import AttackScores, run_attacks
from shadowgraph.data.subject import Subject
from shadowgraph.parallel import Starmap
from shadowgraph.records import sampled
from shadowgraph.scoring.assessment import KnownScores, known_scores
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.scoring.shadow_sums import Gathered, gather
from shadowgraph.scoring.stand_ins import StandInScores
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import Task

_SAMPLE = 100_000  # With half of these on each side, a TPR at 1% is known to within about a point.
_FEWEST_OF_A_SIDE = 10_000  # With fewer, a what-if's interval would hide the change that it is there to show.


@dataclass(frozen=True)
class Attacked:
    """The attacks' scores for one variant of the outputs."""

    records: AttackScores
    counted: AttackScores
    """Of the people if they are known, and otherwise of the records."""
    counting: Counting
    on_pool: bool


@dataclass(frozen=True)
class Attacking:
    subject: Subject
    shadows: ShadowSet
    settings: ScoreSettings
    starmap: Starmap
    target_digest: str

    @cached_property
    def counting(self) -> Counting:
        return Counting.of(self.subject, self.settings)

    def run(self, tasks: Sequence[Task]) -> tuple[Gathered, list[Attacked]]:
        """Reads each shadow once for all the tasks."""
        gathered = gather(self.subject, tasks, self.shadows.tables, self.target_digest, self.starmap)
        aside, people, on_pool = self._known_non_members(), self.counting.people, gathered.variants[0].on_pool
        found = run_attacks([replace(each, non_members=aside) for each in gathered.variants], self.starmap)
        counted = [people.attacked(each, on_pool) for each in found] if people else found
        return gathered, [Attacked(*each, self.counting, on_pool) for each in zip(found, counted, strict=True)]

    def known(self, attacked: Attacked, is_faithful: bool) -> tuple[KnownScores, StandInScores | None]:
        """The scores that figures are measured on, and the stand-ins that they are from, if they are."""
        counted, counting = attacked.counted, attacked.counting
        if self.subject.no_non_members and (
            stand_ins := StandInScores.of(counted, counting.of_record, is_faithful, self.settings.fpr)
        ):
            return stand_ins.known, stand_ins
        return known_scores(counted, counting.truth, counting.of_record, attacked.on_pool), None

    def sample(self) -> Self | None:
        """Of whole people. None if the records are few, or a sample would keep too few members or non-members."""
        of_record, truth = self.counting.of_record, self.counting.truth
        if len(of_record) <= _SAMPLE or self.settings.set_aside:
            return None
        count = int(of_record.max()) + 1
        drawn = sampled(count, count * _SAMPLE // len(of_record))
        sides = [truth.member, truth.known & ~truth.member] if truth else []
        if not len(drawn) or any(side.any() and side[drawn].sum() < _FEWEST_OF_A_SIDE for side in sides):
            return None
        return replace(self, subject=self.subject.take(np.flatnonzero(np.isin(of_record, drawn))))

    def of_answers(self) -> Self:
        return replace(self, subject=replace(self.subject, file=None))

    def _known_non_members(self) -> KnownNonMembers | None:
        if (aside := self.counting.records_aside) is None:
            return None
        inputs = self.subject.inputs
        return KnownNonMembers(aside, inputs.rough_features() if inputs else None, self.subject.predictions.labels)
