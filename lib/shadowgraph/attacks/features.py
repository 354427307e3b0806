"""What the learned attack sees of each record.

No feature is centred or ranked over the target's true-class outputs. That would assume that half of the
records are members, and make a model that trained on none of them look like one that leaks.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from shadowgraph.attacks.published import lira_online, lira_student, own_variance
from shadowgraph.attacks.signals import ClassStat, Signals, Stat
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.records import Floats, Rows, row_blocks

_COMPARED = (ClassStat.MARGIN, ClassStat.HEIGHT, ClassStat.SPREAD, ClassStat.RELATIVE_HEIGHT, ClassStat.RELATIVE_MARGIN)
TRUE_CLASS = (ClassStat.MARGIN, ClassStat.HEIGHT)


def _dot(first_NC: Floats, second_NC: Floats) -> Floats:
    products: Floats = np.einsum("nc,nc->n", first_NC, second_NC)
    return products


def plain_features(model: Signals, references: ShadowSums, with_spreads: bool) -> Floats:
    """From what every task gives. A classifier's other outputs allow the richer `Comparison`."""
    inside, outside, stat = references.inside, references.outside, model.modelled
    # Turned so that membership always pushes the same way, and compressed, as a few records are far out.
    toward_in = np.where(inside.mean(stat) >= outside.mean(stat), 1, -1) / np.sqrt(inside.overall_variance(stat) + 1e-9)
    own, usual_in, usual_out = (4 * toward_in * each for each in (model[stat], inside.mean(stat), outside.mean(stat)))
    columns = [np.arcsinh(each) for each in (own, own - usual_in, own - usual_out, usual_in - usual_out, usual_out)]
    columns += [np.log(np.abs(own - usual) + 0.05) for usual in (usual_in, usual_out)]
    columns += [model[Stat.CONFIDENCE], inside.mean(Stat.CONFIDENCE), outside.mean(Stat.CONFIDENCE)]
    columns += _further_columns(model, references)
    if with_spreads:
        columns += [np.log(own_variance(side, stat)) for side in (inside, outside)]
        columns.append(np.arcsinh(lira_student(model, references)))
    return np.stack(columns, dtype=np.float32).T


@dataclass(frozen=True)
class Comparison:
    """One model, set against references."""

    model: Signals
    references: ShadowSums
    slope: Floats
    """Of the model's wrong-class outputs on the references': a temperature for each record."""
    features_NF: Floats

    @classmethod
    def of_each(cls, models: Sequence[Signals], references: ShadowSums, with_spreads: bool) -> list[Self]:
        by_model = zip(models, _of_wrong_classes(models, references.mean_wrong_NC), strict=True)
        return [cls._of(model, references, with_spreads, *wrong) for model, wrong in by_model]

    @classmethod
    def _of(
        cls, model: Signals, references: ShadowSums, with_spreads: bool, slope: Floats, unusual: Floats, *rivals: Floats
    ) -> Self:
        inside, outside, columns = references.inside, references.outside, [slope, unusual]
        for stat in _COMPARED:
            columns += [model[stat], model[stat] - inside.mean(stat), model[stat] - outside.mean(stat)]
        for stat in TRUE_CLASS:
            columns += [model[stat] - slope * side.mean(stat) for side in (inside, outside)]
            if with_spreads:
                columns += [np.sqrt(side.scatter(stat) / np.maximum(side.count, 1)) for side in (inside, outside)]
                columns.append(np.arcsinh(lira_online(model, references, stat)))
        # Training stops pushing once a record is right, so what happens near a margin of 0 is magnified.
        margins = model[ClassStat.MARGIN], inside.mean(ClassStat.MARGIN), outside.mean(ClassStat.MARGIN)
        columns += [np.tanh(3 * margin) for margin in margins]
        columns += [model[Stat.QUALITY], inside.mean(Stat.QUALITY), outside.mean(Stat.QUALITY)]
        columns += [
            np.arcsinh(each) for each in (model[Stat.CONFIDENCE], *(s.mean(Stat.CONFIDENCE) for s in references.sides))
        ]
        columns += [*rivals, *_further_columns(model, references)]
        return cls(model, references, slope, np.stack(columns, dtype=np.float32).T)


def _of_wrong_classes(models: Sequence[Signals], usual_NC: Floats) -> Floats:
    """For each model: its slope, the size of what that leaves, and its outputs for the record's rivals."""
    assert models[0].classes
    labels, size = models[0].classes.labels, _dot(usual_NC, usual_NC)
    toward_one, has_rivals = 0.05 * size.mean() + 1e-9, usual_NC.shape[1] > 2
    found_MFN = np.empty((len(models), 10 if has_rivals else 2, len(labels)), np.float32)
    for rows in row_blocks(usual_NC):
        usual = usual_NC[rows]
        usual_rivals = _rivals(usual, labels[rows]) if has_rivals else []
        for model, found_FN in zip(models, found_MFN, strict=True):
            own = model.wrong_NC[rows]
            slope = (_dot(own, usual) + toward_one) / (size[rows] + toward_one)
            unusual = own - slope[:, None] * usual
            weights = usual_rivals + (_rivals(own, labels[rows]) if has_rivals else [])
            means = [_dot(each, outputs) / total for each, total in weights for outputs in (own, usual)]
            found_FN[:, rows] = [slope, np.sqrt(_dot(unusual, unusual)), *means]
    return found_MFN


def _rivals(wrong_NC: Floats, labels: Rows) -> list[tuple[Floats, Floats]]:
    """Training pushes down the wrong classes that a record is confused with, as well as pushing up the true one.

    These are two sets of weights for those classes, one sharper than the other, with each record's total.
    """
    weights_NC = np.exp(wrong_NC - wrong_NC.max(axis=1, keepdims=True))
    weights_NC[np.arange(len(labels)), labels] = 0
    return [(each, np.einsum("nc->n", each) + 1e-20) for each in (weights_NC, weights_NC**2 * weights_NC)]


def _further_columns(model: Signals, references: ShadowSums) -> list[Floats]:
    means = references.inside.mean, references.outside.mean
    return [each for stat in model.further for each in (model[stat], *(model[stat] - mean(stat) for mean in means))]
