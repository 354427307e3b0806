"""Trains and audits a sweep's candidates, each by the code that `check` runs.

An attacker adapts to a remedy, so each candidate is attacked with shadows that have the remedy too.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from shadowgraph.audits.audit import audit
from shadowgraph.audits.candidates import DROP, STRIP, Variant
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import Examination, TargetAudit
from shadowgraph.audits.non_members import with_non_members_settled
from shadowgraph.audits.preparation import CLONES, InMemory
from shadowgraph.audits.ranking import Ranking
from shadowgraph.audits.refits import Refit, Refitter
from shadowgraph.audits.results import Run, summarise
from shadowgraph.audits.screening import briefly, by_its_leaves, by_its_loss, in_stages, is_crossed, why_hopeless
from shadowgraph.audits.search import Settings
from shadowgraph.cluster.sweep_workers import SweepWorkers
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.references.writing import keep_part
from shadowgraph.errors import InputError
from shadowgraph.models.jobs import FileAttack
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Flags, Membership, Predictions, rows_of
from shadowgraph.shadows import splits
from shadowgraph.shadows.chosen import ChosenSplits, train_together
from shadowgraph.shadows.count import with_count
from shadowgraph.shadows.training import find_shadows, read_shadow
from shadowgraph.storage.store import Store
from shadowgraph.targets.stored_target import StoredSettings
from shadowgraph.targets.target import KindSettings
from shadowgraph.tasks import TASKS
from shadowgraph.tasks.scorers import Scorer
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.sweep import Candidate

_HELD_OUT = 0.2  # Of the training records, where there is no test file: the usual share for one.


@dataclass(frozen=True)
class Delivery:
    """The recommended model, and its own audit."""

    refit: Refit
    run: Run
    changes: dict[str, Any]
    """To the recipe, which `check` must be told of, as the model's file does not carry them."""


