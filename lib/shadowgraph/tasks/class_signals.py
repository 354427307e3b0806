"""A classifier's outputs as signals. Its only arrays of the outputs' size are those that it returns, in float32."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks.signals import ClassSignals, ClassStat, Signals, Stat
from shadowgraph.records import Floats, Predictions, row_blocks, working_copy
from shadowgraph.tasks.output_formats import OutputFormat

_USUAL_BINARY_MARGIN = 3.0  # Fixed, as a scale taken from the margins would depend on the share of members.


@dataclass(frozen=True)
class Habits:
    """What one model does to all records alike, which its signals leave out."""

    bias_C: NDArray[np.float32]
    spread: float


def class_signals(
    model: Predictions, output_format: OutputFormat, with_outputs: bool, habits: Habits | None = None
) -> tuple[Signals, Habits]:
    """Without `habits`, they are measured on these records."""
    labels, (count, classes) = model.labels, model.outputs_NC.shape
    stats_SN, log_true = np.empty((len(Stat) + len(ClassStat), count)), np.empty(count)
    margin, height, spread = stats_SN[ClassStat.MARGIN : ClassStat.SPREAD + 1]
    wrong_NC, totals_C = np.empty((count, classes), np.float32), np.zeros(classes)
    outputs_NC = np.empty_like(wrong_NC) if with_outputs else None
    for rows in row_blocks(wrong_NC):
        log_p_NC, own = output_format.log_probabilities(model.outputs_NC[rows], model.kind), labels[rows]
        if outputs_NC is not None:
            outputs_NC[rows] = log_p_NC
        centred_NC = log_p_NC.astype(np.float32)
        height[rows] = _centre(centred_NC, own)
        wrong_NC[rows], totals_C = centred_NC, totals_C + centred_NC.sum(axis=0, dtype=np.float64)
        stats_SN[Stat.QUALITY, rows] = log_p_NC.argmax(axis=1) == own
        log_true[rows], margin[rows], stats_SN[Stat.CONFIDENCE, rows] = leads(log_p_NC, own)
    np.exp(log_true, out=stats_SN[Stat.LIKELIHOOD])
    # Each record's mean is removed, then each class's, and the record's again. Only wrong classes enter the means.
    bias_C = (totals_C / np.maximum(count - np.bincount(labels, minlength=classes), 1)).astype(np.float32)
    bias_C = habits.bias_C if habits else bias_C
    for rows in row_blocks(wrong_NC):
        centred_NC = working_copy(wrong_NC[rows], np.float32)
        centred_NC -= bias_C  # The true class's place holds 0, so it gets just this change.
        height[rows] += _centre(centred_NC, labels[rows])
        spread[rows] = np.sqrt(np.einsum("nc,nc->n", centred_NC, centred_NC) / (classes - 1))
        wrong_NC[rows] = centred_NC
    habits = habits or Habits(bias_C, float(spread.mean()))
    usual_spread = habits.spread
    if not output_format.reduced:  # Reduced outputs are not linear in sharpness.
        # Dividing by the model's overall sharpness makes a longer or wider training comparable. The wrong
        # classes hardly depend on membership, so neither does this, however many records are members.
        # Two classes have only the margin, which does depend on it, so their scale is fixed.
        scale = (usual_spread or 1.0) if classes > 2 else _USUAL_BINARY_MARGIN
        for each in (margin, height, spread, wrong_NC):
            each /= scale
        usual_spread /= scale
    steadied = spread + (0.25 * usual_spread if classes > 2 and usual_spread else 1)
    stats_SN[ClassStat.RELATIVE_HEIGHT], stats_SN[ClassStat.RELATIVE_MARGIN] = height / steadied, margin / steadied
    return Signals(stats_SN.T, log_true, classes=ClassSignals(labels, wrong_NC, outputs_NC)), habits


def leads(log_p_NC: Floats, labels: NDArray[np.int64]) -> tuple[Floats, Floats, Floats]:
    """The true class's log-probability, its lead over the best wrong one, and over them all. Spoils `log_p_NC`."""
    true = np.arange(len(labels)), labels
    log_true = log_p_NC[true]
    log_p_NC[true] = -np.inf  # Never 1 - p_y: real APIs return p_y == 1 for the very records that matter most.
    best_wrong = log_p_NC.max(axis=1)
    log_p_NC -= best_wrong[:, None]
    margin = log_true - best_wrong
    return log_true, margin, margin - np.log(np.exp(log_p_NC, out=log_p_NC).sum(axis=1))


def _centre(values_NC: Floats, labels: NDArray[np.int64]) -> Floats:
    """Removes each record's mean over its wrong classes. Returns the true class's values, and leaves 0 for them."""
    true = np.arange(len(labels)), labels
    of_true = values_NC[true]
    values_NC[true] = 0
    mean = values_NC.sum(axis=1) / (values_NC.shape[1] - 1)
    values_NC -= mean[:, None]
    values_NC[true] = 0
    return np.asarray(of_true - mean)
