"""Sets the target beside its replicas."""

import numpy as np

from shadowgraph.attacks.held_out import Observations
from shadowgraph.attacks.signals import Stat
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.replicas import Compared, Replication
from shadowgraph.parallel import Starmap
from shadowgraph.scoring.shadow_sums import gather
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import Task


def compare_with_replicas(
    subject: Subject, task: Task, seen: Observations, replicas: ShadowSet, starmap: Starmap
) -> Replication | None:
    if not (seen.held_out and (truth := subject.truth)):
        return None
    read = gather(subject, [task], replicas.tables, None, starmap).variants[0].held_out
    assert read
    models, shadows = [seen.target, *(each.signals for each in read.shadows.kept)], seen.held_out.shadows.kept
    outputs, fit = (
        Compared(np.stack([each[stat] for each in models]), np.stack([each.signals[stat] for each in shadows]))
        for stat in (seen.target.modelled, Stat.CONFIDENCE)
    )
    members_HN = np.stack([each.members for each in shadows])
    return Replication.of(outputs, fit, truth.member, truth.known & ~truth.member, members_HN)
