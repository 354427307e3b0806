"""Whether the non-members are strangers to the target. If they are not, a leak has nothing to show against."""

import numpy as np

from shadowgraph.attacks.suite import AttackScores
from shadowgraph.metrics.intervals import Estimate, Z
from shadowgraph.metrics.ranks import ranks
from shadowgraph.records import Floats, Membership, has_both_sides
from shadowgraph.scoring.dealing import of_each_side

_FEWEST_HELD_OUT = 2  # One can't show how far models differ by luck.
_MOST_OF_A_SIDE = 100_000  # A mean rank is then known to a thousandth.


def beside_shadows(attacked: AttackScores, truth: Membership) -> tuple[Estimate, Estimate] | None:
    """How far the non-members score above the held-out shadows' own, and the members above the non-members.

    Both are mean ranks, as shares of the way from the shadows' non-members to their members.
    """
    scores, members_HN = attacked.scores[attacked.default], attacked.members_HN
    if members_HN is None or scores.held_out_HN is None or len(members_HN) < _FEWEST_HELD_OUT:
        return None
    rows = of_each_side(truth.member, truth.known, _MOST_OF_A_SIDE)
    members_HN, members = members_HN[:, rows], truth.member[rows]
    if not all(map(has_both_sides, members_HN)):
        return None
    parts_PN = scores.target[None] if scores.parts_PN is None else scores.parts_PN
    ranks_MN = ranks(np.vstack([scores.held_out_HN[:, rows], parts_PN[:, rows]])) / len(members)
    ranks_HN, own = ranks_MN[: len(members_HN)], ranks_MN[len(members_HN) :].mean(axis=0)
    inside_H, outside_H = ((ranks_HN * side).sum(axis=1) / side.sum(axis=1) for side in (members_HN, ~members_HN))
    if (gap := (inside_H - outside_H).mean()) <= 0:
        return None
    of_members, of_others = (own[side].var() / side.sum() for side in (members, ~members))

    def as_share(lead: float, variance: float, of_shadows_H: Floats) -> Estimate:
        # Each model has luck of its own, which moves all its scores together.
        reach = Z * np.sqrt(variance + of_shadows_H.var(ddof=1) * (1 + 1 / len(of_shadows_H)))
        return Estimate(*((lead + reach * np.array([0, -1, 1])) / gap).clip(0, 1).tolist())

    return (
        as_share(own[~members].mean() - outside_H.mean(), of_others, outside_H),
        as_share(own[members].mean() - own[~members].mean(), of_members + of_others, inside_H - outside_H),
    )
