"""Trains shadows on one device, and commits each to the store."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from shadowgraph.data import predictions
from shadowgraph.models.engine import hardware
from shadowgraph.models.engine.engine import Trained
from shadowgraph.models.engine.learner import Job
from shadowgraph.models.stored_checkpoints import StoredCheckpoints
from shadowgraph.records import Predictions
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store

TABLE = "predictions.parquet"

KEY_IN_METADATA = b"shadowgraph.shadow"


class ShadowWorker:
    """One worker. It decodes the data and puts it on its device once, for all the shadows that it trains.

    All work on the device happens in one thread, so a second caller can train while the first commits.
    """

    def __init__(self, store: Store, spec: ShadowSpec, threads: int) -> None:
        self._store, self._spec = store, spec
        self._device = ThreadPoolExecutor(1, initializer=hardware.dedicate_process, initargs=(threads,))
        examples, self._groups = spec.records()
        self._ids, self._labels, self._class_names = examples.ids, examples.labels, examples.class_names
        self._engine = self._device.submit(spec.training.engine, examples).result()
        self._at_once = self._device.submit(lambda: self._engine.at_once).result()

    def at_once(self) -> int:
        return self._at_once

    def train(self, shadows: Sequence[int]) -> float:
        """Returns the seconds that they had the device."""
        # A trainer that was lost may have committed some of them first.
        missing = [shadow for shadow in shadows if not artifacts.find(self._store, self._spec.key(shadow).folder)]
        keys = {shadow_name(shadow): self._spec.key(shadow) for shadow in missing}
        every = 60 * self._spec.settings.checkpoint_minutes
        checkpoints = StoredCheckpoints(self._store, lambda job: keys[job.name], every)
        jobs = [self._spec.job(shadow, self._groups, len(self._ids)) for shadow in missing]
        # Looked up here, so that the device does not wait on the store to learn that there are none.
        ready = checkpoints.for_jobs(jobs)
        models, seconds = self._device.submit(self._on_device, jobs, ready).result()
        for trained in models:
            self._commit(keys[trained.job.name], trained)
            checkpoints.discard(trained.job)
        return seconds

    def _on_device(self, jobs: list[Job], checkpoints: StoredCheckpoints) -> tuple[list[Trained], float]:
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
        table = table.replace_schema_metadata({KEY_IN_METADATA: key.digest})
        data = parquet.to_bytes(predictions.with_class_names(table, self._class_names))
        artifacts.commit(self._store, key.folder, {TABLE: data}, key.payload, facts)
