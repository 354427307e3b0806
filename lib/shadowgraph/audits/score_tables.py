"""Scores predictions that already exist. It uses a cluster only if it runs in one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from shadowgraph.audits.results import Run, render_files, summarise
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.formats.hugging_face import read_traits
from shadowgraph.data.membership.copies import with_a_members_outputs
from shadowgraph.data.membership.traits import TraitColumns
from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.outputs.views import each_view, with_at_most
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.records import Predictions, rows_of
from shadowgraph.scoring.score import score
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.targets.scraped_tables import scraped_predictions
from shadowgraph.tasks import Task, task_named
from shadowgraph.verdict.gate import GateSettings
from shadowgraph.verdict.summary import RunContext


def score_tables(
    target: TableSource,
    shadows: ShadowSet,
    truth: Truth | None,
    settings: ScoreSettings,
    classes: list[str] | None = None,
    gate: GateSettings | None = None,
    submission_ids: int | None = None,
    matches: TableSource | None = None,
    task: str = "classification",
    traits: TraitColumns | None = None,
    sign_off: Mapping[str, Any] | None = None,
    base: TableSource | None = None,
) -> Run:
    """With `matches`, the target is a scrape table, and takes its labels and its ids in the shadows from them."""
    (given, digest), reference_ids = target.read(), None
    wanted = traits or TraitColumns()
    if gate and gate.max_group_tpr is not None and not wanted.groups:
        raise InputError("A ceiling on the worst group needs groups. Name their columns with --group.")
    kind = task_named(task, given)
    names = set(given.column_names)
    is_scraped = kind.served_as and {"image", "text"} & names and "label" not in names
    if matches:
        given, reference_ids = scraped_predictions(given, matches.read()[0], target.where)
    elif is_scraped and shadows:
        raise InputError(f"{target.where} is a scrape table. Run `shadowgraph match` on it, and give --matches.")
    table = kind.read(given, target.where, classes, needs_ids=bool(shadows or truth))
    their_views = 1
    if shadows:  # They may have a class that the target never saw.
        shadows, first = shadows.with_first_read()
        theirs = kind.read(first, shadows.tables[0].where, table.class_names)
        table, their_views = table.with_classes_of(theirs), len(each_view(theirs.predictions))
        table = replace(table, predictions=with_at_most(table.predictions, their_views))
    ids = reference_ids or table.predictions.ids
    subject = Subject(table.predictions, table.class_names, ids, table.membership, labelled=table.labelled)
    subject = replace(subject, traits=read_traits(given, wanted, target.where), inputs=kind.inputs_in(given))
    subject = subject.with_truth(truth)
    if base:
        subject = kind.with_base(subject, base.read()[0], base.where)
    if subject.truth and subject.inputs is None:
        others = _outputs_of(shadows, kind, subject, digest)
        subject = subject.without_copies(with_a_members_outputs(subject.predictions, others, subject.truth.member))
    if gate and not shadows and subject.truth is None:
        raise InputError("A gate needs figures to judge: give the true membership, and shadows.")
    if submission_ids and submission_ids > len(ids):
        raise InputError(f"The submission names {submission_ids:,} ids, but the target has only {len(ids):,}.")

    with Workers() as workers:
        scored = score(
            subject,
            kind.of(subject),
            shadows,
            settings,
            workers.for_scoring(shadows.on_this_machine, outputs=0),
            digest,
        )
    reproduce = {
        "settings": settings.model_dump(exclude_none=True),
        "target_sha256": digest,
        **({"base_sha256": base.read()[1]} if base else {}),
        "shadows_sha256": scored.shadow_digests,
    }
    context = RunContext(target=target.title, reproduce=reproduce, shadows_use_views=their_views > 1, **sign_off or {})
    summary = summarise(scored, replace(context, records_in_both=subject.copies), gate)
    return Run(summary, render_files(summary, scored, settings.summary_only, submission_ids))


def _outputs_of(shadows: ShadowSet, kind: type[Task], subject: Subject, target_digest: str) -> Iterator[Predictions]:
    """Of each distinct shadow, for the subject's records. One that lacks some is left for scoring to refuse."""
    seen = {target_digest}
    for source in shadows.tables:
        table, digest = source.read()
        whole = kind.read(table, source.where, subject.class_names).predictions
        if digest not in seen and (rows := rows_of(subject.ids_in_shadows, whole.ids)).min() >= 0:
            yield whole.take(rows)
        seen.add(digest)
