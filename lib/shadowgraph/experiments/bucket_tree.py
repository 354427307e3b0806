"""A gallery filed in a tree by its records' attributes, and what a search of it costs.

A search opens the bucket that the query's predicted attributes name. It then widens: that bucket's siblings,
then the rest of the next subtree up, each from left to right. In shapes, G counts the gallery's records, Q the
queries and A the attributes, from the root down.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shadowgraph.records import Floats, Rows

Codes = NDArray[np.int64]


@dataclass(frozen=True)
class SearchCosts:
    """For each query."""

    distance: Codes
    buckets: Codes
    """Those opened, the right one included. An empty bucket is never opened."""
    records: Floats
    """Those compared, if the right one is equally likely anywhere in its bucket."""


def tree_distance(first_QA: Codes, second_QA: Codes) -> Codes:
    """The steps from one leaf to the other: 2 x (depth - shared prefix)."""
    return 2 * (first_QA.shape[1] - np.cumprod(first_QA == second_QA, axis=1).sum(axis=1))


def search(gallery_GA: Codes, sizes: Sequence[int], wanted: Rows, predicted_QA: Codes) -> SearchCosts:
    """`sizes` counts each attribute's values. `wanted` is the gallery's row that each query is of."""
    # Leaves are numbered from the left, so each subtree is a range of numbers.
    widths = np.array([math.prod(sizes[depth:]) for depth in range(len(sizes) + 1)] + [1])
    leaves = gallery_GA @ widths[1:-1]
    true, predicted = leaves[wanted], predicted_QA @ widths[1:-1]
    distance = tree_distance(gallery_GA[wanted], predicted_QA)
    shared = len(sizes) - distance // 2

    def passed(filed: Codes) -> Codes:
        """How many of these sorted leaves come before the true one."""

        def within(start: Codes, end: Codes) -> Codes:
            return np.searchsorted(filed, end) - np.searchsorted(filed, start)

        outer, inner = widths[shared], widths[shared + 1]
        first = predicted // inner * inner
        to_the_right = within(first, first + inner) * (first > true)
        return within(true // outer * outer, true) + to_the_right

    filed = np.sort(leaves)
    in_own_bucket = np.searchsorted(filed, true + 1) - np.searchsorted(filed, true)
    return SearchCosts(distance, passed(np.unique(filed)) + 1, passed(filed) + (in_own_bucket + 1) / 2)


def hash_search(gallery: NDArray[np.uint64], wanted: Rows, queries: NDArray[np.uint64]) -> Floats:
    """The records compared for each query, if they are taken in the order of their hashes' distance from it."""
    compared = np.empty(len(queries))
    for position, (row, query) in enumerate(zip(wanted, queries, strict=True)):
        bits = np.bitwise_count(gallery ^ query)
        compared[position] = (bits < bits[row]).sum() + ((bits == bits[row]).sum() + 1) / 2
    return compared
