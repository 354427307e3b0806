"""The whole audit."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from shadowgraph.config import AuditConfig
from shadowgraph.datasets import predictions
from shadowgraph.datasets.reference import Reference
from shadowgraph.datasets.truth import Truth, read_truth
from shadowgraph.errors import InputError
from shadowgraph.pipeline.on_ray import Workers
from shadowgraph.pipeline.reruns import recall
from shadowgraph.pipeline.shadow_plans import plan_shadows
from shadowgraph.pipeline.targets import Observed, observe
from shadowgraph.progress import log
from shadowgraph.recipes.plan import check_recipe
from shadowgraph.report.history import run_folder
from shadowgraph.report.scored import Scored
from shadowgraph.report.shadow_tables import ShadowSource
from shadowgraph.stages.ingest import ingest
from shadowgraph.stages.report import (
    JUDGE,
    MATCHES,
    PREDICTIONS,
    SUBMISSION,
    Run,
    RunContext,
    build_run,
    check_run_folder,
)
from shadowgraph.stages.score import score
from shadowgraph.stages.shadows import ShadowPlan, Shadows, find_shadows, read_shadow, train_shadows
from shadowgraph.stages.submit import submit
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import check_writable, open_store
from shadowgraph.storage.store import Store
from shadowgraph.target.settings import RemoteSettings
from shadowgraph.target.snapshots import timestamped_id
from shadowgraph.target.submission import to_csv


def audit(config: AuditConfig, copy_to: Store | None = None) -> tuple[Run, Store]:
    """Returns the run, and the folder that holds its files. The caller enforces the gate."""
    store, run_id = open_store(config.store, config.store_patience_minutes), timestamped_id()
    shadow_settings = config.shadows_to_train

    # Whatever can be refused is refused here, before any request or training.
    headers = config.target.headers() if isinstance(config.target, RemoteSettings) else None
    if shadow_settings:
        check_recipe(shadow_settings)
    truth = read_truth(config.score.truth) if config.score.truth else None
    check_writable(store)
    if copy_to:
        check_run_folder(copy_to, config.input_files())
    reference = ingest(store, config.reference)
    plan = plan_shadows(store, reference, shadow_settings, config.reference) if shadow_settings else None
    if config.gate and headers and not (plan or truth or reference.membership()):
        raise InputError("A gate needs figures to judge: add shadows, or the true membership.")

    with Workers() as workers:
        observed, shadows = _observe_and_train(config, store, reference, truth, plan, workers)
    subject = observed.subject

    sources = [
        ShadowSource(store.uri(each.folder), partial(read_shadow, each, subject.class_names))
        for each in shadows.artifacts
    ]
    scored = score(subject, sources, config.score)
    context = RunContext(
        run_id,
        observed.name,
        _to_reproduce(config, reference.content_digest, plan, observed),
        config.note,
        scrape=asdict(observed.scraped.facts) if observed.scraped else None,
        match=observed.match_counts,
        shadows_trained=shadows.trained,
    )
    run = build_run(scored, context, config.gate, config.score.summary_only, recall(store, config, subject))
    run.files[PREDICTIONS] = parquet.to_bytes(
        predictions.with_class_names(predictions.to_table(subject.predictions), subject.class_names)
    )
    if observed.match_table:
        run.files[MATCHES] = observed.match_table
    if config.submission:
        run.files[SUBMISSION] = _submission(scored, config.submission.ids)
    folders = [store.below(run_folder(run_id)), *([copy_to] if copy_to else [])]
    for folder in folders:
        run.write(folder)
    if observed.scraped:
        observed.scraped.snapshot.close(f"run {run_id} finished")

    if config.submission and config.submission.post_to:
        answer = submit(store, run.files[SUBMISSION], config.submission.post_to, config.judge_headers())
        run.files[JUDGE] = json.dumps(answer).encode()
        for folder in folders:
            folder.put(JUDGE, run.files[JUDGE])
    return run, folders[-1]


def _observe_and_train(
    config: AuditConfig,
    store: Store,
    reference: Reference,
    truth: Truth | None,
    plan: ShadowPlan | None,
    workers: Workers,
) -> tuple[Observed, Shadows]:
    def observe_target() -> Observed:
        observed = observe(config, store, reference, workers)
        subject = observed.subject
        if truth:
            subject = replace(subject, truth=truth.of(subject.predictions.ids, subject.ids_in_shadows))
        return replace(observed, subject=subject)

    if plan is None:
        return observe_target(), Shadows([], trained=0)
    stored = find_shadows(store, plan)
    train = partial(train_shadows, store, plan, workers.train, stored=stored)
    missing = len(plan.settings.wanted) - len(stored)
    if not (missing and isinstance(config.target, RemoteSettings)):
        return observe_target(), train()
    workers.check_trainers(store, plan, missing)
    return workers.overlap(observe_target, train)


def _submission(scored: Scored, count: int) -> bytes:
    ids = scored.top_ids(count)
    if len(ids) < count:
        log.warning("Only %d records were scored, so the submission is short of its %d ids.", len(ids), count)
    return to_csv(ids)


def _to_reproduce(config: AuditConfig, dataset: str, plan: ShadowPlan | None, observed: Observed) -> dict[str, Any]:
    return {
        "config": config.without_secrets(),
        "dataset_digest": dataset,
        "target_answers": observed.source,
        "first_shadow_key": plan and plan.key(0).payload,
    }
