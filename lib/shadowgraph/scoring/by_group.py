"""Exposure for each value of each group column, and for pairs of them with each other and with the label."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from shadowgraph.data.membership.traits import EMPTY, Words
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.groups import Naming
from shadowgraph.records import Floats, Rows
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.verdict.exposure import AND, POOLED, SMALLEST_GROUP, WORST_POOLED, GroupLeakage

_BANDS = 4  # Quarters.


def by_group(
    subject: Subject, labels: dict[str, Words], known: KnownScores, attack: str, fpr: float
) -> list[GroupLeakage]:
    if not subject.traits.groups or known.on_pool or attack not in known.scores:
        return []
    if (naming := Naming.at(fpr, known.scores[attack], known.members)) is None:
        return []
    columns = [(name, *_split(values, known)) for name, values in _columns(subject, labels, known)]
    looked_at = sum(len(large) + bool(small) for _, large, small in columns)
    with_small = looked_at + sum(len(small) for _, _, small in columns)

    def row(column: str, value: str, group: Rows, among: int) -> GroupLeakage:
        figures = naming.tpr(group, among), naming.fpr(group), naming.difference(group, among)
        return GroupLeakage(column, value, int(known.members[group].sum()), *figures)

    rows = []
    for column, large, small in columns:
        rows += [row(column, value, group, looked_at) for value, group in large.items()]
        if not small:
            continue
        pool = row(column, POOLED, np.unique(np.concatenate(small)), looked_at)
        rows += [pool] if pool.members >= SMALLEST_GROUP or column in subject.traits.groups else []
        # A pool's average could hide one group whose members are all named. That is told, but not which it is.
        worst = row(column, WORST_POOLED, max(small, key=naming.surprise), with_small)
        rows += [worst] if len(small) > 1 and worst.differs == "more" else []
    return rows


def _columns(subject: Subject, labels: dict[str, Words], known: KnownScores) -> Iterator[tuple[str, Words]]:
    single = [(name, _banded_if_need_be(values, known)) for name, values in subject.traits.groups.items()]
    yield from single
    grouped = {name.strip().lower() for name, _ in single}
    others = [(name, values) for name, values in labels.items() if name.strip().lower() not in grouped]
    for (first, firsts), (second, seconds) in combinations(single + others, 2):
        if first not in subject.traits.groups:
            break
        both = firsts + AND + seconds
        if len(set(both)) > max(len(set(firsts)), len(set(seconds))):  # Otherwise one decides the other.
            yield first + AND + second, both


def _banded_if_need_be(values: Words, known: KnownScores) -> Words:
    """A quantity whose values are often too rare to report is taken by quarters."""
    pooled = sum(known.members[group].sum() for group in _split(values, known)[1])
    with suppress(ValueError):
        if 3 * pooled > known.members.sum() and len(set(values)) > _BANDS:
            return in_bands(np.array([np.nan if value == EMPTY else float(value) for value in values]))
    return values


def in_bands(numbers: Floats) -> Words:
    """The edges are rounded, so that they give away no record's own value."""
    finite = np.isfinite(numbers)
    quartiles = np.quantile(numbers[finite], np.arange(1, _BANDS) / _BANDS) if finite.any() else np.zeros(0)
    edges = sorted({float(f"{edge:.3g}") for edge in quartiles})
    words = [np.format_float_positional(edge, trim="-") for edge in edges]
    names = [*(f"up to {each}" for each in words[:1]), *(f"over {a}, up to {b}" for a, b in pairwise(words))]
    names += [*(f"over {each}" for each in words[-1:]), EMPTY]
    return np.array(names, dtype=object)[np.where(finite, np.searchsorted(edges, numbers), -1)]


def _split(values: Words, known: KnownScores) -> tuple[dict[str, Rows], list[Rows]]:
    """The large groups by their values, and the small ones that have a member.

    A person is in every group that a record of theirs is in.
    """
    codes, names = pd.factorize(values, sort=True)
    counts, large, small = np.bincount(codes), {}, []
    for name, rows in zip(names, np.split(np.argsort(codes), np.cumsum(counts)[:-1]), strict=True):
        group = known.among(rows)
        if (members := known.members[group].sum()) >= SMALLEST_GROUP:
            large[name] = group
        elif members:
            small.append(group)
    return large, small
