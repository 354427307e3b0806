"""Checkpoints in a store. A model has one at a time, which is removed once the model is committed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Self

from shadowgraph.models.jobs import Job, State
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Key
from shadowgraph.storage.store import Store

_STATE = "state.safetensors"


def checkpoint_folder(model: Key) -> str:
    return f"checkpoints/{model.digest}"


@dataclass(frozen=True)
class StoredCheckpoints:
    store: Store
    key_of: Callable[[Job], Key]
    every_seconds: float
    without: frozenset[str] = frozenset()
    """The names of jobs that are known to have none."""

    def for_jobs(self, jobs: Sequence[Job]) -> Self:
        bare = (job.name for job in jobs if not self.store.keys(checkpoint_folder(self.key_of(job))))
        return replace(self, without=frozenset(bare))

    def load(self, job: Job) -> State | None:
        if job.name in self.without:
            return None
        for folder in reversed(artifacts.committed_below(self.store, self._folder(job))):
            if artifact := artifacts.find(self.store, folder):
                import safetensors.torch  # Here, as it imports torch.

                return safetensors.torch.load(artifact.read(_STATE))
        return None

    def save(self, job: Job, state: State) -> None:
        import safetensors.torch

        folder = f"{self._folder(job)}/step-{int(state['steps']):012d}"
        artifacts.commit(self.store, folder, {_STATE: safetensors.torch.save(state)}, payload={}, facts={})
        for older in artifacts.committed_below(self.store, self._folder(job)):
            if older < folder:
                artifacts.remove(self.store, older)

    def discard(self, job: Job) -> None:
        self.store.clear(checkpoint_folder(self.key_of(job)))

    def _folder(self, job: Job) -> str:
        """By seed, as a model that diverged starts again with another."""
        return f"{checkpoint_folder(self.key_of(job))}/seed-{job.seed}"
