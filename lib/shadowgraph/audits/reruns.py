"""What an audit needs to know of its earlier runs."""

import numpy as np

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.history import (
    audit_name,
    baseline_of,
    has_unreadable,
    name_of,
    previous_of,
    read_runs,
    run_folder,
)
from shadowgraph.audits.results import Past
from shadowgraph.audits.run_files import MATCHES, PREDICTIONS
from shadowgraph.data import predictions
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.records import rows_of
from shadowgraph.storage import parquet
from shadowgraph.storage.store import Store
from shadowgraph.targets.ledger import same_answer

_MOST_COMPARED = 2000
_TOLERANCE = 0.05


def recall(store: Store, config: AuditConfig, subject: Subject) -> Past:
    every, name = read_runs(store), audit_name(config.without_secrets())
    runs = [run for run in every if name_of(run) == name]
    gated = config.gate is not None and config.gate.max_rise is not None
    previous = (baseline_of if gated else previous_of)(len(subject.predictions), runs)
    if previous is None:
        return Past(may_be_lost=has_unreadable(store, every))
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
