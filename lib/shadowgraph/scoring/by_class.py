"""Each class's figures as a ceiling judges them, so that an average hides no rare class."""

import numpy as np

from shadowgraph.attacks.suite import AttackScores
from shadowgraph.metrics.classes import ClassScores, needs_more_non_members
from shadowgraph.records import Flags, Rows
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.verdict.exposure import SMALLEST_GROUP, ClassExposure


def class_exposure(
    classes: dict[str, Rows],
    known: KnownScores,
    counted: Flags,
    shadows: AttackScores | None,
    attack: str,
    settings: ScoreSettings,
) -> list[ClassExposure]:
    """`counted` marks those whose membership is known. `shadows` is None if they are too unlike the target to help."""
    held_out_HN = shadows.scores[attack].held_out_HN if shadows else None
    among_all = np.flatnonzero(counted)
    places = {name: known.among(records) for name, records in classes.items()}
    sizes = {name: int(known.members[rows].sum()) for name, rows in places.items()}
    small = [name for name, size in sizes.items() if 0 < size < SMALLEST_GROUP]
    looked_at = sum(map(bool, sizes.values())) + (len(small) > 1)

    def measured(name: str | None, rows: Rows, classes: int = 1) -> ClassExposure:
        scores_MN, members_MN = known.scores[attack][None, rows], known.members[None, rows]
        is_rare = needs_more_non_members(members_MN[0], settings.fpr)
        if is_rare and shadows and shadows.members_HN is not None and held_out_HN is not None:
            scores_MN = np.vstack([scores_MN, held_out_HN[:, among_all[rows]]])
            members_MN = np.vstack([members_MN, shadows.members_HN[:, among_all[rows]]])
        scores = ClassScores.of(scores_MN, members_MN, settings.fpr)
        figures = (scores.tpr(settings.fpr, looked_at), scores.auc(looked_at)) if scores else (None, None)
        return ClassExposure(name, classes, int(known.members[rows].sum()), *figures)

    found = [measured(name, places[name]) for name, size in sizes.items() if size >= SMALLEST_GROUP]
    # A small class may be a person. Several are judged together, and one by one only where that shows a leak.
    alone = [measured(None if settings.summary_only else name, places[name]) for name in small]
    if len(small) < 2:
        return found + alone
    pool = measured(None, np.unique(np.concatenate([places[name] for name in small])), len(small))
    return [*found, pool, *(each for each in alone if each.tpr and each.tpr.found.low > settings.fpr)]
