"""Whether the shadows are like enough to the target for an attack with them to count as a strong one."""

import math
from dataclasses import replace

import numpy as np

from shadowgraph.attacks.held_out import Observations
from shadowgraph.attacks.noise import Noise
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.sums import Shadow
from shadowgraph.metrics import resemblance
from shadowgraph.metrics.resemblance import Fault, Resemblance
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Membership, has_both_sides
from shadowgraph.verdict.findings import Quality

_LEAST_AGREEMENT, _CLEAR_AGREEMENT = 0.3, 0.2
_MOST_DISTANCE_RATIO = 1.15


def compare_with_shadows(
    seen: Observations, truth: Membership | None, quality: Quality, noise: Noise | None, vouched_for: bool
) -> Resemblance:
    """On a pool, the shadows' records are not the target's, so only their distributions can be compared.

    Where replicas have vouched for the shadows, a distance from them is the target's luck.
    """
    assert seen.held_out
    target, shadows, on_pool = seen.target, seen.held_out.shadows, seen.on_pool
    has_truth = truth is not None and truth.known.any()
    rows = truth.known if truth and has_truth else np.ones(len(target), dtype=bool)
    confidence = target[Stat.CONFIDENCE]
    confidence_HN = np.stack([shadow.signals[Stat.CONFIDENCE] for shadow in shadows.kept])
    members_HN = np.stack([shadow.members for shadow in shadows.kept])
    share = float(truth.member[rows].mean()) if truth and has_truth else None
    gap = resemblance.confidence_gap(confidence[rows], confidence_HN, members_HN, share)
    tolerated = resemblance.tolerated_gap(min(int(rows.sum()), members_HN.shape[1]), confidence_HN, members_HN)
    ratio = None if on_pool else resemblance.distance_ratio(confidence, confidence_HN, members_HN)
    agreement = None if on_pool else resemblance.agreement(confidence, confidence_HN)

    of_shadows = Roc.of(confidence_HN.ravel(), members_HN.ravel()) if has_both_sides(members_HN) else None
    extra = None
    if of_shadows and truth and has_both_sides(truth.member[truth.known]):
        extra = Roc.of(confidence[rows], truth.member[rows]).auc().low - of_shadows.auc().value

    # Shadows that only remember need not agree with the target, and those that only generalise need not leak.
    remember = of_shadows is not None and of_shadows.beats_chance(tries=10)
    faults: dict[Fault, bool] = {
        "learned_nothing": agreement is not None and agreement < _LEAST_AGREEMENT and not remember,
        "other_confidence": not vouched_for and gap > tolerated,
        "other_records": not vouched_for and (ratio or 0) > _MOST_DISTANCE_RATIO + 2 / math.sqrt(len(target)),
        "remembers_more": extra is not None and extra > resemblance.MOST_EXTRA_AUC,
    }
    fault = next((name for name, found in faults.items() if found), None)
    sides = shadows.sums.inside, shadows.sums.outside
    on_members, on_others = (side.overall_mean(Stat.QUALITY) if side.count.any() else None for side in sides)
    own = quality.members, quality.non_members
    found = Resemblance(fault is None, gap, tolerated, on_members, on_others, *own, ratio, agreement, extra, fault)
    if noise is None:
        return found
    return replace(found, noise_ratio=noise.ratio, steadier=noise.steadier)


def count_useless(target: Signals, shadows: list[Shadow]) -> int:
    """Averages over the shadows would hide a few that add nothing to an attack."""
    agreements = [
        resemblance.agreement(target[Stat.CONFIDENCE], each.signals[Stat.CONFIDENCE][None]) for each in shadows
    ]
    least = max(agreements) / 3 if max(agreements) > _CLEAR_AGREEMENT else -1
    splits = {
        shadow.members.tobytes()
        for shadow, agreement in zip(shadows, agreements, strict=True)
        if has_both_sides(shadow.members) and agreement >= least
    }
    return len(shadows) - len(splits)
