"""Each record's risk before any model ships: from shadows, with no target."""

import pyarrow as pa
from threadpoolctl import threadpool_limits

from shadowgraph.attacks.risk import estimate_risk, evidence_of
from shadowgraph.attacks.suite import run_attacks
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.parallel import on_threads
from shadowgraph.progress import log
from shadowgraph.scoring.shadow_sums import gather
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.tasks import task_named
from shadowgraph.verdict.checks import FEWEST_SHADOWS


def risk_table(
    shadows: ShadowSet, fpr: float, task: str = "classification", base: TableSource | None = None
) -> pa.Table:
    if len(shadows) < FEWEST_SHADOWS:
        raise InputError(f"With no target, risk needs at least {FEWEST_SHADOWS} shadows, and there are {len(shadows)}.")
    shadows, first = shadows.with_first_read()
    kind = task_named(task, first)
    table = kind.read(first, shadows.tables[0].where, None)
    log.info("The first shadow takes the target's place, only to list the records and check their labels.")
    subject = Subject(table.predictions, table.class_names, table.predictions.ids, labelled=table.labelled)
    subject = (kind.with_base(subject, base.read()[0], base.where) if base else subject).in_order_of_ids()
    with threadpool_limits(1):
        (seen,) = gather(subject, [kind.of(subject)], shadows.tables, None, on_threads).variants
        (attacked,) = run_attacks([seen], on_threads)
        scores_HN, members_HN = attacked.scores[attacked.default].held_out_HN, attacked.members_HN
        assert scores_HN is not None and members_HN is not None
        risk = estimate_risk(evidence_of(seen), scores_HN, members_HN, fpr)
    if risk is None:
        raise InputError(f"These shadows leave out too few records to resolve a false-positive rate of {fpr:g}.")
    return pa.table({"id": subject.predictions.ids, "risk": risk})
