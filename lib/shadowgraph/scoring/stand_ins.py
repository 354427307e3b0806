"""Figures for a target that has no non-members. The records that a held-out shadow left out stand in for them.

Against those, the members can be read in two ways: by the target's scores, or by the held-out shadows' own. Each can
be too low, as the shadows are smaller than the target and have fewer references. So with a faithful recipe the larger
counts. With any other, each can be far too high, and only the smaller is evidence of a leak.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from operator import attrgetter
from typing import Self, TypeVar

import numpy as np

from shadowgraph.attacks.suite import AttackScores
from shadowgraph.metrics.classes import ClassFigure
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, Rows, has_both_sides
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.scoring.by_class import class_exposure
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.verdict.exposure import ClassExposure, GroupLeakage

Row = TypeVar("Row")

_SEED = 0x57A9D


@dataclass(frozen=True)
class StandInScores:
    attacked: AttackScores
    of_record: Rows
    """Each record's place among the scores, which may be of people."""
    is_faithful: bool
    fpr: float

    @classmethod
    def of(cls, attacked: AttackScores, of_record: Rows, is_faithful: bool, fpr: float) -> Self | None:
        """None if no shadow could be held out."""
        members_HN, default = attacked.members_HN, attacked.scores[attacked.default]
        if members_HN is None or default.held_out_HN is None or not has_both_sides(members_HN):
            return None
        return cls(attacked, of_record, is_faithful, fpr)

    @cached_property
    def readings(self) -> tuple[KnownScores, KnownScores]:
        """The target's and the shadows'. In each, every record is there as a member, and then again as a non-member."""
        members_HN = self.attacked.members_HN
        assert members_HN is not None
        count, left_out = members_HN.shape[1], ~members_HN.all(axis=0)
        of_target, of_shadows = {}, {}
        for name, scores in self.attacked.scores.items():
            if (scores_HN := scores.held_out_HN) is not None:
                others = _once_each(scores_HN, ~members_HN, scores.target)[left_out]
                of_target[name] = np.r_[scores.target, others]
                of_shadows[name] = np.r_[_once_each(scores_HN, members_HN, scores.target), others]
        members = np.arange(count + left_out.sum()) < count
        again = np.where(left_out, count + np.cumsum(left_out) - 1, -1)[self.of_record]
        known = KnownScores("held_out_shadows", members, of_target, self.of_record, second_place=again)
        return known, replace(known, scores=of_shadows)

    @cached_property
    def known(self) -> KnownScores:
        """For each attack, the reading that counts."""
        target, _ = self.readings

        def tpr(scores: Floats) -> float:
            return float(Roc.of(scores, target.members).tpr_splitting_ties(self.fpr))

        scores = {name: self._pick([each.scores[name] for each in self._of(name)], tpr) for name in target.scores}
        return replace(target, scores=scores)

    def auc(self, attack: str) -> Estimate:
        aucs = self._unless_faithful([each.roc(attack).auc() for each in self.readings])
        return self._pick(aucs, attrgetter("value"))

    def _of(self, attack: str) -> Sequence[KnownScores]:
        return self.readings if attack == self.attacked.default else self._unless_faithful(self.readings)

    def _unless_faithful(self, readings: Sequence[Row]) -> Sequence[Row]:
        """Both, or the shadows' alone.

        A model of more records is a little surer of every record, which an AUC or a weaker attack takes for
        membership. So the target's own scores raise only the share that is named, by the attack that flags records.
        """
        return readings[-1:] if self.is_faithful else readings

    def groups(self, measure: Callable[[KnownScores], list[GroupLeakage]]) -> list[GroupLeakage]:
        found = self._matched([*map(measure, self.readings)], attrgetter("column", "value"))
        return [self._pick(rows, attrgetter("tpr.value")) for rows in found]

    def classes(self, classes: dict[str, Rows], attack: str, settings: ScoreSettings) -> list[ClassExposure]:
        """The held-out shadows lend each class all their non-members."""
        everyone = np.ones(int(self.known.members.sum()), dtype=bool)
        as_members = (
            KnownScores(each.basis, everyone, {attack: each.scores[attack][each.members]}, each.place)
            for each in self.readings
        )
        found = [class_exposure(classes, each, everyone, self.attacked, attack, settings) for each in as_members]

        def counted(figures: Sequence[ClassFigure | None]) -> ClassFigure | None:
            return self._pick(figures, lambda each: each.found.value if each else 0)

        return [
            replace(
                rows[0],
                tpr=counted([row.tpr for row in rows]),
                auc=counted(self._unless_faithful([row.auc for row in rows])),
            )
            for rows in self._matched(found, attrgetter("name", "classes", "members"))
        ]

    def _pick(self, readings: Sequence[Row], figure: Callable[[Row], float]) -> Row:
        return (max if self.is_faithful else min)(readings, key=figure)

    def _matched(self, found: list[list[Row]], name: Callable[[Row], Hashable]) -> list[list[Row]]:
        """Each class's or group's rows. A small one has a row only in a reading that shows it to leak."""
        rows = defaultdict(list)
        for row in chain(*found):
            rows[name(row)].append(row)
        return [each for each in rows.values() if self.is_faithful or len(each) > 1]


def _once_each(scores_HN: Floats, side_HN: Flags, otherwise: Floats) -> Floats:
    """A score for each record, from a shadow that has it on that side, so that the intervals are not falsely narrow.

    They are then moved to the quantiles of all the shadows' scores, so that no figure depends on the luck of the draw.
    """
    draw = np.random.default_rng(_SEED).random(side_HN.shape)
    drawn = np.take_along_axis(scores_HN, (draw + side_HN).argmax(axis=0)[None], axis=0)[0]
    rows, every, scores = np.flatnonzero(side_HN.any(axis=0)), np.sort(scores_HN[side_HN]), otherwise.astype(np.float64)
    ranked = rows[np.lexsort((draw[0, rows], drawn[rows]))]
    scores[ranked] = every[((np.arange(len(rows)) + 0.5) * len(every) / len(rows)).astype(np.intp)]
    return scores
