"""A model's outputs as the few numbers per record that attacks use."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from shadowgraph.records import Floats, Predictions
from shadowgraph.tasks.output_formats import OutputFormat


class Stat(IntEnum):
    """The columns of `Signals.stats_NS`. The first three are as published; the rest are in the model's scale."""

    PHI = 0
    """log p_y - log(sum of the other p): the loss, on a scale that does not saturate."""
    TRUE_PROBABILITY = 1
    CORRECT = 2
    MARGIN = 3
    """The true class's lead over the best wrong one."""
    HEIGHT = 4
    """The true class's lead over the average wrong one, without the model's bias for each class."""
    SPREAD = 5
    """Of the wrong classes: how far the record drives the model at all."""
    RELATIVE_HEIGHT = 6
    RELATIVE_MARGIN = 7


@dataclass(frozen=True)
class Signals:
    labels: NDArray[np.int64]
    log_p_NC: NDArray[np.float32]
    log_true: Floats
    stats_NS: Floats
    wrong_NC: NDArray[np.float32]
    """The wrong classes' log-probabilities, centred by record and by class. The true class's is 0."""

    def __getitem__(self, stat: Stat) -> Floats:
        return self.stats_NS[:, stat]


def signals_of(predictions: Predictions, output_format: OutputFormat) -> Signals:
    log_p_NC = output_format.log_probabilities(predictions)
    count, classes = log_p_NC.shape
    true = np.arange(count), predictions.labels
    log_true = log_p_NC[true]

    # Never 1 - p_y: real APIs return p_y == 1 for the very records that matter most.
    others_NC = log_p_NC.copy()
    others_NC[true] = -np.inf
    best_wrong = others_NC.max(axis=1)
    others_NC -= best_wrong[:, None]
    margin = log_true - best_wrong
    phi = margin - np.log(np.exp(others_NC, out=others_NC).sum(axis=1))

    wrong_NC = _centre(log_p_NC.astype(np.float32), predictions.labels)
    height = wrong_NC[true].astype(np.float64)
    wrong_NC[true] = 0
    spread = np.sqrt(np.einsum("nc,nc->n", wrong_NC, wrong_NC) / (classes - 1))
    # Dividing by the model's overall sharpness makes a longer or wider training comparable. The wrong
    # classes hardly depend on membership, so neither does this, however many records are members.
    scale = float(spread.mean() if classes > 2 else np.abs(margin).mean()) or 1.0
    divisor = 1.0 if output_format.reduced else scale  # Reduced outputs are not linear in sharpness.
    margin, height, spread = margin / divisor, height / divisor, spread / divisor
    steadied = spread + (0.25 * spread.mean() if classes > 2 and spread.any() else 1)
    correct = log_p_NC.argmax(axis=1) == predictions.labels
    stats = (phi, np.exp(log_true), correct, margin, height, spread, height / steadied, margin / steadied)
    return Signals(predictions.labels, log_p_NC.astype(np.float32), log_true, np.stack(stats, 1), wrong_NC / divisor)


def _centre(values_NC: NDArray[np.float32], labels: NDArray[np.int64]) -> NDArray[np.float32]:
    """Removes each record's, then each class's, mean. Only wrong classes' values enter the means."""
    count, classes = values_NC.shape
    true = np.arange(count), labels

    def centre_records() -> None:
        values_NC[:] -= ((values_NC.sum(axis=1) - values_NC[true]) / (classes - 1))[:, None]

    centre_records()
    totals = values_NC.sum(axis=0, dtype=np.float64) - np.bincount(labels, values_NC[true], classes)
    values_NC -= (totals / np.maximum(count - np.bincount(labels, minlength=classes), 1)).astype(np.float32)
    centre_records()
    return values_NC
