"""A target that is a table of the predictions that a model has already made."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from pydantic import Field

from shadowgraph.data import tables, tokens
from shadowgraph.data.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.data.views import MOST_VIEWS, with_at_most
from shadowgraph.errors import InputError
from shadowgraph.records import rows_of
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.locations import open_file
from shadowgraph.storage.store import Store
from shadowgraph.targets.local import FileSettings, FileTarget
from shadowgraph.targets.target import Observed, Runner, Target, subject_of
from shadowgraph.tasks import TASKS


class PredictionsSettings(FileSettings):
    predictions: str = Field(min_length=1)
    base: str | None = None
    """A language model's token table from before it was fine-tuned."""

    @property
    def input_files(self) -> list[str]:
        return [self.predictions, *filter(None, [self.base])]

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        return PredictionsTarget(self.predictions, (shadows.views or 1) if shadows else MOST_VIEWS, self.base)

    def views_to_ask(self, shadows: ShadowSettings | None, reference: Reference) -> dict[str, Any]:
        return {}


@dataclass(frozen=True)
class PredictionsTarget(FileTarget):
    views: int
    base: str | None

    def observe(self, reference: Reference) -> Observed:
        file, records = open_file(self.location), reference.load().examples
        data = file.read()
        table = TASKS[reference.task].read(tables.parse_table(data, str(file)), str(file), records.class_names)
        target = with_at_most(table.in_order_of(records.class_names).predictions, self.views)
        rows = rows_of(target.ids, records.ids)
        if len(absent := np.flatnonzero(rows < 0)) > reference.weightless:
            raise InputError(
                f"{len(absent):,} ids of {file} are not in the reference, such as '{target.ids[absent[0]]}'. "
                f"The reference's look like '{records.ids[0]}'."
            )
        present = np.flatnonzero(rows >= 0)
        target, rows, column = target.take(present), rows[present], table.membership and table.membership.take(present)
        if records.class_names and target.classes != len(records.class_names):
            raise InputError(
                f"{file} has {target.classes} outputs, but the reference has {len(records.class_names)} classes."
            )
        if not table.labelled:
            target = replace(target, labels=records.labels[rows])
        elif len(differ := np.flatnonzero(~np.isclose(target.labels, records.labels[rows], 1e-6, 0))):
            raise InputError(f"Record '{target.ids[differ[0]]}' has one label in {file}, and another in the reference.")
        subject = subject_of(target, reference, records, rows)
        subject = with_base(subject, TableSource.in_file(open_file(self.base)) if self.base else None)
        return Observed(file.key, f"sha256:{digest(data)}", replace(subject, truth=column or subject.truth))


def with_base(subject: Subject, base: TableSource | None) -> Subject:
    if base is None:
        return subject
    if subject.predictions.kind != "tokens":
        raise InputError(f"A base table is for a language model, whose own table has '{tokens.OWN}'. Leave it out.")
    return replace(subject, base=tokens.from_table(base.read()[0], base.where).predictions)
