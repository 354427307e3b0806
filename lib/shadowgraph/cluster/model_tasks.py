"""Models of many recipes, each as a Ray task. A long-lived trainer suits only one recipe."""

from collections.abc import Iterator, Sequence

from shadowgraph.cluster.placement import Placement
from shadowgraph.cluster.preflight import place_trainers
from shadowgraph.cluster.tasks import starmap
from shadowgraph.cluster.trainers import start_trainer, time_as_a_trainer
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.timing import Pace
from shadowgraph.storage.store import Store


def train_each(store: Store, models: Sequence[tuple[ShadowSpec, int]]) -> Iterator[float]:
    placement = place_trainers(store, models[0][0], len(models))
    jobs = [(store, spec, number, placement) for spec, number in models]
    return starmap(_train_one, jobs, "training", placement.cpus, gpus=placement.gpus, at_once=placement.workers)


def time_shadows(store: Store, spec: ShadowSpec) -> Pace:
    """Where they would train, as the driver's machine may be nothing like it."""
    placement = place_trainers(store, spec, len(spec.settings.wanted))
    (pace,) = starmap(time_as_a_trainer, [(spec, placement)], "timing", placement.cpus, gpus=placement.gpus, at_once=1)
    return pace


def _train_one(store: Store, spec: ShadowSpec, number: int, placement: Placement) -> float:
    return start_trainer(store, spec, placement).train([number])
