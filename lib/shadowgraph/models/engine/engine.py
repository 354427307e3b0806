"""Trains many models of one recipe on one device. The data is put there once, and outlives each model."""

import gc
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from shadowgraph.errors import AuditError
from shadowgraph.models.engine.checkpoints import Checkpointer
from shadowgraph.models.engine.hardware import best_device, compute_dtype, describe
from shadowgraph.models.engine.heads import CLASSES, Head
from shadowgraph.models.engine.learner import Change, Learner, Workload
from shadowgraph.models.engine.marks import marks_of
from shadowgraph.models.engine.state_dicts import with_weights
from shadowgraph.models.engine.streams import StreamLearner, StreamPool, allocate_streams
from shadowgraph.models.engine.trial import fastest_that_runs, trial_job
from shadowgraph.models.jobs import Checkpoints, Job, Precision, Trained
from shadowgraph.models.recipe import Recipe
from shadowgraph.progress import Progress, log

_STEPS_PER_TURN = 4
_PROGRESS_SECONDS = 30
_TRIAL_SECONDS = 1.0
_RETRIES_AFTER_DIVERGING = 2
_DEVICE_TYPES = {"uint8": torch.uint8, "int32": torch.int32}


class Engine:
    def __init__(
        self,
        recipe: Recipe,
        data: NDArray[Any],
        labels: NDArray[Any],
        outputs: int,
        *,
        head: Head = CLASSES,
        stop_after_epochs: int | None = None,
        average_weights: bool = False,
        precision: Precision = "auto",
        device: torch.device | None = None,
    ) -> None:
        device = device or best_device()
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True
        # A user's own loop runs as it was written. Raw features, and quantities, may need more digits than bf16 has.
        as_written = recipe.train is not None or data.dtype != np.uint8 or head.is_on_a_scale
        # torch.tensor copies. An array from Ray's object store is shared with every other reader.
        work = Workload(
            recipe,
            torch.tensor(data, dtype=_DEVICE_TYPES.get(data.dtype.name, torch.float32), device=device),
            torch.tensor(labels, dtype=head.label_type, device=device),
            outputs,
            min(stop_after_epochs or recipe.epochs, recipe.epochs),
            compute_dtype(device, "fp32" if recipe.train or (as_written and precision == "auto") else precision),
            torch.contiguous_format if as_written else torch.channels_last,
            head,
            averages_weights=average_weights,
        )
        head.check(work.labels, outputs)
        self.work = fastest_that_runs(work)
        self.description = f"{describe(device)} in {str(self.work.dtype).removeprefix('torch.')}"
        self._on_streams = device.type == "cuda" and recipe.train is None

    @cached_property
    def _pool(self) -> StreamPool:
        return allocate_streams(self.work)

    @property
    def at_once(self) -> int:
        """How many jobs are worth handing to `train` together."""
        return len(self._pool.streams) if self._on_streams else 1

    def train(self, jobs: Sequence[Job], kept: Checkpoints | None = None) -> Iterator[Trained]:
        """A model that diverges starts again, last, with the same records and another seed."""
        train_group = partial(self._train_on_streams if self._on_streams else self._train_alone, kept=kept)
        waiting = list(jobs)
        while waiting:
            group = train_in_memory(train_group, waiting[: self.at_once])
            if len(group) < min(self.at_once, len(waiting)):
                del self._pool.streams[len(group) :]
            del waiting[: len(group)]
            for trained in group:
                if again := _retry_if_diverged(trained):
                    waiting.append(again)
                else:
                    yield replace(trained, kind=self.work.head.kind)

    def estimate_seconds(self, members: int, records: int) -> float:
        """To train one model and predict the records, from a short trial."""
        learner = Learner(self.work, trial_job(self.work))
        rows = next(learner.batches())
        learner.step(rows)
        started, steps = time.monotonic(), 0
        while time.monotonic() - started < _TRIAL_SECONDS:
            learner.step(rows)
            steps += 1
        trained = time.monotonic()
        predicted = len(learner.finish())
        to_train, to_predict = (trained - started) / (steps * len(rows)), (time.monotonic() - trained) / predicted
        return self.work.epochs * members * to_train + records * to_predict

    def predict(self, weights: dict[str, Tensor], change: Change | None = None) -> NDArray[np.float32]:
        """The outputs of a model of this recipe that was trained elsewhere."""
        work = self.work
        return work.predict(with_weights(partial(work.build, 0), work.head.widths(work.outputs), weights), change)

    def _train_alone(self, jobs: Sequence[Job], kept: Checkpoints | None) -> list[Trained]:
        (job,) = jobs
        started = time.monotonic()
        if own_loop := self.work.recipe.train:
            torch.manual_seed(job.seed)
            model = self.work.build_for(job)
            rows = torch.tensor(np.flatnonzero(job.members), device=self.work.device)
            with warnings.catch_warnings():
                if self.work.head.is_on_a_scale:  # torch only warns as it broadcasts, and the model learns the mean.
                    warnings.filterwarnings("error", "Using a target size")
                returned = own_loop(model, self.work.inputs(rows), self.work.labels[rows], self.work.epochs)
            model = returned if isinstance(returned, torch.nn.Module) else model
            outputs_NC, marks = self.work.predict(model), tuple(sorted(marks_of(model)))
            return [Trained(job, outputs_NC, model.state_dict(), time.monotonic() - started, marks=marks)]
        learner = Learner(self.work, job)
        checkpointer = Checkpointer(learner, kept)
        first = learner.steps_done
        progress = Progress(f"{job.name}, steps", learner.steps - first, _PROGRESS_SECONDS)
        for rows in checkpointer.batches:
            learner.step(rows)
            checkpointer.save_if_due()
            progress.update(learner.steps_done - first)
        outputs_NC = learner.finish()
        seconds = checkpointer.earlier_seconds + time.monotonic() - started
        return [Trained(job, outputs_NC, learner.model.state_dict(), seconds)]

    def _train_on_streams(self, jobs: Sequence[Job], kept: Checkpoints | None) -> list[Trained]:
        started = time.monotonic()
        pool = self._pool
        places = zip(jobs, pool.streams, strict=False)
        models = [StreamLearner(self.work, job, stream, pool.capture, kept) for job, stream in places]
        steps = max(each.learner.steps - each.learner.steps_done for each in models)
        progress = Progress(f"{', '.join(job.name for job in jobs)}, steps", steps, _PROGRESS_SECONDS)
        for done in range(0, steps, _STEPS_PER_TURN):
            for each in models:
                each.advance(_STEPS_PER_TURN)
            progress.update(done)
        logits = [each.finish() for each in models]
        earlier = max(each.checkpointer.earlier_seconds for each in models)
        seconds = (earlier + time.monotonic() - started) / len(models)
        return [
            Trained(job, outputs, each.learner.model.state_dict(), seconds)
            for job, outputs, each in zip(jobs, logits, models, strict=True)
        ]


