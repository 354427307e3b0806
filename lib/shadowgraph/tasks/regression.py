"""A model that predicts a quantity. Its `label` and `prediction` are numbers in one unit."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
import pyarrow as pa
import scipy.stats
from numpy.typing import NDArray

from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.data.examples import Examples
from shadowgraph.data.labels.kinds import LabelKind, Quantity
from shadowgraph.data.outputs.predictions import PredictionTable, as_matrix, finite_numbers, ids_and_membership
from shadowgraph.data.subject import Subject
from shadowgraph.data.tabular import columns
from shadowgraph.data.tabular.columns import Label
from shadowgraph.errors import InputError
from shadowgraph.metrics.sanity import FEWEST_TO_JUDGE, LEAST_GAIN
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, OutputKind, Predictions, Rows
from shadowgraph.tasks import scorers
from shadowgraph.tasks.task import Task

_SMALLEST_ERROR = 1e-3  # In label spreads. An exact answer must have a finite confidence.
_LOWEST_R2 = -0.5
_CANARY_SPREADS_OFF = 3


@dataclass(frozen=True)
class Regression(Task):
    spread: float
    """The labels' standard deviation, which frees the signals of their unit."""

    name: ClassVar[str] = "regression"
    quality_name: ClassVar[str] = "R²"
    labels: ClassVar[LabelKind] = Quantity()
    network_loss: ClassVar[str | None] = "mse_loss"
    estimator_role: ClassVar[str | None] = "Regressor"
    served_as: ClassVar[tuple[str, ...]] = ("quantities",)
    outputs: ClassVar[str] = "a number"

    @staticmethod
    def read(table: pa.Table, where: str, classes: list[str] | None, needs_ids: bool = True) -> PredictionTable:
        ids, membership = ids_and_membership(table, where, needs_ids)
        labels, outputs = (
            finite_numbers(columns.vectors(table, name, where), name, ids, where) for name in ("label", "prediction")
        )
        return PredictionTable(Predictions(ids, labels, outputs[:, None], "quantities"), [], membership)

    @staticmethod
    def has_labels_like(examples: Examples) -> bool:
        return not examples.class_names

    @staticmethod
    def is_learned_by(estimator: Any) -> bool:
        from sklearn.base import is_regressor  # It is slow to import.

        return hasattr(estimator, "__sklearn_tags__") and bool(is_regressor(estimator))

    @staticmethod
    def ask(estimator: Any, inputs: Any, class_names: list[str], places: Rows | None) -> tuple[Floats, OutputKind]:
        return as_matrix(estimator.predict(inputs), inputs.shape[0]).astype(np.float64), "quantities"

    @staticmethod
    def from_outputs(
        examples: Examples, outputs: Any, classes: Sequence[Label] | None, kind: OutputKind | None
    ) -> Predictions:
        outputs_NC = as_matrix(outputs, len(examples)).astype(np.float64)
        return Predictions(examples.ids, examples.labels, outputs_NC, "quantities")

    @staticmethod
    def checked(model: Predictions, where: str) -> Predictions:
        finite_numbers(model.outputs_NC, "prediction", model.ids, where)
        return model

    @staticmethod
    def each_quality(model: Predictions) -> Floats:
        return np.asarray(1 - (model.outputs_NC[:, 0] - model.labels) ** 2 / (model.labels.var() or 1))

    @classmethod
    def scorer(cls, examples: Examples, named: str | None) -> scorers.Scorer:
        return scorers.of_quantities(cls.quality_name, named)

    @classmethod
    def mean_loss(cls, model: Predictions) -> float:
        return float(np.abs(model.outputs_NC[:, 0] - model.labels).mean())

    @classmethod
    def has_learned(cls, model: Predictions, members: Flags) -> bool:
        return bool(cls.each_quality(model)[members].sum() > LEAST_GAIN * members.sum())

    @staticmethod
    def mislabelled(examples: Examples, rows: Rows, rng: np.random.Generator) -> NDArray[Any]:
        off = _CANARY_SPREADS_OFF * examples.labels.std() * rng.choice([-1, 1], len(rows))
        return np.asarray(examples.labels[rows] + off)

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

    def quality(self, model: Predictions) -> float:
        labels = model.labels
        return float(1 - ((model.outputs_NC[:, 0] - labels) ** 2).mean() / (labels.var() or self.spread**2))

    def fit_in_words(self, confidence: float) -> str:
        return f"is off by {max(np.exp(-confidence) - _SMALLEST_ERROR, 0) * self.spread:.3g}"

    def label_columns(self, subject: Subject) -> dict[str, NDArray[Any]]:
        return {subject.label_name: subject.predictions.labels}

    def label_in_words(self, subject: Subject, row: int) -> str:
        return f"label {subject.predictions.labels[row]:g}"

    def signals(self, model: Predictions) -> Signals:
        error = (model.outputs_NC[:, 0] - model.labels) / self.spread
        likelihood = 1 / (1 + (error / 0.25) ** 2)  # Cauchy's, as a few records are always far off.
        # Training pulls a prediction toward the label from the side where it would have been, so the sign is kept.
        stats = -np.log(np.abs(error) + _SMALLEST_ERROR), likelihood, 1 - error**2, error
        return Signals(np.stack(stats, axis=1), np.log(likelihood), modelled=len(Stat))
