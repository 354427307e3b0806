"""Shadow models, each an artifact of its own. They depend on the reference and recipe, not on the target."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pyarrow as pa
from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from shadowgraph.datasets import predictions
from shadowgraph.datasets.reference import Reference
from shadowgraph.errors import AuditError, InputError
from shadowgraph.progress import duration, log
from shadowgraph.recipes.kept_checkpoints import KeptCheckpoints
from shadowgraph.recipes.plan import TrainingPlan, TrainingSettings
from shadowgraph.records import POOL_PREFIX, Examples, Predictions, Rows, join_inputs
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Artifact, Key
from shadowgraph.storage.store import Store
from shadowgraph.training import hardware, splits
from shadowgraph.training.engine import Trained
from shadowgraph.training.learner import Job

TABLE = "predictions.parquet"
MOST_SHADOWS = 4096
MOST_IN_A_BUDGET = 256

_READERS = 4
_KEY_IN_METADATA = b"shadowgraph.shadow"


class ShadowSettings(TrainingSettings):
    count: int | None = Field(default=None, ge=0, le=MOST_SHADOWS)
    minutes: PositiveFloat | None = None
    """A time budget. With `count` as well, whichever ends first."""
    fraction: float = Field(default=0.5, gt=0, lt=1)
    pool: str | None = None
    """A dataset to train on in place of the reference, whose records the shadows then never see."""
    workers: PositiveInt | None = None
    gpus_per_worker: float | None = None
    wait_minutes: PositiveFloat = 60
    """How long to wait while no trainer can start."""
    shared_store: bool = False
    """Says that every node mounts a local store."""

    @property
    def paired(self) -> bool:
        return self.fraction == 0.5 and self.pool is None

    @property
    def wanted(self) -> range:
        return range(MOST_IN_A_BUDGET if self.count is None else self.count)

    @field_validator("gpus_per_worker")
    @classmethod
    def _at_most_one_gpu(cls, gpus: float | None) -> float | None:
        if gpus is not None and not 0 <= gpus <= 1:
            raise ValueError("must be from 0 to 1, as a model trains on one GPU")
        return gpus

    @model_validator(mode="after")
    def _has_a_usable_count(self) -> Self:
        if self.count is None and self.minutes is None:
            raise ValueError("give a number of shadows, or a time budget in minutes")
        if self.paired and self.count and self.count % 2:
            raise ValueError(f"shadows come in complementary pairs, so ask for {self.count + 1}, not {self.count}")
        return self


@dataclass(frozen=True)
class ShadowPlan:
    training: TrainingPlan
    settings: ShadowSettings
    pool: Reference | None = None

    def __post_init__(self) -> None:
        if self.pool and self.pool.form != self.training.reference.form:
            raise InputError("The pool must hold what the reference does: images, or the same columns in one order.")

    def key(self, shadow: int) -> Key:
        payload = {**self.training.payload, "shadow": shadow}
        if not self.settings.paired:
            payload |= {"fraction": self.settings.fraction, "pool": self.pool and self.pool.content_digest}
        return Key("shadows", payload)

    def records(self) -> tuple[Examples, Rows]:
        """Every record to predict, and the groups of the first ones, which are those to train on."""
        candidates = self.training.reference.load()
        if self.pool is None:
            return candidates.examples, candidates.groups
        pool, forbidden = self.pool.load(), set(candidates.digests)
        allowed = np.flatnonzero([digest not in forbidden for digest in pool.digests])
        if len(allowed) < 2:
            raise InputError("The pool has no records of its own: they are all in the reference too.")
        ours, theirs = pool.examples.take(allowed), candidates.examples
        ids = [POOL_PREFIX + id_ for id_ in ours.ids] + theirs.ids
        inputs, labels = join_inputs([ours.inputs, theirs.inputs]), np.r_[ours.labels, theirs.labels]
        _, groups = np.unique(pool.groups[allowed], return_inverse=True)
        return Examples(ids, inputs, labels, theirs.class_names), groups

    def job(self, shadow: int, groups: Rows, records: int) -> Job:
        seed, members = self.settings.seed, np.zeros(records, dtype=bool)
        if self.settings.paired:
            members[:] = splits.shadow_members(groups, seed, shadow)
        else:
            members[: len(groups)] = splits.independent_members(groups, seed, shadow, self.settings.fraction)
        return Job(shadow_name(shadow), members, splits.shadow_seed(seed, shadow))


def shadow_name(shadow: int) -> str:
    return f"shadow-{shadow:03d}"


class Trainer:
    """One worker. It decodes the data and puts it on its device once, for all the shadows that it trains.

    All work on the device happens in one thread, so a second caller can train while the first commits.
    """

    def __init__(self, store: Store, plan: ShadowPlan, threads: int) -> None:
        self._store, self._plan = store, plan
        self._device = ThreadPoolExecutor(1, initializer=hardware.dedicate_process, initargs=(threads,))
        examples, self._groups = plan.records()
        self._ids, self._labels, self._class_names = examples.ids, examples.labels, examples.class_names
        self._engine = self._device.submit(plan.training.engine, examples).result()
        self._at_once = self._device.submit(lambda: self._engine.at_once).result()

    def at_once(self) -> int:
        return self._at_once

    def train(self, shadows: Sequence[int]) -> float:
        """Returns the seconds that they had the device."""
        # A trainer that was lost may have committed some of them first.
        missing = [shadow for shadow in shadows if not artifacts.find(self._store, self._plan.key(shadow).folder)]
        keys = {shadow_name(shadow): self._plan.key(shadow) for shadow in missing}
        every = 60 * self._plan.settings.checkpoint_minutes
        checkpoints = KeptCheckpoints(self._store, lambda job: keys[job.name], every)
        jobs = [self._plan.job(shadow, self._groups, len(self._ids)) for shadow in missing]
        # Looked up here, so that the device does not wait on the store to learn that there are none.
        ready = checkpoints.for_jobs(jobs)
        models, seconds = self._device.submit(self._on_device, jobs, ready).result()
        for trained in models:
            self._commit(keys[trained.job.name], trained)
            checkpoints.discard(trained.job)
        return seconds

    def _on_device(self, jobs: list[Job], checkpoints: KeptCheckpoints) -> tuple[list[Trained], float]:
        started = time.monotonic()
        models = [replace(trained, weights={}) for trained in self._engine.train(jobs, checkpoints)]
        self._at_once = self._engine.at_once
        return models, time.monotonic() - started

    def _commit(self, key: Key, trained: Trained) -> None:
        members = trained.job.members
        table = predictions.to_table(Predictions(self._ids, self._labels, trained.outputs_NC, trained.kind), members)
        right = trained.outputs_NC.argmax(axis=1) == self._labels
        facts = {
            "seconds": trained.seconds,
            "device": self._engine.description,
            "member_accuracy": float(right[members].sum() / max(members.sum(), 1)),
            "non_member_accuracy": float(right[~members].sum() / max((~members).sum(), 1)),
            "diverged": trained.job.retries,
        }
        table = table.replace_schema_metadata({_KEY_IN_METADATA: key.digest})
        data = parquet.to_bytes(predictions.with_class_names(table, self._class_names))
        artifacts.commit(self._store, key.folder, {TABLE: data}, key.payload, facts)


@dataclass(frozen=True)
class TrainingOrder:
    store: Store
    plan: ShadowPlan
    shadows: list[int]
    deadline: float | None
    """On the monotonic clock. No pair is started that is expected to end after it."""


RunTraining = Callable[[TrainingOrder], Iterator[int]]


@dataclass(frozen=True)
class Shadows:
    artifacts: list[Artifact]
    trained: int


def find_shadows(store: Store, plan: ShadowPlan, withdraw: bool = True) -> dict[int, Artifact]:
    """Those of the plan's shadows that are in the store, and whole."""
    with ThreadPoolExecutor(_READERS) as readers:
        folders = [plan.key(shadow).folder for shadow in plan.settings.wanted]
        found = readers.map(lambda folder: artifacts.find(store, folder, withdraw), folders)
        return {shadow: artifact for shadow, artifact in enumerate(found) if artifact}


