"""An interval for any figure of a set of records, from how it moves as each part of them is left out in turn."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.special

from shadowgraph.metrics.intervals import ALPHA, Estimate
from shadowgraph.records import Floats, Rows

_PARTS = 30  # An interval is then only 4% wider than with one part for each record.


@dataclass(frozen=True)
class Jackknife:
    value: float
    without_each: Floats
    """NaN where the rest give no figure, as when a part holds the whole of a class."""

    @classmethod
    def of(cls, figure: Callable[[Rows], float], clusters: Rows) -> Self:
        """A cluster, such as a person's records, stays in one part. The same clusters always get the same parts."""
        cluster = np.unique(clusters, return_inverse=True)[1]
        part = (np.random.default_rng(0).permutation(cluster.max() + 1) % _PARTS)[cluster]
        value, without_each = figure(np.arange(len(part))), np.full(part.max() + 1, np.nan)
        for each in range(len(without_each)):
            with suppress(ValueError):
                without_each[each] = figure(np.flatnonzero(part != each))
        return cls(value, without_each)

    def minus(self, other: Self) -> Self:
        """Of two figures on the same records, whose shared luck then cancels."""
        return type(self)(self.value - other.value, self.without_each - other.without_each)

    @property
    def estimate(self) -> Estimate:
        found = self.without_each[np.isfinite(self.without_each)]
        freedom = len(found) - 1
        reach = scipy.special.stdtrit(freedom, 1 - ALPHA / 2) * np.sqrt(freedom * found.var()) if freedom > 0 else 0
        return Estimate(self.value, self.value - float(reach), self.value + float(reach))
