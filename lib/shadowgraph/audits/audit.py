"""The whole audit. Start reading here."""

import json
from dataclasses import asdict, replace
from functools import partial

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.history import run_folder, set_baseline
from shadowgraph.audits.preparation import InMemory, ShadowChoice, read_reference
from shadowgraph.audits.reruns import Past
from shadowgraph.audits.results import Run, RunContext, render_files, summarise
from shadowgraph.audits.run_files import JUDGE, MATCHES, PREDICTIONS, SUBMISSION, check_run_folder
from shadowgraph.cluster.workers import Workers
from shadowgraph.data import predictions
from shadowgraph.data.places import places_among
from shadowgraph.data.reference import Reference
from shadowgraph.data.truth import Truth, read_truth
from shadowgraph.errors import AuditError, InputError
from shadowgraph.models.training import check_recipe
from shadowgraph.progress import log
from shadowgraph.scoring.score import ScoreSettings, score
from shadowgraph.scoring.scored import Scored
from shadowgraph.shadows.settings import AUTO
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.training import Shadows, find_shadows, missing_shadows, train_shadows
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import CorruptError
from shadowgraph.storage.locations import check_writable, open_store
from shadowgraph.storage.store import Store
from shadowgraph.targets.kinds import Observed, Target, open_target
from shadowgraph.targets.submit import submit
from shadowgraph.tasks import TASKS, Task
from shadowgraph.verdict.summary import RunSummary, audit_name


def audit(
    config: AuditConfig, copy_to: Store | None = None, sets_baseline: bool = False, given: InMemory | None = None
) -> tuple[Run, Store]:
    """Returns the run, and the folder that holds its files. The caller enforces the gate."""
    store, given = open_store(config.store, config.store_patience_minutes), given or InMemory()
    with Workers() as workers:
        # Whatever can be refused is refused here, before any request or training.
        target, model = open_target(config.target, config.shadows, store, workers), config.target.trained_model()
        truth = read_truth(config.score.truth) if config.score.truth else None
        _check_in_advance(config, given, store, copy_to)
        reference = read_reference(store, config.reference, model, given)
        wanted = config.shadows_to_train
        choice = ShadowChoice(store, reference, wanted, config.reference, truth) if wanted else None
        spec = choice.in_advance(model, given) if choice else None
        if config.gate and target.is_remote and not (choice or truth or reference.membership()):
            raise InputError("A gate needs figures to judge: add the true membership, and shadows.")

        observe = partial(_observe, target, reference, truth)
        (observed, task), shadows = _observe_and_train(observe, target.is_remote, store, spec, workers)
        if choice and not spec:
            spec = choice.from_answers(observed.subject, task)
            shadows = train_shadows(store, spec, workers.train, verify=False)
        scored, trained = _score(observed, task, shadows, config.score, store, spec, workers)

    sets_baseline = sets_baseline or config.accepts_any_rise
    past = Past.of(store, audit_name(config.without_secrets()) or observed.name)
    summary = summarise(scored, _context(config, reference, spec, observed, trained), config.gate, past, sets_baseline)
    files = render_files(summary, scored, config.score.summary_only, config.submission_ids, past.runs)
    run = Run(summary, files | _target_files(observed), places_among(config.input_files()))
    folders = [store.below(run_folder(summary.run_id)), *([copy_to] if copy_to else [])]
    for folder in folders:
        run.write(folder)
    if sets_baseline:
        _set_baseline(store, summary)
    if observed.scraped:
        observed.scraped.snapshot.close(f"run {summary.run_id} finished")
    if config.submission and (judge := config.submission.post_to):
        _post(run, judge, target.headers_for(judge), store, folders)
    return run, folders[-1]


