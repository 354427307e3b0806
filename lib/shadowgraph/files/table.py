"""Finds which records a matrix's rows are, to within rounding, in any order."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
import scipy.sparse
from scipy.spatial import KDTree

from shadowgraph.files.pieces import as_numbers, dense
from shadowgraph.records import Floats, Rows, sampled

_DIRECTIONS = 6  # Rows that agree in so many random directions are the same row.
# Of a row's length. float32 keeps 7 digits, and centring a column such as a year costs about 3 of them.
_TOLERANCE = 1e-4
_ROWS_AT_ONCE, _ROWS_FOR_A_SCALE = 4096, 2000


@dataclass(frozen=True)
class Table:
    """A row of numbers for each record, dense or sparse."""

    numbers: Any

    @classmethod
    def of(cls, data: Any) -> Self:
        numbers = as_numbers(data)
        return cls(numbers if numbers.ndim == 2 else numbers.reshape(numbers.shape[0], -1))

    @property
    def is_sparse(self) -> bool:
        return bool(scipy.sparse.issparse(self.numbers))

    @cached_property
    def _directions(self) -> Floats:
        """Each column counts alike, whatever its unit."""
        some = self.numbers[sampled(self.numbers.shape[0], _ROWS_FOR_A_SCALE)]
        sizes = abs(some if self.is_sparse else dense(some))
        scale = np.asarray(sizes.sum(axis=0) / np.maximum((sizes > 0).sum(axis=0), 1)).ravel()
        scale = np.where(scale > 0, scale, 1)
        return np.random.default_rng(0).standard_normal((len(scale), _DIRECTIONS)) / scale[:, None]

    def _points(self, rows: Any) -> Floats:
        if scipy.sparse.issparse(rows):
            return np.nan_to_num(rows @ self._directions)
        starts = range(0, len(rows), _ROWS_AT_ONCE)
        return np.nan_to_num(np.vstack([dense(rows[at : at + _ROWS_AT_ONCE]) @ self._directions for at in starts]))

    @cached_property
    def _index(self) -> tuple[Rows, KDTree]:
        points = self._points(self.numbers)
        groups = pd.factorize(points.sum(axis=1).round(9))[0]
        return groups, KDTree(points[np.unique(groups, return_index=True)[1]], balanced_tree=False)

    @property
    def groups(self) -> Rows:
        """For each record, a number that those with the same row share."""
        return self._index[0]

    def find(self, rows: Any) -> Rows:
        """The group that each row is, or -1."""
        points = self._points(rows).clip(-1e100, 1e100)
        tolerance = 20 * _TOLERANCE if rows.dtype == np.float16 else _TOLERANCE
        reach = tolerance * np.linalg.norm(points, axis=1)
        distance, nearest = self._index[1].query(points, distance_upper_bound=reach.max())
        return np.where(distance < reach, nearest, -1)

    @cached_property
    def by_direction(self) -> "Table":
        return Table(unit_rows(self.numbers))

    @cached_property
    def sorted_columns(self) -> Floats:
        return np.sort(dense(self.numbers).T, axis=1)


def unit_rows(rows: Any) -> Any:
    from sklearn.preprocessing import normalize

    return normalize(rows if scipy.sparse.issparse(rows) else dense(rows))
