"""Ranks. SciPy's take a stable sort, which is several times as slow."""

import numpy as np

from shadowgraph.records import Floats


def ranks(values: Floats) -> Floats:
    """From 1, among all the values of an array of any shape. Tied ones share their mean rank."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - (counts - 1) / 2)[place.reshape(values.shape)])
