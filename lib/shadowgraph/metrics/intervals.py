"""Estimates with 95% intervals."""

from dataclasses import dataclass

import numpy as np
import scipy.special
from numpy.typing import ArrayLike

from shadowgraph.records import Floats, Rows

ALPHA = 0.05  # Every interval is at 95%.
Z = float(scipy.special.ndtri(1 - ALPHA / 2))


@dataclass(frozen=True)
class Estimate:
    value: float
    low: float
    high: float


def lower_limits(hits: ArrayLike, trials: ArrayLike, tail: float) -> Floats:
    """Clopper and Pearson's exact limit: the true rate is lower with probability at most `tail`."""
    return np.where(np.greater(hits, 0), scipy.special.betaincinv(hits, np.subtract(trials, hits) + 1, tail), 0.0)


def lower_limit(hits: float, trials: float, tail: float) -> float:
    return float(lower_limits(hits, trials, tail))


def upper_limit(hits: float, trials: float, tail: float) -> float:
    return 1 - lower_limit(trials - hits, trials, tail)


def proportion(hits: float, trials: float) -> Estimate:
    return Estimate(float(hits / trials), lower_limit(hits, trials, ALPHA / 2), upper_limit(hits, trials, ALPHA / 2))


def mean_of(values: Floats, clusters: Rows) -> Estimate:
    """Values of one cluster, such as a person's, need not be independent."""
    mean = float(values.mean())
    reach = Z * float(np.sqrt((np.bincount(clusters, values - mean) ** 2).sum())) / len(values)
    return Estimate(mean, mean - reach, mean + reach)
