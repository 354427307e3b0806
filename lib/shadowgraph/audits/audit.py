"""The whole audit."""

import json
from dataclasses import asdict, replace
from functools import partial
from typing import Any

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.history import run_folder
from shadowgraph.audits.reruns import recall
from shadowgraph.audits.results import Run, RunContext, build_run
from shadowgraph.audits.run_files import JUDGE, MATCHES, PREDICTIONS, SUBMISSION, check_run_folder
from shadowgraph.cluster.workers import Workers
from shadowgraph.data import predictions
from shadowgraph.data.ingest import ingest
from shadowgraph.data.reference import Reference
from shadowgraph.data.truth import Truth, read_truth
from shadowgraph.errors import InputError
from shadowgraph.metrics.sanity import check_accuracy
from shadowgraph.models.training import check_recipe
from shadowgraph.progress import log
from shadowgraph.scoring.score import score
from shadowgraph.scoring.scored import Scored
from shadowgraph.scoring.shadow_tables import ShadowSource
from shadowgraph.shadows.spec import ShadowSpec, specify_shadows
from shadowgraph.shadows.training import Shadows, find_shadows, read_shadow, train_shadows
from shadowgraph.storage import parquet
from shadowgraph.storage.locations import check_writable, open_store
from shadowgraph.storage.store import Store
from shadowgraph.targets.kinds import Observed, open_target
from shadowgraph.targets.settings import RemoteSettings
from shadowgraph.targets.snapshots import timestamped_id
from shadowgraph.targets.submission import to_csv
from shadowgraph.targets.submit import submit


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
    spec = specify_shadows(store, reference, shadow_settings, config.reference) if shadow_settings else None
    if config.gate and headers and not (spec or truth or reference.membership()):
        raise InputError("A gate needs figures to judge: add shadows, or the true membership.")

    with Workers() as workers:
        observed, shadows = _observe_and_train(config, store, reference, truth, spec, workers)
    subject = observed.subject

    sources = [
        ShadowSource(store.uri(each.folder), partial(read_shadow, each, subject.class_names))
        for each in shadows.artifacts
    ]
    scored = score(subject, sources, config.score)
    context = RunContext(
        run_id,
        observed.name,
        _to_reproduce(config, reference.content_digest, spec, observed),
        config.note,
        scrape=asdict(observed.scraped.facts) if observed.scraped else None,
        match=observed.match_counts,
        shadows_trained=shadows.trained,
    )
    run = build_run(scored, context, config.gate, config.score.summary_only, recall(store, config, subject))
    run = replace(run, inputs=config.input_files())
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
    spec: ShadowSpec | None,
    workers: Workers,
) -> tuple[Observed, Shadows]:
    target = open_target(config.target, config.shadows, store, workers)

    def observe_target() -> Observed:
        observed = target.observe(reference)
        check_accuracy(observed.subject.predictions)
        return replace(observed, subject=observed.subject.with_truth(truth))

    if spec is None:
        return observe_target(), Shadows([], trained=0)
    stored = find_shadows(store, spec)
    train = partial(train_shadows, store, spec, workers.train, stored=stored)
    missing = len(spec.settings.wanted) - len(stored)
    if not (missing and isinstance(config.target, RemoteSettings)):
        return observe_target(), train()
    workers.check_trainers(store, spec, missing)
    return workers.overlap(observe_target, train)


def _submission(scored: Scored, count: int) -> bytes:
    ids = scored.top_ids(count)
    if len(ids) < count:
        log.warning("Only %d records were scored, so the submission is short of its %d ids.", len(ids), count)
    return to_csv(ids)


def _to_reproduce(config: AuditConfig, dataset: str, spec: ShadowSpec | None, observed: Observed) -> dict[str, Any]:
    return {
        "config": config.without_secrets(),
        "dataset_digest": dataset,
        "target_answers": observed.source,
        "first_shadow_key": spec and spec.key(0).payload,
    }
