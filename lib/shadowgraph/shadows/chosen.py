"""Models of the shadows' recipe whose records are chosen, and not drawn. They are trained and stored as shadows are."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from shadowgraph.data.examples import Examples
from shadowgraph.models.jobs import Job
from shadowgraph.progress import Progress, log
from shadowgraph.provenance.dependencies import current_key
from shadowgraph.records import Rows
from shadowgraph.shadows.canaries import Canaries
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.shadows.training import find_shadows
from shadowgraph.storage import artifacts
from shadowgraph.storage.artifacts import Artifact, Key
from shadowgraph.storage.store import Store

_CANARIES_VERSION = 1  # Raise this when they are made differently.

RunEach = Callable[[Store, Sequence[tuple[ShadowSpec, int]]], Iterator[object]]


@dataclass(frozen=True)
class ChosenSplits(ShadowSpec):
    jobs: Sequence[Job] = ()
    canaries: Canaries | None = None

    @classmethod
    def like(
        cls, spec: ShadowSpec, store: Store, jobs: Sequence[Job], canaries: Canaries | None = None, **own: Any
    ) -> Self:
        """`own` are a subclass's fields."""
        chosen = cls(spec.training, spec.settings.model_copy(update={"count": len(jobs)}), None, jobs, canaries, **own)
        key = current_key(store, chosen.key(0), spec.training.files)
        return replace(chosen, training=spec.training.under(key))

    def key(self, shadow: int) -> Key:
        job = self.jobs[shadow]
        own: dict[str, Any] = {"members": artifacts.digest(job.members.tobytes()), "seeds": [job.seed, job.start_seed]}
        if self.canaries:
            own["canaries"] = [_CANARIES_VERSION, self.canaries.seed, artifacts.digest(self.canaries.rows.tobytes())]
        return Key("shadows", self.training.payload | own)

    def records(self) -> tuple[Examples, Rows]:
        examples, bundles = super().records()
        if self.canaries is None:
            return examples, bundles
        reference = self.training.reference
        as_numbers = reference.has_images and self.training.takes_weights
        return self.canaries.planted(
            examples, reference.shape(self.settings.image_size) if as_numbers else None
        ), bundles

    def job(self, shadow: int, bundles: Rows, records: int) -> Job:
        return replace(self.jobs[shadow], name=shadow_name(shadow))


def train_together(store: Store, specs: Sequence[ShadowSpec], run: RunEach) -> tuple[list[list[Artifact]], int]:
    """Each spec's models, and how many of them all the store lacked. Every spec must have a `count`."""
    stored = [find_shadows(store, spec) for spec in specs]
    missing = [
        (spec, number)
        for spec, found in zip(specs, stored, strict=True)
        for number in spec.settings.wanted
        if number not in found
    ]
    log.info("Models: %d reused, %d to train.", sum(map(len, stored)), len(missing))
    progress = Progress("Training", len(missing))
    for done, _ in enumerate(run(store, missing) if missing else (), 1):
        progress.update(done)
    models = [[artifacts.read_manifest(store, spec.key(n).folder) for n in spec.settings.wanted] for spec in specs]
    return models, len(missing)
