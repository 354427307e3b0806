"""What trees say of single records, with no equation to solve.

A leaf of one class had no record of another in its sample. A threshold lies halfway between the values of two
members, or at a member's own, so a value that few people have names them.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse
import scipy.special
from numpy.typing import NDArray

from shadowgraph.records import Flags, Floats, Rows

# No clue is certain: a member may be missing from the list, and values may match by chance.
_DOUBT = 0.003
# On each side of a threshold. Half of the candidates are in a usual tree's sample, so its own is seldom further.
_NEIGHBOURS = 5
_FEWEST_VALUES = 20  # In a feature with fewer, so many records share each that a threshold names no one.
_MOST_CELLS = 3 * 10**7  # Of the table of features that are searched, which is dense.
_FEWEST_THRESHOLDS = 20  # Fewer could all go unmatched by chance.
EXACT, FLOAT32 = 1e-15, 1.2e-7


@dataclass(frozen=True)
class Odds:
    member: float
    drawn: Floats | float = 1.0
    """The chance that a member is in a tree's sample."""

    @property
    def absent(self) -> float:
        """The chance that a usual candidate is not."""
        return float(1 - self.member * np.mean(self.drawn))

    def log_ratios(self, rows: Rows, needed: Floats | Flags, barred: Floats | Flags, peers: Rows) -> Floats:
        """Given the chances that the sample had one of a record's `peers`, itself among them, and that it had none."""
        drawn, prior = self.drawn[rows] if isinstance(self.drawn, np.ndarray) else self.drawn, self.member
        absent, others_absent = 1 - prior * drawn, self.absent ** (peers - 1.0)
        if_needed = (1 - (1 - drawn) * others_absent) / np.maximum(1 - absent * others_absent, _DOUBT)
        change = needed * (if_needed - 1) + barred * ((1 - drawn) / absent - 1)
        chance = (prior * (1 + (1 - _DOUBT) * change)).clip(_DOUBT * prior, 1 - _DOUBT * (1 - prior))
        return np.asarray(scipy.special.logit(chance) - scipy.special.logit(prior))


def from_leaves(group_N: Rows, needed_N: Flags, barred_N: Flags, odds: Odds) -> Floats:
    """The sample had at least one of each group's `needed_N` records, and none of the `barred_N`."""
    peers_N = np.bincount(group_N, needed_N)[group_N].clip(1).astype(np.intp)
    return odds.log_ratios(np.arange(len(group_N)), needed_N, barred_N, peers_N)


@dataclass(frozen=True)
class Splits:
    """One tree's nodes. A feature below 0 marks a leaf, or a split that has no threshold."""

    left: Rows
    right: Rows
    feature: Rows
    threshold: Floats
    leaf_N: Rows

    def visits(self, wanted: Flags) -> tuple[Rows, Rows]:
        """Each wanted node and each record that passes it. The root is node 0."""
        inner, parent = np.flatnonzero(self.left > 0), np.zeros(len(self.left), dtype=np.intp)
        parent[self.left[inner]] = parent[self.right[inner]] = inner
        nodes, records, found = self.leaf_N, np.arange(len(self.leaf_N)), [np.zeros((2, 0), dtype=np.intp)]
        while (below := nodes > 0).any():
            nodes, records = parent[nodes[below]], records[below]
            found.append(np.stack([nodes[kept := wanted[nodes]], records[kept]]))
        nodes, records = np.hstack(found)
        return nodes, records


