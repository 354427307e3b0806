"""A sparse matrix, such as counts of words, which may be far too wide to make dense."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.sparse

from shadowgraph.errors import InputError
from shadowgraph.inputs.kind import Description, Inputs, short_digest
from shadowgraph.records import Floats, Rows

_ROUGH_FEATURES = 256


@dataclass(frozen=True)
class Sparse(Inputs):
    matrix: Any
    """Any of scipy's formats. It is held as CSR."""

    kind: ClassVar[str] = "sparse"
    is_sparse: ClassVar[bool] = True
    can_be_sent: ClassVar[bool] = False
    needs_encoding: ClassVar[bool] = True

    def __post_init__(self) -> None:
        matrix = scipy.sparse.csr_matrix(self.matrix, copy=True)
        # So that equal rows are stored alike.
        matrix.sum_duplicates()
        matrix.eliminate_zeros()
        object.__setattr__(self, "matrix", matrix)

    def __len__(self) -> int:
        return int(self.matrix.shape[0])

    def __getitem__(self, row: int) -> Any:
        return self.matrix[row]

    @property
    def form(self) -> object:
        return self.kind, self.matrix.shape[1]

    @classmethod
    def stored_form(cls, shape: tuple[int, ...], column_names: list[str] | None, features: list[str] | None) -> object:
        return cls.kind, shape

    @property
    def width(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def column_count(self) -> int:
        return self.width

    def column(self, place: int) -> Floats:
        return np.asarray(self.matrix[:, place].toarray()[:, 0])

    def with_cells_of(self, rows: Rows, donors: Rows, places: Sequence[int]) -> Self:
        own, given = self.matrix[rows], self.matrix[donors]
        own.data[np.isin(own.indices, places)] = 0
        given.data[~np.isin(given.indices, places)] = 0
        return type(self)(own + given)

    def take(self, rows: Rows) -> Self:
        return type(self)(self.matrix[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(scipy.sparse.vstack([part.matrix for part in parts]))

    def describe(self, ids: Sequence[str]) -> Description:
        starts, width = self.matrix.indptr, self.width
        if len(wrong := np.flatnonzero(np.isinf(self.matrix.data))):
            row = np.searchsorted(starts, wrong[0], side="right") - 1
            raise InputError(f"The dataset's record '{ids[row]}' has a feature that is infinite.")
        places, values, form = self.matrix.indices.astype(np.int64), self.matrix.data, f"{width}".encode()
        digests = [short_digest(form + places[a:b].tobytes() + values[a:b].tobytes()) for a, b in pairwise(starts)]
        return Description(digests, [width])

    def to_columns(self) -> dict[str, pa.Array]:
        starts = pa.array(self.matrix.indptr, pa.int64())
        lists = {"places": self.matrix.indices, "values": self.matrix.data}
        return {name: pa.LargeListArray.from_arrays(starts, pa.array(values)) for name, values in lists.items()}

    @classmethod
    def from_columns(cls, table: pa.Table, shape: tuple[int, ...]) -> Self:
        places, values = (table[name].combine_chunks() for name in ("places", "values"))
        starts = np.concatenate([[0], np.cumsum(places.value_lengths().to_numpy())])
        flat = (each.flatten().to_numpy(zero_copy_only=False) for each in (values, places))
        return cls(scipy.sparse.csr_matrix((*flat, starts), shape=(len(table), *shape)))

    def as_array(self, shape: tuple[int, ...]) -> Any:
        return self.matrix

    def rough_features(self) -> Floats:
        """Sums of columns, so that every column counts."""
        every = np.arange(self.matrix.shape[1])
        sums = scipy.sparse.csr_matrix((np.ones(len(every)), (every, every % _ROUGH_FEATURES)))
        return np.asarray(np.nan_to_num((self.matrix @ sums).toarray()))
