"""A run's per-record results, beside what was audited."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from shadowgraph.attacks.calibration import Calibration
from shadowgraph.attacks.suite import Attacked
from shadowgraph.data.subject import Subject
from shadowgraph.records import Floats
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.verdict.findings import Findings


@dataclass(frozen=True)
class Scored:
    subject: Subject
    attacked: Attacked
    calibration: Calibration | None
    """None if there are no shadows to set flags by, or the flags are withheld."""
    known: KnownScores
    findings: Findings
    shadow_digests: dict[str, str]

    @property
    def scores(self) -> Floats:
        return self.attacked.scores[self.attacked.default].target

    def most_exposed(self, count: int) -> list[int]:
        return list(np.argsort(-self.scores, kind="stable")[:count].tolist())

    def top_ids(self, count: int) -> list[str]:
        return [self.subject.predictions.ids[row] for row in self.most_exposed(count)]

    def table(self) -> pa.Table:
        predictions, calibration = self.subject.predictions, self.calibration
        probability = calibration and calibration.member_probability
        count = len(predictions)
        columns = {
            "id": pa.array(predictions.ids, pa.string()),
            "label": predictions.labels if self.subject.labelled else pa.nulls(count, pa.int64()),
            "score": self.scores,
            "member_probability": pa.nulls(count, pa.float64()) if probability is None else probability,
            "flagged": calibration.flagged if calibration else pa.nulls(count, pa.bool_()),
        }
        return pa.table(columns | {f"score_{name}": each.target for name, each in self.attacked.scores.items()})
