"""Shadow models, each an artifact of its own. They depend on the reference and recipe, not on the target."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import dataclass, replace

import pyarrow as pa

from shadowgraph.data.outputs import predictions
from shadowgraph.errors import AuditError
from shadowgraph.progress import Progress, duration, log
from shadowgraph.shadows.count import with_count, with_usual_count
from shadowgraph.shadows.learning import warn_of_dead
from shadowgraph.shadows.replicas import replicas_for
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.shadows.worker import TABLE
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Artifact, CorruptError
from shadowgraph.storage.store import MissingError, Store
from shadowgraph.tasks import TASKS

_READERS = 4
_FEWEST_IN_A_ROUND = 4  # So that a record can have two shadows on each side.


@dataclass(frozen=True)
class TrainingOrder:
    store: Store
    spec: ShadowSpec
    shadows: list[int]
    deadline: float | None
    """On the monotonic clock. No pair is started that is expected to end after it."""


RunTraining = Callable[[TrainingOrder], Generator[int, None, None]]


@dataclass(frozen=True)
class Shadows:
    artifacts: list[Artifact]
    trained: int
    replicas: Sequence[Artifact] = ()


def find_shadows(store: Store, spec: ShadowSpec, withdraw: bool = True, verify: bool = True) -> dict[int, Artifact]:
    """Those of the spec's shadows that are in the store, and whole.

    Without `verify`, no table is downloaded, so `read_shadow` is the first to see damage within one.
    """
    return _find(store, spec, with_usual_count(spec).settings.wanted, withdraw, verify)


def _find(store: Store, spec: ShadowSpec, numbers: Sequence[int], withdraw: bool, verify: bool) -> dict[int, Artifact]:
    find = artifacts.find if verify else _find_unread
    with ThreadPoolExecutor(_READERS) as readers:
        found = readers.map(lambda number: find(store, spec.key(number).folder, withdraw), numbers)
        return {number: artifact for number, artifact in zip(numbers, found, strict=True) if artifact}


def _find_unread(store: Store, folder: str, withdraw: bool = True) -> Artifact | None:
    try:
        artifact = artifacts.read_manifest(store, folder)
        if store.exists(f"{folder}/{artifact.attempt}/{TABLE}"):
            return artifact
    except MissingError:
        return None
    except CorruptError:
        pass
    return artifacts.find(store, folder, withdraw)  # It reports the damage, and withdraws the shadow.


def missing_shadows(spec: ShadowSpec, ready: dict[int, Artifact]) -> list[int]:
    return [shadow for shadow in with_usual_count(spec).settings.wanted if shadow not in ready]


def first_rounds(store: Store, spec: ShadowSpec, rounds: int) -> ShadowSpec | None:
    """None if they would be all its shadows, or if the store has all those."""
    whole, size = len(spec.settings.wanted), spec.settings.in_whole_rounds(_FEWEST_IN_A_ROUND)
    count = rounds * (size if size < whole else _FEWEST_IN_A_ROUND)
    is_less = count < whole and missing_shadows(spec, find_shadows(store, spec, verify=False))
    return with_count(spec, count) if is_less else None


def train_shadows(
    store: Store,
    spec: ShadowSpec,
    run: RunTraining,
    on_ready: Callable[[int, Artifact], None] = lambda shadow, artifact: None,
    stored: dict[int, Artifact] | None = None,
    verify: bool = True,
) -> Shadows:
    """Trains only those that the store lacks. `run` yields each shadow once it is committed."""
    spec = with_usual_count(spec)
    settings, wanted = spec.settings, spec.settings.wanted
    deadline = time.monotonic() + 60 * settings.minutes if settings.minutes else None
    ready = find_shadows(store, spec, verify=verify) if stored is None else dict(stored)
    reused, missing = set(ready), missing_shadows(spec, ready)
    to_train = f"as many as fit in {duration(60 * settings.minutes)}" if settings.minutes and missing else len(missing)
    log.info("Shadows: %d reused, %s to train.", len(ready), to_train)
    for shadow, artifact in ready.items():
        on_ready(shadow, artifact)

    # Replicas share the shadows' trainers, unless a time budget must first decide how many there are.
    replicas = [] if deadline else replicas_for(spec, len(wanted))
    of_replicas = _find(store, spec, replicas, True, verify)
    missing += sorted({*replicas} - of_replicas.keys())
    for number, artifact in _train(TrainingOrder(store, spec, missing, deadline), run):
        if number < 0:
            of_replicas[number] = artifact
        else:
            ready[number] = artifact
            on_ready(number, artifact)
    whole = [shadow for shadow in wanted if shadow in ready and (shadow ^ 1 in ready or not settings.paired)]
    if len(whole) < len(wanted) and not (deadline and whole):
        raise AuditError(f"Only {len(ready)} of {len(wanted)} shadows were trained. Run again to finish.")
    found = [ready[shadow] for shadow in whole]
    warn_of_dead(found, spec.training.reference)
    shadows = Shadows(found, len(set(whole) - reused), [of_replicas[number] for number in replicas])
    return add_replicas(store, spec, shadows, run) if deadline else shadows


def add_replicas(store: Store, spec: ShadowSpec, shadows: Shadows, run: RunTraining) -> Shadows:
    """For shadows that were trained before their number, or the target's members, were known."""
    wanted = replicas_for(spec, len(shadows.artifacts))
    ready = _find(store, spec, wanted, True, True)
    ready |= _train(TrainingOrder(store, spec, [number for number in wanted if number not in ready], None), run)
    return replace(shadows, replicas=[ready[number] for number in wanted])


def _train(order: TrainingOrder, run: RunTraining) -> Iterator[tuple[int, Artifact]]:
    if not order.shadows:
        return
    progress = Progress("Training shadows", len(order.shadows))
    with closing(run(order)) as committed, closing(progress):
        for done, number in enumerate(committed, 1):
            artifact = artifacts.read_manifest(order.store, order.spec.key(number).folder)
            log.info("Trained %s %s", shadow_name(number), _describe(artifact, order.spec.training.reference.task))
            if order.deadline is None:  # Otherwise the clock decides how many there are.
                progress.update(done)
            yield number, artifact


def read_shadow(artifact: Artifact, class_names: list[str]) -> pa.Table:
    """With today's names: renaming a class does not retrain a shadow."""
    return predictions.with_class_names(parquet.from_bytes(artifact.read(TABLE), artifact.folder), class_names)


def _describe(artifact: Artifact, task: str) -> str:
    facts = artifact.facts
    quality = TASKS[task].describe_quality(facts["member_accuracy"], facts["non_member_accuracy"])
    return f"in {duration(facts['seconds'])} on {facts['device']}: {quality}."
