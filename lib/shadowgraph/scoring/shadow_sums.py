"""Reads each shadow once, and reduces it to signals for every variant of the outputs.

This is a map and a sum. The first few shadows come back whole, to be held out. The rest come back as the sums of
batches, so neither memory nor the caller's work grows much with their number. The batches depend only on that
number, and are added in order, so the scores are the same wherever the jobs run.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks.held_out import Fitted, HeldOut, Observations
from shadowgraph.attacks.sums import Shadow, ShadowSignals, ShadowSums, is_part_of_a_round, number_to_keep
from shadowgraph.errors import InputError
from shadowgraph.parallel import Starmap
from shadowgraph.progress import Progress
from shadowgraph.records import Predictions
from shadowgraph.scoring.aligning import Aligned, Mark, signals_of
from shadowgraph.tasks import Task

Reader = Callable[[], Aligned]

_SMALLEST_BATCH, _MOST_BATCHES = 16, 64  # Fixed, so that sums are added alike wherever the jobs run.


@dataclass(frozen=True)
class Gathered:
    variants: list[Observations]
    """One for each task, in their order."""
    marks: Sequence[Mark] = ()
    pool_labels: NDArray[Any] | None = None


@dataclass(frozen=True)
class _Part:
    """Some shadows on one list of records. `kept` and `sums` have an entry for each task."""

    records: Predictions
    kept: list[list[Shadow]]
    sums: Sequence[ShadowSums | None]

    @classmethod
    def of(cls, tasks: Sequence[Task], read: Aligned, keep: bool) -> Self:
        shadows = (Shadow(signals_of(read.model, task, read.suited), read.members, read.file) for task in tasks)
        records = replace(read.model, outputs_NC=np.zeros((len(read.model), 0)), detail=None)
        if keep:
            return cls(records, [[shadow] for shadow in shadows], [None] * len(tasks))
        return cls(records, [[] for _ in tasks], [ShadowSums.of(shadow) for shadow in shadows])

    def plus(self, other: Self) -> Self:
        kept = [ours + theirs for ours, theirs in zip(self.kept, other.kept, strict=True)]
        sums = [a.plus(b) if a and b else a or b for a, b in zip(self.sums, other.sums, strict=True)]
        return type(self)(self.records, kept, sums)


@dataclass(frozen=True)
class _Read:
    marks: list[Mark]
    on_target: _Part
    on_pool: _Part | None
    """On the records that they trained on, if those are none of the target's."""

    def plus(self, other: Self) -> Self:
        pool = None
        if self.on_pool and other.on_pool:
            if self.on_pool.records.ids != other.on_pool.records.ids:
                raise InputError("The shadows trained on none of the target's records, and list different others.")
            pool = self.on_pool.plus(other.on_pool)
        return type(self)(self.marks + other.marks, self.on_target.plus(other.on_target), pool)


def gather(
    target: Predictions,
    suited: Mapping[str, Task],
    tasks: Sequence[Task],
    shadows: Sequence[Reader],
    records: int,
    fitted: Sequence[Fitted],
    starmap: Starmap,
) -> Gathered:
    """`target` is one block of that many `records`. Every block holds out the shadows that the first one did."""
    if not shadows:
        return Gathered([Observations(signals_of(target, task, suited)) for task in tasks])
    progress = Progress("Reading shadows", len(shadows) if len(target) == records else 0)

    def read(total: _Read | None, batches: list[Sequence[Reader]], keep: bool) -> _Read:
        for part in starmap(_read_batch, [(tasks, keep, *batch) for batch in batches]):
            total = total.plus(part) if total else part
            progress.update(len(total.marks))
        assert total
        return total

    total = read(None, [[each] for each in shadows[: fitted[0].get("kept") or number_to_keep(records)]], keep=True)
    while (
        (held := len(total.marks)) < len(shadows)
        and "kept" not in fitted[0]
        and is_part_of_a_round((total.on_pool or total.on_target).kept[0])
    ):
        total = read(total, [shadows[held : held + 1]], keep=True)
    fitted[0]["kept"], size = held, max(_SMALLEST_BATCH, -(-(len(shadows) - held) // _MOST_BATCHES))
    total = read(total, [shadows[start : start + size] for start in range(held, len(shadows), size)], keep=False)

    variants, own, pool = [], total.on_target, total.on_pool
    for number, signals in enumerate(starmap(signals_of, [(target, task, suited) for task in tasks])):
        on_target = ShadowSignals.of(own.kept[number], own.sums[number])
        tried = ShadowSignals.of(pool.kept[number], pool.sums[number]) if pool else on_target
        sums = fitted[number].settled("sums", on_target.sums)
        held_out = HeldOut(tried if pool else replace(tried, sums=sums), fitted[number])
        variants.append(Observations(signals, sums, held_out, on_pool=pool is not None))
    return Gathered(variants, total.marks, pool.records.labels if pool else None)


def _read_batch(tasks: Sequence[Task], keep: bool, *readers: Reader) -> _Read:
    def read(reader: Reader) -> _Read:
        own = reader()
        return _Read(
            [Mark.of(own.digest, own.members, own.pool)],
            _Part.of(tasks, own, keep),
            _Part.of(tasks, own.pool, keep) if own.pool else None,
        )

    return reduce(_Read.plus, map(read, readers))