def train_shadows(
    store: Store,
    plan: ShadowPlan,
    run: RunTraining,
    on_ready: Callable[[int, Artifact], None] = lambda shadow, artifact: None,
    stored: dict[int, Artifact] | None = None,
) -> Shadows:
    """Trains only those that the store lacks. `run` yields each shadow once it is committed."""
    settings, wanted = plan.settings, plan.settings.wanted
    deadline = time.monotonic() + 60 * settings.minutes if settings.minutes else None
    ready = find_shadows(store, plan) if stored is None else dict(stored)
    for shadow, artifact in ready.items():
        on_ready(shadow, artifact)
    reused = set(ready)
    missing = [shadow for shadow in wanted if shadow not in reused]
    to_train = f"as many as fit in {settings.minutes:g} min" if deadline and missing else len(missing)
    log.info("Shadows: %d reused, %s to train.", len(reused), to_train)

    for shadow in run(TrainingOrder(store, plan, missing, deadline)) if missing else ():
        ready[shadow] = artifact = artifacts.read_manifest(store, plan.key(shadow).folder)
        on_ready(shadow, artifact)
        log.info("Trained %s %s", shadow_name(shadow), _describe(artifact))
    whole = [shadow for shadow in sorted(ready) if shadow ^ 1 in ready or not settings.paired]
    if len(whole) < len(wanted) and not (deadline and whole):
        raise AuditError(f"Only {len(ready)} of {len(wanted)} shadows were trained. Run again to finish.")
    return Shadows([ready[shadow] for shadow in whole], len(set(whole) - reused))


