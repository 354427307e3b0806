"""Reads each shadow once, and reduces it to signals for every variant of the outputs.

This is a map and a sum. The first few shadows come back whole, to be held out. The rest come back as the sums of
batches, so neither memory nor the caller's work grows much with their number. The batches depend only on that
number, and are added in order, so the scores are the same wherever the jobs run.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shadowgraph.attacks.held_out import HeldOut, Observations
from shadowgraph.attacks.sums import Shadow, ShadowSignals, ShadowSums, is_part_of_a_round, number_to_keep
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.parallel import Starmap
from shadowgraph.progress import Progress, log
from shadowgraph.records import POOL_PREFIX, Flags, Predictions, rows_of, rows_that_differ
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.tasks import Task

_VALUES_THAT_PROVE_A_COPY = 50
_SMALLEST_BATCH, _MOST_BATCHES = 16, 64  # Fixed, so that sums are added alike wherever the jobs run.


@dataclass(frozen=True)
class Gathered:
    variants: list[Observations]
    """One for each task, in their order."""
    digests: dict[str, str]
    """Of the shadows that were used, by title."""
    held_out_records: Predictions
    """Their ids and labels are those of the records that shadows are held out on."""


@dataclass(frozen=True)
class _Part:
    """Some shadows on one list of records. `kept` and `sums` have an entry for each task."""

    records: Predictions
    kept: list[list[Shadow]]
    sums: Sequence[ShadowSums | None]

    @classmethod
    def of(
        cls, tasks: Sequence[Task], model: Predictions, members: Flags, keep: bool, file: FileScores | None = None
    ) -> Self:
        shadows = (Shadow(task.signals(model), members, file) for task in tasks)
        records = replace(model, outputs_NC=np.zeros((len(model), 0)), detail=None)
        if keep:
            return cls(records, [[shadow] for shadow in shadows], [None] * len(tasks))
        return cls(records, [[] for _ in tasks], [ShadowSums.of(shadow) for shadow in shadows])

    def plus(self, other: Self) -> Self:
        kept = [ours + theirs for ours, theirs in zip(self.kept, other.kept, strict=True)]
        sums = [a.plus(b) if a and b else a or b for a, b in zip(self.sums, other.sums, strict=True)]
        return type(self)(self.records, kept, sums)


@dataclass(frozen=True)
class _Read:
    digests: list[str]
    on_target: _Part
    on_pool: _Part | None
    """On the records that they trained on, if those are none of the target's."""

    def plus(self, other: Self) -> Self:
        pool = None
        if self.on_pool and other.on_pool:
            if self.on_pool.records.ids != other.on_pool.records.ids:
                raise InputError("The shadows trained on none of the target's records, and list different others.")
            pool = self.on_pool.plus(other.on_pool)
        return type(self)(self.digests + other.digests, self.on_target.plus(other.on_target), pool)


