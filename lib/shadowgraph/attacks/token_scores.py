"""The published attacks on a language model that need no shadow. docs/language-models.md gives their sources."""

import numpy as np

from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.records import Floats

_HARDEST_SHARE = 0.2
_WINDOWS = (2, 3, 4, 6, 9, 13)
_LEAST_CHANGE = 0.01  # In nats. It keeps the ratio finite where no token fell.


def min_k(own: Tokens) -> Floats:
    """The mean of the fifth of its tokens that are least likely."""
    ascending_T = own.own_T[np.lexsort((own.own_T, own.record_T))]
    count = np.ceil(_HARDEST_SHARE * own.lengths)
    taken_T = own.place_T < count[own.record_T]
    return own.mean(ascending_T * taken_T * (own.lengths / np.maximum(count, 1))[own.record_T])


def ez_mia(own: Tokens, gain_T: Floats) -> Floats:
    """The log of the rises over the falls, among the tokens that the model did not put first."""
    missed_T = gain_T * ~own.first_choice_T
    rises, falls = (own.total(np.maximum(sign * missed_T, 0)) + _LEAST_CHANGE for sign in (1, -1))
    return np.log(rises / falls)


def windows(own: Tokens, gain_T: Floats) -> Floats:
    """The share of its short runs of tokens that have become likelier. A run that is too long takes them all."""
    before, length_T, shares = np.r_[0, np.cumsum(gain_T, dtype=np.float64)], own.lengths[own.record_T], []
    for size in _WINDOWS:
        size_T = np.minimum(size, length_T)
        starts = np.flatnonzero(own.place_T + size_T <= length_T)
        rose = np.bincount(own.record_T[starts], before[starts + size_T[starts]] > before[starts], len(own.lengths))
        shares.append((rose + 0.5) / (np.maximum(own.lengths - size, 0) + 2))  # Few runs say little.
    return np.asarray(np.mean(shares, axis=0))
