"""What the learned attack sees of each record.

No feature is centred or ranked over the target's true-class outputs. That would assume that half of the
records are members, and make a model that trained on none of them look like one that leaks.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from shadowgraph.attacks.published import lira_online, lira_student, own_variance
from shadowgraph.attacks.signals import ClassStat, Signals, Stat
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.records import Floats, Rows

_COMPARED = (ClassStat.MARGIN, ClassStat.HEIGHT, ClassStat.SPREAD, ClassStat.RELATIVE_HEIGHT, ClassStat.RELATIVE_MARGIN)
_TRUE_CLASS = (ClassStat.MARGIN, ClassStat.HEIGHT)

_NEIGHBOURS = 512  # The cost per record grows with the square of this.
_BLOCKS_SEED = 0xB10C_5EED
_KERNEL_SHARPNESS, _CLASS_WIDE_VARIANCE, _NOISE_VARIANCE = 4.0, 0.3, 1.0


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
        usual_NC = references.wrong_total_NC / references.models
        size = _dot(usual_NC, usual_NC)
        toward_one = 0.05 * size.mean() + 1e-9
        slope = (_dot(model.wrong_NC, usual_NC) + toward_one) / (size + toward_one)
        unusual_NC = model.wrong_NC - slope[:, None] * usual_NC

        columns = [slope, np.sqrt(_dot(unusual_NC, unusual_NC))]
        for stat in _COMPARED:
            columns += [model[stat], model[stat] - inside.mean(stat), model[stat] - outside.mean(stat)]
        for stat in _TRUE_CLASS:
            columns += [model[stat] - slope * side.mean(stat) for side in (inside, outside)]
            if with_spreads:
                columns += [np.sqrt(side.scatter(stat) / np.maximum(side.count, 1)) for side in (inside, outside)]
                columns.append(np.arcsinh(lira_online(model, references, stat)))
        # Training stops pushing once a record is right, so what happens near a margin of 0 is magnified.
        margins = model[ClassStat.MARGIN], inside.mean(ClassStat.MARGIN), outside.mean(ClassStat.MARGIN)
        columns += [np.tanh(3 * margin) for margin in margins]
        columns += [model[Stat.QUALITY], inside.mean(Stat.QUALITY), outside.mean(Stat.QUALITY)]
        return cls(model, references, slope, np.stack(columns, axis=1, dtype=np.float32))

    def with_neighbours(self, member_probability: Floats, smoother: "NeighbourSmoother") -> Floats:
        """Adds how much this model happens to favour the class near each record.

        A model is lucky in some regions and unlucky in others, for members and non-members alike. The
        luck at a record is estimated from the other records of its class, after allowing for whether
        each of those is a member.
        """
        model, inside, outside = self.model, self.references.inside, self.references.outside
        surprises = [
            model[stat]
            - self.slope * (member_probability * inside.mean(stat) + (1 - member_probability) * outside.mean(stat))
            for stat in _TRUE_CLASS
        ]
        luck_N2 = smoother.from_others(np.stack(surprises, axis=1, dtype=np.float32))
        height = model[ClassStat.HEIGHT] - luck_N2[:, _TRUE_CLASS.index(ClassStat.HEIGHT)]
        corrected = [height - self.slope * side.mean(ClassStat.HEIGHT) for side in (inside, outside)]
        return np.column_stack([self.features_NF, luck_N2, *corrected]).astype(np.float32)


class NeighbourSmoother:
    """Leave-one-out Gaussian-process regression within each class.

    Two records are neighbours if the references confuse them with the same other classes.
    """

    def __init__(self, labels: NDArray[np.int64], references: ShadowSums) -> None:
        self._blocks = []
        self._alike: list[Rows] = []
        # Shuffled, as ids often follow membership, and a block of only members would take their lead for luck.
        shuffled = np.random.default_rng(_BLOCKS_SEED).permutation(len(labels))
        by_class = np.split(shuffled[np.argsort(labels[shuffled], kind="stable")], np.cumsum(np.bincount(labels))[:-1])
        for rows in filter(len, by_class):
            for block in np.array_split(rows, -(-len(rows) // _NEIGHBOURS)):
                directions = references.wrong_total_NC[block]
                if directions.shape[1] == 2:  # With one wrong class, no record is nearer than another.
                    self._alike.append(block)
                    continue
                directions -= 0.5 * directions.mean(axis=0)
                directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-6
                kernel = _CLASS_WIDE_VARIANCE + np.exp(_KERNEL_SHARPNESS * (directions @ directions.T - 1))
                kernel[np.diag_indices(len(block))] += _NOISE_VARIANCE
                precision = _inverse(kernel)
                weights = -precision / np.diag(precision)[:, None]
                np.fill_diagonal(weights, 0)
                self._blocks.append((block, weights))

    def from_others(self, values_NK: Floats) -> Floats:
        smoothed_NK = np.empty_like(values_NK)
        for block, weights in self._blocks:
            smoothed_NK[block] = weights @ values_NK[block]
        for block in self._alike:  # The same regression, in closed form.
            shrinkage = _NOISE_VARIANCE / (_CLASS_WIDE_VARIANCE + np.exp(-_KERNEL_SHARPNESS))
            smoothed_NK[block] = (values_NK[block].sum(axis=0) - values_NK[block]) / (len(block) - 1 + shrinkage)
        return smoothed_NK


def _inverse(kernel: Floats) -> Floats:
    """By Cholesky's factors, which take a third of the arithmetic of a general inverse."""
    factorise, invert = scipy.linalg.get_lapack_funcs(("potrf", "potri"), [kernel])
    upper, _ = invert(factorise(kernel.T, overwrite_a=True)[0], overwrite_c=True)
    return np.asarray(upper + np.triu(upper, 1).T)
