"""Puts a learned attack's log-likelihood ratios on the scales that its users need."""

import numpy as np

from shadowgraph.attacks.held_out import Fitted, Scores
from shadowgraph.records import Floats

_LOWEST_LOG_RATIO = -700  # The exponential of more would overflow.


def on_one_scale(means: Floats, parts_SFN: Floats, held_out_HN: Floats, fitted: Fitted | None = None) -> Scores:
    """The mean of the target's parts, put back on the scale of a single one.

    A held-out shadow is seen through one network and one set of references. Averaging several narrows the
    non-members' scores, so a threshold from those would flag too few. Each mean is therefore
    replaced by the single score that has as many expected non-members above it. No order changes.
    """
    parts_PN, fitted = parts_SFN.reshape(-1, len(means)), Fitted() if fitted is None else fitted
    known, rescaled = fitted.once("scale", lambda: _scale_of(means, parts_PN))
    order, scores = np.argsort(means), np.empty(len(means))
    scores[order] = np.interp(means[order], known, rescaled)  # It is several times as quick in order.
    beyond = means - means.clip(known[0], known[-1])
    # A trace of the mean keeps records apart where the single scores tie.
    return Scores(scores + beyond + 1e-6 * means, held_out_HN, parts_PN)


def _scale_of(means: Floats, parts_PN: Floats) -> tuple[Floats, Floats]:
    """The distinct means from the lowest up, and the single score for each."""
    non_member, order = 1 - posterior(means), np.argsort(-parts_PN, axis=None)
    above_part = np.cumsum(non_member[order % len(means)]) / len(parts_PN)
    negated, rank = np.unique(-means, return_inverse=True)
    weight = np.bincount(rank, non_member)
    above_mean = np.cumsum(weight) - weight / 2
    return -negated[::-1], np.interp(above_mean, above_part, parts_PN.ravel()[order])[::-1].copy()


def posterior(log_ratios: Floats) -> Floats:
    """Membership probabilities, with the share of members estimated along with them."""
    share, odds_against = 0.5, np.exp(-log_ratios.clip(min=_LOWEST_LOG_RATIO), dtype=np.float64)
    for _ in range(30):
        probabilities: Floats = share / (share + (1 - share) * odds_against)
        share = float(np.clip(probabilities.mean(), 0.01, 0.99))
    return probabilities
