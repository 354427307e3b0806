"""Attacks a target's predictions with the shadows', and measures the result."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from shadowgraph.data.subject import Subject
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.progress import log
from shadowgraph.records import Membership, Rows
from shadowgraph.scoring.apart import score_apart
from shadowgraph.scoring.assessment import KnownScores, known_scores
from shadowgraph.scoring.attacking import Attacking
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.crew import Crew
from shadowgraph.scoring.leaves import leaf_findings
from shadowgraph.scoring.measuring import Measuring
from shadowgraph.scoring.one_block import Attacked
from shadowgraph.scoring.replication import compare_with_replicas
from shadowgraph.scoring.scored import FlagsAndRisk, RunScores
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.scoring.stand_ins import StandInScores
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import Task
from shadowgraph.verdict.checks import reason_to_withhold_flags, shadows_set_a_fair_threshold
from shadowgraph.verdict.findings import WhatIf


def score(
    subject: Subject,
    task: Task,
    shadows: ShadowSet,
    settings: ScoreSettings,
    crew: Crew | None = None,
    target_digest: str = "",
    replicas: ShadowSet | None = None,
    are_clones: bool = False,
) -> RunScores:
    """A shadow whose file has `target_digest` is a copy of the target, and is left out."""
    whole = subject.in_order_of_ids()
    subject, apart = whole.apart()
    settings = settings.model_copy(update={"set_aside": 0}) if subject.no_non_members else settings
    counting, crew, fpr = Counting.of(subject, settings), crew or Crew(), settings.fpr
    what_ifs = task.what_ifs() if settings.what_if and (shadows or subject.truth) else []
    records = f"{len(subject.predictions):,}"
    log.info("Scoring %s records against %d shadows. Outputs: %s.", records, len(shadows), task.outputs)
    outcome = Attacking(subject, counting, fpr, crew, target_digest).run(task, what_ifs, shadows.tables)
    attacked, fits, first = outcome.own, outcome.own.fits, outcome.own.first
    assert fits and first
    replication = compare_with_replicas(subject, task, fits, replicas, crew.reading) if replicas else None
    is_faithful = replication is not None and replication.lets_shadows_stand_in(are_clones)

    def known_of(some: Attacked, truth: Membership | None, of_record: Rows) -> tuple[KnownScores, StandInScores | None]:
        """The scores that figures are measured on, and the stand-ins that they are from, if they are."""
        if subject.no_non_members and (stand_ins := StandInScores.of(some.counted, of_record, is_faithful, fpr)):
            return stand_ins.known, stand_ins
        return known_scores(some.counted, truth, of_record, some.on_pool), None

    with threadpool_limits(1):
        each_record = judged = FlagsAndRisk.of(attacked.records, attacked.noise, counting.records_aside, fpr)
        if attacked.people:
            judged = FlagsAndRisk.of(attacked.people, attacked.noise, counting.aside, fpr)
        known, stand_ins = known_of(attacked, counting.truth, counting.of_record)
        measuring = Measuring(
            subject, task, attacked, counting, judged, known, settings, replication, are_clones, whole, stand_ins
        )
        findings = measuring.findings(each_record.flagged)
    what_if = []
    for variant, each in zip(what_ifs, outcome.what_ifs, strict=True):
        name, (scores, _) = each.records.default, known_of(each, outcome.truth_of_what_ifs, np.arange(0))
        if findings.attacks and name in scores.scores:
            what_if.append(WhatIf(variant.outputs, name, Leakage.of(scores.roc(name), measuring.rates)))
    risk = each_record.scores if each_record.risk is None else each_record.risk
    findings = replace(findings, leaves=leaf_findings(subject.file, first.files, subject.truth, fpr))
    if not task.is_scored_in_blocks:
        findings = replace(
            findings, **task.own_findings(subject, first.target, np.lexsort((-each_record.scores, -risk)))
        )
    findings = replace(findings, what_if=what_if, near_copies=findings.near_copies or shadows.near_copies)
    digests = {source.title: digest for digest, source in outcome.shadows.items()}
    scored = RunScores(subject, task, fits, first, each_record, counting.people, judged, known, findings, digests)
    scored = scored if shadows_set_a_fair_threshold(findings) else _withheld(scored)
    if apart is None:
        return scored
    return replace(scored, apart=lambda: (apart, score_apart(apart, task, shadows, scored.records, fpr)))


def _withheld(scored: RunScores) -> RunScores:
    """Without what rests on the shadows being like the target. Each `risk` stays, as it describes the shadows."""
    findings = replace(scored.findings, risk=None)
    records, counted = (replace(each, member_probability=None) for each in (scored.records, scored.counted))
    if reason := reason_to_withhold_flags(findings):
        by_class = [replace(row, flagged=None) for row in findings.by_class]
        findings = replace(findings, flagged=None, flags_withheld=reason, by_class=by_class)
        records, counted = replace(records, flagged=None), replace(counted, flagged=None)
    return replace(scored, records=records, counted=counted, findings=findings)
