"""Settles what a config leaves to the target: how the records are read, and how its shadows are trained."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.reruns import Past
from shadowgraph.data.examples import Examples
from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.models.jobs import FileAttack
from shadowgraph.models.trained.mlflow_models import native_of
from shadowgraph.models.trained.model import FindsItsRecipe, Fitting, TrainedModel, contents_of
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.shadows.count import with_count, with_usual_count
from shadowgraph.shadows.settings import AUTO, ShadowSettings
from shadowgraph.shadows.spec import ShadowSpec, specify_shadows
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.store import Store
from shadowgraph.tasks import TASKS, Task, with_task
from shadowgraph.verdict.checks import FEWEST_SHADOWS
from shadowgraph.verdict.stand_ins import FEWEST_STAND_INS

CLONES = "clones of the target"


@dataclass(frozen=True)
class InMemory:
    """Objects from Python, in place of the files and the recipe that a config names."""

    train: Any = None
    test: Any = None
    recipe: LiveRecipe | None = None
    validation: Any = None
    reference: Reference | None = None
    """The records, if they have been read already, and their non-members settled."""


def read_reference(
    store: Store, settings: ReferenceSettings, model: TrainedModel | None, given: InMemory, scratch: Store | None = None
) -> Reference:
    """With a `scratch` store, `store` is only read."""
    if given.reference:
        return given.reference
    settings = with_task(settings, model.task if model else None)
    task = TASKS[settings.task]
    expected = replace(model.expected, loss=partial(_mean_loss, task, model)) if model else None
    records = {"train": given.train, "test": given.test, "validation": given.validation}
    return ingest(store, settings, scratch, label_kind=task.labels, expected=expected, **records)


def _mean_loss(task: type[Task], model: TrainedModel, examples: Examples) -> float:
    return task.mean_loss(model.predict(examples))


@dataclass(frozen=True)
class ShadowChoice:
    store: Store
    reference: Reference
    settings: ShadowSettings
    reading: ReferenceSettings
    truth: Truth | None = None
    scratch: Store | None = None
    fewest: int = 0
    """The number of shadows that the baseline had, if the user gave none."""
    file_attack: FileAttack | None = None

    @classmethod
    def of(
        cls,
        config: AuditConfig,
        store: Store,
        reference: Reference,
        truth: Truth | None,
        file_attack: FileAttack | None,
        scratch: Store | None = None,
    ) -> Self | None:
        if (wanted := config.shadows_for(reference.task)) is None:
            return None
        by_default = wanted.count is None and wanted.minutes is None
        # A rise is judged only with about as many shadows as the baseline had.
        follows = by_default and config.gate and config.gate.max_rise is not None
        baseline = Past.of(store, config.name).baseline if config.name and follows else None
        if TASKS[reference.task].shadows_are_costly and by_default:
            wanted = wanted.model_copy(
                update={"count": FEWEST_STAND_INS if reference.no_non_members else FEWEST_SHADOWS}
            )
        wanted = wanted.model_copy(update=config.target.views_to_ask(wanted, reference))
        fewest = baseline.shadows if baseline else 0
        return cls(store, reference, wanted, config.reference, truth, scratch, fewest, file_attack)

    def in_advance(self, model: TrainedModel | None, given: InMemory) -> ShadowSpec | None:
        """None if the recipe must wait for the target's answers."""
        if given.recipe or self.settings.recipe != AUTO:
            return self._specify(self.settings.recipe, given.recipe, self._known_share())
        if isinstance(native := native_of(model), FindsItsRecipe) and (own := native.recipe_from(self._fitting())):
            settled = replace(self, settings=self.settings.model_copy(update={"options": {}}))  # They are in it now.
            return settled._specify(CLONES, own, self._known_share())
        own = model.own_recipe() if model else None
        return self._specify(CLONES, self._as_validated(own, model), self._known_share()) if model and own else None

    def _as_validated(self, own: LiveRecipe, model: TrainedModel) -> LiveRecipe:
        if not (self.reference.validation_digest and (contents := contents_of(model))):
            return own
        from shadowgraph.models.trained.validated_clones import as_validated  # It imports much of scikit-learn.

        known = self.reference.membership()
        assert known
        return as_validated(own, contents.held, int(known.member.sum()) + self.reference.weightless)

    def from_answers(self, subject: Subject, task: Task) -> ShadowSpec:
        from shadowgraph.scoring.nearest_learner import nearest_learner  # It imports much of scikit-learn.

        truth = subject.apart()[0].truth
        share = float(truth.member[truth.known].mean()) if truth else self._known_share()
        name, recipe = nearest_learner(
            self.reference, subject, task, min(share, 0.9) if share else self.settings.fraction
        )
        return self._specify(f"{name} (the stock learner most like the target)", recipe, share)

    def _fitting(self) -> Fitting:
        reference, known = self.reference, self.reference.membership()
        examples = reference.load().examples
        sides = known.member if known else None, examples.validation
        members, validation = (None if each is None else examples.take(np.flatnonzero(each)) for each in sides)
        key = {"dataset": reference.content_digest, "weights": reference.weights_digest}
        key["sides"] = digest(repr([each and each.ids.tolist() for each in (members, validation)]).encode())
        members = None if self.reading.sample else members or None
        said = self.settings.epochs, self.settings.options
        return Fitting(examples, members, validation or None, *said, key, self.store, self.scratch)

    def _known_share(self) -> float | None:
        """Only the number of members is used, never which they are."""
        if (known := self.reference.membership()) and known.member.any():
            return float(known.member.sum() / self.reference.trainable_records)
        if self.truth is None or not self.settings.matches_size:
            return None
        members = self.truth.membership.member.sum() if self.truth.membership else len(self.truth.ids)
        return float(members / self.reference.records)

    def _sized(self, share: float | None) -> ShadowSettings:
        return self.settings.sized_like(share or 0.5) if self.settings.matches_size else self.settings

    def _specify(self, name: str, live: LiveRecipe | None, share: float | None) -> ShadowSpec:
        settings = self._sized(share).model_copy(update={"recipe": name})
        spec = with_usual_count(specify_shadows(self.store, self.reference, settings, self.reading, live, self.scratch))
        spec = replace(spec, file_attack=self.file_attack)
        return (
            with_count(spec, spec.settings.in_whole_rounds(self.fewest))
            if self.fewest > len(spec.settings.wanted)
            else spec
        )