def _check_in_advance(config: AuditConfig, given: InMemory, store: Store, copy_to: Store | None) -> None:
    if (wanted := config.shadows_to_train) and wanted.recipe != AUTO and not given.recipe:
        check_recipe(wanted)
    check_writable(store)
    if copy_to:
        check_run_folder(copy_to, config.input_files(), [PREDICTIONS, *([SUBMISSION] if config.submission else [])])


def _observe(target: Target, reference: Reference, truth: Truth | None) -> tuple[Observed, Task]:
    """The task checks the outputs now, so that a mistake stops any training that runs meanwhile."""
    observed = target.observe(reference)
    return replace(observed, subject=observed.subject.with_truth(truth)), TASKS[reference.task].of(observed.subject)


def _observe_and_train(
    observe: "partial[tuple[Observed, Task]]", is_remote: bool, store: Store, spec: ShadowSpec | None, workers: Workers
) -> tuple[tuple[Observed, Task], Shadows]:
    if spec is None:
        return observe(), Shadows([], trained=0)
    stored = find_shadows(store, spec, verify=False)  # Scoring checks each table as it reads it.
    train = partial(train_shadows, store, spec, workers.train, stored=stored)
    missing = len(missing_shadows(spec.settings, stored))
    if not (missing and is_remote):
        return observe(), train()
    workers.check_trainers(store, spec, missing)
    return workers.overlap(observe, train)


def _score(
    observed: Observed,
    task: Task,
    shadows: Shadows,
    settings: ScoreSettings,
    store: Store,
    spec: ShadowSpec | None,
    workers: Workers,
) -> tuple[Scored, int]:
    """Also returns how many shadows this run trained. A damaged one is trained again."""

    def score_with(shadows: Shadows) -> Scored:
        shared = bool(spec and spec.settings.shared_store)
        tables = ShadowSet.in_store(shadows.artifacts, observed.subject.class_names, shared)
        starmap = workers.for_scoring(
            tables.on_this_machine, len(tables) * observed.subject.predictions.outputs_NC.size
        )
        return score(observed.subject, task, tables, settings, starmap)

    try:
        return score_with(shadows), shadows.trained
    except CorruptError:
        assert spec
        mended = train_shadows(store, spec, workers.train, verify=True)
        return score_with(mended), shadows.trained + mended.trained


def _context(
    config: AuditConfig, reference: Reference, spec: ShadowSpec | None, observed: Observed, trained: int
) -> RunContext:
    reproduce = {
        "config": config.without_secrets(),
        "dataset_digest": reference.content_digest,
        "target_answers": observed.source,
        "first_shadow_key": spec and spec.key(0).payload,
    }
    scrape = asdict(observed.scraped.facts) if observed.scraped else None
    recipe = spec.settings.recipe if spec else None
    return RunContext(
        observed.name, reproduce, config.note, scrape, observed.match_counts, trained, recipe, reference.in_both
    )


def _target_files(observed: Observed) -> dict[str, bytes]:
    subject = observed.subject
    answers = predictions.with_class_names(predictions.to_table(subject.predictions), subject.class_names)
    return {PREDICTIONS: parquet.to_bytes(answers)} | ({MATCHES: observed.match_table} if observed.match_table else {})


def _set_baseline(store: Store, run: RunSummary) -> None:
    if run.gate and run.gate.outcome != "passed":
        log.warning("The baseline is unchanged, as the gate did not pass. `shadowgraph baseline` sets one regardless.")
    else:
        set_baseline(store, run)
        log.info("Run %s is now the baseline.", run.run_id)


def _post(run: Run, judge: str, headers: dict[str, str], store: Store, folders: list[Store]) -> None:
    try:
        run.files[JUDGE] = json.dumps(submit(store, run.files[SUBMISSION], judge, headers)).encode()
    except AuditError as error:
        if (gate := run.summary.gate) is None:
            raise
        # The audit itself is done, and a crossed gate matters more than a failed post.
        log.error("%s", error)
        gate.enforce()
        raise type(error)(f"{error}\n{gate}") from None
    for folder in folders:
        run.write(folder)
