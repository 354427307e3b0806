"""Whether the non-members are strangers to the target. If they are not, a leak has nothing to show against."""

import numpy as np
import scipy.stats

from shadowgraph.attacks.suite import Attacked
from shadowgraph.data.near_copies import near_copies
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.intervals import Estimate, Z, proportion
from shadowgraph.metrics.kinship import share_of_near_copies
from shadowgraph.records import Flags, Floats, Membership, Rows, has_both_sides

_FEWEST_HELD_OUT = 2


def near_copies_among(subject: Subject, rows: Rows, features_NF: Floats | None, members: Flags) -> Estimate | None:
    """The last two are of those `rows`. A language model's near copies were set aside when its records were read."""
    if subject.inputs is None or features_NF is None:
        return None
    if subject.inputs.kind != "texts":
        return share_of_near_copies(features_NF, subject.predictions.labels[rows], members)
    texts = [str(subject.inputs[row]) for row in rows]
    return proportion(near_copies(texts, members, ~members).sum(), (~members).sum())


def like_members(attacked: Attacked, truth: Membership) -> Estimate | None:
    """Where the non-members' mean rank lies, from that of the held-out shadows' non-members to their members'."""
    scores, members_HN = attacked.scores[attacked.default], attacked.members_HN
    if members_HN is None or scores.held_out_HN is None or len(members_HN) < _FEWEST_HELD_OUT:
        return None
    others = truth.known & ~truth.member
    theirs_HN, members_HN = scores.held_out_HN[:, others], members_HN[:, others]
    if not all(map(has_both_sides, members_HN)):
        return None
    own_PN = (scores.target[None] if scores.parts_PN is None else scores.parts_PN)[:, others]
    ranks_MN = scipy.stats.rankdata(np.vstack([theirs_HN, own_PN])).reshape(-1, others.sum()) / others.sum()
    ranks_HN, own = ranks_MN[: len(theirs_HN)], ranks_MN[len(theirs_HN) :].mean(axis=0)
    outside_H = np.array([ranks[~members].mean() for ranks, members in zip(ranks_HN, members_HN, strict=True)])
    if (gap := ranks_HN[members_HN].mean() - outside_H.mean()) <= 0:
        return None
    # Each model has its own luck, which moves all its scores together.
    reach = Z * np.sqrt(own.var() / len(own) + outside_H.var(ddof=1) * (1 + 1 / len(outside_H))) / gap
    share = (own.mean() - outside_H.mean()) / gap
    return Estimate(*np.clip([share, share - reach, share + reach], 0, 1).tolist())
