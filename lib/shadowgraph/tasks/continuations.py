"""A language model of which only sampled text is known. Its outputs are a few scores of each record's samples."""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa

from shadowgraph.attacks.sample_scores import SampleStat
from shadowgraph.attacks.signals import Signals
from shadowgraph.data.labels.kinds import LabelKind, NoLabel
from shadowgraph.data.outputs.predictions import PredictionTable
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.metrics.control import Control, run_text_controls
from shadowgraph.records import Flags, Floats, Predictions, Rows
from shadowgraph.tasks.language_findings import LanguageFindings
from shadowgraph.tasks.task import KnownRecords, Task


@dataclass(frozen=True)
class Continuations(Task):
    """`Language.of` gives one of these for such a target. It has no shadows, and so is no task of the table."""

    name: ClassVar[str] = "language"
    title: ClassVar[str] = "language model"
    quality_name: ClassVar[str] = "share of samples that begin with the right token"
    labels: ClassVar[LabelKind] = NoLabel()
    outputs: ClassVar[str] = "sampled text"
    is_scored_in_blocks: ClassVar[bool] = False

    @classmethod
    def of(cls, subject: Subject) -> Self:
        return cls()

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        raise InputError(f"{where} holds the scores of samples, which can't be attacked again.")

    @staticmethod
    def to_table(model: Predictions, members: Flags | None = None) -> pa.Table:
        columns = {stat.name.lower(): model.outputs_NC[:, stat] for stat in SampleStat if stat != SampleStat.QUALITY}
        return pa.table({"id": model.ids, **columns})

    @staticmethod
    def each_quality(model: Predictions) -> Floats:
        return model.outputs_NC[:, SampleStat.QUALITY]

    def signals(self, model: Predictions) -> Signals:
        stats_NS = model.outputs_NC.astype(np.float64)
        return Signals(stats_NS, stats_NS[:, SampleStat.CONTINUATION], are_of_samples=True)

    def control(self, known: KnownRecords, target: Signals) -> Control | None:
        assert known.inputs
        words, fit = known.inputs.words() or [], target[SampleStat.BASE_FIT][known.rows]
        return run_text_controls(words, np.array(list(map(len, words))), fit, known.members, known.person)

    @classmethod
    def near_copies(cls, known: KnownRecords) -> None:
        """They were set aside when the records were read."""

    def fit_in_words(self, confidence: float) -> str:
        return f"goes on with its words {'more' if confidence > 0 else 'no more'} often than the base would"

    def own_findings(self, subject: Subject, target: Signals, riskiest_first: Rows) -> dict[str, Any]:
        tokens, fit = int(target[SampleStat.TOKENS].sum()), float(target[SampleStat.BASE_FIT].mean())
        unanswered = float(target[SampleStat.UNANSWERED].mean())
        return {"language": LanguageFindings(tokens, None, False, base_fit=fit, unanswered=unanswered)}
