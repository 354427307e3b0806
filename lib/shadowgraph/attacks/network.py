"""The small network that the learned attacks fit to shadows' known splits.

It is written out in numpy because fitting it is most of the time that scoring takes. scikit-learn's spends two
thirds of each step on bookkeeping, and torch takes longer to import than this takes to fit.
"""

import itertools
from collections.abc import Callable

import numpy as np
import scipy.special

from shadowgraph.records import Flags, Floats, Rows, has_both_sides, sampled

Scorer = Callable[[Floats], Floats]

_FEWEST_EPOCHS, _MOST_EPOCHS = 2, 24
_CHUNK = 2048  # This many rows' activations stay in the processor's cache.
_BATCH = 512
_FURTHEST_INPUT = 8.0
_RATE, _MOMENTUM, _SQUARES_MOMENTUM = 0.003, 0.9, 0.999


def fit_network(features: Floats, members: Flags, layers: tuple[int, ...], rows_seen: int, seed: int) -> Scorer:
    """Returns a function from features to the log-likelihood ratio of member to non-member."""
    if len(members) > (most := rows_seen // _FEWEST_EPOCHS):
        rows = sampled(len(members), most)
        features, members = some_rows(features, rows), members[rows]
    if not has_both_sides(members):
        return lambda features: np.zeros(len(features))
    centre = features.mean(axis=0, dtype=np.float64)
    spread = np.sqrt(sum(np.einsum("nf,nf->f", *2 * [each - centre]) for each in _chunks(features)) / len(features))
    centre, spread = centre.astype(np.float32), np.where(spread > 1e-7, spread, 1).astype(np.float32)

    def prepare(features: Floats) -> Floats:
        scaled = features - centre
        scaled /= spread
        return scaled.clip(-_FURTHEST_INPUT, _FURTHEST_INPUT, out=scaled).astype(np.float32, copy=False)

    rng = np.random.default_rng(seed)
    network = _Network((features.shape[1], *layers, 1), rng)
    epochs = int(np.clip(rows_seen // len(members), _FEWEST_EPOCHS, _MOST_EPOCHS))
    inputs = np.empty(features.shape, np.float32)  # By row, as batches are taken from it.
    for into, chunk in zip(_chunks(inputs), _chunks(features), strict=True):
        into[:] = prepare(chunk)
    network.fit(inputs, members.astype(np.float32), epochs, rng)
    prior = np.log(members.sum() / (~members).sum())

    def score(features: Floats) -> Floats:
        logits = [network.activations(prepare(each))[-1][:, 0] for each in _chunks(features)]
        return np.asarray(np.concatenate(logits, dtype=np.float64) - prior)

    return score


def some_rows(matrix: Floats, rows: Rows) -> Floats:
    """In its own layout, which is several times as quick as the other."""
    return matrix.T.take(rows, axis=1).T if matrix.flags.f_contiguous else matrix.take(rows, axis=0)


def _chunks(features: Floats) -> list[Floats]:
    return np.split(features, range(_CHUNK, len(features), _CHUNK))


class _Network:
    """Dense layers with ReLU. All parameters are views of one vector, so that Adam updates them in one go."""

    def __init__(self, widths: tuple[int, ...], rng: np.random.Generator) -> None:
        self._shapes = [
            (inputs + 1, outputs) for inputs, outputs in itertools.pairwise(widths)
        ]  # The last row is bias.
        glorot = [rng.uniform(-1, 1, shape).ravel() * np.sqrt(6 / sum(shape)) for shape in self._shapes]
        self._parameters = np.concatenate(glorot, dtype=np.float32)
        self._layers = self._as_layers(self._parameters)

    def _as_layers(self, vector: Floats) -> list[Floats]:
        parts = np.split(vector, np.cumsum([rows * columns for rows, columns in self._shapes])[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def activations(self, inputs: Floats) -> list[Floats]:
        """Each layer's inputs, then the logits."""
        values = [inputs]
        for layer in self._layers:
            outputs = values[-1] @ layer[:-1]
            outputs += layer[-1]
            if layer is not self._layers[-1]:
                outputs *= outputs > 0
            values.append(outputs)
        return values

    def fit(self, inputs: Floats, targets: Floats, epochs: int, rng: np.random.Generator) -> None:
        batch = min(_BATCH, max(1, len(targets) // 16))
        gradient, mean, squares, decay = np.zeros((4, len(self._parameters)), dtype=np.float32)
        for layer in self._as_layers(decay):
            layer[:-1] = np.clip(4000 / len(targets), 0.01, 1) / batch
        gradients, steps, history = self._as_layers(gradient), 0, []
        for _ in range(epochs):
            for rows in np.array_split(rng.permutation(len(targets)), -(-len(targets) // batch)):
                self._differentiate(inputs.take(rows, axis=0), targets[rows], gradients)
                gradient += decay * self._parameters
                steps += 1
                mean += (1 - _MOMENTUM) * (gradient - mean)
                squares += (1 - _SQUARES_MOMENTUM) * (gradient * gradient - squares)
                rate = _RATE * (1 - _SQUARES_MOMENTUM**steps) ** 0.5 / (1 - _MOMENTUM**steps)
                self._parameters -= rate * mean / (np.sqrt(squares) + 1e-8)
            history.append(self._parameters.copy())
        # The mean of the later epochs' weights is steadier than the last, most of all in the tail.
        self._parameters[:] = np.mean(history[epochs // 2 :], axis=0)

    def _differentiate(self, inputs: Floats, targets: Floats, gradients: list[Floats]) -> None:
        """Of the mean cross-entropy."""
        *values, logits = self.activations(inputs)
        error = scipy.special.expit(logits) - targets[:, None]
        error /= len(targets)
        ones = np.ones(len(targets), dtype=np.float32)
        for depth in reversed(range(len(gradients))):
            np.dot(values[depth].T, error, out=gradients[depth][:-1])
            np.dot(ones, error, out=gradients[depth][-1])
            if depth:
                error = np.dot(error, self._layers[depth][:-1].T)
                error *= values[depth] > 0
