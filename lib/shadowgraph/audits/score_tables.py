"""Scores predictions that already exist. It uses a cluster only if it runs in one."""

from collections.abc import Generator, Mapping
from dataclasses import replace
from typing import Any

from shadowgraph.audits.results import Run, render_files, summarise
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.formats.hugging_face import read_traits
from shadowgraph.data.membership.copies import answers_of, with_a_members_outputs
from shadowgraph.data.membership.traits import TraitColumns
from shadowgraph.data.membership.truth import Truth
from shadowgraph.data.outputs.prediction_files import give_memory_back
from shadowgraph.data.outputs.predictions import PredictionTable
from shadowgraph.data.outputs.views import each_view, with_at_most
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.records import Floats, rows_of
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
    wanted = traits or TraitColumns()
    if gate and gate.max_group_tpr is not None and not wanted.groups:
        raise InputError("A ceiling on the worst group needs groups. Name their columns with --group.")
    kind, table, subject, digest = _read_target(target, task, classes, wanted, matches, bool(shadows), bool(truth))
    their_views = 1
    if shadows:
        shadows, table, their_views = _beside_the_first_shadow(shadows, kind, table)
    subject = replace(subject, predictions=table.predictions, class_names=table.class_names).with_truth(truth)
    del table  # Once the records are in order, it would be a second copy of the outputs.
    digests = {"target_sha256": digest}
    if base:
        before, digests["base_sha256"] = base.read()
        subject = kind.with_base(subject, before, base.where)
    if subject.truth and subject.inputs is None:
        others = _answers_of(shadows, kind, subject, digest)
        alike = with_a_members_outputs(subject.predictions, others, subject.truth.member)
        subject = subject.without_copies(alike, by_outputs=True)
        others.close()  # It holds the outputs in their first order.
    if gate and not shadows and subject.truth is None:
        raise InputError("A gate needs figures to judge: give the true membership, and shadows.")
    if submission_ids and submission_ids > len(subject.predictions):
        raise InputError(
            f"The submission names {submission_ids:,} ids, but the target has only {len(subject.predictions):,}."
        )

    subject = subject.in_order_of_ids()
    give_memory_back()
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
        **digests,
        "shadows_sha256": scored.shadow_digests,
    }
    context = RunContext(target=target.title, reproduce=reproduce, shadows_use_views=their_views > 1, **sign_off or {})
    context = replace(context, records_in_both=subject.copies, in_both_by_outputs=subject.inputs is None)
    summary = summarise(scored, context, gate)
    return Run(summary, render_files(summary, scored, settings.summary_only, submission_ids))


def _read_target(
    target: TableSource,
    task: str,
    classes: list[str] | None,
    traits: TraitColumns,
    matches: TableSource | None,
    has_shadows: bool,
    has_truth: bool,
) -> tuple[type[Task], PredictionTable, Subject, str]:
    """Arrow's table, which may be a second copy of the outputs, ends here."""
    (given, digest), reference_ids = target.read(), None
    kind, names = task_named(task, given), set(given.column_names)
    if matches:
        given, reference_ids = scraped_predictions(given, matches.read()[0], target.where)
    elif has_shadows and kind.served_as and {"image", "text"} & names and "label" not in names:
        raise InputError(f"{target.where} is a scrape table. Run `shadowgraph match` on it, and give --matches.")
    table = kind.read(given, target.where, classes, needs_ids=has_shadows or has_truth)
    ids = reference_ids or table.predictions.ids
    subject = Subject(
        table.predictions, table.class_names, ids, table.membership, kind.inputs_in(given), table.labelled
    )
    return kind, table, replace(subject, traits=read_traits(given, traits, target.where)), digest


def _beside_the_first_shadow(
    shadows: ShadowSet, kind: type[Task], target: PredictionTable
) -> tuple[ShadowSet, PredictionTable, int]:
    """The shadows may have a class that the target never saw, and fewer views. Also returns how many they have."""
    shadows, first = shadows.with_first_read()
    theirs = kind.read(first, shadows.tables[0].where, target.class_names)
    target, views = target.with_classes_of(theirs), len(each_view(theirs.predictions))
    return shadows, replace(target, predictions=with_at_most(target.predictions, views)), views


def _answers_of(
    shadows: ShadowSet, kind: type[Task], subject: Subject, target_digest: str
) -> Generator[Floats, None, None]:
    """Each distinct shadow's, for the subject's records. One that lacks some is left for scoring to refuse."""
    seen = {target_digest}

    def of(source: TableSource) -> Floats | None:
        table, digest = source.preview()
        if digest in seen:
            return None
        seen.add(digest)
        whole = kind.read(table, source.where, subject.class_names).predictions
        rows = rows_of(subject.ids_in_shadows, whole.ids)
        return answers_of(whole)[rows] if rows.min() >= 0 else None

    return (each for each in map(of, shadows.tables) if each is not None)
