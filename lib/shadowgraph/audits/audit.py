"""The whole audit. Start reading here."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import cache

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import Examination, TargetAudit
from shadowgraph.audits.history import run_folder, set_baseline
from shadowgraph.audits.mlflow_logging import MlflowRun
from shadowgraph.audits.preparation import InMemory
from shadowgraph.audits.readings import under_each_reading
from shadowgraph.audits.reruns import Past
from shadowgraph.audits.results import Run, render_files, summarise
from shadowgraph.audits.run_files import JUDGE, MATCHES, PEOPLE, PREDICTIONS, SUBMISSION, check_run_folder
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.formats.input_paths import places_among
from shadowgraph.data.outputs import predictions
from shadowgraph.errors import AuditError
from shadowgraph.progress import log
from shadowgraph.remote.submit import submit
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.store import Store
from shadowgraph.targets.kinds import TargetAnswers
from shadowgraph.tasks import Task
from shadowgraph.verdict.summary import RunSummary, audit_name


def audit(
    config: AuditConfig,
    copy_to: Store | None = None,
    sets_baseline: bool = False,
    given: InMemory | None = None,
    workers: Workers | None = None,
) -> tuple[Run, Store]:
    """Returns the run, and the folder that holds its files. The caller enforces the gate."""
    store = open_store(config.store, config.store_patience_minutes)
    if copy_to:
        more = [PREDICTIONS, *[SUBMISSION] * bool(config.submission), *[PEOPLE] * bool(config.reference.person)]
        check_run_folder(copy_to, config.input_files(), more)
    given = given or InMemory()
    tracked = MlflowRun.of(config, given.recipe) if config.log_to_mlflow else None

    @cache
    def past(target: str) -> Past:
        return Past.of(store, audit_name(config.without_secrets()) or target)

    def summary_of(found: TargetAudit) -> RunSummary:
        return summarise(found.scored, found.context, config.gate, past(found.observed.name), sets_baseline)

    with nullcontext(workers) if workers else Workers() as workers:

        def examine(config: AuditConfig) -> TargetAudit:
            return Examination(config, store, given, workers).attacked()

        audited = under_each_reading(config, store, given, workers, examine, summary_of)
    found, summary = audited[0].found, audited[0].summary
    observed, earlier = found.observed, past(found.observed.name).runs

    files = render_files(summary, found.scored, config.score.summary_only, config.submission_ids, earlier)
    run = Run(
        summary,
        files | _target_files(observed, found.scored.task, config.score.summary_only),
        places_among(config.input_files()),
    )
    folders = [store.below(run_folder(summary.run_id)), *([copy_to] if copy_to else [])]
    for folder in folders:
        run.write(folder)
    if sets_baseline:
        _set_baseline(store, summary)
    for scraped in filter(None, (each.found.observed.scraped for each in audited)):
        scraped.snapshot.close(f"run {summary.run_id} finished")
    if config.submission and (judge := config.submission.post_to):
        _post(run, judge, found.target.headers_for(judge), store, folders)
    if tracked:
        with _after_the_gate(run):
            tracked.log(run)
    return run, folders[-1]


def _target_files(observed: TargetAnswers, task: Task, summary_only: bool) -> dict[str, bytes]:
    subject = observed.subject
    if summary_only and task.outputs_reveal_records:
        return {}
    answers = predictions.with_class_names(task.to_table(subject.predictions), subject.class_names)
    return {PREDICTIONS: parquet.to_bytes(answers)} | ({MATCHES: observed.match_table} if observed.match_table else {})


def _set_baseline(store: Store, run: RunSummary) -> None:
    if run.gate and run.gate.outcome != "passed":
        log.warning("The baseline is unchanged, as the gate did not pass. `shadowgraph baseline` sets one regardless.")
    else:
        set_baseline(store, run)
        log.info("Run %s is now the baseline.", run.run_id)


def _post(run: Run, judge: str, headers: dict[str, str], store: Store, folders: list[Store]) -> None:
    with _after_the_gate(run):
        run.files[JUDGE] = json.dumps(submit(store, run.files[SUBMISSION], judge, headers)).encode()
    for folder in folders:
        run.write(folder)


@contextmanager
def _after_the_gate(run: Run) -> Iterator[None]:
    try:
        yield
    except AuditError as error:
        if (gate := run.summary.gate) is None:
            raise
        # The audit itself is done, and a crossed gate matters more than a failed post.
        log.error("%s", error)
        gate.enforce()
        raise type(error)(f"{error}\n{gate}") from None
