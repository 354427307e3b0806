"""What an audit needs to know of its earlier runs."""

import numpy as np

from shadowgraph.datasets import predictions
from shadowgraph.errors import InputError
from shadowgraph.records import rows_of
from shadowgraph.report.history import Summary, previous_of, run_folder
from shadowgraph.report.scored import Subject
from shadowgraph.stages.report import MATCHES, PREDICTIONS, Past
from shadowgraph.storage import parquet
from shadowgraph.storage.store import Store
from shadowgraph.target.ledger import same_answer

_MOST_COMPARED = 2000
_TOLERANCE = 0.05


def recall(store: Store, runs: list[Summary], subject: Subject) -> Past:
    previous = previous_of(len(subject.predictions), runs)
    if previous is None:
        return Past()
    return Past(runs, previous, _answers_changed(store.below(run_folder(previous["run_id"])), subject))


def _answers_changed(folder: Store, subject: Subject) -> float | None:
    """By the reference's ids, as a feed may give a new model's records new ones."""
    try:
        old = predictions.from_table(parquet.from_bytes(folder.get(PREDICTIONS), PREDICTIONS), PREDICTIONS).predictions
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
    return float(
        np.mean([not same_answer(old.outputs_NC[rows[row]], new.outputs_NC[row], _TOLERANCE) for row in sample])
    )
