"""A run's results for each record and each person, beside what was audited."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph.attacks.calibration import calibrate, threshold_for
from shadowgraph.attacks.noise import Noise
from shadowgraph.attacks.suite import AttackScores
from shadowgraph.data.outputs.predictions import label_column
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.records import Flags, Floats
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.scoring.fits import Fits
from shadowgraph.scoring.one_block import FirstBlock
from shadowgraph.scoring.people import People
from shadowgraph.scoring.secrets import TriedSecrets
from shadowgraph.storage import parquet
from shadowgraph.tasks import Task
from shadowgraph.verdict.findings import Findings


@dataclass(frozen=True)
class FlagsAndRisk:
    """What the default attack makes of each record, or of each person. A column is None if nothing can set it."""

    attacked: AttackScores
    flagged: Flags | None = None
    flagged_by_shadows: Flags | None = None
    """At the held-out shadows' own threshold. How many non-members that names shows how like the target they are."""
    resolvable: bool | None = None
    member_probability: Floats | None = None
    member_share: Estimate | None = None
    exceeds_shadows: bool = False
    risk: Floats | None = None

    @classmethod
    def of(cls, attacked: AttackScores, noise: Noise | None, non_members: Flags | None, fpr: float) -> Self:
        default, judged = attacked.scores[attacked.default], cls(attacked)
        if found := calibrate(default, attacked.members_HN, fpr, noise):
            judged = cls(attacked, **vars(found), risk=attacked.risk)
        if non_members is None:
            return judged
        threshold = threshold_for(default.target[non_members], fpr)
        return replace(judged, flagged=default.target > threshold, resolvable=True)

    @property
    def scores(self) -> Floats:
        return self.attacked.scores[self.attacked.default].target


@dataclass(frozen=True)
class RunScores:
    subject: Subject
    task: Task
    fits: Fits
    first: FirstBlock
    records: FlagsAndRisk
    people: People | None
    counted: FlagsAndRisk
    """The people if they are known, and otherwise the records."""
    known: KnownScores
    findings: Findings
    shadow_digests: dict[str, str]
    apart: Callable[[], tuple[Subject, FlagsAndRisk]] | None = None
    """Scores the records that no shadow may train on. Only the table has them, and a sweep's trials make none."""
    secrets: TriedSecrets | None = None

    def top_ids(self, count: int) -> list[str]:
        return [self.subject.predictions.ids[row] for row in np.argsort(-self.records.scores, kind="stable")[:count]]

    def to_parquet(self) -> bytes:
        """Scores are widened only as they are written. All at once, they would be a run's largest arrays."""
        table = self.table()
        wide = [each.with_type(pa.float64()) if each.type == pa.float32() else each for each in table.schema]
        return parquet.to_bytes(table, pa.schema(wide))

    def table(self) -> pa.Table:
        table = self._table_of(self.subject, self.records)
        if self.apart is None:
            return table
        return pa.concat_tables([table, self._table_of(*self.apart())], promote_options="permissive").sort_by("id")

    def _table_of(self, subject: Subject, judged: FlagsAndRisk) -> pa.Table:
        predictions, count = subject.predictions, len(subject.predictions)
        has_labels = self.task.label_columns(subject)
        columns = {
            "id": pa.array(predictions.ids, pa.string()),
            "label": label_column(predictions.labels) if has_labels else pa.nulls(count, pa.int64()),
            "score": judged.scores,
            "member_probability": _or_nulls(judged.member_probability, count, pa.float64()),
            "flagged": _or_nulls(judged.flagged, count, pa.bool_()),
        }
        by_attack = {f"score_{name}": each.target for name, each in judged.attacked.scores.items()}
        if self.secrets:
            columns["secrets_extracted"] = self.secrets.extracted_from(predictions.ids)
        return pa.table(columns | by_attack | {"risk": _or_nulls(judged.risk, count, pa.float64())})

    def people_table(self) -> pa.Table:
        assert self.people
        judged, count = self.counted, len(self.people.names)
        columns = {
            "person": pa.array(self.people.names, pa.string()),
            "records": self.people.records,
            "score": judged.scores.astype(np.float64),
            "flagged": _or_nulls(judged.flagged, count, pa.bool_()),
            "risk": _or_nulls(judged.risk, count, pa.float64()),
        }
        return pa.table(columns)


def _or_nulls(values: NDArray[Any] | None, count: int, kind: pa.DataType) -> pa.Array:
    return pa.nulls(count, kind) if values is None else pa.array(values).cast(kind)
