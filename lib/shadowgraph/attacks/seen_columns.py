"""What follows from knowing which sparse columns, words or categories training saw.

A record with a column that was not seen is no member, and one that alone has a seen column is. In shapes, N counts
the candidates, or their people, and K the columns.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse
import scipy.special

from shadowgraph.records import Flags, Floats, Rows

_DOUBT = 0.003  # No clue is certain, as a member may be missing from the list.
# The `min_df` that the audit advises. A step whose columns all have this many people is left alone. With five, a
# vocabulary of pairs of words still named 15% of its members.
_SHARED = 10
_FEW = 2  # So few people are named by a column even if it is not the rarest that the step keeps.
# Rare countries or codes mark about 1% of a table of a few thousand records, and that is what guessing names.
_LEAST_MARKED = 0.02


@dataclass(frozen=True)
class SeenColumns:
    """One step's. Of the columns that the very same people have, only one is kept, as the rest add nothing."""

    has_NK: Any
    seen_K: Flags
    keys_K: Floats
    """Equal, in any step, for columns that say the same of the same people."""

    @classmethod
    def of(cls, values: Any, seen_K: Flags, people: Rows) -> Self | None:
        """`values` has a row for each record, which is 0 where it lacks a column. None if no seen column is rare."""
        rows, columns = values.nonzero()
        used, columns = np.unique(columns, return_inverse=True)
        shape = int(people.max()) + 1, len(used)
        has_NK = scipy.sparse.csc_array((np.ones(len(rows), dtype=bool), (people[rows], columns)), shape=shape)
        has_NK, seen_K = has_NK.astype(np.float64), seen_K[used]
        if not (seen_K & (np.diff(has_NK.indptr) < _SHARED)).any():
            return None
        sums_K = np.random.default_rng(0).random(shape[0]) @ has_NK
        keys_K, kept = np.unique(np.where(seen_K, sums_K, -sums_K), return_index=True)
        return cls(has_NK[:, kept], seen_K[kept], keys_K)

    @property
    def holders_K(self) -> Rows:
        return np.diff(self.has_NK.indptr)

    @property
    def least(self) -> int:
        """How many members a column seems to need, as by a `min_df` or a limit on the number of words."""
        return int(self.holders_K[self.seen_K].min())

    def marked_N(self) -> Flags:
        return np.asarray(self.has_NK @ (self.seen_K & (self.holders_K <= max(self.least, _FEW))) > 0)

    def log_ratios_K(self, share: float, listed: float) -> Floats:
        """For someone who has the column, if each of the others who do is a member with the chance `share`."""
        least, others_K = self.least, self.holders_K - 1
        # A lasso or a hinge loss leaves at 0 many columns that it saw, so a 0 then says less.
        shown = min(self.seen_K[self.holders_K == least].mean() / share**least, 1 - _DOUBT)
        by_unlisted = _DOUBT + (1 - listed) * share

        def chance(needed: int) -> Floats:
            """Of what the file shows, if the column needs this many of the others."""
            enough_K = scipy.special.bdtrc(np.minimum(needed - 1, others_K), others_K, share)
            seen_K = shown * (enough_K + (1 - enough_K) * by_unlisted * share ** (least - 1))
            return np.where(self.seen_K, seen_K, 1 - seen_K)

        return np.asarray(np.log(chance(least - 1) / chance(least)))


def single_people_out(steps: Sequence[SeenColumns]) -> bool:
    """Whether enough of the candidates have a seen column that hardly anyone else has."""
    return bool(steps) and bool(np.any([each.marked_N() for each in steps], axis=0).mean() >= _LEAST_MARKED)


def log_ratios_of(steps: Sequence[SeenColumns], share: float, listed: float) -> Floats:
    """For each person. `listed` is the share of the members that the candidates hold."""
    total_N, counted = np.zeros(steps[0].has_NK.shape[0]), np.zeros(0)
    for step in steps:  # A word shows in the vocabulary, and again in the weights.
        total_N += step.has_NK @ (step.log_ratios_K(share, listed) * ~np.isin(step.keys_K, counted))
        counted = np.r_[counted, step.keys_K]
    return total_N
