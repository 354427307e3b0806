"""What a table or a matrix can do beyond other kinds of input."""

from collections.abc import Sequence
from typing import Any, Protocol, Self, runtime_checkable

from shadowgraph.records import Rows


@runtime_checkable
class HasColumns(Protocol):
    @property
    def column_count(self) -> int: ...

    def column(self, place: int) -> Any:
        """An array or a Series, with a cell for each record."""

    def with_cells_of(self, rows: Rows, donors: Rows, places: Sequence[int]) -> Self:
        """Those rows, each with its donor's cells in these columns. Types and categories stay as they are."""
