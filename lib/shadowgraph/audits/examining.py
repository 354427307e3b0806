"""Asks the target, trains the shadows and attacks: the middle of every audit."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

from shadowgraph.audits.claim import recorded_canaries, try_claim
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.inheritance import with_inheritance
from shadowgraph.audits.leaves import with_file_attacked
from shadowgraph.audits.non_members import with_non_members_settled
from shadowgraph.audits.preparation import CLONES, InMemory, ShadowChoice, read_reference
from shadowgraph.audits.results import summarise
from shadowgraph.audits.secrets import check_for_secrets, may_have_trained, try_every_secret, with_secrets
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
from shadowgraph.verdict.stored import FileFindings
from shadowgraph.verdict.summary import RunContext

if TYPE_CHECKING:
    from shadowgraph.audits.attributes import AttributeAttack


_OR_RECORD = "Leave it out, or record a fine-tuning with AuditCallback."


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


def examine(
    config: AuditConfig,
    store: Store,
    given: InMemory,
    workers: Workers,
    to_retrain: Callable[[ShadowSpec], object] | None = None,
    rounds: int | None = None,
) -> TargetAudit:
    """A caller that will retrain the target needs its own recipe, and may refuse that in `to_retrain`.

    With `rounds`, it stops after that many rounds of shadows, unless the store has them all.
    """
    # Whatever can be refused is refused here, before any request or training.
    config.target.note_recipe(config.shadows, given.recipe)
    target, model = open_target(config.target, config.shadows, store, workers), config.target.trained_model()
    truth, wanted = read_truth(config.score.truth) if config.score.truth else None, config.shadows_to_train
    if wanted and wanted.recipe != AUTO and not given.recipe:
        check_recipe(wanted)
    check_writable(store)
    reference = with_non_members_settled(read_reference(store, config.reference, model, given), config)
    check_for_secrets(config, reference, model)
    inference = _attribute_attack(config.score.sensitive, reference)
    choice = ShadowChoice.of(config, store, reference, truth)
    spec = choice.in_advance(model, given) if choice else None
    has_figures = not target.is_remote or choice or truth or reference.membership()
    if config.gate and config.gate.needs_shadows and not has_figures:
        raise InputError("A gate needs figures to judge: add the true membership, and shadows.")
    planted = recorded_canaries(model)
    claim = config.gate if config.gate and config.gate.epsilon is not None and not planted else None
    if claim and (kind := TASKS[reference.task]).labels.column_count == 0:
        raise InputError(f"A claim of epsilon is tested with wrong labels, and a {kind.title} has none. {_OR_RECORD}")
    if (to_retrain or claim) and spec is None:
        raise InputError("This trains the model again, and its file doesn't say how it was trained. Give its recipe.")
    if to_retrain and spec:
        to_retrain(spec)

    observe = partial(_observe, target, reference, truth)
    (observed, task), early = _observe_and_train(observe, target.is_remote, store, spec, workers)
    if isinstance(label := config.reference.label, str):
        observed = replace(observed, subject=replace(observed.subject, label_name=label))
    if choice and not spec:
        spec = choice.from_answers(observed.subject, task)
    secrets = try_every_secret(config, reference, truth, observed.reciters) if observed.reciters else None
    file = _inspect_file(config, reference, truth) if config.released == "file" else None
    shadows = Shadows([], trained=0)
    attributes = inference.carry_out(target, observed.subject, task, store, spec, workers) if inference and spec else []
    first = first_rounds(store, spec, rounds) if spec and rounds else None
    if spec:
        spec = first or (spec if config.reference.sample else with_replicas(spec, observed.subject))
        train = partial(train_shadows, store, run=workers.train, verify=False)  # Scoring checks each table it reads.
        shadows = add_replicas(store, spec, early, workers.train) if early else train(spec)
    tested = try_claim(store, spec, task, claim, workers.train_each) if claim and spec else None
    tested = planted(config.gate, workers.read_tokens) if planted else tested
    observed = replace(observed, subject=with_file_attacked(observed.subject, config, reference))
    context = replace(_context(config, reference, spec, observed), claim=tested)
    while True:
        scored, trained = _score(observed, task, shadows, config.score, store, spec, workers)
        findings = replace(scored.findings, release=config.released, file=file, attributes=attributes)
        scored = replace(scored, findings=findings)
        scored = with_secrets(scored, secrets) if secrets else scored
        context = replace(context, shadows_trained=context.shadows_trained + trained)
        if first or not (spec and (more := _shadows_to_decide(config, spec, scored, context))):
            return TargetAudit(target, observed, spec, scored, context, is_partial=first is not None)
        log.info("The gate can't be judged with %d shadows, so the audit goes on to %d.", len(shadows.artifacts), more)
        spec = with_count(spec, more)
        shadows = train(spec)


def _inspect_file(config: AuditConfig, reference: Reference, truth: Truth | None) -> FileFindings:
    from shadowgraph.files import inspect_file  # It imports pandas, and much of scikit-learn.

    records = replace(reference.load().examples, column_names=reference.column_names)
    return inspect_file(config.target.contents(), records, may_have_trained(config, reference, records.ids, truth))


def _attribute_attack(columns: Sequence[str], reference: Reference) -> "AttributeAttack | None":
    if not columns:
        return None
    from shadowgraph.audits.attributes import AttributeAttack  # It imports much of scikit-learn.

    return AttributeAttack.on(columns, reference)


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
        shadow_recipe=spec.settings.recipe if spec else None,
        shadows_use_views=bool(spec and spec.training.trains_on_views),
        records_in_both=max(observed.subject.copies, reference.in_both),  # The latter counts near copies too.
        advice=FAMILIES[family].advice if family else None,
        **config.sign_off,
    )