def _retry_if_diverged(trained: Trained) -> Job | None:
    job, finite = trained.job, np.isfinite(trained.outputs_NC).all()
    # A model whose units all died gives every record one answer. As a shadow, it would hide part of the leak.
    if finite and np.ptp(trained.outputs_NC, axis=0).max() > 0:
        return None
    if job.retries < _RETRIES_AFTER_DIVERGING:
        log.warning("%s diverged. It starts again with another seed.", job.name)
        return replace(job, seed=int(np.random.default_rng(job.seed).integers(2**32)), retries=job.retries + 1)
    if finite:  # So the recipe learns nothing, which the report will say.
        return None
    raise AuditError(
        f"{job.name} diverged with {job.retries + 1} seeds in a row: its outputs are not finite. Lower the recipe's "
        "learning rate, or train in fp32."
    )


def train_in_memory(train: Callable[[Sequence[Job]], list[Trained]], jobs: Sequence[Job]) -> list[Trained]:
    """Trains as many of the first jobs as fit, halving their number each time that memory runs out."""
    while True:
        try:
            return train(jobs)
        except torch.OutOfMemoryError as error:
            if len(jobs) == 1:
                raise AuditError(f"One model of this recipe does not fit in the GPU's memory: {error}") from None
        # Outside the handler, because the traceback holds the tensors.
        jobs = jobs[: len(jobs) // 2]
        log.info("The GPU's memory ran out. Training %d at once instead.", len(jobs))
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        gc.collect()
        torch.cuda.empty_cache()
