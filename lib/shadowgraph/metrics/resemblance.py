"""Whether the shadows behave like the target. Estimates and flags hold only as far as they do."""

import itertools
import math
from dataclasses import dataclass
from typing import Literal

import numpy as np

from shadowgraph.metrics.ranks import ranks
from shadowgraph.records import Flags, Floats

MOST_EXTRA_AUC = 0.02

_TOLERATED_GAP, _MOST_TOLERATED_GAP, _LEEWAY = 0.06, 0.3, 1.5
_MOST_COMPARED = 8
_PAIRED = 0.9  # Two shadows that disagree on more of the records than this are complementary.


Fault = Literal["learned_nothing", "other_confidence", "other_records", "remembers_more"]


@dataclass(frozen=True)
class Resemblance:
    resembles: bool
    gap: float
    """The largest difference between the distributions of the target's confidence and the shadows'."""
    tolerated_gap: float
    shadow_member_accuracy: float | None
    shadow_non_member_accuracy: float | None
    target_member_accuracy: float | None
    target_non_member_accuracy: float | None
    """These four are the task's test score, which for a classifier is its accuracy."""
    distance_ratio: float | None = None
    """How much further the target is from a shadow, record by record, than one shadow is from another."""
    agreement: float | None = None
    """The rank correlation of the target's confidence with the shadows' mean."""
    extra_auc: float | None = None
    """By how much, at least, the loss attack's AUC on the target exceeds that on the shadows."""
    fault: Fault | None = None
    noise_ratio: float | None = None
    """How much further the target's wrong-class outputs are from the shadows' mean than a held-out shadow's are."""
    steadier: bool = False
    """Whether that is far less. It weakens no attack, but is the mark of a target that was trained with less noise."""


def confidence_gap(target: Floats, shadows_HN: Floats, members_HN: Flags, share: float | None) -> float:
    """Kolmogorov's distance to the shadows' members and non-members, mixed in `share`, or as fits best."""
    grid = np.quantile(np.r_[target, shadows_HN[0]], np.linspace(0, 1, 201))

    def below(values: Floats) -> Floats:
        return np.asarray(np.searchsorted(np.sort(values), grid + 1e-6, side="right") / len(values))

    inside, outside = (shadows_HN[side] if side.any() else shadows_HN.ravel() for side in (members_HN, ~members_HN))
    shares = np.linspace(0, 1, 51)[:, None] if share is None else np.array([[share]])
    mixtures = shares * below(inside) + (1 - shares) * below(outside)
    return float(np.abs(mixtures - below(target)).max(axis=1).min())


def tolerated_gap(records: int, shadows_HN: Floats, members_HN: Flags) -> float:
    """What two runs of most recipes differ by, and what sampling adds; or more, if these shadows differ by more.

    A single tree, for one, gives a few large heaps of records values that move with every training.
    """
    usual, count = _TOLERATED_GAP + 1.63 / math.sqrt(records), min(len(shadows_HN), _MOST_COMPARED)
    own = [
        confidence_gap(shadows_HN[each], shadows_HN[rest], members_HN[rest], float(members_HN[each].mean()))
        for each in range(count)
        if len(rest := np.delete(np.arange(count), each))
    ]
    return max(usual, min(_LEEWAY * max(own, default=0), _MOST_TOLERATED_GAP))


def distance_ratio(target: Floats, shadows_HN: Floats, members_HN: Flags) -> float | None:
    """By ranks, so that a model which is only sharper is no further away. None if no two shadows compare.

    Two recipes can have one distribution of confidence and still be sure of different records. An attack gets
    its strength from knowing which.
    """
    own, *others = map(ranks, [target, *shadows_HN[:_MOST_COMPARED]])
    between = [
        np.abs(others[first] - others[second]).mean()
        for first, second in itertools.combinations(range(len(others)), 2)
        # The two of a pair share no record, and so differ more than the target does from either.
        if (members_HN[first] != members_HN[second]).mean() < _PAIRED
    ]
    if not between or not np.mean(between):
        return None
    return float(np.abs(np.array(others) - own).mean() / np.mean(between))


def agreement(target: Floats, shadows_HN: Floats) -> float:
    return agreements(target, shadows_HN.mean(axis=0)[None])[0]


def agreements(target: Floats, shadows_HN: Floats) -> list[float]:
    """The target's rank correlation with each."""
    own = ranks(target)
    return [
        float(np.corrcoef(own, each)[0, 1]) if np.ptp(own) and np.ptp(each) else 0.0 for each in map(ranks, shadows_HN)
    ]