def gather(
    subject: Subject, tasks: Sequence[Task], sources: Sequence[TableSource], target_digest: str | None, starmap: Starmap
) -> Gathered:
    """`target_digest` is None where the subject is one of the shadows, and only lists the records."""

    def of_target(task: Task) -> Observations:
        return Observations(task.signals(subject.predictions), file=subject.file if task is tasks[0] else None)

    # No job is sent the target's membership.
    bare = replace(subject, truth=None, inputs=None, traits=Traits(), base=None, spelling=None, file=None)
    if not sources:
        return Gathered([*map(of_target, tasks)], {}, subject.predictions)
    progress = Progress("Reading shadows", len(sources))

    def read(total: _Read | None, batches: list[Sequence[TableSource]], keep: bool) -> _Read:
        for part in starmap(_read_batch, [(bare, tasks, target_digest, list(batch), keep) for batch in batches]):
            total = total.plus(part) if total else part
            progress.update(len(total.digests))
        assert total
        return total

    total = read(None, [[source] for source in sources[: number_to_keep(len(subject.predictions))]], keep=True)
    while (held := len(total.digests)) < len(sources) and is_part_of_a_round(
        (total.on_pool or total.on_target).kept[0]
    ):
        total = read(total, [sources[held : held + 1]], keep=True)
    size = max(_SMALLEST_BATCH, -(-(len(sources) - held) // _MOST_BATCHES))
    total = read(total, [sources[start : start + size] for start in range(held, len(sources), size)], keep=False)

    # The target among its shadows would hand the attack the truth, and a copy of a shadow would do the like.
    distinct = {digest: each for digest, each in zip(total.digests, sources, strict=True) if digest != target_digest}
    if len(distinct) < len(sources):
        log.warning("Left out %d shadows that are copies of the target or of each other.", len(sources) - len(distinct))
        return gather(subject, tasks, list(distinct.values()), target_digest, starmap)

    variants, own, pool = [], total.on_target, total.on_pool
    for number, task in enumerate(tasks):
        shadows = ShadowSignals.of(own.kept[number], own.sums[number])
        held_out = HeldOut(ShadowSignals.of(pool.kept[number], pool.sums[number]) if pool else shadows)
        variants.append(replace(of_target(task), sums=shadows.sums, held_out=held_out, on_pool=pool is not None))
    return Gathered(variants, {each.title: digest for digest, each in distinct.items()}, (pool or own).records)


def _read_batch(
    subject: Subject, tasks: Sequence[Task], target_digest: str | None, sources: list[TableSource], keep: bool
) -> _Read:
    total = _read_one(subject, tasks, target_digest, sources[0], keep)
    for source in sources[1:]:
        total = total.plus(_read_one(subject, tasks, target_digest, source, keep))
    return total


def _read_one(
    subject: Subject, tasks: Sequence[Task], target_digest: str | None, source: TableSource, keep: bool
) -> _Read:
    given, digest = source.read()
    target = subject.predictions
    if digest == target_digest:  # It will be left out.
        return _Read([digest], _Part.of(tasks, target, np.zeros(len(target), dtype=bool), keep), None)
    table = tasks[0].read(given, source.where, subject.class_names)
    table = table.in_order_of(subject.class_names, source.where)
    if table.membership is None or not table.membership.known.all():
        raise InputError(f"{source.where} needs a 'member' value in every row: a shadow's split is known.")
    whole, members = table.predictions, table.membership.member
    rows = rows_of(subject.ids_in_shadows, whole.ids)
    if len(absent := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{source.where} has no row for {len(absent):,} of the target's {len(rows):,} ids, such as "
            f"'{subject.ids_in_shadows[absent[0]]}'. Its own ids look like '{whole.ids[0]}'."
        )
    model = whole.take(rows)
    if not table.labelled:
        model = replace(model, labels=target.labels)
    _check_beside_target(tasks[0], model, subject, source.where)
    # Two models may agree on a few coarse outputs, but not on many different values.
    same = target_digest is not None and np.array_equal(model.outputs_NC, target.outputs_NC)
    if same and len(np.unique(target.outputs_NC)) > _VALUES_THAT_PROVE_A_COPY:
        raise InputError(f"{source.where} has the target's own outputs. Take it out of the shadows.")

    pool, file = None, FileScores.in_table(given)
    if members.any() and not members[rows].any():
        others = sorted(np.setdiff1d(np.arange(len(whole)), rows), key=whole.ids.__getitem__)
        # Candidates that the target was not asked about are in the tables too, and are never members.
        own = np.array([row for row in others if whole.ids[row].startswith(POOL_PREFIX)] or others, dtype=np.intp)
        pool = _Part.of(tasks, whole.take(own), members[own], keep, file and file.take(own))
    return _Read([digest], _Part.of(tasks, model, members[rows], keep, file and file.take(rows)), pool)


def _check_beside_target(task: Task, model: Predictions, subject: Subject, where: str) -> None:
    target = subject.predictions
    task.check_shadow(model, target, where)
    if subject.labelled and len(differ := rows_that_differ(model.labels, target.labels)):
        raise InputError(
            f"Record '{subject.ids_in_shadows[differ[0]]}' has label {model.labels[differ[0]]} in {where}, "
            f"and {target.labels[differ[0]]} in the target."
        )
