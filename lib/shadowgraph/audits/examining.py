"""Asks the target, trains the shadows and attacks: the middle of every audit."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from functools import partial
from multiprocessing.pool import ThreadPool

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.inheritance import with_inheritance
from shadowgraph.audits.leaves import ReleasedFile
from shadowgraph.audits.non_members import with_non_members_settled
from shadowgraph.audits.preparation import CLONES, InMemory, ShadowChoice, read_reference
from shadowgraph.audits.results import summarise
from shadowgraph.audits.side_tests import SideTests
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.membership.truth import Truth, read_truth
from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.models.remedies import FAMILIES
from shadowgraph.models.training import check_recipe
from shadowgraph.progress import log
from shadowgraph.scoring.score import score
from shadowgraph.scoring.scored import RunScores
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.count import with_count
from shadowgraph.shadows.quick import made_quick
from shadowgraph.shadows.replicas import with_replicas
from shadowgraph.shadows.settings import AUTO
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.training import (
    Shadows,
    add_replicas,
    find_shadows,
    first_rounds,
    missing_shadows,
    train_shadows,
)
from shadowgraph.storage.artifacts import Artifact, CorruptError
from shadowgraph.storage.locations import check_writable
from shadowgraph.storage.store import Store
from shadowgraph.targets.kinds import Target, TargetAnswers, open_target
from shadowgraph.tasks import TASKS, Task
from shadowgraph.verdict.margins import ENOUGH_SHADOWS
from shadowgraph.verdict.summary import RunContext


@dataclass(frozen=True)
class TargetAudit:
    """A target that has been asked and attacked."""

    target: Target
    observed: TargetAnswers
    spec: ShadowSpec | None
    scored: RunScores
    context: RunContext
    is_partial: bool = False
    """Whether it had only its first shadows and no replicas, and so can't pass a gate."""


class Examination:
    """A target that has been asked. It may then be attacked in stages, and all that needs no shadows is done once."""

    def __init__(
        self,
        config: AuditConfig,
        store: Store,
        given: InMemory,
        workers: Workers,
        to_retrain: Callable[[ShadowSpec], object] | None = None,
    ) -> None:
        """A caller that will retrain the target needs its own recipe, and may refuse that in `to_retrain`."""
        # Whatever can be refused is refused here, before any request or training.
        config.target.note_recipe(config.shadows, given.recipe)
        target, model = open_target(config.target, config.shadows, store, workers), config.target.trained_model()
        truth, wanted = read_truth(config.score.truth) if config.score.truth else None, config.shadows_to_train
        if wanted and wanted.recipe != AUTO and not given.recipe:
            check_recipe(wanted)
        check_writable(store)
        if wanted and model and not target.is_remote:
            workers.warm_up()
        reference = given.reference or with_non_members_settled(
            read_reference(store, config.reference, model, given), config
        )
        side_tests, self._file = SideTests(config, reference, truth), ReleasedFile.of(config, reference)
        choice = ShadowChoice.of(config, store, reference, truth, self._file.for_shadows if self._file else None)
        spec = choice.in_advance(model, given) if choice else None
        has_figures = not target.is_remote or choice or truth or reference.membership()
        if config.gate and config.gate.needs_shadows and not has_figures:
            raise InputError("A gate needs figures to judge: add the true membership, and shadows.")
        if (to_retrain or side_tests.retrains) and spec is None:
            raise InputError(
                "This trains the model again, and its file doesn't say how it was trained. Give its recipe."
            )
        if to_retrain and spec:
            to_retrain(spec)
        whole = spec  # What is found of a briefer recipe would not hold for the target's.
        spec = made_quick(store, spec, workers.time_shadows, workers.train) if spec and not to_retrain else spec

        observe = partial(_observe, target, reference, truth)
        (observed, task), self._early = _observe_and_train(observe, target.is_remote, store, spec, workers)
        if isinstance(label := config.reference.label, str):
            observed = replace(observed, subject=replace(observed.subject, label_name=label))
        if choice and not spec:
            spec = whole = choice.from_answers(observed.subject, task)
        self._side = side_tests.run(target, observed, task, store, whole, workers)
        self._context = replace(_context(config, reference, spec, observed), claim=self._side.claim)
        self._config, self._store, self._workers = config, store, workers
        self._target, self._observed, self._task, self._spec = target, observed, task, spec

    def attacked(self, rounds: int | None = None) -> TargetAudit:
        """With `rounds`, it stops after that many rounds of shadows, unless the store has them all."""
        config, store, workers, spec, context = self._config, self._store, self._workers, self._spec, self._context
        train = partial(train_shadows, store, run=workers.train, verify=False)  # Scoring checks each table it reads.
        first = first_rounds(store, spec, rounds) if spec and rounds else None
        shadows = Shadows([], trained=0)
        with self._attacking_the_file():
            if spec:
                spec = first or (spec if config.reference.sample else with_replicas(spec, self._observed.subject))
                shadows = add_replicas(store, spec, self._early, workers.train) if self._early else train(spec)
        while True:
            scored, trained = _score(self._observed, self._task, shadows, config.score, store, spec, workers)
            scored = self._side.added_to(replace(scored, findings=replace(scored.findings, release=config.released)))
            context = replace(context, shadows_trained=context.shadows_trained + trained)
            if first or not (spec and (more := _shadows_to_decide(config, spec, scored, context))):
                return TargetAudit(self._target, self._observed, spec, scored, context, is_partial=first is not None)
            had = len(shadows.artifacts)
            log.info("The gate can't be judged with %d shadows, so the audit goes on to %d.", had, more)
            spec = with_count(spec, more)
            shadows = train(spec)

    @contextmanager
    def _attacking_the_file(self) -> Iterator[None]:
        """While the shadows train. It may take as long as they do, and would leave the other cores idle."""
        if self._file is None:
            yield
            return
        with ThreadPool(1) as beside:  # If training fails, this kind of pool does not wait for its thread.
            subject = beside.apply_async(self._file.attacked, [self._observed.subject])
            yield
            self._observed, self._file = replace(self._observed, subject=subject.get()), None


