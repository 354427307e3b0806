"""The chance that a record is flagged if a model trains on it, from the shadows alone.

A small network learns which of a held-out shadow's members were flagged, from what the other shadows say of them.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import scipy.special

from shadowgraph.attacks.calibration import threshold_for
from shadowgraph.attacks.held_out import Observations
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.published import own_variance
from shadowgraph.attacks.signals import Stat
from shadowgraph.attacks.suite import AttackScores, held_out_scores
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.records import Floats, has_both_sides

# A target is attacked with all the shadows, and a held-out shadow with fewer. The power of their ratio that turns
# this into a higher false-positive rate of equal effect. docs/methods.md says how it was measured.
_WORTH_OF_MORE_REFERENCES = 0.6


@dataclass(frozen=True)
class Evidence:
    """What the shadows say of each record, without any one model's own outputs."""

    of_held_out: Sequence[Floats]
    """A matrix for each held-out shadow."""
    of_target: Sequence[Floats]
    """Several for the target's records, each made like one of those."""
    handicap: float

    def mapped(self, change: Callable[[Floats], Floats]) -> "Evidence":
        return Evidence([*map(change, self.of_held_out)], [*map(change, self.of_target)], self.handicap)


def evidence_of(seen: Observations) -> Evidence:
    held_out = seen.held_out
    assert held_out and seen.sums
    total, modelled = held_out.shadows.sums, seen.target.modelled
    # With one pair, a member's only IN shadow is the held-out one itself.
    folds = held_out.folds if held_out.leaves_references else [(held_out.models, total)]
    offline = seen.on_pool or not held_out.leaves_references
    by_fold = [_features(references, modelled, offline) for _, references in folds]
    of_held_out = [features for features, (group, _) in zip(by_fold, folds, strict=True) for _ in group]
    of_target = [_features(seen.sums, modelled, offline)] if seen.on_pool else by_fold
    references = np.mean([rest.models for _, rest in folds]) if held_out.leaves_references else 1
    return Evidence(of_held_out, of_target, float(total.models / references) ** _WORTH_OF_MORE_REFERENCES)


def _features(references: ShadowSums, modelled: int, offline: bool) -> Floats:
    inside, outside = references.sides
    stats = range(outside.total_NS.shape[1])
    columns = [outside.mean(stat) for stat in stats] + [np.log(own_variance(outside, modelled))]
    if not offline:
        columns += [inside.mean(stat) - outside.mean(stat) for stat in stats]
        columns.append(np.log(own_variance(inside, modelled)))
        for stat in {Stat.CONFIDENCE, modelled}:
            noise = np.sqrt(own_variance(inside, stat) + own_variance(outside, stat))
            columns.append(np.arcsinh(np.abs(inside.mean(stat) - outside.mean(stat)) / noise))
    return np.stack(columns, axis=1, dtype=np.float32)


def estimate_risk(evidence: Evidence, log_odds: Scorer) -> Floats:
    return np.asarray(scipy.special.expit(np.mean([log_odds(each) for each in evidence.of_target], axis=0)))


def fit_risk(blocks: Sequence[tuple[Evidence, AttackScores]], attack: str, fpr: float) -> Scorer | None:
    """None if that attack could not be tried on held-out shadows, or they can't resolve the rate."""
    if (found := held_out_scores([each for _, each in blocks], attack)) is None:
        return None
    (scores_HN, members_HN), handicap = found, blocks[0][0].handicap
    if not has_both_sides(members_HN) or np.isinf(threshold_for(scores_HN[~members_HN], fpr)):
        return None
    threshold = threshold_for(scores_HN[~members_HN], 1 - (1 - fpr) ** handicap)
    flagged = (scores_HN > threshold)[members_HN]
    of_held_out = (np.vstack([each.of_held_out[shadow] for each, _ in blocks]) for shadow in range(len(members_HN)))
    features = np.vstack([each[members] for each, members in zip(of_held_out, members_HN, strict=True)])
    log_ratio, prior = fit_network(features, flagged, (32, 16), 600_000, seed=0), scipy.special.logit(flagged.mean())
    return lambda features: log_ratio(features) + prior
