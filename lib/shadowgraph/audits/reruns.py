"""What an audit needs to know of its earlier runs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from shadowgraph.audits.history import baseline_id, read_runs, run_folder
from shadowgraph.audits.run_files import MATCHES, PREDICTIONS
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.records import rows_of
from shadowgraph.remote.collected import same_answer
from shadowgraph.storage import parquet
from shadowgraph.storage.store import Store
from shadowgraph.tasks import TASKS
from shadowgraph.verdict.change import compare, has_other_records, latest_comparable
from shadowgraph.verdict.summary import Change, RunSummary

_MOST_COMPARED = 2000


@dataclass(frozen=True)
class Past:
    """An audit's earlier runs."""

    store: Store
    runs: Sequence[RunSummary]
    baseline: RunSummary | None

    @classmethod
    def of(cls, store: Store, name: str) -> Self:
        runs, chosen = read_runs(store, name), baseline_id(store, name)
        return cls(store, runs, next((run for run in runs if run.run_id == chosen), None))

    def change_in(self, run: RunSummary, subject: Subject, attack: str | None) -> Change | None:
        """Since the baseline or, if there is none, since the latest run."""
        if (earlier := self.baseline or latest_comparable(self.runs, run)) is None:
            return None
        folder = self.store.below(run_folder(earlier.run_id))
        # In another dataset, an id such as train/0 names another record.
        answers_changed = None if has_other_records(earlier, run) else _answers_changed(folder, subject, run.task)
        return compare(earlier, run, answers_changed, earlier is self.baseline, attack)


def _answers_changed(folder: Store, subject: Subject, task: str) -> float | None:
    """By the reference's ids, as a feed may give a new model's records new ones."""
    try:
        old = TASKS[task].read(parquet.from_bytes(folder.get(PREDICTIONS), PREDICTIONS), PREDICTIONS, None).predictions
        ids = old.ids
        if folder.exists(MATCHES):
            matches = parquet.from_bytes(folder.get(MATCHES), MATCHES)
            ids = matches["reference_id"].take(rows_of(ids, matches["id"].to_pylist())).to_pylist()
    except InputError:  # Missing or damaged. The figures can be compared without it.
        return None
    rows, new = rows_of(subject.ids_in_shadows, ids), subject.predictions
    shared = np.flatnonzero(rows >= 0)
    if not len(shared) or old.kind != new.kind:
        return None
    sample = shared[:: -(-len(shared) // _MOST_COMPARED)]
    tolerance = TASKS[task].same_within
    return float(
        np.mean([not same_answer(old.outputs_NC[rows[row]], new.outputs_NC[row], tolerance) for row in sample])
    )
