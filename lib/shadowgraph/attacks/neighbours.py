"""What the other records say of each one. Every estimate leaves out the record that it is for.

One model's output on one record is noisy, and so are a few shadows'. Similar records tell how hard a record really
is, and how much this model happens to favour its class there. Both hold for members and non-members alike.
"""

from collections.abc import Sequence
from itertools import chain

import numpy as np
import scipy.linalg
from numpy.typing import NDArray

from shadowgraph.attacks.features import TRUE_CLASS, Comparison
from shadowgraph.attacks.signals import ClassStat, Stat
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.records import Floats, Rows

_NEIGHBOURS = 512  # The cost per record grows with the square of this.
_BLOCKS_SEED = 0xB10C_5EED
_KERNEL_SHARPNESS, _CLASS_WIDE_VARIANCE, _NOISE_VARIANCE = 4.0, 0.3, 1.0
_MOST_CLASSES_TO_REGRESS_ON = 256  # The cost grows with the square of this too.
_FEWEST_CLASSES_TO_COMPARE = 20
_RIDGE, _INTERCEPT = 0.75, 10.0
_MOST_FOR_LAPACK = 128  # Records. Halving fewer would cost more calls than it saves.


class Neighbours:
    """Two records of a class are neighbours if the references confuse them with the same other classes."""

    def __init__(self, labels: NDArray[np.int64], references: ShadowSums) -> None:
        self._references = references
        self._labels, self._usual_NC = labels, references.mean_wrong_NC
        # Shuffled, as ids often follow membership, and a block of only members would take their lead for luck.
        shuffled = np.random.default_rng(_BLOCKS_SEED).permutation(len(labels))
        by_class = np.split(shuffled[np.argsort(labels[shuffled], kind="stable")], np.cumsum(np.bincount(labels))[:-1])
        self._blocks: list[Rows] = [
            block for rows in filter(len, by_class) for block in np.array_split(rows, -(-len(rows) // _NEIGHBOURS))
        ]
        self._block_of = np.empty(len(labels), np.intp)
        self._block_of[np.concatenate(self._blocks)] = np.arange(len(self._blocks)).repeat([*map(len, self._blocks)])
        classes = self._usual_NC.shape[1]
        self._are_alike = classes <= 2  # With one wrong class, no record is nearer than another.
        self._regresses = 2 < classes <= _MOST_CLASSES_TO_REGRESS_ON
        self._scale = float(np.mean(self._usual_NC**2)) + 1e-6
        inside, outside = references.sides
        self._gaps_2 = np.array([inside.overall_mean(stat) - outside.overall_mean(stat) for stat in TRUE_CLASS])

    def features(self, compared: Sequence[Comparison], member_probabilities: Sequence[Floats]) -> list[Floats]:
        """Each comparison's features, and more. They are smoothed together, so that no class's kernel is kept."""
        models = list(zip(compared, member_probabilities, strict=True))
        surprises = [self._surprises(*each) for each in models]
        means = [] if self._are_alike else [side.mean(stat) for stat in TRUE_CLASS for side in self._references.sides]
        smoothed_NK = self.smoothed(np.stack([*means, *chain(*surprises)], dtype=np.float32).T)
        difficulty = self._difficulty(np.column_stack(means), smoothed_NK[:, : len(means)]) if means else []
        lucks = np.split(smoothed_NK[:, len(means) :], len(models), axis=1)
        return [
            self._of_one(*model, own, luck_NK, difficulty)
            for model, own, luck_NK in zip(models, surprises, lucks, strict=True)
        ]

    def _surprises(self, compared: Comparison, member_probability: Floats) -> list[Floats]:
        """A model's luck with each record, after allowing for its membership. The true class's comes first."""
        model, slope, inside, outside = compared.model, compared.slope, *self._references.sides
        # The slope shrinks the members' lead too. Left so, a model with few members would seem unlucky everywhere.
        shrunk_2 = (1 - slope.mean()) * member_probability.mean() * self._gaps_2
        found = [
            model[stat]
            - slope * (member_probability * inside.mean(stat) + (1 - member_probability) * outside.mean(stat))
            - shrunk
            for stat, shrunk in zip(TRUE_CLASS, shrunk_2, strict=True)
        ]
        if not self._regresses:
            return found
        spread = model[ClassStat.SPREAD] - (inside.mean(ClassStat.SPREAD) + outside.mean(ClassStat.SPREAD)) / 2
        return [*found, spread, slope]

    def _of_one(
        self,
        compared: Comparison,
        member_probability: Floats,
        surprises: list[Floats],
        luck_NK: Floats,
        difficulty: list[Floats],
    ) -> Floats:
        model, slope, at = compared.model, compared.slope, TRUE_CLASS.index(ClassStat.HEIGHT)
        height, luck_N2 = model[ClassStat.HEIGHT], luck_NK[:, : len(TRUE_CLASS)]
        columns = [compared.features_NF, *difficulty, luck_N2, *self._class_means(luck_N2)]
        columns += [height - luck_N2[:, at] - slope * side.mean(ClassStat.HEIGHT) for side in compared.references.sides]
        if self._regresses:
            unusual_NC = model.wrong_NC - slope[:, None].astype(np.float32) * self._usual_NC
            columns += [
                luck_NK[:, len(TRUE_CLASS) :],
                self._regressed(unusual_NC, surprises[at][:, None]),
                self._regressed(model.wrong_NC, (height - member_probability * self._gaps_2[at])[:, None]),
                self._implied(model.wrong_NC),
                self._implied(unusual_NC),
            ]
        return np.vstack([each.T for each in columns], dtype=np.float32).T  # By column, as the parts are laid out.

    def _difficulty(self, means_NK: Floats, smoothed_NK: Floats) -> list[Floats]:
        right_N1 = self._references.outside.mean(Stat.QUALITY)[:, None]
        columns = [smoothed_NK, *self._class_means(np.hstack([means_NK, right_N1]))]
        if self._regresses:
            columns += [self._regressed(self._usual_NC, means_NK), self._implied(self._usual_NC)]
        return columns

    def smoothed(self, values_NK: Floats) -> Floats:
        """By Gaussian-process regression within each class."""
        shrinkage = _NOISE_VARIANCE / (_CLASS_WIDE_VARIANCE + np.exp(-_KERNEL_SHARPNESS))
        if self._are_alike:  # The same regression, in closed form.
            totals_KB = np.array([np.bincount(self._block_of, each) for each in values_NK.T], np.float32)
            others = (np.bincount(self._block_of) - 1 + shrinkage).astype(np.float32)
            return np.asarray((totals_KB.take(self._block_of, axis=1) - values_NK.T) / others[self._block_of]).T
        values_NK = np.ascontiguousarray(values_NK)
        smoothed_NK = np.empty_like(values_NK)
        for block in self._blocks:
            root, own_NK = _root_of_inverse(_kernel(self._usual_NC[block])), values_NK[block]
            # Leaving a record out needs only the precision's diagonal.
            smoothed_NK[block] = own_NK - root.T @ (root @ own_NK) / np.einsum("mn,mn->n", root, root)[:, None]
        return smoothed_NK

    def _class_means(self, values_NK: Floats) -> list[Floats]:
        """With few classes, these would only tell the network which shadow it is looking at."""
        if self._usual_NC.shape[1] < _FEWEST_CLASSES_TO_COMPARE:
            return []
        others = np.maximum(np.bincount(self._labels)[self._labels] - 1, 1)
        return [(np.bincount(self._labels, each)[self._labels] - each) / others for each in values_NK.T]

    def _regressed(self, outputs_NC: Floats, values_NK: Floats) -> Floats:
        """What the wrong classes' outputs predict of the values, by ridge regression within each class."""
        classes = outputs_NC.shape[1]
        values_NK, predicted_NK = values_NK.astype(np.float32), np.empty(values_NK.shape, np.float32)
        for block in self._blocks:
            inputs = np.full((len(block), classes + 1), _INTERCEPT * np.sqrt(self._scale), np.float32)
            inputs[:, :-1] = outputs_NC[block]
            gram = inputs.T @ inputs
            # References that all give one answer have no scale, and float32 would lose so small a ridge.
            gram[np.diag_indices(len(gram))] += max(_RIDGE * classes * self._scale, 1e-5 * gram.trace())
            white_CN, own_NK = _whitened(gram, inputs.T), values_NK[block]
            own = np.einsum("cn,cn->n", white_CN, white_CN)[:, None]
            predicted_NK[block] = (white_CN.T @ (white_CN @ own_NK) - own * own_NK) / (1 - own)
        return predicted_NK

    def _implied(self, outputs_NC: Floats) -> Floats:
        """The true class's output as the other outputs imply it, judged by the records of other classes."""
        covariance_CC = outputs_NC.T @ outputs_NC / len(outputs_NC)
        precision_CC = np.linalg.inv(covariance_CC + 0.05 * self._scale * np.eye(len(covariance_CC)))
        weights_CC = (-precision_CC / np.diag(precision_CC)[:, None]).astype(np.float32)
        return np.asarray(np.einsum("nc,nc->n", outputs_NC, weights_CC[self._labels]))


def _kernel(outputs_NC: Floats) -> Floats:
    directions = outputs_NC - 0.5 * outputs_NC.mean(axis=0)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-6
    kernel = (_KERNEL_SHARPNESS * directions) @ directions.T
    kernel -= _KERNEL_SHARPNESS
    np.exp(kernel, out=kernel)
    kernel += _CLASS_WIDE_VARIANCE
    kernel[np.diag_indices(len(kernel))] += _NOISE_VARIANCE
    return np.asarray(kernel)


def _root_of_inverse(covariance: Floats) -> Floats:
    """The inverse of Cholesky's lower factor. By halves it is mostly products, and only those let other threads run."""
    if len(covariance) <= _MOST_FOR_LAPACK:
        return _whitened(covariance.copy(), np.eye(len(covariance), dtype=np.float32).T)
    first, second = slice(half := len(covariance) // 2), slice(half, None)
    root = np.zeros_like(covariance)
    root[first, first] = upper = _root_of_inverse(covariance[first, first])
    across = covariance[second, first] @ upper.T
    root[second, second] = lower = _root_of_inverse(covariance[second, second] - across @ across.T)
    root[second, first] = -lower @ (across @ upper)
    return root


def _whitened(covariance: Floats, vectors: Floats) -> Floats:
    """Solves by one of Cholesky's factors, in half the time of an inverse. It overwrites both."""
    factor = scipy.linalg.lapack.spotrf(covariance.T, lower=True, clean=False, overwrite_a=True)[0]
    return np.asarray(scipy.linalg.blas.strsm(1, factor, vectors, lower=True, overwrite_b=True))
