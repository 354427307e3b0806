"""Lines the shadows' tables up with the target's records, and turns them into signals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shadowgraph.attacks.signals import Signals, signals_of
from shadowgraph.attacks.sums import Shadow, ShadowSignals, gather
from shadowgraph.data import predictions
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.progress import Progress
from shadowgraph.records import POOL_PREFIX, Flags, Predictions, Rows, rows_of
from shadowgraph.tasks.output_formats import OutputFormat

_VALUES_THAT_PROVE_A_COPY = 50


@dataclass(frozen=True)
class ShadowSource:
    """Read when needed, one at a time, so that many shadows take no more memory than a few."""

    name: str
    read: Callable[[], pa.Table]


def read_signals(
    subject: Subject, sources: Sequence[ShadowSource], output_format: OutputFormat
) -> tuple[Signals, ShadowSignals | None, ShadowSignals | None]:
    """The target's; the shadows' on its records; and theirs on a pool, if they trained on none of those."""

    def gather_on(ids: list[str], labels: Rows) -> ShadowSignals | None:
        def each() -> Iterator[Shadow]:
            progress = Progress("Reading shadows", len(sources))
            for done, source in enumerate(sources, 1):
                model, members = _select(source, *_read(source, subject), ids, labels)
                if _is_a_copy(model, subject.predictions):
                    raise InputError(f"{source.name} has the target's own outputs. Take it out of the shadows.")
                yield Shadow(signals_of(model, output_format), members)
                progress.update(done)

        return gather(each())

    shadows, pool = gather_on(subject.ids_in_shadows, subject.predictions.labels), None
    if shadows and not shadows.references.inside.count.any():
        first, members = _read(sources[0], subject)
        others = np.flatnonzero(rows_of(first.ids, subject.ids_in_shadows) < 0)
        # Candidates that the target was not asked about are in the tables too, and are never members.
        rows = np.array([row for row in others if first.ids[row].startswith(POOL_PREFIX)] or others, dtype=np.intp)
        if members[rows].any():
            pool = gather_on(first.take(rows).ids, first.labels[rows])
    return signals_of(subject.predictions, output_format), shadows, pool


def _is_a_copy(model: Predictions, target: Predictions) -> bool:
    """Two models may agree on a few coarse outputs, but not on many different values."""
    same = np.array_equal(model.outputs_NC, target.outputs_NC)
    return same and len(np.unique(target.outputs_NC)) > _VALUES_THAT_PROVE_A_COPY


def _read(source: ShadowSource, subject: Subject) -> tuple[Predictions, Flags]:
    table = predictions.from_table(source.read(), source.name, subject.class_names).in_order_of(subject.class_names)
    if table.membership is None or not table.membership.known.all():
        raise InputError(f"{source.name} needs a 'member' value in every row: a shadow's split is known.")
    if table.predictions.classes != subject.predictions.classes:
        raise InputError(
            f"{source.name} has {table.predictions.classes} classes; the target has {subject.predictions.classes}."
        )
    return table.predictions, table.membership.member


def _select(
    source: ShadowSource, model: Predictions, members: Flags, ids: list[str], labels: Rows
) -> tuple[Predictions, Flags]:
    rows = rows_of(ids, model.ids)
    if len(absent := np.flatnonzero(rows < 0)):
        raise InputError(
            f"{source.name} has no row for {len(absent):,} of the target's {len(rows):,} ids, such as "
            f"'{ids[absent[0]]}'. Its own ids look like '{model.ids[0]}'."
        )
    model = model.take(rows)
    if len(differ := np.flatnonzero(model.labels != labels)):
        raise InputError(
            f"Record '{ids[differ[0]]}' has label {model.labels[differ[0]]} in {source.name}, "
            f"and {labels[differ[0]]} in the target."
        )
    return model, members[rows]
