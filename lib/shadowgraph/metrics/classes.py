"""How far an attack tells one class's members from that class's non-members. An attacker knows each record's class.

A rare class has too few non-members to place a threshold at a low rate, so the held-out shadows lend theirs, unless
the target's own contradict them.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.stats

from shadowgraph.metrics.intervals import ALPHA, Estimate, lower_limit, upper_limit
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, has_both_sides

_ENOUGH_OVER_THE_THRESHOLD = 20  # That many of its own place a class's threshold as well as borrowed ones do.
_LENT_RATE_OFF_BY = 4 / 3  # A threshold from shadows gives a target about this much more, or less, than its rate.
_RATE_FOR_CLUSTERING = 0.05


@dataclass(frozen=True)
class ClassFigure:
    found: Estimate
    in_shadows: float | None
    """The same figure for the held-out shadows, who count each of a small class's records several times."""


@dataclass(frozen=True)
class ClassScores:
    with_others: Roc
    """Of the members against the non-members, lent ones included."""
    with_own: Roc | None
    """Against the target's own alone, if others were lent and it has any."""
    independent: float
    """How many independent draws those non-members are worth, as one record's scores in several models are alike."""
    records: int
    """How many records they are of."""
    of_shadows: Roc | None
    """None unless they lent their non-members."""

    @classmethod
    def of(cls, scores_MN: Floats, members_MN: Flags, fpr: float) -> Self | None:
        """The first row is the target's, and any others are held-out shadows'. None if it lacks a side."""
        members, own = scores_MN[0, members_MN[0]], scores_MN[0, ~members_MN[0]]
        of_shadows = Roc.of(scores_MN[1:].ravel(), members_MN[1:].ravel()) if has_both_sides(members_MN[1:]) else None
        if not len(members):
            return None
        if of_shadows and needs_more_non_members(members_MN[0], fpr):
            pooled = scores_MN[~members_MN]
            if not _contradicts(own, pooled, fpr):
                records = int((~members_MN).any(axis=0).sum())
                with_own = _roc(members, own) if len(own) else None
                return cls(_roc(members, pooled), with_own, _worth(scores_MN, ~members_MN), records, of_shadows)
        return cls(_roc(members, own), None, len(own), len(own), None) if len(own) else None

    def tpr(self, fpr: float, classes: int) -> ClassFigure:
        """The intervals of that many `classes` all hold together.

        The lower limit allows for luck in who is named too. The upper limit is of these very members, all of whom
        were scored, so it allows only for the threshold.
        """
        roc, tail, count = self.with_others, ALPHA / (2 * classes), self.with_others.members
        leeway, draws = _LENT_RATE_OFF_BY if self.of_shadows else 1, max(round(self.independent), 1)
        value = _attainable(roc, fpr)
        few, many = scipy.stats.binom.ppf([tail, 1 - tail], draws, [fpr / leeway, min(fpr * leeway, 1)])
        most = float(roc.tpr_splitting_ties(many / draws))
        fewest = float(roc.tpr_splitting_ties(max(few - 1, 0) / draws))
        if few < 1:  # Even the strictest threshold may name too many, so an attacker keeps only some of its names.
            fewest *= min(fpr / leeway / upper_limit(0, draws, tail), 1)
        if own := self.with_own:  # A model's own luck can widen or narrow all its scores, and no shadow shows that.
            by_own = float(own.tpr_splitting_ties(fpr))
            fewest, most = min(fewest, by_own), max(most, by_own if fpr * own.non_members >= 1 else 0)
        down = np.hypot(value - lower_limit(value * count, count, tail), max(value - fewest, 0))
        low = max(value - down, lower_limit(fewest * count, count, tail))
        found = Estimate(value, float(min(low, value)), float(min(max(most, value, many / draws), 1)))
        return ClassFigure(found, _attainable(self.of_shadows, fpr) if self.of_shadows else None)

    def auc(self, classes: int) -> ClassFigure:
        value, tail = self.with_others.area, ALPHA / (2 * classes)
        # A proportion of this many has Mann and Whitney's spread. As above, the upper limit takes the members as given.
        of_both, of_others = 3 / (1 / self.with_others.members + 1 / self.records), 3 * self.records
        low, high = lower_limit(value * of_both, of_both, tail), upper_limit(value * of_others, of_others, tail)
        found = Estimate(value, low, high)
        return ClassFigure(found, self.of_shadows.area if self.of_shadows else None)


def needs_more_non_members(members: Flags, fpr: float) -> bool:
    return bool(fpr * (~members).sum() < _ENOUGH_OVER_THE_THRESHOLD)


def _roc(members: Floats, others: Floats) -> Roc:
    return Roc.of(np.r_[members, others], np.arange(len(members) + len(others)) < len(members))


def _attainable(roc: Roc, fpr: float) -> float:
    """With too few non-members for the rate, only that share of the names over them all can be kept."""
    return float(roc.tpr_splitting_ties(fpr)) * min(fpr * (roc.non_members + 1), 1)


def _contradicts(own: Floats, pooled: Floats, fpr: float) -> bool:
    """At the rate itself, and at the median, where a few records are enough to show a shift."""
    for rate in (fpr, 0.5):
        threshold, leeway = np.quantile(pooled, 1 - rate), _LENT_RATE_OFF_BY
        too_many = scipy.stats.binom.sf((own > threshold).sum() - 1, len(own), min(rate * leeway, 1))
        too_few = scipy.stats.binom.cdf((own >= threshold).sum(), len(own), rate / leeway)
        if min(too_many, too_few) < ALPHA / 5:
            return True
    return False


def _worth(scores_MN: Floats, outside_MN: Flags) -> float:
    """Their number over the design effect, which is high if the same records top every model's list."""
    over = ((scores_MN > np.quantile(scores_MN[outside_MN], 1 - _RATE_FOR_CLUSTERING)) & outside_MN).sum(axis=0)
    draws = outside_MN.sum(axis=0)
    rate = over.sum() / draws.sum()
    effect = ((over - rate * draws) ** 2).sum() / max(draws.sum() * rate * (1 - rate), 1e-9)
    return float(draws.sum() / max(effect, 1))
