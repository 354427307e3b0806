"""Attacks on a language model that returns only text. docs/methods.md describes them."""

from collections.abc import Sequence
from enum import IntEnum

import numpy as np

from shadowgraph.records import Floats

_PRIOR = 0.5  # Added to each count, so that a token that never came, or always did, has finite odds.


class SampleStat(IntEnum):
    """A record's outputs, which are also its signals. The first three stand where `Stat` has them."""

    CONTINUATION = 0
    FOLLOWED = 1
    """The share of its answers that begin with the right token."""
    QUALITY = 2
    """The same share, whose mean is the test score."""
    COVERAGE = 3
    BASE_FIT = 4
    """The base's mean log-probability of the tokens after its cuts."""
    TOKENS = 5
    """How many those are."""
    UNANSWERED = 6
    """The share of its samples that were empty or refused."""


def of_record(counts: Sequence[Floats], starts: Sequence[int], base_T: Floats, samples: int) -> list[float]:
    """For each cut, `counts` has the answers, those that followed each token, and those that held each anywhere.

    `starts` are the places in `base_T` of the tokens that come first after the cuts.
    """
    followed, covered = zip(*(each[1:].reshape(2, -1) for each in counts), strict=True)
    answers = np.array([each[0] for each in counts])
    places = np.concatenate([start + np.arange(len(each)) for start, each in zip(starts, followed, strict=True)])
    distinct, token = np.unique(places, return_inverse=True)  # A token may follow two cuts.
    base_K = base_T[distinct].astype(np.float64)

    def of_each_token(of_cuts: Sequence[Floats]) -> Floats:
        return np.bincount(token, np.concatenate(of_cuts)).astype(np.float64)

    # A token is tried by each sample that has followed the record up to it.
    tried_K = of_each_token([np.r_[count, each[:-1]] for count, each in zip(answers, followed, strict=True)])
    hits_K, expected_K = of_each_token(followed), tried_K * np.exp(base_K)
    gain_K = _log_odds(hits_K, tried_K) - _log_odds(expected_K, tried_K)
    # Most tokens of a member rise a little, while a few of any record rise a lot, so each counts for 1 at most.
    continuation = np.tanh(gain_K).sum() / np.sqrt(max(int(np.count_nonzero(tried_K)), 1))

    coverage = np.mean(-base_K * (of_each_token(covered) > 0))
    share = sum(each[0] for each in followed) / max(answers.sum(), 1)
    return [continuation, share, share, coverage, base_K.mean(), len(base_K), 1 - answers.mean() / samples]


def _log_odds(hits_K: Floats, tried_K: Floats) -> Floats:
    return np.asarray(np.log((hits_K + _PRIOR) / (tried_K - hits_K + _PRIOR)))
