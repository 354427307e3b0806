"""A long column of few values, such as labels. Each distinct value is looked at once, and the rows only by numpy."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from shadowgraph.records import Flags, Rows


@dataclass(frozen=True, eq=False)
class Coded(Sequence[Any]):
    values: list[Any]
    """Distinct, and in the order of their first rows."""
    codes: NDArray[np.integer]
    """Each row's place among them."""

    @classmethod
    def of(cls, cells: Sequence[Hashable]) -> Self:
        if isinstance(cells, cls):
            return cells
        place_of = {value: place for place, value in enumerate(dict.fromkeys(cells))}
        return cls(list(place_of), np.fromiter(map(place_of.__getitem__, cells), np.int32, len(cells)))

    @classmethod
    def of_column(cls, column: pa.ChunkedArray, check_count: Callable[[int], None] = lambda count: None) -> Self:
        """An empty cell is None. `check_count` may refuse the number of values, before they become Python's."""
        if pa.types.is_dictionary(column.type):
            column = column.cast(column.type.value_type)
        if pa.types.is_nested(column.type):
            return cls.of([None if cell is None else str(cell) for cell in column.to_pylist()])
        coded = column.dictionary_encode(null_encoding="encode").combine_chunks()
        check_count(len(coded.dictionary))
        return cls(coded.dictionary.to_pylist(), coded.indices.to_numpy())

    @classmethod
    def joined(cls, parts: Sequence[Sequence[Hashable]]) -> Self:
        """One after another."""
        coded = [cls.of(part) for part in parts]
        every = cls.of([value for part in coded for value in part.values])
        places = np.split(every.codes, np.cumsum([len(part.values) for part in coded]))
        return cls(every.values, np.concatenate([own[part.codes] for part, own in zip(coded, places, strict=False)]))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, row: Any) -> Any:
        return self.take(row) if isinstance(row, slice) else self.values[self.codes[row]]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.each(lambda value: value, object).tolist())

    def __contains__(self, value: object) -> bool:
        return value in self.values

    def each(self, function: Callable[[Any], Any], dtype: DTypeLike) -> NDArray[Any]:
        """What it gives for each row."""
        return np.fromiter(map(function, self.values), dtype, len(self.values))[self.codes]

    def mapped(self, function: Callable[[Any], Hashable]) -> Self:
        """Values for which it gives one result become one."""
        results = self.of([function(value) for value in self.values])
        are_apart = len(results.values) == len(self.values)
        return type(self)(results.values, self.codes if are_apart else results.codes[self.codes])

    def take(self, rows: Rows | Flags | slice) -> Self:
        used = pa.array(self.codes[rows]).dictionary_encode()
        return type(self)([self.values[code] for code in used.dictionary.to_pylist()], used.indices.to_numpy())

    def first_row(self, value: object) -> int:
        return int((self.codes == self.values.index(value)).argmax())
