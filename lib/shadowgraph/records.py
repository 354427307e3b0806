"""The vocabulary that the layers share. In shapes, N counts records and C classes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Literal, Protocol, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from shadowgraph.ids import Ids

Floats = NDArray[np.floating]
Flags = NDArray[np.bool_]
Rows = NDArray[np.intp]


OutputKind = Literal["probabilities", "logits", "quantities", "tokens"]

NoNonMembers = Literal["no_test_records", "shift", "same_people"]
"""Why a target whose members are known has no non-members to compare them with."""

POOL_PREFIX = "pool/"
"""Starts the id of a record that shadows train on in place of the target's."""

WORD_CLASSES = ["non-word", "word"]

_MOST_DECIMALS = 6
_VALUES_IN_THE_CACHE = 2**16  # Half a megabyte. Fewer leave more of the time to Python, whose lock threads share.
_FEWEST_IN_A_QUICK_ROW = 32


class Detail(Protocol):
    """What a model says of each record beyond one row of outputs. Only the task that it belongs to looks inside."""

    is_whole: ClassVar[bool]
    """Whether the outputs follow from it, so that a table needs nothing else."""

    @property
    def size(self) -> int:
        """How many numbers it holds."""

    def take(self, rows: Rows) -> Self: ...

    def to_columns(self) -> dict[str, Any]:
        """Arrow's arrays, for a prediction table."""


@dataclass(frozen=True)
class Predictions:
    """A model's outputs. Membership is kept apart, so that an attack can't be handed the target's."""

    ids: Ids
    labels: NDArray[Any]
    """Positions among the classes, or quantities. A row for each record, if it has several labels."""
    outputs_NC: Floats
    kind: OutputKind
    detail: Detail | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "ids", Ids(self.ids))

    def __len__(self) -> int:
        return len(self.ids)

    @property
    def classes(self) -> int:
        return int(self.outputs_NC.shape[1])

    @property
    def size(self) -> int:
        return self.outputs_NC.size + (self.detail.size if self.detail else 0)

    def take(self, rows: Rows) -> Self:
        return replace(
            self,
            ids=self.ids.take(rows),
            labels=self.labels[rows],
            outputs_NC=self.outputs_NC.take(rows, axis=0),
            detail=self.detail.take(rows) if self.detail else None,
        )


@dataclass(frozen=True)
class Membership:
    """Which records a model really trained on. `member` is False where it is not known."""

    member: Flags
    known: Flags

    def take(self, rows: Rows) -> Self:
        """A row of -1 is unknown."""
        known = self.known[rows] & (rows >= 0)
        return type(self)(self.member[rows] & known, known)


@dataclass(frozen=True)
class TruthMatch:
    """How a file of true membership joined to the audited records."""

    listed: int
    """The ids in the file."""
    matched: int
    """Those of them that name an audited record."""


@dataclass(frozen=True)
class Answer:
    """One record from a target. Only a feed gives its image, or its text."""

    id: str
    image: bytes
    prediction: Floats
    text: str | None = None
    label: int | None = None
    """From a block of words, whose answers are the truth."""


def has_both_sides(members: Flags) -> bool:
    """Whether there is at least one member and one non-member."""
    return bool(members.any() and not members.all())


def is_word_block(value: object) -> bool:
    """Whether this JSON says of each of some texts if it is a word."""
    return isinstance(value, dict) and bool(value) and all(isinstance(each, bool) for each in value.values())


def sampled(count: int, most: int) -> Rows:
    """The same random rows every time, in order."""
    return np.sort(np.random.default_rng(0x5A3B1E).permutation(count)[:most])


def rows_of(wanted: Sequence[str], ids: Sequence[str]) -> Rows:
    """Where each wanted id stands in `ids`, or -1. Tables are joined this way, never by position."""
    return Ids(wanted).rows_in(Ids(ids))


def rows_that_differ(labels: NDArray[Any], others: NDArray[Any]) -> Rows:
    """Beyond what storing a quantity as float32 loses."""
    if np.array_equal(labels, others):
        return np.arange(0)
    return np.flatnonzero(~np.isclose(labels, others, 1e-6, 0).reshape(len(labels), -1).all(axis=1))


def rows_by_label(labels: NDArray[np.integer]) -> dict[int, Rows]:
    """The rows that have each position, in order. Flags would take a byte for every record and class."""
    counts = np.bincount(labels)
    order = np.argsort(labels.astype(np.min_scalar_type(len(counts))), kind="stable")  # Quick for narrow integers.
    return {label: rows for label, rows in enumerate(np.split(order, counts.cumsum()[:-1])) if len(rows)}


def each_label(labels: NDArray[Any]) -> NDArray[Any]:
    """A row for each label that the records have, be it one or several."""
    return labels.reshape(len(labels), -1).T


def row_blocks(values_NC: NDArray[Any]) -> list[slice]:
    """Work on a large matrix is several times as quick in these, and needs no temporary of its size."""
    step = max(_VALUES_IN_THE_CACHE // max(math.prod(values_NC.shape[1:]), 1), 1)
    return [slice(start, start + step) for start in range(0, len(values_NC), step)]


def working_copy(values_NC: NDArray[Any], dtype: DTypeLike = np.float64) -> Floats:
    """Of a block. numpy is slow along short rows, so those are laid out by column."""
    return values_NC.astype(dtype, order="F" if values_NC.shape[1] < _FEWEST_IN_A_QUICK_ROW else "C")


def decimals_of(probabilities: Floats) -> int | None:
    """The number of decimals that the values were rounded to, if they were."""

    def have(decimals: int, some: Floats) -> bool:
        values = some[some > 0].astype(np.float64)
        # The slack allows for rounded values that were then stored as float32.
        return np.allclose(values, values.round(decimals), rtol=1e-7, atol=0)

    tried, blocks = range(1, _MOST_DECIMALS + 1), [slice(10), *row_blocks(probabilities)]
    return next((each for each in tried if all(have(each, probabilities[rows]) for rows in blocks)), None)
