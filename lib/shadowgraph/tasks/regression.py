"""A model that predicts a quantity. Its `label` and `prediction` are numbers in one unit."""

from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.stats

from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.data import columns
from shadowgraph.data.classes import numbered
from shadowgraph.data.label_kinds import LabelKind, Quantity
from shadowgraph.data.predictions import PredictionTable
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.metrics.sanity import FEWEST_TO_JUDGE
from shadowgraph.progress import log
from shadowgraph.records import Floats, Predictions

_SMALLEST_ERROR = 1e-3  # In label spreads. An exact answer must have a finite confidence.
_LOWEST_R2 = -0.5


@dataclass(frozen=True)
class Regression:
    spread: float
    """The labels' standard deviation, which frees the signals of their unit."""

    name: ClassVar[str] = "regression"
    quality_name: ClassVar[str] = "R²"
    labels: ClassVar[LabelKind] = Quantity()
    network_loss: ClassVar[str | None] = "mse_loss"
    outputs: ClassVar[str] = "a number"
    accuracy: ClassVar[None] = None

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        ids = columns.text_ids(table, where) if needs_ids or "id" in table.column_names else numbered(len(table))
        if not ids:
            raise InputError(f"{where} has no rows.")
        columns.check_unique(ids, where)
        labels, outputs = (_quantities(table, name, ids, where) for name in ("label", "prediction"))
        membership = columns.members(table, where) if "member" in table.column_names else None
        return PredictionTable(Predictions(ids, labels, outputs[:, None], "quantities"), [], membership)

    @classmethod
    def of(cls, subject: Subject) -> Self:
        labels, outputs = subject.predictions.labels, subject.predictions.outputs_NC[:, 0]
        task = cls(float(labels.std()) or 1.0)
        r2 = task.quality(subject.predictions)
        log.info("The target's R² is %.3f on %s records.", r2, f"{len(labels):,}")
        if len(labels) < FEWEST_TO_JUDGE or not np.ptp(labels):
            return task
        follows = np.ptp(outputs) > 0 and scipy.stats.spearmanr(labels, outputs, alternative="greater").pvalue < 0.001
        if not follows or r2 < _LOWEST_R2:
            cause = "in one unit, and transformed alike (as by a logarithm)" if follows else "of the same records"
            raise InputError(
                f"The target's predictions are no nearer to the labels than their mean is: R² is {r2:.3g}. Check that "
                f"both are {cause}. An audit of these outputs would miss any leak."
            )
        return task

    def quality(self, predictions: Predictions) -> float:
        labels = predictions.labels
        return float(1 - ((predictions.outputs_NC[:, 0] - labels) ** 2).mean() / (labels.var() or self.spread**2))

    def fit_in_words(self, confidence: float) -> str:
        return f"is off by {max(np.exp(-confidence) - _SMALLEST_ERROR, 0) * self.spread:.3g}"

    def what_ifs(self) -> list[Self]:
        return []

    def at_full_precision(self) -> Self:
        return self

    def signals(self, predictions: Predictions) -> Signals:
        error = (predictions.outputs_NC[:, 0] - predictions.labels) / self.spread
        likelihood = 1 / (1 + (error / 0.25) ** 2)  # Cauchy's, as a few records are always far off.
        # Training pulls a prediction toward the label from the side where it would have been, so the sign is kept.
        stats = -np.log(np.abs(error) + _SMALLEST_ERROR), likelihood, 1 - error**2, error
        return Signals(np.stack(stats, axis=1), np.log(likelihood), modelled=len(Stat))


def _quantities(table: pa.Table, name: str, ids: list[str], where: str) -> Floats:
    values_NK = columns.vectors(table, name, where)
    if values_NK.shape[1] > 1:
        raise InputError(f"{where} has {values_NK.shape[1]} values in each '{name}', and a regression takes one.")
    if len(wrong := np.flatnonzero(~np.isfinite(values_NK))):
        raise InputError(f"{where}: row {wrong[0] + 1} (id '{ids[wrong[0]]}') has a '{name}' that is NaN or infinite.")
    return values_NK[:, 0].astype(np.float64)
