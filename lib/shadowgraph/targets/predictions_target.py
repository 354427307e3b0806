"""A target that is a table of the predictions that a model has already made."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from shadowgraph.data.outputs.prediction_files import read_file
from shadowgraph.data.outputs.views import MOST_VIEWS, with_at_most
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.records import rows_of, rows_that_differ
from shadowgraph.settings import option
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.shadow_set import TableSource
from shadowgraph.storage.locations import open_file
from shadowgraph.storage.store import Store
from shadowgraph.targets.file_target import FileSettings, FileTarget
from shadowgraph.targets.target import Runner, Target, TargetAnswers, subject_of
from shadowgraph.tasks import TASKS


class PredictionsSettings(FileSettings):
    predictions: str = option(..., "A table of predictions that the model has already made.", min_length=1)
    base: str | None = option(None, "A language model's token table from before it was fine-tuned.")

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

    def observe(self, reference: Reference) -> TargetAnswers:
        file, records = open_file(self.location), reference.load().examples
        task, (given, digest) = TASKS[reference.task], read_file(file)
        table = task.read(given, str(file), records.class_names)
        target = with_at_most(table.in_order_of(records.class_names).predictions, self.views)
        rows = rows_of(target.ids, records.ids)
        if len(absent := np.flatnonzero(rows < 0)) > reference.weightless:
            raise InputError(
                f"{len(absent):,} ids of {file} are not in the reference, such as '{target.ids[absent[0]]}'. "
                f"The reference's look like '{records.ids[0]}'."
            )
        present = np.flatnonzero(rows >= 0)
        target, rows, column = target.take(present), rows[present], table.membership and table.membership.take(present)
        if not table.labelled:
            target = replace(target, labels=records.labels[rows])
        elif len(differ := rows_that_differ(target.labels, records.labels[rows])):
            raise InputError(f"Record '{target.ids[differ[0]]}' has one label in {file}, and another in the reference.")
        subject = subject_of(target, reference, records, rows)
        if base := self.base and TableSource.in_file(open_file(self.base)):
            subject = task.with_base(subject, base.read()[0], base.where)
        return TargetAnswers(file.key, f"sha256:{digest}", replace(subject, truth=column or subject.truth))
