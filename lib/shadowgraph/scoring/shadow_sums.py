"""Reads each shadow once, for every variant of the outputs.

This is a map and a sum. The first few shadows come back whole, to be held out. The rest come back as the sums of
batches, so neither memory nor the caller's work grows much with their number. The batches depend only on that
number, and are added in order, so the scores are the same wherever the jobs run.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Self

import numpy as np

from shadowgraph.attacks.sums import Shadow, ShadowSums, is_part_of_a_round, number_to_keep
from shadowgraph.errors import InputError
from shadowgraph.parallel import Starmap
from shadowgraph.progress import Progress
from shadowgraph.records import Flags, Predictions
from shadowgraph.scoring.aligning import Aligned, Mark, signals_of
from shadowgraph.tasks import Task

Reader = Callable[[], Aligned]

_SMALLEST_BATCH, _MOST_BATCHES = 16, 64  # Fixed, so that sums are added alike wherever the jobs run.


@dataclass(frozen=True)
class Kept:
    """A shadow that will be held out. It waits as its outputs, or as every task's signals, whichever is smaller."""

    members: Flags
    waiting: Aligned | dict[str, Shadow]

    @classmethod
    def of(cls, tasks: Sequence[Task], read: Aligned) -> Self:
        if read.model.size < len(tasks) * read.model.outputs_NC.size:
            return cls(read.members, read)
        return cls(read.members, {task.outputs: _as_shadow(read, task) for task in tasks})

    def for_task(self, task: Task) -> Shadow:
        return _as_shadow(self.waiting, task) if isinstance(self.waiting, Aligned) else self.waiting[task.outputs]


@dataclass(frozen=True)
class Shadows:
    """Some shadows on one list of records."""

    records: Predictions
    """With no outputs."""
    kept: list[Kept]
    sums: dict[str, ShadowSums]
    """Of the others, by each task's outputs."""

    @classmethod
    def of(cls, tasks: Sequence[Task], read: Aligned, keep: bool) -> Self:
        records = replace(read.model, outputs_NC=np.zeros((len(read.model), 0)), detail=None)
        if keep:
            return cls(records, [Kept.of(tasks, read)], {})
        return cls(records, [], {task.outputs: ShadowSums.of(_as_shadow(read, task)) for task in tasks})

    def plus(self, other: Self) -> Self:
        both = {name: each.plus(other.sums[name]) for name, each in self.sums.items() if name in other.sums}
        return type(self)(self.records, self.kept + other.kept, self.sums | other.sums | both)


@dataclass(frozen=True)
class Gathered:
    marks: list[Mark]
    on_target: Shadows
    on_pool: Shadows | None
    """On the records that they trained on, if those are none of the target's."""

    def plus(self, other: Self) -> Self:
        pool = None
        if self.on_pool and other.on_pool:
            if self.on_pool.records.ids != other.on_pool.records.ids:
                raise InputError("The shadows trained on none of the target's records, and list different others.")
            pool = self.on_pool.plus(other.on_pool)
        return type(self)(self.marks + other.marks, self.on_target.plus(other.on_target), pool)

    @property
    def kept(self) -> list[Kept]:
        return (self.on_pool or self.on_target).kept


def _as_shadow(read: Aligned, task: Task) -> Shadow:
    return Shadow(signals_of(read.model, task, read.suited), read.members, read.file)


def gather(
    tasks: Sequence[Task], shadows: Sequence[Reader], records: int, starmap: Starmap, to_keep: int | None = None
) -> Gathered | None:
    """For one block of that many `records`. A later block must be told how many shadows the first one kept."""
    if not shadows:
        return None
    progress = Progress("Reading shadows", len(shadows))

    def read(total: Gathered | None, batches: list[Sequence[Reader]], keep: bool) -> Gathered:
        for part in starmap(_read_batch, [(tasks, keep, *batch) for batch in batches]):
            total = total.plus(part) if total else part
            if len(total.on_target.records) == records:
                progress.update(len(total.marks))
        assert total
        return total

    total = read(None, [[each] for each in shadows[: to_keep or number_to_keep(records)]], keep=True)
    while (
        (held := len(total.marks)) < len(shadows)
        and not to_keep
        and is_part_of_a_round([each.members for each in total.kept])
    ):
        total = read(total, [shadows[held : held + 1]], keep=True)
    size = max(_SMALLEST_BATCH, -(-(len(shadows) - held) // _MOST_BATCHES))
    return read(total, [shadows[start : start + size] for start in range(held, len(shadows), size)], keep=False)


def _read_batch(tasks: Sequence[Task], keep: bool, *readers: Reader) -> Gathered:
    def read(reader: Reader) -> Gathered:
        own = reader()
        return Gathered(
            [Mark.of(own.digest, own.members, own.pool)],
            Shadows.of(tasks, own, keep),
            Shadows.of(tasks, own.pool, keep) if own.pool else None,
        )

    return reduce(Gathered.plus, map(read, readers))
