"""The ROC curve and what is read from it. Tied scores move as one block, so row order never matters."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import scipy.special
from numpy.typing import NDArray

from shadowgraph.metrics.intervals import ALPHA, Estimate, Z, lower_limit, proportion, upper_limit
from shadowgraph.records import Flags, Floats

_DRAWS = 4000
_LOWEST_FPR_THAT_COUNTS = 0.001
_RATES_TRIED = (0.0, 0.001, 0.01, 0.1, 0.25, 0.5, 0.75)
_FEW_FOR_DELONG = 100
_LARGE_TIE = 10


@dataclass(frozen=True)
class OperatingPoint:
    fpr: float
    tpr: Estimate | None
    """None if there are too few non-members to resolve this false-positive rate."""
    true_positives: int | None
    false_positives: int | None
    tpr_splitting_ties: float | None = None
    """What an attacker gets by naming part of the next tie at random. It matters for coarse outputs."""
    attainable: Estimate | None = None
    """That, with its interval. Summaries of version 0.1 lack it."""

    @property
    def figure(self) -> Estimate | None:
        """The one TPR that reports show and gates judge. A large tie makes `tpr` 0, however large the leak."""
        if self.attainable or not self.tpr:
            return self.attainable
        value = self.tpr_splitting_ties or self.tpr.value
        return Estimate(value, self.tpr.low, max(value, self.tpr.high))


@dataclass(frozen=True)
class TopPrecision:
    records: int
    members: float
    """Fractional if the cut falls inside a tie."""
    precision: Estimate


@dataclass(frozen=True)
class Roc:
    """The counts at or above each distinct score, from the highest down, after a first point of none."""

    true_positives: NDArray[np.int64]
    false_positives: NDArray[np.int64]

    @classmethod
    def of(cls, scores: Floats, members: Flags) -> Self:
        """Needs at least one member and one non-member."""
        # Sorting each side's values is far quicker than finding their order, and a stable sort then only merges.
        sides = [np.sort(-scores.compress(side)) for side in (members, ~members)]
        values = np.concatenate(sides)
        order = np.argsort(values, kind="stable")
        values = values[order]
        counts = np.flatnonzero(np.r_[True, values[1:] != values[:-1], True])
        hits = np.r_[0, np.cumsum(order < len(sides[0]))][counts]
        return cls(hits, counts - hits)

    @property
    def members(self) -> int:
        return int(self.true_positives[-1])

    @property
    def non_members(self) -> int:
        return int(self.false_positives[-1])

    def _last_point_within(self, false_positives: Floats | NDArray[np.int64] | float) -> NDArray[np.intp]:
        whole = np.floor(np.add(false_positives, 1e-9)).astype(np.int64)  # With a float, numpy would convert the curve.
        return np.asarray(np.searchsorted(self.false_positives, whole, side="right") - 1)

    @cached_property
    def area(self) -> float:
        misses = self.false_positives
        beaten = np.diff(self.true_positives) @ (2 * self.non_members - misses[1:] - misses[:-1])
        return float(beaten / (2 * self.members * self.non_members))

    def _variance_of_area(self) -> float:
        """DeLong's."""
        tpr, fpr, auc = self.true_positives / self.members, self.false_positives / self.non_members, self.area
        beaten_by_member, beats_non_member = 1 - (fpr[1:] + fpr[:-1]) / 2, (tpr[1:] + tpr[:-1]) / 2
        variance = np.diff(tpr) @ (beaten_by_member - auc) ** 2 / max(self.members - 1, 1)
        variance += np.diff(fpr) @ (beats_non_member - auc) ** 2 / max(self.non_members - 1, 1)
        return float(variance)

    def auc(self) -> Estimate:
        auc, variance = self.area, self._variance_of_area()
        fewer = min(self.members, self.non_members)
        if variance < 1e-20 or fewer < 5:  # Nothing to estimate a spread from, so assume the widest.
            return proportion(auc * fewer, fewer)
        z = float(scipy.special.stdtrit(fewer - 1, 1 - ALPHA / 2)) if fewer < _FEW_FOR_DELONG else Z
        reach = z * math.sqrt(variance) / (auc * (1 - auc))
        low, high = scipy.special.expit(scipy.special.logit(auc) + np.array([-reach, reach]))
        return Estimate(auc, float(low), float(high))

    def at(self, fpr: float) -> OperatingPoint:
        """The last point at or under the rate.

        Its interval allows for the threshold being an estimate too, which at low rates is most of the
        uncertainty: the number of non-members above the true threshold is binomial.
        """
        if fpr * self.non_members < 1 - 1e-9:
            return OperatingPoint(fpr, None, None, None)
        point = self._last_point_within(fpr * self.non_members)
        hits = int(self.true_positives[point])

        rng = np.random.default_rng(0)
        above = rng.binomial(self.non_members, fpr, _DRAWS)

        def with_interval(hits: float, fewest: NDArray[Any], most: NDArray[Any]) -> Estimate:
            lows = np.where(fewest > 0, rng.beta(np.maximum(fewest, 1e-9), self.members - fewest + 1), 0)
            highs = np.where(most < self.members, rng.beta(most + 1, np.maximum(self.members - most, 1e-9)), 1)
            value = float(hits / self.members)
            low, high = float(np.quantile(lows, ALPHA / 2)), float(np.quantile(highs, 1 - ALPHA / 2))
            return Estimate(value, min(low, value), max(high, value))

        fewest, most = (
            self.true_positives[self._last_point_within(each)] for each in (np.maximum(above - 1, 0), above)
        )
        tpr = with_interval(hits, fewest * (above > 0), most)
        allowed, split = fpr * self.non_members, self._hits_splitting_ties
        attainable = with_interval(split(allowed), self._fewest_attainable(allowed, above), split(above))
        return OperatingPoint(fpr, tpr, hits, int(self.false_positives[point]), attainable.value, attainable)

    def _fewest_attainable(self, allowed: float, above: NDArray[np.int64]) -> Floats:
        """Draws of the members named. Where a threshold names too many others, an attacker keeps part of its names."""
        rng, point = np.random.default_rng(1), int(self._last_point_within(allowed))
        ends = [point, min(point + 1, len(self.false_positives) - 1)]
        (before, after), (some, more) = self.false_positives[ends], self.true_positives[ends]
        if after - before < _LARGE_TIE:
            kept = np.where(above > 0, 1, allowed / (allowed + rng.exponential(size=_DRAWS)))
            return np.asarray(kept * self._hits_splitting_ties(np.maximum(above - 1, 0)))
        # The threshold is then sure to be this one, and only the non-members' share over it and in it is unknown.
        over, tied = rng.gamma(before + bool(point), size=_DRAWS), rng.gamma(after - before + 1, size=_DRAWS)
        return np.asarray(
            some * allowed / np.maximum(over, allowed) + (more - some) * ((allowed - over) / tied).clip(0, 1)
        )

    def _hits_splitting_ties(self, allowed: Any) -> Any:
        point = self._last_point_within(allowed)
        after = np.minimum(point + 1, len(self.false_positives) - 1)
        hits, misses = self.true_positives, self.false_positives
        part = np.maximum(allowed - misses[point], 0) / np.maximum(misses[after] - misses[point], 1)
        return hits[point] + part * (hits[after] - hits[point])

    def tpr_splitting_ties(self, rates: Any) -> Any:
        return self._hits_splitting_ties(rates * self.non_members) / self.members

    def top(self, records: int) -> TopPrecision:
        hits, misses = self.true_positives[: records + 1], self.false_positives[: records + 1]
        members = float(np.interp(records, hits + misses, hits))
        return TopPrecision(records, members, proportion(members, records))

    def strength(self) -> float:
        """The mean TPR over false-positive rates spread evenly on a log scale. For comparing attacks."""
        lowest = min(max(_LOWEST_FPR_THAT_COUNTS, 10 / self.non_members), 0.5)
        allowed = np.geomspace(lowest, 1, 50) * self.non_members
        return float(self._hits_splitting_ties(allowed).mean() / self.members)

    def epsilon(self, delta: float = 0.0, tries: int = 1) -> float:
        """A lower bound at 95%, corrected for the thresholds tried here and for `tries` such curves."""
        tail = ALPHA / (2 * len(_RATES_TRIED) * tries)
        best = 1.0
        for point in self._last_point_within(np.array(_RATES_TRIED) * self.non_members):
            tpr = lower_limit(self.true_positives[point], self.members, tail)
            best = max(best, (tpr - delta) / upper_limit(self.false_positives[point], self.non_members, tail))
        return math.log(best)

    def beats_chance(self, tries: int = 1) -> bool:
        """On average, or in the tail alone. `tries` is the number of attacks that get this test."""
        members, non_members = self.members, self.non_members
        # Mann and Whitney's variance if the scores say nothing, with the correction for ties.
        ties = np.diff(self.true_positives + self.false_positives).astype(np.float64)
        total = members + non_members
        variance = (total + 1 - ((ties * ties) @ ties - total) / (total * (total - 1))) / (12 * members * non_members)
        needed = -scipy.special.ndtri(ALPHA / (2 * tries)) * math.sqrt(max(float(variance), 0))
        return bool(self.area - 0.5 > needed + 1e-12) or self.epsilon(tries=2 * tries) > 0
