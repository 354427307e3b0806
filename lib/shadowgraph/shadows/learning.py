"""Whether shadows learned anything. One that did not treats members like the rest, and so can show no leak."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from shadowgraph.data.references.reference import Reference
from shadowgraph.metrics.sanity import LEAST_GAIN
from shadowgraph.progress import log
from shadowgraph.records import Flags, Predictions
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.tasks import Task

MARKS = "marks"


def what_it_learned(task: type[Task], model: Predictions, members: Flags) -> dict[str, float | bool | None]:
    """Facts for a shadow's manifest. The accuracy is the task's own test score. A replica may have no non-members."""
    quality = task.each_quality(model)
    inside = float(quality[members].sum() / max(members.sum(), 1))
    outside = None if members.all() else float(quality[~members].mean())
    return {"member_accuracy": inside, "non_member_accuracy": outside, "learned": task.has_learned(model, members)}


def warn_of_dead(shadows: Sequence[Artifact], reference: Reference) -> None:
    @cache
    def commonest_share() -> float:
        return float(np.bincount(reference.load().examples.labels).max() / reference.records)

    def learned(shadow: Artifact) -> bool:
        facts = shadow.facts
        if "learned" in facts:
            return bool(facts["learned"])
        # Older manifests have only the accuracy.
        return bool(facts.get("member_accuracy", np.inf) > commonest_share() + LEAST_GAIN)

    if dead := [shadow for shadow in shadows if not learned(shadow)]:
        log.warning(
            "%d of the %d shadows learned nothing: even on their own training records they score only %.1f%%, "
            "and do no better than a constant answer. Attacks that use them can't find a leak. Check the "
            "recipe's learning rate and epochs, and the labels.",
            len(dead),
            len(shadows),
            100 * np.mean([shadow.facts["member_accuracy"] for shadow in dead]),
        )