class Thresholds:
    """Looks for the candidates whose values made the thresholds."""

    def __init__(self, inputs: Any, used: Rows, precision: float, dtype: type = np.float32) -> None:
        """`used` has each split's feature. `dtype` is the learner's, and `precision` the thresholds' own."""
        uses = np.bincount(used[used >= 0], minlength=inputs.shape[1])
        self._records, self._precision = inputs.shape[0], precision
        self._place, values, start = np.full(len(uses) + 1, -1), [np.zeros(0)], 0
        self._telling = self._unmatched = 0
        ranks: list[NDArray[np.int32]] = []
        inputs = scipy.sparse.csc_array(inputs) if scipy.sparse.issparse(inputs) else inputs
        for feature in np.argsort(-uses, kind="stable")[: min((uses > 0).sum(), _MOST_CELLS // self._records)]:
            column: Floats = _column(inputs, feature).astype(dtype)
            distinct, rank_N = np.unique(column, return_inverse=True)
            if len(distinct) >= _FEWEST_VALUES:
                self._place[feature] = len(ranks)
                ranks.append((rank_N + start).astype(np.int32))
                values.append(distinct.astype(np.float64))
                start += len(distinct)
        self._ranks_FN = np.array(ranks, dtype=np.int32).reshape(len(ranks), self._records)
        self._values = np.concatenate(values)

    @property
    def unexplained(self) -> float:
        """Of the thresholds so far that lie between rare values, the share that is halfway between no two."""
        return self._unmatched / (self._telling + _FEWEST_THRESHOLDS)

    def within_nodes(self, trees: Iterable[Splits], odds: Odds) -> Floats:
        """For a learner that splits halfway between two records of a node's own."""
        total_N = np.zeros(self._records)
        for tree in trees:
            place = self._places_of(tree.feature, tree.threshold)
            nodes, records = tree.visits(place >= 0)
            total_N += self._search(nodes, records, place, tree.threshold, odds)
        return total_N

    def of_bins(self, feature: Rows, threshold: Floats, odds: Odds, at_a_value: bool = False) -> Floats:
        """For a learner that first cuts each feature into bins, by all its members."""
        total_N, place = np.zeros(self._records), self._places_of(feature, threshold)
        for each, rank_N in enumerate(self._ranks_FN):
            ranks, slot_N, sizes = np.unique(rank_N, return_inverse=True, return_counts=True)
            values, cuts = self._values[ranks], np.unique(threshold[place == each])
            first, owner = np.searchsorted(values, cuts, side="right"), np.zeros(len(values), dtype=np.intp)
            needed, barred = self._match(values, sizes, owner, first, cuts, 0 * first, odds, at_a_value)
            total_N += odds.log_ratios(np.arange(self._records), needed[slot_N], barred[slot_N], sizes[slot_N])
        return total_N

    def _places_of(self, feature: Rows, threshold: Floats) -> Rows:
        """-1 for a split that names no one. An infinite threshold only sets the missing values apart."""
        return np.asarray(self._place[np.where(np.isfinite(threshold), feature.clip(-1), -1)])

    def _search(self, nodes: Rows, records: Rows, place: Rows, cuts: Floats, odds: Odds) -> Floats:
        """A slot is a value that some of a node's records have."""
        if not len(nodes):
            return np.zeros(self._records)
        keys = nodes * len(self._values) + self._ranks_FN[place[nodes], records]
        slots, slot, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        owner, values = slots // len(self._values), self._values[slots % len(self._values)]
        splits, starts = np.unique(owner, return_index=True)
        first = starts + np.add.reduceat(values <= cuts[owner], starts, dtype=np.intp)
        needed, barred = self._match(values, sizes, owner, first, cuts[splits], splits, odds)
        told = np.flatnonzero((needed + barred)[slot])
        slot, records = slot[told], records[told]
        log_ratios = odds.log_ratios(records, needed[slot], barred[slot], sizes[slot])
        return np.bincount(records, log_ratios, self._records).astype(np.float64)

    def _match(
        self,
        values: Floats,
        sizes: Rows,
        owner: Rows,
        first: Rows,
        cuts: Floats,
        splits: Rows,
        odds: Odds,
        at_a_value: bool = False,
    ) -> tuple[Floats, Floats]:
        """For each slot, the chances that it made a threshold, and that it lies between two that did.

        `first` is each threshold's first slot above it. In shapes, S counts thresholds and W their neighbours.
        """
        steps = np.arange(_NEIGHBOURS)
        slots_2SW = np.stack([first[:, None] - 1 - steps, first[:, None] + steps])
        inside_2SW = (slots_2SW >= 0) & (slots_2SW < len(values))
        slots_2SW = slots_2SW.clip(0, len(values) - 1)
        near_2SW = np.where(inside_2SW & (owner[slots_2SW] == splits[:, None]), values[slots_2SW], np.nan)
        reach = self._precision * np.abs(cuts)[:, None]
        if at_a_value:
            needed_2SW = 1.0 * (np.abs(near_2SW - cuts[:, None]) <= reach)
            barred_2SW = np.zeros_like(needed_2SW)
        else:
            middles_SWW = (near_2SW[0][:, :, None] + near_2SW[1][:, None, :]) / 2
            absent_2SW = odds.absent ** sizes[slots_2SW]
            nearest_2SW = np.cumprod(absent_2SW, axis=2) / absent_2SW.clip(1e-300) * (1 - absent_2SW)
            nearest_2SW[:, :, 0] = 1 - absent_2SW[:, :, 0]
            pairs_SWW = nearest_2SW[0][:, :, None] * nearest_2SW[1][:, None, :]
            pairs_SWW *= np.abs(middles_SWW - cuts[:, None, None]) <= reach[:, :, None]
            is_telling_S = (sizes[slots_2SW[:, :, 0]] == 1).all(axis=0)
            self._telling += int(is_telling_S.sum())
            self._unmatched += int((is_telling_S & (pairs_SWW.sum(axis=(1, 2)) == 0)).sum())
            # Where many values lie within a threshold's rounding, some pair matches by chance.
            gaps = np.nan_to_num(near_2SW[1, :, :1] - near_2SW[0, :, :1], nan=np.inf)
            by_chance = (reach / gaps.clip(1e-300))[:, :, None] + _DOUBT**2
            pairs_SWW /= pairs_SWW.sum(axis=(1, 2), keepdims=True) + by_chance
            needed_2SW = np.stack([pairs_SWW.sum(axis=2), pairs_SWW.sum(axis=1)])
            barred_2SW = (needed_2SW.sum(axis=2, keepdims=True) - np.cumsum(needed_2SW, axis=2)).clip(0)
        needed, barred = (
            np.bincount(slots_2SW.ravel(), each.ravel(), len(values)) for each in (needed_2SW, barred_2SW)
        )
        return needed.clip(max=1), barred.clip(max=1)


def _column(inputs: Any, feature: int) -> Floats:
    if scipy.sparse.issparse(inputs):
        return np.asarray(inputs[:, [feature]].toarray()[:, 0])
    if not hasattr(inputs, "iloc"):
        return np.asarray(inputs)[:, feature]
    column = inputs.iloc[:, feature]
    is_number = column.dtype.kind in "biuf"
    return np.asarray(column.to_numpy(np.float64, na_value=np.nan) if is_number else np.zeros(len(column)))
