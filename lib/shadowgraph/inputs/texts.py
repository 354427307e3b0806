"""Texts, as an array of strings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.inputs.kind import Description, Inputs, Preview, short_digest
from shadowgraph.inputs.near_copies import near_copies
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.storage.locations import check_size

_CHARACTERS_COUNTED = 64


@dataclass(frozen=True)
class Texts(Inputs):
    strings: NDArray[Any]

    kind: ClassVar[str] = "texts"
    noun: ClassVar[str] = "texts"
    holds_text: ClassVar[bool] = True
    can_be_matched: ClassVar[bool] = True

    @classmethod
    def of(cls, texts: Sequence[str]) -> Self:
        return cls(np.array(texts, dtype=np.dtypes.StringDType()))

    def __len__(self) -> int:
        return len(self.strings)

    def __getitem__(self, row: int) -> str:
        return str(self.strings[row])

    def take(self, rows: Rows) -> Self:
        return type(self)(self.strings[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(np.concatenate([part.strings for part in parts]))

    def describe(self, ids: Sequence[str]) -> Description:
        """The shape is the length of the longest text."""
        texts = self.strings.tolist()
        return Description([short_digest(text.encode()) for text in texts], [max(1, *map(len, texts))])

    def to_columns(self) -> dict[str, pa.Array]:
        return {"text": pa.array(self.strings.tolist(), pa.large_string())}

    @classmethod
    def from_columns(cls, table: pa.Table, shape: tuple[int, ...]) -> Self:
        return cls.of(table["text"].to_pylist())

    def as_array(self, shape: tuple[int, ...]) -> NDArray[np.object_]:
        return self.strings.astype(object)

    def for_a_network(self, shape: tuple[int, ...]) -> NDArray[np.int32]:
        check_size(4 * shape[0] * len(self), f"The dataset, padded to {shape[0]:,} characters,")
        return self.code_points(shape[0])

    @classmethod
    def made_up(cls, records: int, shape: tuple[int, ...]) -> Self:
        return cls.of(np.resize(["a", "few", "short", "words"], records).tolist())

    def code_points(self, length: int) -> NDArray[np.int32]:
        """A row for each text, cut to the length or padded with 0."""
        return self.strings.astype(f"U{length}").view(np.int32).reshape(len(self), length)

    def words(self) -> list[str]:
        return [str(each) for each in self.strings.tolist()]

    def near_copies(self, members: Flags, others: Flags) -> Flags:
        return near_copies(self.words(), members, others)

    def rough_features(self) -> Floats:
        """How often each letter occurs, which gives the length too."""
        codes_NT = self.code_points(_CHARACTERS_COUNTED)
        return np.stack([((codes_NT > 0) & (codes_NT % 32 == kind)).sum(axis=1) for kind in range(32)], 1, dtype=float)

    def readable_columns(self, names: list[str] | None) -> dict[str, NDArray[Any]]:
        return {"length in characters": np.strings.str_len(self.strings)}

    def preview(self, row: int) -> Preview:
        return Preview(text=self[row])
