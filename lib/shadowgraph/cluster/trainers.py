"""A trainer in a process of its own, whether Ray's or a child of the run."""

import pickle
from collections.abc import Generator, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING

import cloudpickle

from shadowgraph.cluster.placement import Placement, place
from shadowgraph.environment import reenter_job_folder, usable_cores
from shadowgraph.progress import log_to_stderr
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.shadows.timing import Pace, pace_here
from shadowgraph.shadows.worker import ShadowWorker
from shadowgraph.storage.store import Store

if TYPE_CHECKING:
    from shadowgraph.cluster.processes import Processes


def start_trainer(store: Store, spec: ShadowSpec, placement: Placement) -> ShadowWorker:
    return ShadowWorker(store, spec, _prepare_process(spec, placement))


def time_as_a_trainer(spec: ShadowSpec, placement: Placement) -> Pace:
    """Only for a kind of model that runs on torch."""
    from shadowgraph.models.engine.hardware import dedicate_process

    dedicate_process(threads := _prepare_process(spec, placement))
    return pace_here(replace(spec, training=spec.training.on_this_worker()), threads, placement.workers)


def _prepare_process(spec: ShadowSpec, placement: Placement) -> int:
    """Returns how many threads it may use."""
    log_to_stderr()
    reenter_job_folder()
    threads = placement.threads
    if spec.training.can_use_gpu:
        from shadowgraph.models.engine.hardware import claim_device  # Here, as it imports torch.

        threads = threads if claim_device(placement.gpus) else 1  # It has reserved no core.
    return threads


def train_in_children(
    processes: "Processes", store: Store, models: Sequence[tuple[ShadowSpec, int]]
) -> Generator[float, None, None]:
    placement = place([{"CPU": usable_cores()}], len(models), models[0][0].settings.workers)
    specs = {id(spec): spec for spec, _ in models}
    pickled = {identity: cloudpickle.dumps((store, spec, placement)) for identity, spec in specs.items()}
    jobs = [(pickled[id(spec)], number) for spec, number in models]
    return processes.starmap(_train, jobs, [shadow_name(number) for _, number in models], placement.workers)


def _train(pickled: bytes, number: int) -> float:
    return _trainer(pickled).train([number])


@lru_cache(maxsize=1)
def _trainer(pickled: bytes) -> ShadowWorker:
    """It is kept for the next shadow of its recipe, so the records are decoded once."""
    return start_trainer(*pickle.loads(pickled))
