"""Whether the shadows are like enough to the target for an attack with them to count as a strong one."""

import math
from dataclasses import replace

from shadowgraph.metrics import resemblance
from shadowgraph.metrics.resemblance import Fault, Resemblance
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Membership, has_both_sides, sampled
from shadowgraph.scoring.dealing import of_each_side
from shadowgraph.scoring.fits import Fits
from shadowgraph.scoring.one_block import Attacked
from shadowgraph.verdict.findings import Quality

_LEAST_AGREEMENT, _CLEAR_AGREEMENT = 0.3, 0.2
_MOST_DISTANCE_RATIO = 1.15
_MOST_RECORDS = 200_000  # Sampling then adds under a tenth to any tolerance here.


def compare_with_shadows(
    attacked: Attacked, truth: Membership | None, quality: Quality, vouched_for: bool
) -> Resemblance:
    """On a pool, the shadows' records are not the target's, so only their distributions can be compared.

    Where replicas have vouched for the shadows, a distance from them is the target's luck.
    """
    fits, on_pool = attacked.fits, attacked.on_pool
    assert fits and fits.shadows and attacked.quality_totals is not None
    has_truth, confidence, noise = truth is not None and truth.known.any(), fits.confidence, attacked.noise
    known = confidence[truth.known] if truth and has_truth else confidence
    known, rows = known[sampled(len(known), _MOST_RECORDS)], sampled(fits.shadows.members_HN.shape[1], _MOST_RECORDS)
    confidence_HN, members_HN = fits.shadows.confidence_HN[:, rows], fits.shadows.members_HN[:, rows]
    share = float(truth.member[truth.known].mean()) if truth and has_truth else None
    gap = resemblance.confidence_gap(known, confidence_HN, members_HN, share)
    tolerated = resemblance.tolerated_gap(min(len(known), len(rows)), confidence_HN, members_HN)
    ratio = None if on_pool else resemblance.distance_ratio(confidence[rows], confidence_HN, members_HN)
    agreement = None if on_pool else resemblance.agreement(confidence[rows], confidence_HN)

    of_shadows = Roc.of(confidence_HN.ravel(), members_HN.ravel()) if has_both_sides(members_HN) else None
    extra = None
    if of_shadows and truth and has_both_sides(truth.member[truth.known]):
        sides = of_each_side(truth.member, truth.known, _MOST_RECORDS)
        extra = Roc.of(confidence[sides], truth.member[sides]).auc().low - of_shadows.auc().value

    # Shadows that only remember need not agree with the target, and those that only generalise need not leak.
    remember = of_shadows is not None and of_shadows.beats_chance(tries=10)
    faults: dict[Fault, bool] = {
        "learned_nothing": agreement is not None and agreement < _LEAST_AGREEMENT and not remember,
        "other_confidence": not vouched_for and gap > tolerated,
        "other_records": not vouched_for and (ratio or 0) > _MOST_DISTANCE_RATIO + 2 / math.sqrt(len(rows)),
        "remembers_more": extra is not None and extra > resemblance.MOST_EXTRA_AUC,
    }
    fault = next((name for name, found in faults.items() if found), None)
    on_members, on_others = (float(total / count) if count else None for total, count in attacked.quality_totals)
    own = quality.members, quality.non_members
    found = Resemblance(fault is None, gap, tolerated, on_members, on_others, *own, ratio, agreement, extra, fault)
    if noise is None:
        return found
    return replace(found, noise_ratio=noise.ratio, steadier=noise.steadier)


def count_useless(fits: Fits) -> int:
    """Averages over the shadows would hide a few that add nothing to an attack."""
    assert fits.shadows
    rows, members_HN = sampled(len(fits.confidence), _MOST_RECORDS), fits.shadows.members_HN
    agreements = resemblance.agreements(fits.confidence[rows], fits.shadows.confidence_HN[:, rows])
    least = max(agreements) / 3 if max(agreements) > _CLEAR_AGREEMENT else -1
    splits = {
        members.tobytes()
        for members, agreement in zip(members_HN, agreements, strict=True)
        if has_both_sides(members) and agreement >= least
    }
    return len(members_HN) - len(splits)
