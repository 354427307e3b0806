"""The attacks of the literature that need no training. docs/methods.md gives their sources."""

import numpy as np
import scipy.special
import scipy.stats

from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.sums import Moments, ShadowSums
from shadowgraph.records import Floats, Rows, row_blocks

# How many shadows' worth of weight the shared variance has against a record's own.
_SHARED_VARIANCE_WEIGHT = 16
_PRIOR_FREEDOM = 3
_SMALLEST_VARIANCE = 1e-6  # Shadows may agree exactly, and a density divides by it.
_SMALLEST_PROBABILITY = 1e-300  # Near the least that float64 holds, so that its log is finite.


def loss(target: Signals) -> Floats:
    return target[Stat.CONFIDENCE]


def modified_entropy(target: Signals) -> Floats:
    """As minus the log of the entropy, which keeps apart records whose entropy would round to 0."""
    assert target.classes and target.classes.log_p_NC is not None
    log_p_NC, labels, phi = target.classes.log_p_NC, target.classes.labels, target[Stat.CONFIDENCE]
    others = np.concatenate([_entropy_of_others(log_p_NC[rows], labels[rows]) for rows in row_blocks(log_p_NC)])
    return -np.log(np.maximum(others + scipy.special.expit(-phi) * np.logaddexp(0, -phi), _SMALLEST_PROBABILITY))


def _entropy_of_others(log_p_NC: Floats, labels: Rows) -> Floats:
    p_NC = np.exp(log_p_NC, dtype=np.float64)
    rows, top = np.arange(len(p_NC)), log_p_NC.argmax(axis=1)
    of_top = p_NC[rows, top]
    p_NC[rows, top] = 0
    # Only a row's largest probability can be too near 1 to subtract; its complement is the sum of the rest.
    top_term = -of_top * np.log(p_NC.sum(axis=1).clip(_SMALLEST_PROBABILITY, 1)) * (top != labels)
    p_NC[rows, labels] = 0
    # The series is exact to rounding where it is used, and log1p takes five times as long.
    minus_log_NC = np.where(p_NC < 1e-5, p_NC * (1 + p_NC / 2), -np.log(1 - p_NC.clip(max=0.75)))
    return np.asarray(top_term + np.einsum("nc,nc->n", p_NC, minus_log_NC))


def variance(side: Moments, stat: int) -> Floats:
    """Each record's variance, shrunk toward that of all values: few shadows share one, many have their own."""
    shared = max(side.overall_variance(stat), _SMALLEST_VARIANCE)
    freedom = np.maximum(side.count - 1, 0)
    weight = _SHARED_VARIANCE_WEIGHT / np.maximum(freedom, 1)
    return (side.scatter(stat) + weight * shared) / (freedom + weight)


def lira_online(target: Signals, references: ShadowSums, stat: int | None = None) -> Floats:
    stat = target.modelled if stat is None else stat

    def log_density(side: Moments) -> Floats:
        spread = variance(side, stat)
        return -0.5 * ((target[stat] - side.mean(stat)) ** 2 / spread + np.log(spread))

    return log_density(references.inside) - log_density(references.outside)


def own_variance(side: Moments, stat: int) -> Floats:
    """Each record's, shrunk toward what is usual within a record. Signed errors differ far more between records."""
    freedom, scatter = np.maximum(side.count - 1, 0), side.scatter(stat)
    usual = np.median(scatter[freedom > 0] / freedom[freedom > 0]) if freedom.any() else side.overall_variance(stat)
    return (scatter + _PRIOR_FREEDOM * max(usual, _SMALLEST_VARIANCE)) / (freedom + _PRIOR_FREEDOM)


def lira_student(target: Signals, references: ShadowSums) -> Floats:
    """Online LiRA with Student's t, which allows for each record's mean and variance being estimates."""
    stat = target.modelled

    def log_density(side: Moments) -> Floats:
        scale = np.sqrt(own_variance(side, stat) * (1 + 1 / np.maximum(side.count, 1)))
        freedom = np.maximum(side.count - 1, 0) + _PRIOR_FREEDOM
        return np.asarray(scipy.stats.t.logpdf(target[stat], freedom, side.mean(stat), scale))

    return log_density(references.inside) - log_density(references.outside)


def lira_offline(target: Signals, references: ShadowSums) -> Floats:
    stat = Stat.CONFIDENCE
    return (target[stat] - references.outside.mean(stat)) / np.sqrt(variance(references.outside, stat))


def rmia_online(target: Signals, references: ShadowSums) -> Floats:
    sides = references.inside.mean(Stat.LIKELIHOOD) + references.outside.mean(Stat.LIKELIHOOD)
    return target.log_likelihood - np.log(np.maximum(sides / 2, _SMALLEST_PROBABILITY))


def rmia_offline(target: Signals, references: ShadowSums, a: float) -> Floats:
    """The shadows' IN probability is taken to be a * OUT + 1 - a."""
    expected = ((1 + a) * references.outside.mean(Stat.LIKELIHOOD) + (1 - a)) / 2
    return target.log_likelihood - np.log(np.maximum(expected, _SMALLEST_PROBABILITY))
