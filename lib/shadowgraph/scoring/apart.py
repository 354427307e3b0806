"""Scores for the records that no shadow may train on: validation records, and test records that are no non-members.

Among the others they would give themselves away, as records that have no IN shadow. So they are attacked apart, as a
pool's candidates are, and are in no figure.
"""

from dataclasses import replace

import numpy as np

from shadowgraph.attacks.held_out import Scores
from shadowgraph.attacks.suite import AttackScores
from shadowgraph.data.subject import Subject
from shadowgraph.records import Floats
from shadowgraph.scoring.attacking import Attacking
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew
from shadowgraph.scoring.scored import FlagsAndRisk
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import Task


def score_apart(subject: Subject, task: Task, shadows: ShadowSet, beside: FlagsAndRisk, fpr: float) -> FlagsAndRisk:
    """They get the columns that the other records have in `beside`, but for the attacks that need IN shadows."""
    attacking = Attacking(subject, Counting.of_records(subject), fpr, Crew(), "")
    attacked, theirs = attacking.run(task, [], shadows.tables).own.records, beside.attacked
    judged = FlagsAndRisk.of(attacked, None, None, fpr)
    scores = {name: each for name, each in attacked.scores.items() if name in theirs.scores}
    scores[theirs.default] = Scores(_on_the_scale_of(theirs, attacked))
    return replace(
        judged,
        attacked=AttackScores(scores, theirs.default),
        flagged=None if beside.flagged is None else judged.flagged,
        member_probability=None if beside.member_probability is None else judged.member_probability,
    )


def _on_the_scale_of(theirs: AttackScores, ours: AttackScores) -> Floats:
    """Our default attack's scores, as those of theirs that are as rare among the held-out shadows' non-members."""
    scores, own, other = ours.scores[ours.default].target, _of_non_members(ours), _of_non_members(theirs)
    if own is None or other is None:
        return ours.scores.get(theirs.default, ours.scores[ours.default]).target
    return np.asarray(np.quantile(other, np.searchsorted(np.sort(own), scores) / len(own)))


def _of_non_members(attacked: AttackScores) -> Floats | None:
    scores_HN, members_HN = attacked.scores[attacked.default].held_out_HN, attacked.members_HN
    return None if scores_HN is None or members_HN is None else scores_HN[~members_HN]
