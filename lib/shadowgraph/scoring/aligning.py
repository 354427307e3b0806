"""Reads a shadow's table, checks it against the target's, and puts its rows in the target's order."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks.signals import Signals
from shadowgraph.data.membership.traits import Traits
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.records import (
    POOL_PREFIX,
    Flags,
    Floats,
    Predictions,
    Rows,
    row_blocks,
    rows_of,
    rows_that_differ,
    sampled,
)
from shadowgraph.scoring.dealing import ENOUGH_TO_LEARN_FROM, block_size, most_left_whole
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.tasks import Task

_VALUES_THAT_PROVE_A_COPY = 50
_RECORDS_IN_A_MARK = 10_000  # Folds of a round of ten are then opposed far beyond chance.


@dataclass(frozen=True)
class Mark:
    """Enough of a shadow to find its copies, and its partners."""

    digest: str
    records: int
    packed_split: bytes

    @property
    def split(self) -> Flags:
        return np.unpackbits(np.frombuffer(self.packed_split, np.uint8), count=self.records).astype(bool)

    @classmethod
    def of(cls, digest: str, members: Flags, pool: "Aligned | None") -> "Mark":
        members = pool.members if pool else members
        split = members[sampled(len(members), _RECORDS_IN_A_MARK)]
        return cls(digest, len(split), np.packbits(split).tobytes())


@dataclass(frozen=True)
class Aligned:
    digest: str
    model: Predictions
    members: Flags
    file: FileScores | None = None
    pool: "Aligned | None" = None
    """On the records that it trained on, if those are none of the target's."""
    suited: Mapping[str, Task] = field(default_factory=dict)

    def take(self, rows: Rows) -> "Aligned":
        return Aligned(self.digest, self.model.take(rows), self.members[rows], self.file and self.file.take(rows))


@dataclass(frozen=True)
class Joined:
    """A shadow's table, and where each of the target's records is in it. In their order it would be a second copy."""

    table: Aligned
    rows: Rows
    labels: NDArray[Any] | None = None
    """The target's, if the table has none."""
    pool: Aligned | None = None

    def take(self, rows: Rows | slice) -> Aligned:
        """Those of the target's records."""
        wanted = self.rows[rows]
        is_whole = len(wanted) == len(self.table.model)
        own = self.table if is_whole and np.array_equal(wanted, np.arange(len(wanted))) else self.table.take(wanted)
        return own if self.labels is None else replace(own, model=replace(own.model, labels=self.labels[rows]))


def suited_to(sample: Predictions, tasks: Sequence[Task]) -> dict[str, Task]:
    """Each task, by its outputs, as it serves for any block of this model's records."""
    return {task.outputs: task.suited_to(sample) for task in tasks}


def signals_of(model: Predictions, task: Task, suited: Mapping[str, Task]) -> Signals:
    return suited.get(task.outputs, task).signals(model)


def for_aligning(subject: Subject) -> Subject:
    """No job is sent the target's membership."""
    return replace(subject, truth=None, inputs=None, traits=Traits(), base=None, spelling=None, file=None)


def read_aligned(subject: Subject, task: Task, target_digest: str | None, source: TableSource) -> Aligned:
    joined = read_joined(subject, task, target_digest, source)
    return replace(joined.take(slice(None)), pool=joined.pool)


def read_joined(subject: Subject, task: Task, target_digest: str | None, source: TableSource) -> Joined:
    """`target_digest` is None where the subject is one of the shadows, and only lists the records."""
    given, digest = source.read()
    target = subject.predictions
    if digest == target_digest:  # It will be left out.
        return Joined(Aligned(digest, target, np.zeros(len(target), dtype=bool)), np.arange(len(target)))
    file, table = FileScores.in_table(given), task.read(given, source.where, subject.class_names)
    del given  # It is as large as the outputs.
    table = table.in_order_of(subject.class_names, source.where)
    if table.membership is None or not table.membership.known.all():
        raise InputError(f"{source.where} needs a 'member' value in every row: a shadow's split is known.")
    whole, ids = Aligned(digest, table.predictions, table.membership.member, file), table.predictions.ids
    rows = rows_of(subject.ids_in_shadows, ids)
    if len(absent := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{source.where} has no row for {len(absent):,} of the target's {len(rows):,} ids, such as "
            f"'{subject.ids_in_shadows[absent[0]]}'. Its own ids look like '{ids[0]}'."
        )
    joined = Joined(whole, rows, None if table.labelled else target.labels)
    _check_beside_target(task, joined, subject, source.where)
    if target_digest is not None and _is_a_copy(whole.model.outputs_NC, rows, target.outputs_NC):
        raise InputError(f"{source.where} has the target's own outputs. Take it out of the shadows.")
    is_on_a_pool = whole.members.any() and not whole.members[rows].any()
    return replace(joined, pool=whole.take(_pool_rows(whole.model, rows))) if is_on_a_pool else joined


def _is_a_copy(outputs_NC: Floats, rows: Rows, target_NC: Floats) -> bool:
    """Two models may agree on a few coarse outputs, but not on many different values."""
    same = all(np.array_equal(outputs_NC[rows[some]], target_NC[some]) for some in row_blocks(target_NC))
    return same and len(np.unique(target_NC)) > _VALUES_THAT_PROVE_A_COPY


def _pool_rows(model: Predictions, of_target: Rows) -> Rows:
    """The attacks only learn from them, so as many as would be left whole will do."""
    others = np.delete(np.arange(len(model)), of_target)
    others = others[model.ids.take(others).order()]
    # Candidates that the target was not asked about are in the tables too, and are never members.
    named = others[model.ids.take(others).start_with(POOL_PREFIX)]
    own = named if len(named) else others
    return own[sampled(len(own), max(most_left_whole(model), ENOUGH_TO_LEARN_FROM // 2))]


def _check_beside_target(task: Task, shadow: Joined, subject: Subject, where: str) -> None:
    target = subject.predictions
    rows = np.arange(min(block_size(target), len(target)) if task.is_scored_in_blocks else len(target))
    task.check_shadow(shadow.take(rows).model, target.take(rows), where)
    labels = shadow.table.model.labels[shadow.rows] if shadow.labels is None else shadow.labels
    if subject.labelled and len(differ := rows_that_differ(labels, target.labels)):
        raise InputError(
            f"Record '{subject.ids_in_shadows[differ[0]]}' has label {labels[differ[0]]} in {where}, "
            f"and {target.labels[differ[0]]} in the target."
        )
