"""From scores to flags and probabilities, by what the same attack gave on held-out shadows."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.optimize
import scipy.special

from shadowgraph.attacks.held_out import Scores
from shadowgraph.attacks.noise import Noise
from shadowgraph.metrics.intervals import Estimate, Z, lower_limit
from shadowgraph.records import Flags, Floats, has_both_sides, sampled

_UNIFORM_VARIANCE = 1 / 12  # Of a value that is spread evenly from 0 to 1, as a rank is.
_RUN_TO_RUN = 1.2  # How much more one model of a recipe may leak than another.
_NOISE_ALLOWED_FOR = (0.92, 1.25)  # A looser threshold does more harm than a stricter one, if it is wrong.
_MOST_RECORDS_TO_FIT = 250_000  # They fix the share of members to within a point. The threshold uses them all.


@dataclass(frozen=True)
class Calibration:
    flagged: Flags
    flagged_by_shadows: Flags
    """At the held-out shadows' own threshold, with no allowance for the target's noise."""
    resolvable: bool
    """False if the held-out shadows have too few non-members for the rate. Then nothing is flagged."""
    member_probability: Floats | None
    member_share: Estimate | None
    """Of the target's records. None if the attack can't tell members from non-members."""
    exceeds_shadows: bool = False
    """Whether the target looks more like members than the shadows' members do, as only a larger leak can."""


def threshold_for(non_members: Floats, fpr: float) -> float:
    """A further non-member scores above it with a chance of at most `fpr`. Infinite if these are too few to say."""
    allowed = int(fpr * (len(non_members) + 1))
    return float(-np.partition(-non_members, allowed - 1)[allowed - 1]) if allowed else np.inf


def _allowing_for(noise: Noise, non_members: Floats, fpr: float) -> float:
    """The threshold for a target whose non-members' scores spread as much more as its other outputs do."""
    if (least := 1.001 / (len(non_members) + 1)) > fpr:
        return threshold_for(non_members, fpr)
    rate = scipy.special.ndtr(np.clip(noise.ratio, *_NOISE_ALLOWED_FOR) * scipy.special.ndtri(fpr))
    return threshold_for(non_members, max(rate, least))


def calibrate(attack: Scores, members_HN: Flags | None, fpr: float, noise: Noise | None = None) -> Calibration | None:
    """None if the attack could not be tried on held-out shadows."""
    scores, held_out_HN = attack.target, attack.held_out_HN
    if held_out_HN is None or members_HN is None:
        return None
    non_members = held_out_HN[~members_HN]
    threshold = threshold_for(non_members, fpr)
    flags = scores > (_allowing_for(noise, non_members, fpr) if noise else threshold), scores > threshold
    resolvable = bool(np.isfinite(threshold))
    if not has_both_sides(members_HN):
        return Calibration(*flags, resolvable, None, None)

    rows = sampled(members_HN.shape[1], _MOST_RECORDS_TO_FIT)
    held_out_HN, members_HN = held_out_HN.take(rows, axis=1), members_HN.take(rows, axis=1)
    members = members_HN.ravel()
    even_odds = _probability_at_even_odds(held_out_HN.ravel(), members)
    target, held_out = even_odds(scores), even_odds(held_out_HN.ravel())

    own = sampled(len(scores), _MOST_RECORDS_TO_FIT)
    like_for_like = (scores if attack.parts_PN is None else attack.parts_PN).take(own, axis=-1).ravel()
    over, members_over = (like_for_like > threshold).mean(), (held_out_HN[members_HN] > threshold).mean()
    exceeds = lower_limit(over * len(own), len(own), 0.001) > _RUN_TO_RUN * max(members_over, fpr)

    share, prior = None, 0.5
    gap = held_out[members].mean() - held_out[~members].mean()
    if gap > 0:
        value = (even_odds(like_for_like).mean() - held_out[~members].mean()) / gap
        variance = (target.var() + held_out.var()) / len(own) / gap**2
        share = Estimate(*np.clip(value + Z * np.sqrt(variance) * np.array([0, -1, 1]), 0, 1).tolist())
        exceeds |= value - Z * np.sqrt(variance) > _RUN_TO_RUN
        # The less sure the estimate, the nearer the prior stays to a half.
        trust = _UNIFORM_VARIANCE / (_UNIFORM_VARIANCE + variance)
        prior = float(np.clip(trust * share.value + (1 - trust) / 2, 0.01, 0.99))
    probability = prior * target / (prior * target + (1 - prior) * (1 - target))
    return Calibration(*flags, resolvable, probability, share, bool(exceeds))


def _probability_at_even_odds(scores: Floats, members: Flags) -> Callable[[Floats], Floats]:
    """An isotonic fit, as if half of the records were members."""
    values, place = np.unique(scores, return_inverse=True)
    inside, outside = (np.bincount(place, side) / side.sum() for side in (members, ~members))
    fitted = scipy.optimize.isotonic_regression(inside / (inside + outside), weights=inside + outside)
    corners = np.union1d(fitted.blocks[:-1], fitted.blocks[1:] - 1)  # It is flat between the two ends of each block.
    unsure = 1 / (len(members) + 2)
    return lambda given: np.interp(given, values[corners], fitted.x[corners].clip(unsure, 1 - unsure))
