"""What the learned attack sees of each record.

No feature is centred or ranked over the target's true-class outputs. That would assume that half of the
records are members, and make a model that trained on none of them look like one that leaks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from shadowgraph.attacks.published import lira_online, lira_student, own_variance
from shadowgraph.attacks.signals import ClassStat, Signals, Stat
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.records import Floats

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
    return np.stack(columns, axis=1, dtype=np.float32)


@dataclass(frozen=True)
class Comparison:
    """One model, set against references."""

    model: Signals
    references: ShadowSums
    slope: Floats
    """Of the model's wrong-class outputs on the references': a temperature for each record."""
    features_NF: Floats

    @classmethod
    def of(cls, model: Signals, references: ShadowSums, with_spreads: bool) -> Self:
        inside, outside = references.inside, references.outside
        usual_NC = references.mean_wrong_NC()
        size = _dot(usual_NC, usual_NC)
        toward_one = 0.05 * size.mean() + 1e-9
        slope = (_dot(model.wrong_NC, usual_NC) + toward_one) / (size + toward_one)
        unusual_NC = model.wrong_NC - slope[:, None] * usual_NC

        columns = [slope, np.sqrt(_dot(unusual_NC, unusual_NC))]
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
        columns += [*_rivals(model, usual_NC), *_further_columns(model, references)]
        return cls(model, references, slope, np.stack(columns, dtype=np.float32).T)


def _rivals(model: Signals, usual_NC: Floats) -> list[Floats]:
    """Training pushes down the wrong classes that a record is confused with, as well as pushing up the true one."""
    assert model.classes
    if usual_NC.shape[1] == 2:
        return []
    columns = []
    for judge_NC in (usual_NC, model.wrong_NC):
        weights_NC = np.exp(judge_NC - judge_NC.max(axis=1, keepdims=True))
        weights_NC[np.arange(len(model)), model.classes.labels] = 0
        for sharpened_NC in (weights_NC, weights_NC * weights_NC * weights_NC):
            total = sharpened_NC.sum(axis=1) + 1e-20
            columns += [_dot(sharpened_NC, each) / total for each in (model.wrong_NC, usual_NC)]
    return columns


def _further_columns(model: Signals, references: ShadowSums) -> list[Floats]:
    means = references.inside.mean, references.outside.mean
    return [each for stat in model.further for each in (model[stat], *(model[stat] - mean(stat) for mean in means))]
