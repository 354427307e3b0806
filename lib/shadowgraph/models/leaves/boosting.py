"""What all boosted trees have in common: a leaf's value is a Newton step on its members' gradients and hessians."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import scipy.special
from numpy.typing import NDArray

from shadowgraph.attacks.leaf_sums import LeafSums, sum_by_leaf
from shadowgraph.models.leaves.reading import Candidates
from shadowgraph.records import Floats, Rows

Loss = Callable[[Floats, Floats], tuple[Floats, Floats]]
"""From the wanted outputs and the raw scores so far, a column for each output, to the gradients and the hessians."""

# A split is chosen where a sample's gradients stand out, most of all among many categories. On hospital stays that left
# up to 7 times the variance of sampling unexplained, and the wrong weights left 100 times or more.
_SELECTION = 20.0


def squared(wanted_NC: Floats, raw_NC: Floats) -> tuple[Floats, Floats]:
    return raw_NC - wanted_NC, np.ones_like(raw_NC)


def logistic(wanted_NC: Floats, raw_NC: Floats, slope: float = 1) -> tuple[Floats, Floats]:
    chance_NC = scipy.special.expit(slope * raw_NC)
    return slope * (chance_NC - wanted_NC), slope**2 * chance_NC * (1 - chance_NC)


def softmax(wanted_NC: Floats, raw_NC: Floats, factor: float = 1) -> tuple[Floats, Floats]:
    """Each library scales the hessian by its own `factor`."""
    chance_NC = scipy.special.softmax(raw_NC, axis=1)
    return chance_NC - wanted_NC, factor * chance_NC * (1 - chance_NC)


def poisson(wanted_NC: Floats, raw_NC: Floats, caution: float = 0) -> tuple[Floats, Floats]:
    return np.exp(raw_NC) - wanted_NC, np.exp(raw_NC + caution)


def tweedie(wanted_NC: Floats, raw_NC: Floats, power: float) -> tuple[Floats, Floats]:
    """A power of 2 is the gamma loss."""
    first_NC, second_NC = wanted_NC * np.exp((1 - power) * raw_NC), np.exp((2 - power) * raw_NC)
    return second_NC - first_NC, (2 - power) * second_NC - (1 - power) * first_NC


def wanted_outputs(labels: NDArray[np.number], outputs: int) -> Floats:
    """A column for each class, unless the labels already have one for each output."""
    labels = labels.reshape(len(labels), -1)
    return (labels if labels.shape[1] == outputs else labels == np.arange(outputs)).astype(np.float64)


@dataclass(frozen=True)
class BoostedTree:
    """A leaf's step is -gradient / (hessian + l2), with `l1` taken off the gradient. It adds `rate` times that."""

    leaf_N: NDArray[np.integer]
    values_L: Floats
    """What each leaf adds to the raw score."""
    output: int = 0
    rate: float | None = None
    """None if the values don't follow from the gradients."""
    l2: Floats | float = 0.0
    l1: float = 0.0
    counts_L: Floats | None = None
    hessians_L: Floats | None = None


Rounds = Sequence[Sequence[BoostedTree]]


def in_rounds(trees: Sequence[BoostedTree], outputs: int) -> Rounds:
    return [trees[start : start + outputs] for start in range(0, len(trees), outputs)]


@dataclass(frozen=True)
class Boosting:
    candidates: Candidates
    loss: Loss | None
    """None if it can't be reproduced. Counts hold all the same."""
    start_NC: Floats
    """The raw scores before the first round."""
    sampled: float = 1.0
    """The share of the members that each tree drew."""
    rounding: float = 1e-6
    doubted_classes: int = 0
    """How many classes have a weight that was worked out from the members, and so is only estimated."""
    doubt_of_rate: float = 0.0
    """How far off it may be, as a share, if it and the penalties are only estimated."""

    def derivatives(self, rounds: Iterable[Sequence[BoostedTree]]) -> Iterator[tuple[BoostedTree, Floats, Floats]]:
        """Each tree, with the gradients and hessians that the candidates would have given it."""
        raw_NC, weights_N1 = self.start_NC.astype(np.float64), self.candidates.weights[:, None]
        wanted_NC = wanted_outputs(self.candidates.labels, raw_NC.shape[1])
        for trees in rounds:
            gradients_NC, hessians_NC = (weights_N1 * each for each in (self.loss or squared)(wanted_NC, raw_NC))
            for tree in trees:
                yield tree, gradients_NC[:, tree.output], hessians_NC[:, tree.output]
                raw_NC[:, tree.output] += tree.values_L[tree.leaf_N]

    def sums(self, rounds: Iterable[Sequence[BoostedTree]]) -> Iterator[LeafSums]:
        return filter(None, (self.of_tree(*each) for each in self.derivatives(rounds)))

    def of_tree(self, tree: BoostedTree, gradient_N: Floats, hessian_N: Floats) -> LeafSums | None:
        leaf_N, columns = tree.leaf_N.astype(np.intp), []
        if self.loss and tree.rate:
            step_L = tree.values_L / tree.rate
            terms_N = gradient_N + step_L[leaf_N] * hessian_N
            # A record that takes the leaf's very step adds only rounding. A step of 0 may be any gradient under `l1`.
            terms_N *= (np.abs(terms_N) > self.rounding * np.abs(gradient_N)) & (step_L != 0)[leaf_N]
            columns.append((terms_N, -tree.l2 * step_L - tree.l1 * np.sign(step_L)))
            if tree.hessians_L is not None:
                columns.append((hessian_N, tree.hessians_L))
        weighted = len(columns)
        if tree.counts_L is not None:
            columns.append((np.ones(len(leaf_N)), tree.counts_L))
        if not columns or len(tree.values_L) < 2:
            return None
        terms_NK, totals_LK = (np.column_stack(each) for each in zip(*columns, strict=True))
        unknowns_LKU = self._unknowns(tree, leaf_N, terms_NK * (np.arange(len(columns)) < weighted), hessian_N)
        errors_LK = np.zeros_like(totals_LK)
        if self.doubt_of_rate and tree.rate:
            lengths_L = np.sqrt(np.bincount(leaf_N, hessian_N**2, len(totals_LK)))
            errors_LK[:, 0] = self.doubt_of_rate * np.abs(tree.values_L / tree.rate) * lengths_L
        return replace(self.drawn(leaf_N, terms_NK, totals_LK), unknowns_LKU=unknowns_LKU, errors_LK=errors_LK)

    def drawn(self, leaf_N: Rows, terms_NK: Floats, totals_LK: Floats) -> LeafSums:
        spread = 1 / self.sampled - 1
        return LeafSums(leaf_N, self.sampled * terms_NK, totals_LK, spread, self.rounding, selection=_SELECTION)

    def _unknowns(self, tree: BoostedTree, leaf_N: Rows, weighted_NK: Floats, hessian_N: Floats) -> Floats | None:
        leaves, labels = len(tree.values_L), self.candidates.labels
        found = [
            sum_by_leaf(np.where(labels == label, leaf_N, -1), weighted_NK, leaves)
            for label in range(self.doubted_classes)
        ]
        if self.doubt_of_rate and tree.rate:
            is_step_K, values_L = np.arange(weighted_NK.shape[1]) == 0, tree.values_L
            moves = values_L * np.bincount(leaf_N, hessian_N, leaves), values_L, np.sign(values_L)
            found += [np.outer(each, is_step_K) for each in moves]
        return np.stack(found, axis=2) if found else None
