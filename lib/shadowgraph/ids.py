"""Records' ids, held in Arrow. As Python's strings, ten million of them take a gigabyte, and seconds for each pass."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Self, overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike, NDArray

_Rows = NDArray[np.intp]

_BLOCK = 2**15  # Of ids. What is worked out for so many stays in the cache.
_MOST_BYTES_OF_PLAIN_TEXT = 2**31 - 1  # Arrow's usual type for text has 32-bit offsets.
_MOST_BYTES_HASHED = 256  # Ids that differ only after these are told apart by the exact comparison that follows.
_FIRST_BYTES = np.array([2 ** (8 * count) - 1 for count in range(9)], np.uint64)
_ODD_MULTIPLIER = 0x9E3779B97F4A7C15


class Ids(Sequence[str]):
    """An immutable list of strings. It can be given to Arrow as a column.

    Most of a list, taken in another order, only points into that list. So it joins at once to a table of the list.
    """

    __slots__ = ("_rows", "_source")
    _source: pa.LargeStringArray
    _rows: _Rows | None

    def __init__(self, values: Iterable[str] = ()) -> None:
        """`values` may be an Arrow column of text or whole numbers, with no empty cell."""
        if isinstance(values, Ids):
            self._source, self._rows = values._source, values._rows
            return
        is_arrow = isinstance(values, pa.Array | pa.ChunkedArray)
        given: Any = values if is_arrow else pa.array(list(values), pa.large_string())
        text = given.cast(pa.large_string())
        self._source, self._rows = text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text, None

    @classmethod
    def numbered(cls, rows: range) -> Self:
        return cls(pa.array(np.arange(rows.start, rows.stop)))

    @classmethod
    def joined(cls, parts: Iterable[Sequence[str]]) -> Self:
        """One after another."""
        arrays = [cls(part).array for part in parts]
        return cls(arrays[0] if len(arrays) == 1 else pa.chunked_array(arrays, pa.large_string()))

    @classmethod
    def _within(cls, source: pa.LargeStringArray, rows: _Rows | None) -> Self:
        ids = cls(source)
        ids._rows = rows
        return ids

    @property
    def array(self) -> pa.LargeStringArray:
        """For Arrow's kernels. It may be made anew each time."""
        return self._source if self._rows is None else self._source.take(self._rows)

    def __arrow_array__(self, type: pa.DataType | None = None) -> pa.Array:
        array = self.array
        is_plain = type != pa.large_string() and array.get_total_buffer_size() <= _MOST_BYTES_OF_PLAIN_TEXT
        return array.cast(pa.string()) if is_plain else array

    def __reduce__(self) -> tuple[Any, ...]:
        if self._rows is not None and self._is_most(len(self)):
            return self._within, (self._source, self._rows)
        array = self.array
        is_a_slice = array.nbytes < array.get_total_buffer_size() // 2  # It would take all its buffers along.
        return type(self), (pa.concat_arrays([array]) if is_a_slice else array,)

    def __len__(self) -> int:
        return len(self._source if self._rows is None else self._rows)

    @overload
    def __getitem__(self, place: int | np.integer) -> str: ...

    @overload
    def __getitem__(self, place: slice) -> Self: ...

    def __getitem__(self, place: int | np.integer | slice) -> str | Self:
        if not isinstance(place, slice):
            return str(self._source[int(place if self._rows is None else self._rows[place])].as_py())
        if self._rows is None:
            return type(self)(self._source[place])
        return self._within(self._source, self._rows[place])

    def __iter__(self) -> Iterator[str]:
        for start in range(0, len(self), _BLOCK):
            yield from self[start : start + _BLOCK].tolist()

    def __contains__(self, id_: object) -> bool:
        return isinstance(id_, str) and pc.index(self.array, id_).as_py() >= 0

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Ids):
            return self.tolist() == other if isinstance(other, list) else NotImplemented
        if len(self) != len(other):
            return False
        is_same = self._source is other._source and self._rows is other._rows
        return is_same or (self[:1].array.equals(other[:1].array) and bool(self.array.equals(other.array)))

    def __repr__(self) -> str:
        return f"<{len(self):,} ids>"  # An id may be a secret.

    def tolist(self) -> list[str]:
        return list(self.array.to_numpy(zero_copy_only=False).tolist())

    def take(self, rows: ArrayLike) -> Self:
        places = np.array(rows, np.intp)
        if self._rows is not None:
            places = self._rows[places]
        elif places.min(initial=0) < 0:
            places[places < 0] += len(self)
        taken = self._within(self._source, places)
        return taken if self._is_most(len(places)) else type(self)(taken.array)

    def _is_most(self, count: int) -> bool:
        return 2 * count >= len(self._source)

    def with_prefix(self, prefix: str, where: NDArray[np.bool_] | None = None) -> Self:
        """On every id, or on those of the rows that `where` marks."""
        array, (start, nothing) = self.array, pa.array([prefix, ""], pa.large_string())
        longer = pc.binary_join_element_wise(start, array, nothing)
        return type(self)(longer if where is None else pc.if_else(where, longer, array))

    def start_with(self, prefix: str) -> NDArray[np.bool_]:
        return np.asarray(pc.starts_with(self.array, prefix))

    def order(self, ties: "Ids | None" = None) -> _Rows:
        """The rows in the order that Python's `sorted` gives their ids. Equal ones go by `ties`, and then by row."""
        if ties is None or ties == self:
            array = self.array
            is_in_order = not pc.any(pc.greater(array[:-1], array[1:])).as_py()
            return np.arange(len(array)) if is_in_order else np.array(pc.sort_indices(array), np.intp)
        keys = {"ids": self.array, "ties": ties.array}
        return np.array(pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys]), np.intp)

    def rows_in(self, others: "Ids") -> _Rows:
        """Where each of these stands among the others, or -1."""
        if self._rows is not None and others._rows is None and self._source.equals(others._source):
            return self._rows.copy()
        if self == others:
            return np.arange(len(self))
        return np.array(pc.index_in(self.array, others.array).fill_null(-1), np.intp)

    def first_repeat(self) -> tuple[int, int] | None:
        """The first two rows of the first id that has several."""
        # Arrow's table of distinct values takes five times the memory of these hashes, so it gets only the suspects.
        hashes = np.empty(len(self), np.uint64)
        for start in range(0, len(self), _BLOCK):
            hashes[start : start + _BLOCK] = _hashes(self[start : start + _BLOCK].array)
        ordered = np.sort(hashes)
        if not len(shared := ordered[1:][ordered[1:] == ordered[:-1]]):
            return None
        suspects = np.flatnonzero(np.isin(hashes, shared))
        codes = self.take(suspects).array.dictionary_encode().indices.to_numpy()
        repeated = np.bincount(codes) > 1
        if not repeated.any():
            return None
        first, second = suspects[codes == repeated.argmax()][:2].tolist()
        return first, second


def _hashes(array: pa.LargeStringArray) -> NDArray[np.uint64]:
    """Arrow has no kernel for this. Each round mixes in eight bytes of every id, and adds 0 for one that has ended."""
    _, offsets, data = array.buffers()
    bounds = np.frombuffer(offsets, np.int64, len(array) + 1, 8 * array.offset)
    text = np.pad(np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]], (0, _MOST_BYTES_HASHED + 8))
    word_at = np.ndarray((len(text) - 7,), "<u8", text, strides=(1,))
    starts, lengths = bounds[:-1] - bounds[0], np.diff(bounds)
    hashes = lengths.astype(np.uint64)
    for done in range(0, min(lengths.max(), _MOST_BYTES_HASHED), 8):
        words = word_at[starts + done] & _FIRST_BYTES[(lengths - done).clip(0, 8)]
        for _ in range(2):
            words *= np.uint64(_ODD_MULTIPLIER * (done + 1) % 2**64)
            words ^= words >> np.uint64(32)
        hashes += words
    return hashes