@dataclass
class Trials:
    store: Store
    config: AuditConfig
    """As the user gave it. Its gate says what a candidate must pass."""
    given: InMemory
    current: TargetAudit
    scorer: Scorer
    workers: SweepWorkers
    scratch: str
    destination: str
    """The folder that the recommended model is written to."""
    strips: bool
    delivery: Delivery | None = None
    _refits: dict[int, tuple[Settings, Refit]] = field(default_factory=dict, init=False)

    def __post_init__(self) -> None:
        spec, scored = self.current.spec, self.current.scored
        self.subject = self.current.observed.subject  # In the reference's order, as every model's table is.
        assert spec and self.subject.truth and self.config.gate and self.config.gate.max_tpr is not None
        self._gate, self._ceiling = self.config.gate, self.config.gate.max_tpr
        self.base, self._truth = with_count(spec, scored.findings.shadows), self.subject.truth
        records = spec.training.reference.load()
        self._examples, self._bundles = records.examples, records.bundles
        self.refitter = Refitter(self.config, spec.training, records.examples, self.scratch)
        rows = rows_of(self.subject.predictions.ids, scored.subject.predictions.ids)
        risk = scored.records.risk
        self._risk = None if risk is None else np.where(rows >= 0, risk[rows], 0)

    @property
    def sees_files(self) -> bool:
        """Whether candidates are audited as files. A network is too costly to train a second time for that."""
        return self.refitter.makes_estimators

    def variant(self, candidate: Candidate) -> Variant:
        return self._variant({} if candidate.is_current else candidate.settings)

    def as_it_is(self, settings: Settings, run: RunSummary) -> Candidate:
        assert self._ranking.present
        found = _judged(scored := self._scored(settings, self._ranking.present), run)
        found = replace(found, is_current=True, reason=scored.reason if scored.dropped else found.reason)
        return _given_up(found) if self.current.is_partial else found

    @cached_property
    def present_stripped(self) -> Refit | None:
        present = self.refitter.present() if self.strips and self.sees_files else None
        return None if present is None else self.refitter.stripped(present)

    def rank(self, wanted: list[Settings]) -> list[Candidate]:
        assert self._ranking.present
        variants = [self._variant(each) for each in wanted if STRIP not in each]
        answers = iter(self._answers(variants, self._ranking.members, draw=0))
        return [self._scored(each, self._ranking.present if STRIP in each else next(answers)) for each in wanted]

    def glance(self, candidates: list[Candidate]) -> list[Candidate]:
        """By its loss, and then by the file of one shadow, which costs a tenth of an audit's first stage."""
        found = [by_its_loss(each, self._ceiling) for each in candidates]
        if not (present := self.base.file_attack):
            return found
        places = [place for place, each in enumerate(found) if not (each.dropped or each.settings.get(DROP))]
        # A stripped encoder forgets its rare categories and a shadow's doesn't, so those wait for the audit.
        attack = FileAttack(strips_first=self.strips, reads_columns=present.reads_columns and not self.strips)
        specs = [replace(with_count(self.variant(found[place]).shadows, 1), file_attack=attack) for place in places]
        trainable, task = self.base.training.reference.trainable, self.current.scored.task
        bundles = self._bundles if trainable is None else np.where(trainable, self._bundles, -1)
        classes, fpr = task.classes(self._examples.labels).values(), self.config.score.fpr
        for place, (shadow,) in zip(places, train_together(self.store, specs, self.workers.train_each)[0], strict=True):
            table = read_shadow(shadow, self.subject.class_names)
            found[place] = by_its_leaves(found[place], table, bundles, classes, fpr, self._ceiling)
        return found

    def audit(self, candidate: Candidate, may_give_up: bool) -> Candidate:
        log.info("Auditing %s.", candidate)
        return self._examined(candidate, self._truth, draw=0, may_give_up=may_give_up)

    def confirm(self, candidate: Candidate, draw: int) -> Candidate | None:
        if self.subject.no_non_members:
            return None
        log.info("Confirming %s on a fresh split.", candidate)
        truth, variant = self._fresh_split(draw), self.variant(candidate)
        answers = self._answers_of(variant, truth, draw)
        ranking = replace(self._ranking, members=truth.member, tested=truth.known & ~truth.member, present=None)
        fresh = ranking.candidate(candidate.settings, answers, self.current.scored.task, self.config.score.fpr)
        return replace(self._examined(replace(fresh, is_current=candidate.is_current), truth, draw), is_current=False)

    def deliver(self, candidate: Candidate) -> Candidate:
        variant = self.variant(candidate)
        if not (refit := self._for_use(candidate, variant)):
            return candidate
        log.info("Auditing the file of %s.", candidate)
        target = refit.target.model_copy(update={"model": f"{self.destination}/{refit.written.name}"})
        config, recipe = self._config(variant, target, as_clones=self._has_clones(refit.target))
        # From the user's own files, as `check` will read them, unless some records must first be taken out.
        reference = None if variant.kept.all() else self._reference(variant, self._truth)
        given = replace(self.given, recipe=recipe, reference=reference)
        run = audit(config.model_copy(update={"name": None}), given=given, workers=self.workers)[0]
        if (candidate := _judged(candidate, run.summary)).passed:
            assert config.shadows and self.config.shadows
            own, given_ones = (each.changes | each.options for each in (config.shadows, self.config.shadows))
            self.delivery = Delivery(refit, run, dict(own.items() - given_ones.items()))
        return candidate

    def _for_use(self, candidate: Candidate, variant: Variant) -> Refit | None:
        if candidate.is_current:
            present = self.refitter.present()
            return None if present is None else self.refitter.written(present)
        return self._refitted(variant, self._truth.member, draw=0) if self.refitter.can_fit else None

    @cached_property
    def _ranking(self) -> Ranking:
        members, tested, present = self._truth.member, self._truth.known & ~self._truth.member, self.subject.predictions
        if not tested.any():  # The present model has seen every record, so a refit stands in for it.
            tested = members & splits.held_out(self._bundles, self.base.settings.seed, _HELD_OUT)
            members = members & ~tested
            (present,) = self._answers([self._variant({})], members, draw=0)
        return Ranking(self.scorer, members, tested, self._bundles, self._examples.weights, present)

    def _scored(self, settings: Settings, answers: Predictions) -> Candidate:
        found = self._ranking.candidate(settings, answers, self.current.scored.task, self.config.score.fpr)
        # Test records of a later period would pass their shift off as a leak.
        is_fair = self.subject.no_non_members in (None, "no_test_records")
        return found if is_fair or not found.tpr else replace(found, tpr=replace(found.tpr, value=0.0, low=0.0))

    def _variant(self, settings: Settings) -> Variant:
        return Variant.of(self.store, self.base, settings, self._bundles, self._risk)

    def _answers(self, variants: list[Variant], members: Flags, draw: int) -> list[Predictions]:
        """Of one model each, which is stored as a shadow is."""
        specs = [ChosenSplits.like(each.shadows, self.store, [each.job(members, draw)]) for each in variants]
        task, names = self.current.scored.task, self.subject.class_names
        models = [model for (model,) in train_together(self.store, specs, self.workers.train_each)[0]]
        return [task.read(read_shadow(each, names), each.folder, names).predictions for each in models]

    def _refitted(self, variant: Variant, members: Flags, draw: int) -> Refit:
        """The last on each split is kept, as the next steps ask for it again."""
        if not draw and STRIP in variant.settings and self.present_stripped:
            return self.present_stripped
        if (kept := self._refits.get(draw)) and kept[0] == variant.settings:
            return kept[1]
        model = self.refitter.fit(variant.shadows.training, variant.job(members, draw))
        strips = self.strips and self.sees_files and variant.settings  # The present model is judged as it is.
        refit = (strips and self.refitter.stripped(model)) or self.refitter.written(model)
        self._refits[draw] = variant.settings, refit
        return refit

    def _fresh_split(self, draw: int) -> Membership:
        """Of the same size. A class that the present model never saw stays out, as its file has no name for it."""
        truth, seed = self._truth, self.base.settings.seed
        members = splits.fresh_members(self._bundles, seed, draw, float(truth.member[truth.known].mean())) & truth.known
        for records in self.current.scored.task.classes(self._examples.labels).values():
            members[records] &= truth.member[records].any()
        return Membership(members, truth.known)

    def _reference(self, variant: Variant, truth: Membership) -> Reference:
        """Dropped records count on neither side, as they are no fair sample."""
        whole = self.base.training.reference
        if truth is self._truth and variant.kept.all():
            return whole
        part = keep_part(self.store, whole, variant.kept, truth, TASKS[whole.task].labels)
        return with_non_members_settled(part, self.config)

    def _examined(self, candidate: Candidate, truth: Membership, draw: int, may_give_up: bool = False) -> Candidate:
        variant = self.variant(candidate)
        if self.sees_files:
            refit = self._refitted(variant, truth.member, draw)
            target, candidate = refit.target, replace(candidate, stripped=refit.is_stripped)
        else:
            target = StoredSettings.of(replace(self.subject, predictions=self._answers_of(variant, truth, draw)))
        # Shadows that the store holds as changes to the present recipe serve as well as the candidate's own clones.
        as_clones = self._has_clones(target) and not find_shadows(self.store, variant.shadows, verify=False)
        config, recipe = self._config(variant, target, as_clones)
        given = InMemory(recipe=recipe, reference=self._reference(variant, truth))
        hopeless = partial(why_hopeless, ceiling=self._ceiling)
        try:
            with_rounds = Examination(briefly(config), self.store, given, self.workers).attacked
            found = in_stages(with_rounds, self._gate, hopeless) if may_give_up else with_rounds(None)
        except InputError as error:  # The same records served the present model, so the fault is this one's.
            return replace(candidate, reason=f"It can't be audited. {error}")
        candidate = _judged(candidate, run := summarise(found.scored, found.context, self._gate))
        if not found.is_partial:
            return candidate
        outcome = "crossed" if is_crossed(run) else "undecided"
        return _given_up(replace(candidate, outcome=outcome, reason=hopeless(run) or ""))

    def _answers_of(self, variant: Variant, truth: Membership, draw: int) -> Predictions:
        """From the model that is audited, so that none is fitted twice."""
        if self.sees_files and (model := self._refitted(variant, truth.member, draw).target.trained_model()):
            return self.current.scored.task.checked(model.predict(self._examples), "The candidate's outputs")
        return self._answers([variant], truth.member, draw)[0]

    def _has_clones(self, target: KindSettings) -> bool:
        model = target.trained_model()
        return self.base.settings.recipe == CLONES and model is not None and model.own_recipe() is not None

    def _config(self, variant: Variant, target: KindSettings, as_clones: bool) -> tuple[AuditConfig, LiveRecipe | None]:
        """A model's own clones are what `check` will ask for, so it then finds them in the store."""
        assert self.config.shadows
        settings, source = variant.shadows.settings, variant.shadows.training.source
        changes = (
            {"changes": {}} if as_clones else settings.model_dump(include={"recipe", "options", "changes", "views"})
        )
        shadows = self.config.shadows.model_copy(update=changes)
        release = self.config.release if target.has_file else None
        config = self.config.model_copy(update={"target": target, "shadows": shadows, "release": release})
        return config, source if isinstance(source, LiveRecipe) and not as_clones else None


def _judged(candidate: Candidate, run: RunSummary) -> Candidate:
    assert run.gate
    tpr = run.leading.at(run.fpr).figure if run.leading else None
    return replace(candidate, tpr=tpr, outcome=run.gate.outcome, reason=run.gate.reason, shadows=run.shadows)


def _given_up(candidate: Candidate) -> Candidate:
    return replace(candidate, tpr=candidate.tpr and replace(candidate.tpr, high=1.0), dropped="leaks")
