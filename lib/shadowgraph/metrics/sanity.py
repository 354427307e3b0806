"""Whether the outputs belong to the labels. If they don't, every attack fails, and that reads as "no leak"."""

import math
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.special
from numpy.typing import NDArray

from shadowgraph.errors import InputError
from shadowgraph.metrics.intervals import Estimate, lower_limit, proportion
from shadowgraph.metrics.ranks import ranks
from shadowgraph.progress import log
from shadowgraph.records import Flags, Predictions

FEWEST_TO_JUDGE = 30
_MOST_CLASSES_TO_REORDER = 5000  # The search holds a number for each pair of classes.
LEAST_GAIN = 0.02
"""Over a constant answer, for a model to count as having learned."""
# Untrained weights are sometimes right more often than a constant, by luck, but their loss is never much lower.
_LUCKY_SHARE_OF_ERRORS = 0.25
_LEAST_PROBABILITY = 1e-12  # So that a vote of 0 has a finite loss.
_ROUNDS_OF_SCALING = 5


@dataclass(frozen=True)
class Accuracy:
    records: int
    accuracy: Estimate
    chance: float
    """What the same predictions would score against shuffled labels."""


class AtChanceError(InputError):
    accuracy: Accuracy


def check_accuracy(predictions: Predictions) -> Accuracy:
    labels, chosen, count = predictions.labels, predictions.outputs_NC.argmax(axis=1), len(predictions)
    right = int((chosen == labels).sum())
    shares = [np.bincount(values, minlength=predictions.classes) / count for values in (labels, chosen)]
    found = Accuracy(count, proportion(right, count), float(shares[0] @ shares[1]))
    figures = f"right on {right / count:.1%} of {count:,} records, where chance is {found.chance:.1%}"
    log.info("The target is %s.", figures)
    if count < FEWEST_TO_JUDGE or (labels == labels[0]).all():
        return found

    if mix_up := _mixed_up_classes(labels, chosen, predictions.classes):
        raise InputError(
            f"The target's classes are in another order than the labels: {mix_up}. It is {figures}. "
            "Put the two in one order; an audit of mismatched classes would miss the leak."
        )
    if lower_limit(right, count, 0.001) <= found.chance and not _ranks_true_class_higher(predictions):
        error = AtChanceError(
            f"The target is no better than chance: it is {figures}. Check that its classes are in the order of "
            "the labels, and that this is the right dataset. An audit of these outputs would miss any leak."
        )
        error.accuracy = found
        raise error
    return found


def _mixed_up_classes(labels: NDArray[np.int64], chosen: NDArray[np.intp], classes: int) -> str | None:
    """Finds the best order of the classes on half of the records, and tests it on the other half."""
    if classes > _MOST_CLASSES_TO_REORDER:
        return None
    first = np.random.default_rng(0x5A17).random(len(labels)) < 0.5
    confusion = np.eye(classes) / 2  # Without evidence, a class stays where it is.
    np.add.at(confusion, (labels[first], chosen[first]), 1)
    _, output_of = scipy.optimize.linear_sum_assignment(confusion, maximize=True)
    moved = ~first & (output_of[labels] != labels)
    gained, lost = (chosen == output_of[labels])[moved].sum(), (chosen == labels)[moved].sum()
    # A weak model confuses classes too, but no order of them would make it several times as good.
    if gained - lost <= 4 * math.sqrt(gained + lost) or gained < 3 * lost:
        return None
    clearest = max(np.unique(labels[moved]), key=lambda label: confusion[label, output_of[label]])
    return f"records of class {clearest} come out as class {output_of[clearest]}"


def _ranks_true_class_higher(predictions: Predictions) -> bool:
    """A model of a rare event may never predict it, and still give it more weight where it occurs."""
    outputs_NC = predictions.outputs_NC
    if predictions.kind == "logits":
        outputs_NC = outputs_NC - outputs_NC.mean(axis=1, keepdims=True)
    count = len(predictions)
    labels = np.unique(predictions.labels)
    excess = variance = 0.0
    for label in labels:
        places, own = ranks(outputs_NC[:, label]), predictions.labels == label
        excess += (places[own] - places.mean()).sum()
        variance += own.sum() * (count - own.sum()) / (count - 1) * places.var()
    # With two classes, the second column only repeats the first.
    return bool(excess > 3.1 * math.sqrt(variance * (2 if len(labels) == 2 else 1)))


def has_learned(model: Predictions, members: Flags) -> bool:
    """Whether, on its own members, it beats a model that knows only how common each class is."""
    labels, outputs_NC = model.labels[members], model.outputs_NC[members].astype(np.float64)
    probabilities_NC = scipy.special.softmax(outputs_NC, axis=1) if model.kind == "logits" else outputs_NC
    shares = np.bincount(labels, minlength=outputs_NC.shape[1]) / len(labels)
    errors = (outputs_NC.argmax(axis=1) != labels).mean()
    # Class weights make a model overstate the rare classes, on purpose. So its answers are scaled to the real shares.
    scaled_NC = probabilities_NC.clip(_LEAST_PROBABILITY)
    for _ in range(_ROUNDS_OF_SCALING):
        scaled_NC *= shares / scaled_NC.mean(axis=0).clip(_LEAST_PROBABILITY)
        scaled_NC /= scaled_NC.sum(axis=1, keepdims=True)
    loss = -np.log(scaled_NC[np.arange(len(labels)), labels].clip(_LEAST_PROBABILITY)).mean()
    lower_loss = loss < (1 - LEAST_GAIN) * scipy.special.entr(shares).sum()
    return bool(lower_loss or errors < (1 - _LUCKY_SHARE_OF_ERRORS) * (1 - shares.max()))
