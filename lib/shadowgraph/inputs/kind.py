"""What every kind of input can do."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.records import Flags, Floats, Rows


@dataclass(frozen=True)
class Description:
    digests: list[bytes]
    """One for each record. Identical inputs have the same."""
    shape: list[int]
    """One record's, as a model gets it."""
    hashes: NDArray[np.uint64] | None = None
    """Perceptual, for inputs that can be recognised after small changes."""

    def take(self, rows: Rows) -> "Description":
        return Description(
            [self.digests[row] for row in rows], self.shape, None if self.hashes is None else self.hashes[rows]
        )


@dataclass(frozen=True)
class Preview:
    """What a report can show of one record."""

    image: bytes | None = None
    text: str | None = None


class Inputs(Protocol):
    """The inputs of some records, in order. A kind subclasses this, and keeps the defaults that suit it."""

    kind: ClassVar[str]
    """Its name in a store's manifests and in messages."""
    noun: ClassVar[str] = "records"
    has_pixels: ClassVar[bool] = False
    holds_text: ClassVar[bool] = False
    is_sparse: ClassVar[bool] = False
    can_be_matched: ClassVar[bool] = False
    """Whether a record that a feed serves can be found in a reference."""
    can_be_sent: ClassVar[bool] = True
    """In a request to an endpoint."""
    has_named_columns: ClassVar[bool] = False
    """Whether its columns differ in type, and so can only go by name."""
    needs_encoding: ClassVar[bool] = False
    """Whether it takes a transformer to make a network's inputs of it."""

    def __len__(self) -> int: ...

    def __getitem__(self, row: int, /) -> Any: ...

    @property
    def form(self) -> object:
        """Equal for two sets of inputs that can be joined."""
        return self.kind

    @classmethod
    def stored_form(cls, shape: tuple[int, ...], column_names: list[str] | None, features: list[str] | None) -> object:
        """Equal for two stored datasets whose records one model can take."""
        return cls.kind

    @property
    def width(self) -> int | None:
        """How many features a record has, if they go by position."""
        return None

    @property
    def column_names(self) -> list[str] | None:
        return None

    def usual_shape(self) -> tuple[int, ...]:
        """What to give `as_array` where no reference says."""
        return ()

    def take(self, rows: Rows) -> Self: ...

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self: ...

    def describe(self, ids: Sequence[str]) -> Description:
        """Raises InputError, with its id, for a record that no model could take."""

    def to_columns(self) -> dict[str, pa.Array]: ...

    @classmethod
    def from_columns(cls, table: pa.Table, shape: tuple[int, ...]) -> Self:
        """Reads what `to_columns` wrote."""

    def as_array(self, shape: tuple[int, ...]) -> Any:
        """A row for each record: an array of pixels of that shape, strings or numbers, a DataFrame, or a CSR matrix."""

    def for_a_network(self, shape: tuple[int, ...]) -> NDArray[Any] | None:
        """Pixels as bytes, numbers, or code points as int32. None if it would take a transformer to make any."""
        return None if self.needs_encoding else self.as_array(shape)

    @classmethod
    def made_up(cls, records: int, shape: tuple[int, ...]) -> Self | None:
        """To try a network on. None if their shape doesn't say enough."""
        return None

    def as_numbers(self) -> Floats | None:
        """If it is one array of numbers, in which any others could stand."""
        return None

    def as_plain_columns(self) -> dict[str, NDArray[Any]]:
        """For a request, if it has named columns."""
        return {}

    def with_gaps(self) -> "Inputs":
        """For a model of the user's own, which may take NaN as a missing value."""
        return self

    def as_good_as_copies(self, members: Flags, others: Flags) -> Flags:
        """Those of the `others` that differ from a member too little to count as non-members."""
        return np.zeros(len(self), dtype=bool)

    def near_copies(self, members: Flags, others: Flags) -> Flags | None:
        """Those of the `others` that are nearly a member. None if only their rough features can tell."""
        return None

    def words(self) -> list[str] | None:
        """What each record says, if it is a text."""
        return None

    def rough_features(self) -> Floats:
        """A few hundred numbers for each record, which are enough to show that two groups of records differ."""

    def readable_columns(self, names: list[str] | None) -> dict[str, NDArray[Any]]:
        """What a person could describe the records by. `names` are the dataset's columns, if it had any."""
        return {}

    def preview(self, row: int) -> Preview:
        return Preview()


def short_digest(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()[:16]
