"""How many of a group's members an attack names, at the one threshold that serves for everyone."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import scipy.stats

from shadowgraph.metrics.intervals import ALPHA, Estimate, lower_limits
from shadowgraph.records import Flags, Floats, Rows

Difference = Literal["more", "less"]

_FALSE_CLAIMS = 0.01  # The chance of claiming any difference, over all the groups, where there is none.
_THRESHOLD_TAIL = 0.005


@dataclass(frozen=True)
class Tally:
    """Sums for each of some groups."""

    members: Floats
    named: Floats
    fewest: Floats
    most: Floats
    others: Floats
    others_named: Floats

    def take(self, groups: Rows | Flags) -> Self:
        return type(self)(*(each[groups] for each in vars(self).values()))

    def tprs(self, among: int) -> list[Estimate]:
        """The intervals of that many groups all hold together."""
        value, tail = self.named / self.members, ALPHA / (2 * among)
        low, high = (
            lower_limits(self.named, self.members, tail),
            1 - lower_limits(self.members - self.named, self.members, tail),
        )
        down = np.hypot(value - low, value - self.fewest / self.members)
        up = np.hypot(high - value, self.most / self.members - value)
        return [*map(Estimate, value.tolist(), (value - down).clip(0).tolist(), (value + up).clip(max=1).tolist())]

    def fprs(self) -> list[float | None]:
        pairs = zip(self.others_named.tolist(), self.others.tolist(), strict=True)
        return [named / others if others else None for named, others in pairs]

    def surprise(self) -> Floats:
        """Orders groups of different sizes by how clearly exposed they are."""
        return lower_limits(self.named, self.members, _FALSE_CLAIMS)


@dataclass(frozen=True)
class Naming:
    """Who is named at a false-positive rate. One in a tie at the threshold is named in part."""

    members: Flags
    named: Floats
    fewest: Floats
    most: Floats
    """These two are at the limits of the threshold, which is an estimate too."""

    @classmethod
    def at(cls, fpr: float, scores: Floats, members: Flags) -> Self | None:
        """None if the non-members are too few to resolve the rate."""
        others = np.sort(scores[~members])
        if fpr * len(others) < 1 - 1e-9:
            return None

        def named(allowed: float) -> Floats:
            if not 0 <= allowed < len(others):
                return np.full(len(scores), allowed >= 0, np.float32)
            threshold = others[-1 - int(allowed)]
            level, above = (len(others) - np.searchsorted(others, threshold, side) for side in ("left", "right"))
            return np.where(scores == threshold, (allowed - above) / (level - above), scores > threshold)

        few, many = scipy.stats.binom.ppf([_THRESHOLD_TAIL, 1 - _THRESHOLD_TAIL], len(others), fpr)
        return cls(members, named(fpr * len(others)), named(few - 1), named(many))

    def tally(self, places: Rows, groups: Rows, count: int) -> Tally:
        """The one at each of the `places` is in that one of the `groups`, of which there are `count`."""
        sides = 2 * groups + self.members[places]
        weights = (None, self.named[places], self.fewest[places], self.most[places])
        sums = (np.bincount(sides, each, 2 * count).astype(np.float64) for each in weights)
        (others, members), (others_named, named), (_, fewest), (_, most) = (each.reshape(-1, 2).T for each in sums)
        return Tally(members, named, fewest, most, others, others_named)

    def differences(self, tally: Tally, among: int) -> list[Difference | None]:
        """From the other members, by Fisher's exact test with Bonferroni's correction."""
        members, named = int(self.members.sum()), round(self.named[self.members].sum())
        hits, tail, found = tally.named.round(), _FALSE_CLAIMS / (2 * among), np.full(len(tally.named), None)
        is_more = hits * members > named * tally.members
        # The test is slow, and a tail is never less than its first term.
        tested = scipy.stats.hypergeom.logpmf(hits, members, named, tally.members) < np.log(tail)
        more, less = np.flatnonzero(tested & is_more), np.flatnonzero(tested & ~is_more)
        found[more[scipy.stats.hypergeom.sf(hits[more] - 1, members, named, tally.members[more]) < tail]] = "more"
        found[less[scipy.stats.hypergeom.cdf(hits[less], members, named, tally.members[less]) < tail]] = "less"
        return list(found)
