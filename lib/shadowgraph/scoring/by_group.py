"""Exposure for each value of each group column, and for pairs of them with each other and with the label."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from shadowgraph.data.membership.traits import EMPTY, Words
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.groups import Naming, Tally
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.verdict.exposure import AND, POOLED, SMALLEST_GROUP, WORST_POOLED, GroupLeakage

_BANDS = 4  # Quarters.


@dataclass(frozen=True)
class Column:
    name: str
    codes: Rows
    values: Words
    """Those that occur, in order. Each record's code is its place among them."""

    @classmethod
    def of(cls, name: str, words: Words) -> "Column":
        return cls(name, *pd.factorize(words, sort=True))

    def beside(self, other: "Column") -> "Column":
        codes, pairs = pd.factorize(self.codes * len(other.values) + other.codes)
        both = Column.of("", self.values[pairs // len(other.values)] + AND + other.values[pairs % len(other.values)])
        return Column(self.name + AND + other.name, both.codes[codes], both.values)


def by_group(
    subject: Subject, labels: dict[str, Words], known: KnownScores, attack: str, fpr: float
) -> list[GroupLeakage]:
    if not subject.traits.groups or known.on_pool or attack not in known.scores:
        return []
    if (naming := Naming.at(fpr, known.scores[attack], known.members)) is None:
        return []

    def tally(groups: Rows, count: int) -> Tally:
        """A person is in every group that a record of theirs is in."""
        return naming.tally(*known.in_groups(groups), count)

    columns = list(_columns(subject, labels, tally))
    looked_at = sum(int(_is_large(each).sum() + _is_small(each).any()) for _, each in columns)
    with_small = looked_at + sum(int(_is_small(each).sum()) for _, each in columns)

    def rows(column: Column, values: Iterable[str], some: Tally, among: int) -> list[GroupLeakage]:
        figures = some.members.astype(int).tolist(), some.tprs(among), some.fprs(), naming.differences(some, among)
        return [GroupLeakage(column.name, *each) for each in zip(values, *figures, strict=True)]

    found = []
    for column, each in columns:
        large, small = _is_large(each), _is_small(each)
        found += rows(column, column.values[large], each.take(large), looked_at)
        if not small.any():
            continue
        (pool,) = rows(column, [POOLED], tally(small[column.codes].astype(np.intp), 2).take(np.array([1])), looked_at)
        found += [pool] if pool.members >= SMALLEST_GROUP or column.name in subject.traits.groups else []
        # A pool's average could hide one group whose members are all named. That is told, but not which it is.
        of_small = each.take(small)
        (worst,) = rows(column, [WORST_POOLED], of_small.take(of_small.surprise().argmax(0, keepdims=True)), with_small)
        found += [worst] if small.sum() > 1 and worst.differs == "more" else []
    return found


def _is_large(tally: Tally) -> Flags:
    return tally.members >= SMALLEST_GROUP


def _is_small(tally: Tally) -> Flags:
    return (tally.members > 0) & ~_is_large(tally)


def _columns(
    subject: Subject, labels: dict[str, Words], tally: Callable[[Rows, int], Tally]
) -> Iterator[tuple[Column, Tally]]:
    def tallied(column: Column) -> tuple[Column, Tally]:
        return column, tally(column.codes, len(column.values))

    single = []
    for name, words in subject.traits.groups.items():
        column, own = tallied(Column.of(name, words))
        # A quantity whose values are often too rare to report is taken by quarters.
        everyone = tally(np.zeros_like(column.codes), 1).members[0]
        if 3 * own.members[_is_small(own)].sum() > everyone and len(column.values) > _BANDS:
            with suppress(ValueError):
                numbers = np.array([np.nan if value == EMPTY else float(value) for value in column.values])
                column, own = tallied(Column.of(name, in_bands(numbers[column.codes])))
        single.append(column)
        yield column, own
    grouped = {column.name.strip().lower() for column in single}
    others = [Column.of(name, words) for name, words in labels.items() if name.strip().lower() not in grouped]
    for first, second in combinations(single + others, 2):
        if first.name not in subject.traits.groups:
            break
        both = first.beside(second)
        if len(both.values) > max(len(first.values), len(second.values)):  # Otherwise one decides the other.
            yield tallied(both)


def in_bands(numbers: Floats) -> Words:
    """The edges are rounded, so that they give away no record's own value."""
    finite = np.isfinite(numbers)
    quartiles = np.quantile(numbers[finite], np.arange(1, _BANDS) / _BANDS) if finite.any() else np.zeros(0)
    edges = sorted({float(f"{edge:.3g}") for edge in quartiles})
    words = [np.format_float_positional(edge, trim="-") for edge in edges]
    names = [*(f"up to {each}" for each in words[:1]), *(f"over {a}, up to {b}" for a, b in pairwise(words))]
    names += [*(f"over {each}" for each in words[-1:]), EMPTY]
    return np.array(names, dtype=object)[np.where(finite, np.searchsorted(edges, numbers), -1)]
