"""What all trees that predict the label itself have in common: a leaf holds its sample's classes, or its mean."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.leaf_sums import LeafSums, sum_by_leaf
from shadowgraph.models.leaves.clues import Odds, from_leaves
from shadowgraph.models.leaves.reading import Candidates
from shadowgraph.records import Flags, Floats, Rows, each_label

_LACKED_BY_OTHERS = 0.1  # Even small leaves are mostly reached by some record of any list.
_MOST_CLASSES = 4  # Few leaves hold more, and the work grows with their square.


@dataclass(frozen=True)
class Sample:
    """How a tree drew its records."""

    weight: Floats
    """The mean weight that each candidate would have had in it."""
    drawn: Floats | float = 1.0
    """The chance of being drawn at all."""
    spread: Floats | float = 0.0
    """The variance of that weight, over its square."""
    doubted_classes: int = 0
    """How many classes have a weight that is only estimated."""

    @classmethod
    def bootstrap(cls, weights: Floats, draws_for_each: float = 1) -> "Sample":
        """The weights decide how often a record is drawn, which is close to Poisson."""
        times = draws_for_each * weights / weights.mean()
        return cls(times, -np.expm1(-times), 1 / times.clip(1e-9))

    @classmethod
    def without_replacement(cls, weights: Floats, share: float) -> "Sample":
        drawn = (share * weights / weights.mean()).clip(1e-9, 1) if share < 1 else np.ones(len(weights))
        return cls(drawn, drawn, 1 / drawn - 1)


@dataclass(frozen=True)
class VotingTree:
    leaf_N: Rows
    values_LOC: Floats
    """For each output, the classes' shares, or one mean."""
    sample: Sample
    rounding: float = 1e-12
    counts_L: Floats | None = None
    """Of the distinct records. This and the rest are None in a stripped file."""
    weights_L: Floats | None = None
    variances_L: Floats | None = None
    """Of a quantity, if it is the only output."""

    def clues(self, candidates: Candidates) -> Floats:
        odds, total_N = Odds(candidates.member_share, self.sample.drawn), np.zeros(len(candidates))
        for labels, values_LC in zip(each_label(candidates.labels), self.values_LOC.swapaxes(0, 1), strict=True):
            if (classes := values_LC.shape[1]) > 1:
                barred_N = values_LC[self.leaf_N, labels] == 0
                # With counts, the equations already say that a class is present.
                needed_N = ~barred_N & (self.counts_L is None)
                total_N += from_leaves(self.leaf_N * classes + labels, needed_N, barred_N, odds)
            else:
                needed_N, is_pure_N = self._pure(labels, values_LC[:, 0])
                total_N += from_leaves(self.leaf_N, needed_N & is_pure_N, is_pure_N & ~needed_N, odds)
        return total_N

    def unexplained(self, candidates: Candidates, is_leaf_L: Flags) -> float:
        """From 0, where every class of every leaf has a candidate, to 1 as for a list of other records."""
        labels, values_LC = each_label(candidates.labels)[0], self.values_LOC[:, 0]
        is_classes = values_LC.shape[1] > 1
        lacking_LC = is_leaf_L[:, None] & ((values_LC > 0) | (not is_classes))
        needed = lacking_LC.sum()
        lacking_LC[self.leaf_N, labels if is_classes else 0] = False
        return min(float(lacking_LC.sum() / max(needed, 1)) / _LACKED_BY_OTHERS, 1.0)

    def _pure(self, labels: Floats, means_L: Floats) -> tuple[Flags, Flags]:
        """Whether each candidate has its leaf's very value, and whether that leaf seems to hold no other."""
        equal_N = np.isclose(labels, means_L[self.leaf_N], rtol=self.rounding, atol=0)
        is_pure_L = np.bincount(self.leaf_N, equal_N, len(means_L)) > 0
        if self.variances_L is not None:
            is_pure_L &= self.variances_L <= self.rounding * means_L**2
        return equal_N, is_pure_L[self.leaf_N]

    def counts(self) -> LeafSums | None:
        if self.counts_L is None:
            return None
        drawn_N = self.sample.drawn * (self.sample.weight > 0)
        return LeafSums(self.leaf_N, 1.0 * drawn_N[:, None], self.counts_L[:, None], 1 / np.maximum(drawn_N, 1e-9) - 1)

    def sums(self, candidates: Candidates) -> Iterator[LeafSums]:
        # Otherwise the counts say nearly what the weights do.
        if not np.any(self.sample.spread) and np.ptp(self.sample.weight) and (counts := self.counts()):
            yield counts
        for labels, values_LC in zip(each_label(candidates.labels), self.values_LOC.swapaxes(0, 1), strict=True):
            if values_LC.shape[1] == 1:
                yield self._of_quantity(labels, values_LC[:, 0])
            else:
                yield (self._of_shares if self.weights_L is None else self._of_classes)(labels, values_LC)

    def _weighed(self, leaf_N: Rows, terms_NK: Floats, totals_LK: Floats, labels: Rows | None = None) -> LeafSums:
        terms_NK, unknowns_LKU = self.sample.weight[:, None] * terms_NK, None
        if doubted := range(self.sample.doubted_classes):
            each = [sum_by_leaf(np.where(labels == label, leaf_N, -1), terms_NK, len(totals_LK)) for label in doubted]
            unknowns_LKU = np.stack(each, axis=2)
        return LeafSums(leaf_N, terms_NK, totals_LK, self.sample.spread, self.rounding, unknowns_LKU)

    def _of_quantity(self, labels: Floats, means_L: Floats) -> LeafSums:
        off_N = labels - means_L[self.leaf_N]
        columns = [(np.where(np.abs(off_N) > self.rounding * np.abs(labels), off_N, 0), 0 * means_L)]
        if self.weights_L is not None:
            columns.append((np.ones(len(labels)), self.weights_L))
        if self.weights_L is not None and self.variances_L is not None:
            columns.append((columns[0][0] ** 2, self.weights_L * self.variances_L))
        return self._weighed(self.leaf_N, *(np.column_stack(each) for each in zip(*columns, strict=True)))

    def _of_classes(self, labels: Rows, shares_LC: Floats) -> LeafSums:
        """Each class of each leaf is a sum of its own."""
        assert self.weights_L is not None and self.counts_L is not None
        present_LC, ones_N1 = shares_LC > 0, np.ones((len(labels), 1))
        cell_N = np.where(present_LC, np.cumsum(present_LC).reshape(shares_LC.shape) - 1, -1)[self.leaf_N, labels]
        if not np.any(self.sample.spread):
            return self._weighed(cell_N, ones_N1, (self.weights_L[:, None] * shares_LC)[present_LC][:, None], labels)
        # A count of distinct records is less noisy than their weight. A mixed leaf's is shared out by the weights.
        drawn_N, classes = self.sample.drawn * ones_N1[:, 0], shares_LC.shape[1]
        drawn_C, weight_C = (np.bincount(labels, each, classes) for each in (drawn_N, self.sample.weight))
        distinct_LC = shares_LC * np.divide(drawn_C, weight_C, out=np.ones(classes), where=weight_C > 0)
        distinct_LC /= distinct_LC.sum(axis=1, keepdims=True).clip(1e-300)
        own_N = distinct_LC[self.leaf_N, labels]
        spread_N = own_N * (1 / drawn_N.clip(1e-9) - 1) + (1 - own_N) * self.sample.spread
        return LeafSums(cell_N, drawn_N[:, None], (self.counts_L[:, None] * distinct_LC)[present_LC][:, None], spread_N)

    def _of_shares(self, labels: Rows, shares_LC: Floats) -> LeafSums:
        """With no counts, each of a leaf's largest classes must make up its share of the rest."""
        ranked_LK = np.argsort(-shares_LC, axis=1)[:, : min(shares_LC.shape[1] - 1, _MOST_CLASSES)]
        shares_LK = np.take_along_axis(shares_LC, ranked_LK, axis=1)
        own_N = shares_LC[self.leaf_N, labels]
        leaf_N = np.where((own_N > 0) & (own_N < 1), self.leaf_N, -1)
        terms_NK = (labels[:, None] == ranked_LK[self.leaf_N]) - shares_LK[self.leaf_N]
        return self._weighed(leaf_N, terms_NK, np.zeros_like(shares_LK), labels)
