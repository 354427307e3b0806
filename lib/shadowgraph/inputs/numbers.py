"""Numeric features, which reach a model exactly as they were given."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.inputs.kind import Description, Inputs, short_digest
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.storage import parquet

_MOST_ROUGH_FEATURES = 500


@dataclass(frozen=True)
class Numbers(Inputs):
    values: Floats
    """A row, of any shape, for each record."""

    kind: ClassVar[str] = "numbers"

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, row: int) -> Floats:
        return np.asarray(self.values[row])

    @property
    def form(self) -> object:
        return self.kind, self.values.shape[1:]

    @classmethod
    def stored_form(cls, shape: tuple[int, ...], column_names: list[str] | None, features: list[str] | None) -> object:
        return shape, features

    @property
    def width(self) -> int:
        return math.prod(self.values.shape[1:])

    @property
    def column_count(self) -> int:
        return self.width

    def column(self, place: int) -> Floats:
        return self._flat()[:, place]

    def with_cells_of(self, rows: Rows, donors: Rows, places: Sequence[int]) -> Self:
        changed = self._flat()[rows]
        changed[:, places] = self._flat()[:, places][donors]
        return type(self)(changed.reshape(len(rows), *self.values.shape[1:]))

    def take(self, rows: Rows) -> Self:
        return type(self)(self.values[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.values for part in parts]))

    def describe(self, ids: Sequence[str]) -> Description:
        if len(wrong := np.flatnonzero(self._unusable().any(axis=1))):
            raise InputError(f"The dataset's record '{ids[wrong[0]]}' has a feature that is missing or infinite.")
        return Description([short_digest(row.tobytes()) for row in self.values], list(self.values.shape[1:]))

    def to_columns(self) -> dict[str, pa.Array]:
        return {"features": parquet.matrix_column(self._flat())}

    @classmethod
    def from_columns(cls, table: pa.Table, shape: tuple[int, ...]) -> Self:
        return cls(parquet.column_matrix(table["features"]).reshape(-1, *shape))

    def as_array(self, shape: tuple[int, ...]) -> Floats:
        return self.values

    @classmethod
    def made_up(cls, records: int, shape: tuple[int, ...]) -> Self:
        return cls(np.random.default_rng(0).integers(0, 256, (records, *shape), dtype=np.uint8) / 255)

    def as_numbers(self) -> Floats:
        return self.values

    def with_gaps(self) -> "NumbersWithGaps":
        return NumbersWithGaps(self.values)

    def rough_features(self) -> Floats:
        flat = self._flat()
        return np.nan_to_num(flat[:, :: -(-flat.shape[1] // _MOST_ROUGH_FEATURES)])

    def readable_columns(self, names: list[str] | None) -> dict[str, NDArray[Any]]:
        flat = self._flat()
        return dict(zip(names, flat.T, strict=True)) if names and len(names) == flat.shape[1] else {}

    def _flat(self) -> Floats:
        return self.values.reshape(len(self), -1)

    def _unusable(self) -> Flags:
        return ~np.isfinite(self._flat())


class NumbersWithGaps(Numbers):
    def _unusable(self) -> Flags:
        return np.isinf(self._flat())
