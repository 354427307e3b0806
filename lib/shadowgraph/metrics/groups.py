"""How many of a group's members an attack names, at the one threshold that serves for everyone."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, Self

import numpy as np
import scipy.stats

from shadowgraph.metrics.intervals import ALPHA, Estimate, lower_limit, upper_limit
from shadowgraph.records import Flags, Floats, Rows

Difference = Literal["more", "less"]

_FALSE_CLAIMS = 0.01  # The chance of claiming any difference, over all the groups, where there is none.
_THRESHOLD_TAIL = 0.005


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
        above, level = (len(others) - np.searchsorted(others, scores, side) for side in ("right", "left"))

        def named(allowed: float) -> Floats:
            return np.where(
                level > above, ((allowed - above) / np.maximum(level - above, 1)).clip(0, 1), above <= allowed
            )

        few, many = scipy.stats.binom.ppf([_THRESHOLD_TAIL, 1 - _THRESHOLD_TAIL], len(others), fpr)
        return cls(members, named(fpr * len(others)), named(few - 1), named(many))

    def tpr(self, group: Rows, groups: int) -> Estimate:
        """The intervals of that many `groups` all hold together."""
        own = group[self.members[group]]
        hits, tail = float(self.named[own].sum()), ALPHA / (2 * groups)
        value = hits / len(own)
        down = np.hypot(value - lower_limit(hits, len(own), tail), value - self.fewest[own].mean())
        up = np.hypot(upper_limit(hits, len(own), tail) - value, self.most[own].mean() - value)
        return Estimate(value, float(max(value - down, 0)), float(min(value + up, 1)))

    def surprise(self, group: Rows) -> float:
        """Orders groups of different sizes by how clearly exposed they are."""
        own = group[self.members[group]]
        return lower_limit(float(self.named[own].sum()), len(own), _FALSE_CLAIMS)

    def fpr(self, group: Rows) -> float | None:
        others = group[~self.members[group]]
        return float(self.named[others].mean()) if len(others) else None

    def difference(self, group: Rows, groups: int) -> Difference | None:
        """From the other members, by Fisher's exact test with Bonferroni's correction."""
        own = group[self.members[group]]
        hits, (members, named) = round(self.named[own].sum()), self._totals
        by_chance, tail = (members, named, len(own)), _FALSE_CLAIMS / (2 * groups)
        if hits * members > named * len(own):
            return "more" if scipy.stats.hypergeom.sf(hits - 1, *by_chance) < tail else None
        return "less" if scipy.stats.hypergeom.cdf(hits, *by_chance) < tail else None

    @cached_property
    def _totals(self) -> tuple[int, int]:
        """The members, and how many of them are named."""
        return int(self.members.sum()), round(self.named[self.members].sum())