def read_shadow(artifact: Artifact, class_names: list[str]) -> pa.Table:
    """With today's names: renaming a class does not retrain a shadow."""
    return predictions.with_class_names(parquet.from_bytes(artifact.read(TABLE), artifact.folder), class_names)


def _describe(artifact: Artifact) -> str:
    facts = artifact.facts
    return (
        f"in {duration(facts['seconds'])} on {facts['device']}: right on "
        f"{facts['member_accuracy']:.1%} of members and {facts['non_member_accuracy']:.1%} of the rest."
    )


def export(out: Store, shadow: int, artifact: Artifact) -> None:
    """Leaves a table that is already right untouched."""
    name = f"{shadow_name(shadow)}.parquet"
    if not out.exists(name) or artifacts.digest(out.get(name)) != artifact.checksums[TABLE]:
        out.put(name, artifact.read(TABLE))


def withdraw_stale(out: Store, plan: ShadowPlan) -> None:
    """Removes exported tables of other data or settings, so that `score` never reads a mixture.

    They stay in the store that they were exported from.
    """
    stale = []
    for name in out.keys():
        number = name.removeprefix("shadow-").removesuffix(".parquet")
        if not (number.isdecimal() and name == f"{shadow_name(int(number))}.parquet"):
            continue
        try:
            metadata = parquet.from_bytes(out.get(name), name, columns=[]).schema.metadata or {}
        except InputError:  # Half-written.
            stale.append(name)
            continue
        if _KEY_IN_METADATA not in metadata:
            raise InputError(f"{out.uri(name)} was not written by this command. Choose another folder.")
        if metadata[_KEY_IN_METADATA].decode() != plan.key(int(number)).digest:
            stale.append(name)
    for name in stale:
        out.delete(name)
    if stale:
        log.info("Removed %d tables that no longer apply from %s.", len(stale), out.uri())