def _shadows_to_decide(config: AuditConfig, spec: ShadowSpec, scored: RunScores, context: RunContext) -> int | None:
    """Twice as many, up to the number that needs no margin, unless the user chose the number or the time."""
    asked, count = config.shadows, scored.findings.shadows
    if not (config.gate and asked) or asked.count is not None or asked.minutes or count >= ENOUGH_SHADOWS:
        return None
    gate = summarise(scored, context, config.gate).gate
    more = spec.settings.in_whole_rounds(min(2 * count, ENOUGH_SHADOWS))
    return more if gate and gate.wants_shadows and more > len(spec.settings.wanted) else None


def _observe(target: Target, reference: Reference, truth: Truth | None) -> tuple[TargetAnswers, Task]:
    """The task checks the outputs now, so that a mistake stops any training that runs meanwhile."""
    observed = target.observe(reference)
    return replace(observed, subject=observed.subject.with_truth(truth)), TASKS[reference.task].of(observed.subject)


def _observe_and_train(
    observe: "partial[tuple[TargetAnswers, Task]]",
    is_remote: bool,
    store: Store,
    spec: ShadowSpec | None,
    workers: Workers,
) -> tuple[tuple[TargetAnswers, Task], Shadows | None]:
    """A remote target is slow to answer, so any shadows that the store lacks train meanwhile."""
    if not (spec and is_remote):
        return observe(), None
    stored = find_shadows(store, spec, verify=False)
    if not (missing := len(missing_shadows(spec, stored))):
        return observe(), None
    workers.check_trainers(store, spec, missing)
    return workers.overlap(observe, partial(train_shadows, store, spec, workers.train, stored=stored))


def _score(
    observed: TargetAnswers,
    task: Task,
    shadows: Shadows,
    settings: ScoreSettings,
    store: Store,
    spec: ShadowSpec | None,
    workers: Workers,
) -> tuple[RunScores, int]:
    """Also returns how many shadows this run trained. A damaged one is trained again."""

    def score_with(shadows: Shadows) -> RunScores:
        return score_stored(observed.subject, task, shadows.artifacts, settings, spec, workers, shadows.replicas)

    try:
        return score_with(shadows), shadows.trained
    except CorruptError:
        assert spec
        mended = train_shadows(store, spec, workers.train, verify=True)
        return score_with(mended), shadows.trained + mended.trained


def score_stored(
    subject: Subject,
    task: Task,
    shadows: Sequence[Artifact],
    settings: ScoreSettings,
    spec: ShadowSpec | None,
    workers: Workers,
    replicas: Sequence[Artifact] = (),
) -> RunScores:
    shared = bool(spec and spec.settings.shared_store)
    tables, of_replicas = (ShadowSet.in_store(each, subject.class_names, shared) for each in (shadows, replicas))
    starmap = workers.for_scoring(tables.on_this_machine, len(tables) * subject.predictions.size)
    are_clones = spec is not None and spec.settings.recipe == CLONES
    scored = score(subject, task, tables, settings, starmap, replicas=of_replicas, are_clones=are_clones)
    return with_inheritance(scored, spec, shadows, are_clones) if spec else scored


def _context(config: AuditConfig, reference: Reference, spec: ShadowSpec | None, observed: TargetAnswers) -> RunContext:
    reproduce = {
        "config": config.without_secrets(),
        "dataset_digest": reference.content_digest,
        "target_answers": observed.source,
        "first_shadow_key": spec and spec.key(0).payload,
    }
    family = spec and spec.training.family
    return RunContext(
        target=observed.name,
        reproduce=reproduce,
        scrape=asdict(observed.scraped.facts) if observed.scraped else None,
        match=observed.match_counts,
        shadow_recipe=spec.settings.recipe + ", shortened" * spec.is_brief if spec else None,
        shadows_use_views=bool(spec and spec.training.trains_on_views),
        records_in_both=max(observed.subject.copies, reference.in_both),  # The latter counts near copies too.
        advice=FAMILIES[family].advice if family else None,
        **config.sign_off,
    )
