"""A leaf stores sums over the members that reach it. Each is a linear equation in the candidates' membership.

In shapes, N counts candidates, L a tree's leaves, K the sums that a leaf stores, M equations and U unknown constants.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy.sparse

from shadowgraph.records import Flags, Floats, Rows

# Of a leaf's sums, a combination that is this much smaller than the rest, in squares, is only float32's rounding.
_DEPENDENT = 1e-9


@dataclass(frozen=True)
class LeafSums:
    """What one tree stores. In each leaf, the members' `terms_NK` add up to `totals_LK`."""

    leaf_N: Rows
    """-1 for a candidate that adds to none."""
    terms_NK: Floats
    totals_LK: Floats
    spread: Floats | float = 0.0
    """If the tree drew a sample, the terms are means. This is the variance of a member's, over their square."""
    rounding: float = 1e-6
    """The error of a term, as a share of it."""
    unknowns_LKU: Floats | None = None
    """How the totals would move with constants that could only be estimated. Every tree has the same constants."""
    errors_LK: Floats | float = 0.0
    """How far off the totals may be besides."""
    selection: float = 1.0
    """How many times that variance the totals may stray by, as the splits were chosen to suit the very sample."""

    def over(self, members: Flags) -> Floats:
        """What the leaves would store for these members."""
        return sum_by_leaf(np.where(members, self.leaf_N, -1), self.terms_NK, len(self.totals_LK))


def sum_by_leaf(leaf_N: Rows, terms_NK: Floats, leaves: int) -> Floats:
    return np.column_stack([np.bincount(leaf_N + 1, terms, leaves + 1)[1:] for terms in terms_NK.T])


@dataclass(frozen=True)
class Equations:
    """Each has unit length, and those of one leaf are at right angles."""

    matrix_MN: scipy.sparse.csr_array
    totals_M: Floats
    sampling_M: Floats
    """The variance that sampling would add if every candidate were a member."""
    rounding_M: Floats
    """A variance too."""
    unknowns_MU: Floats
    left_out: int = 0
    """How many more the trees hold, which would have taken too long."""
    selection: float = 1.0

    @classmethod
    def of(cls, trees: Iterable[LeafSums], most_terms_each: int) -> Self | None:
        each = [cls._of_tree(sums, most_terms_each) for sums in trees]
        if not each:
            return None
        width = max(part.unknowns_MU.shape[1] for part in each)
        return cls(
            scipy.sparse.vstack([part.matrix_MN for part in each], format="csr"),
            np.concatenate([part.totals_M for part in each]),
            np.concatenate([part.sampling_M for part in each]),
            np.concatenate([part.rounding_M for part in each]),
            np.vstack([np.pad(u := part.unknowns_MU, ((0, 0), (0, width - u.shape[1]))) for part in each]),
            sum(part.left_out for part in each),
            max(part.selection for part in each),
        )

    @classmethod
    def _of_tree(cls, sums: LeafSums, most_terms: int) -> Self:
        (leaves, width), turn_LKK = sums.totals_LK.shape, _whitening(sums)
        sizes_L, used_LK = np.bincount(sums.leaf_N + 1, minlength=leaves + 1)[1:], np.asarray(turn_LKK.any(axis=2))
        # An equation tells as much in a small leaf as in a large one, and costs less.
        order, held = np.argsort(sizes_L, kind="stable"), int(used_LK.sum())
        used_LK[order[np.cumsum((sizes_L * used_LK.sum(axis=1))[order]) > most_terms]] = False

        rows = np.flatnonzero(sums.leaf_N >= 0)
        leaf, count = sums.leaf_N[rows], int(used_LK.sum())
        terms_NK, used_NK = np.einsum("njk,nk->nj", turn_LKK[leaf], sums.terms_NK[rows]), used_LK[leaf]
        equation = (np.cumsum(used_LK, dtype=np.int32) - 1).reshape(leaves, width)[leaf][used_NK]
        record, terms = np.repeat(rows.astype(np.int32), used_NK.sum(axis=1)), terms_NK[used_NK]
        shape = count, len(sums.leaf_N)
        spread = np.broadcast_to(sums.spread, len(sums.leaf_N))[record]
        errors_LK = sums.errors_LK + sums.rounding * sum_by_leaf(sums.leaf_N, np.abs(sums.terms_NK), leaves)
        unknowns_LKU = np.zeros((leaves, width, 0)) if sums.unknowns_LKU is None else sums.unknowns_LKU
        return cls(
            scipy.sparse.csr_array((terms.astype(np.float32), (equation, record)), shape),
            np.einsum("ljk,lk->lj", turn_LKK, sums.totals_LK)[used_LK],
            np.bincount(equation, spread * terms**2, count).astype(np.float64),
            np.einsum("ljk,lk->lj", turn_LKK**2, errors_LK**2)[used_LK],
            (turn_LKK @ unknowns_LKU)[used_LK],
            held - count,
            sums.selection,
        )

    def for_a_list_with(self, share_of_members: float) -> Self:
        """The members that a list lacks are in the totals too. What is left of them after this is noise."""
        return replace(self, totals_M=self.totals_M * share_of_members)


def _whitening(sums: LeafSums) -> Floats:
    """For each leaf, the combinations of its sums that are independent. Rows that are not needed are 0.

    A leaf's count, hessian and gradient are nearly in proportion, and what tells its records apart is the rest.
    """
    (leaves, width), terms_NK = sums.totals_LK.shape, sums.terms_NK
    products_NK = (terms_NK[:, :, None] * terms_NK[:, None, :]).reshape(len(terms_NK), -1)
    gram_LKK = sum_by_leaf(sums.leaf_N, products_NK, leaves).reshape(leaves, width, width)
    lengths_LK = np.sqrt(np.diagonal(gram_LKK, axis1=1, axis2=2))
    scale_LK = np.divide(1, lengths_LK, out=np.zeros_like(lengths_LK), where=lengths_LK > 0)
    squares_LK, directions_LKK = np.linalg.eigh(gram_LKK * scale_LK[:, :, None] * scale_LK[:, None, :])
    gain_LK = (squares_LK > _DEPENDENT) / np.sqrt(squares_LK.clip(_DEPENDENT))
    return np.asarray(gain_LK[:, :, None] * directions_LKK.transpose(0, 2, 1) * scale_LK[:, None, :])
