"""Each record's risk before any model ships: from shadows, with no target."""

import pyarrow as pa

from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.scoring.attacking import Attacking
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew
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
    attacking = Attacking(subject, Counting.of_records(subject), fpr, Crew(), None)
    risk = attacking.run(kind.of(subject), [], shadows.tables).own.records.risk
    if risk is None:
        raise InputError(f"These shadows leave out too few records to resolve a false-positive rate of {fpr:g}.")
    return pa.table({"id": subject.predictions.ids, "risk": risk.astype(float)})
