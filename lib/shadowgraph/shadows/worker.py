"""Trains shadows on one device, and commits each to the store."""

import json
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np

from shadowgraph.data.outputs import predictions
from shadowgraph.data.subject import Subject
from shadowgraph.errors import AuditError, in_brief
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.models.jobs import Job, Trained
from shadowgraph.models.stored_checkpoints import StoredCheckpoints
from shadowgraph.provenance.dependencies import Dependencies, add_to_note
from shadowgraph.provenance.file_reads import LIBRARY_FOLDERS, Watch
from shadowgraph.records import Flags, Predictions
from shadowgraph.shadows.learning import MARKS, what_it_learned
from shadowgraph.shadows.shadow_set import NEAR_COPIES_IN_METADATA
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store
from shadowgraph.tasks import TASKS
from shadowgraph.tasks.task import KnownRecords

TABLE = "predictions.parquet"

KEY_IN_METADATA = b"shadowgraph.shadow"


class ShadowWorker:
    """One worker. It decodes the data and puts it on its device once, for all the shadows that it trains.

    All work on the device happens in one thread, so a second caller can train while the first commits.
    """

    def __init__(self, store: Store, spec: ShadowSpec, threads: int) -> None:
        self._store, self._spec, self._training = store, spec, spec.training.on_this_worker()
        self._watch = Watch(self._training.source.modules())
        self._noted: Dependencies | None = None
        self._device = ThreadPoolExecutor(1)
        if self._training.can_use_gpu:  # Only such kinds of model run on torch, which is slow to import.
            from shadowgraph.models.engine.hardware import dedicate_process

            self._device.submit(dedicate_process, threads).result()
        examples, self._bundles = spec.records()
        self._ids, self._labels, self._class_names = examples.ids, examples.labels, examples.class_names
        self._inputs = examples.inputs
        with self._blamed(lambda: "A trainer could not start"), self._watch.active():
            self._trainer = self._device.submit(self._training.trainer, examples, threads).result()
        self._at_once = self._device.submit(lambda: self._trainer.at_once).result()

    def at_once(self) -> int:
        return self._at_once

    def train(self, shadows: Sequence[int]) -> float:
        """Returns the seconds that they had the device."""
        # A trainer that was lost may have committed some of them first.
        missing = [shadow for shadow in shadows if not artifacts.find(self._store, self._spec.key(shadow).folder)]
        keys = {shadow_name(shadow): self._spec.key(shadow) for shadow in missing}
        every = 60 * self._spec.settings.checkpoint_minutes
        checkpoints = StoredCheckpoints(self._store, lambda job: keys[job.name], every)
        jobs = [self._spec.job(shadow, self._bundles, len(self._ids)) for shadow in missing]
        # Looked up here, so that the device does not wait on the store to learn that there are none.
        ready = checkpoints.for_jobs(jobs)
        models, seconds = self._device.submit(self._on_device, jobs, ready).result()
        if (read := self._training.read_in_training(self._watch)) != self._noted:
            add_to_note(self._store, replace(self._spec, file_attack=None).key(0), read)
            self._noted = read
        for trained in models:
            self._commit(keys[trained.job.name], trained)
            checkpoints.discard(trained.job)
        return seconds

    def _on_device(self, jobs: list[Job], checkpoints: StoredCheckpoints) -> tuple[list[Trained], float]:
        started, models = time.monotonic(), list[Trained]()

        def failure() -> str:
            done = {trained.job.name for trained in models}
            return f"Training {', '.join(job.name for job in jobs if job.name not in done)} failed"

        with self._blamed(failure), self._watch.active():
            for trained in self._trainer.train(jobs, checkpoints):
                models.append(replace(trained, weights={}))
        self._at_once = self._trainer.at_once
        return models, time.monotonic() - started

    @contextmanager
    def _blamed(self, failure: Callable[[], str]) -> Iterator[None]:
        """A recipe may raise anything, even what can't be sent back to the driver."""
        try:
            yield
        except (Exception, SystemExit) as error:
            settings = self._spec.settings
            given = "".join(f", {name}={value}" for name, value in (settings.options | settings.changes).items())
            said = f"{failure()} (recipe: {settings.recipe}{given}). {in_brief(error)}"
            if isinstance(error, AuditError):
                raise type(error)(said) from None
            raise AuditError(f"{said}\n{_where(error)}") from None

    def _near_copies(self, model: Predictions, members: Flags) -> Estimate | None:
        """For `score`, which has no inputs to find them by. `check` has, and looks for itself."""
        reference, rows = self._training.reference, np.arange(len(model))
        if self._spec.pool or type(self._spec) is not ShadowSpec:
            return None
        subject = Subject(model, self._class_names, self._ids, inputs=self._inputs)
        return TASKS[reference.task].near_copies(KnownRecords(subject, rows, members, rows))

    def _commit(self, key: Key, trained: Trained) -> None:
        members, task = trained.job.members, TASKS[self._training.reference.task]
        model = Predictions(self._ids, self._labels, trained.outputs_NC, trained.kind, trained.detail)
        facts = {
            "seconds": trained.seconds,
            "device": self._trainer.description,
            "diverged": trained.job.retries,
            **what_it_learned(task, model, members),
            **({MARKS: list(trained.marks)} if trained.marks else {}),
        }
        noted = {KEY_IN_METADATA: key.digest}
        if trained.job.name == shadow_name(0) and (share := self._near_copies(model, members)):
            noted[NEAR_COPIES_IN_METADATA] = json.dumps(astuple(share))
        table = task.to_table(model, members).replace_schema_metadata(noted)
        table = trained.file.added_to(table) if trained.file and trained.file.is_read else table
        data = parquet.to_bytes(predictions.with_class_names(table, self._class_names))
        artifacts.commit(self._store, key.folder, {TABLE: data}, key.payload, facts)


def _where(error: BaseException) -> str:
    """The last line of the user's own code on the way to the error, or else the last of all."""
    frames, package = traceback.extract_tb(error.__traceback__), Path(__file__).parents[1]
    libraries = package, Path(traceback.__file__).parent
    own = [
        frame
        for frame in frames
        if not any(map(Path(frame.filename).is_relative_to, libraries))
        and set(LIBRARY_FOLDERS).isdisjoint(Path(frame.filename).parts)
    ]
    last = (own or frames)[-1]
    return f"It was raised in {last.name}, at line {last.lineno} of {Path(last.filename).name}."
