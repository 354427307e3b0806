"""Any model that has a loss for each record: a number that is lower where it fits the record better."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.special

from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.data.labels.kinds import LabelKind, NoLabel
from shadowgraph.data.outputs.predictions import PredictionTable, finite_numbers, ids_and_membership
from shadowgraph.data.subject import Subject
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.metrics.control import Control
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, Predictions
from shadowgraph.tasks.task import KnownRecords, Task

_COLUMN = "loss"
_OTHER_OUTPUTS = ("prediction", "logits")
_SMALL_LOSS = 0.01  # A quantile. The few losses below it, which may be exactly 0, are not drawn further apart.


class OnlyInputs(NoLabel):
    """Whatever the model learns to predict is among the inputs."""

    task = "losses"
    of_passages = False


@dataclass(frozen=True)
class Losses(Task):
    """A loss has no known unit, so the target's own losses set the scale. Membership has no part in that."""

    centre: float
    unit: float
    """Further than this from the centre, losses count by their ratios, so that a few huge ones swamp nothing."""
    usual: float
    """The target's median confidence."""

    name: ClassVar[str] = "losses"
    title: ClassVar[str] = "model that is audited by its losses"
    quality_name: ClassVar[str] = "negative loss"
    outputs: ClassVar[str] = "a loss"
    labels: ClassVar[LabelKind] = OnlyInputs()

    @staticmethod
    def recognises(table: pa.Table) -> bool:
        """Beside a model's outputs, which say more, a loss is only a further column."""
        names = table.column_names
        return _COLUMN in names and not any(name.startswith(_OTHER_OUTPUTS) for name in names)

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        ids, membership = ids_and_membership(table, where, needs_ids)
        losses = finite_numbers(columns.vectors(table, _COLUMN, where), _COLUMN, ids, where)
        return PredictionTable(Predictions(ids, np.zeros(len(ids)), losses[:, None], "quantities"), [], membership)

    @staticmethod
    def to_table(model: Predictions, members: Flags | None = None) -> pa.Table:
        known = {} if members is None else {"member": members}
        return pa.table({"id": model.ids, **known, _COLUMN: model.outputs_NC[:, 0]})

    @staticmethod
    def each_quality(model: Predictions) -> Floats:
        return -model.outputs_NC[:, 0]

    @classmethod
    def has_learned(cls, model: Predictions, members: Flags) -> bool:
        return len(np.unique(model.outputs_NC)) > 1

    @classmethod
    def of(cls, subject: Subject) -> Self:
        losses = subject.predictions.outputs_NC[:, 0]
        if not np.ptp(losses):
            raise InputError("Every record has the same loss, so an audit would miss any leak. Give each its own.")
        log.info("The target's mean loss is %.4g on %s records.", losses.mean(), f"{len(losses):,}")
        if losses.min() >= 0:  # An error, whose telling differences are near 0.
            centre, unit = 0.0, float(np.quantile(losses[losses > 0], _SMALL_LOSS))
        else:  # Such as minus the log of a density.
            centre = float(np.median(losses))
            unit = float(np.median(np.abs(losses - centre)[losses != centre]))
        return cls(centre, unit, float(np.arcsinh((centre - np.median(losses)) / unit)))

    def signals(self, model: Predictions) -> Signals:
        losses = model.outputs_NC[:, 0]
        confidence = np.arcsinh((self.centre - losses) / self.unit)
        log_likelihood = scipy.special.log_expit(confidence - self.usual)
        # Records differ far more than one record's models do, so the attack that models each one's spread runs too.
        stats = confidence, np.exp(log_likelihood), -losses, confidence
        return Signals(np.stack(stats, axis=1), log_likelihood, modelled=len(Stat))

    def control(self, known: KnownRecords, target: Signals) -> Control | None:
        """A table of losses leaves it nothing to see."""
        found = super().control(known, target) if known.inputs else None
        return found and Control("inputs", found.auc, found.passed)

    def fit_in_words(self, confidence: float) -> str:
        return f"has a loss of {self.centre - self.unit * np.sinh(confidence):.3g} on it"
