"""From the settings to a checked plan for the shadows."""

from shadowgraph.datasets.reference import Reference
from shadowgraph.recipes.plan import plan_training
from shadowgraph.recipes.source import LiveRecipe
from shadowgraph.stages.ingest import ReferenceSettings, ingest
from shadowgraph.stages.shadows import ShadowPlan, ShadowSettings
from shadowgraph.storage.store import Store


def plan_shadows(
    store: Store,
    reference: Reference,
    settings: ShadowSettings,
    reading: ReferenceSettings | None,
    live: LiveRecipe | None = None,
    scratch: Store | None = None,
) -> ShadowPlan:
    pool = None
    if settings.pool and reading:  # The pool is read as the reference was, and takes its classes.
        changes = {"dataset": settings.pool, "classes": reference.class_names, "sample": None}
        pool = ingest(store, reading.model_copy(update=changes), scratch)
    plan = ShadowPlan(plan_training(reference, settings, live), settings, pool)
    plan.training.check()
    return plan
