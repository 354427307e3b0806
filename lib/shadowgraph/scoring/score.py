"""Attacks a target's predictions with the shadows', and measures the result."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from shadowgraph.attacks.noise import noise_of
from shadowgraph.attacks.risk import evidence_of
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.parallel import Starmap, on_threads
from shadowgraph.progress import log
from shadowgraph.scoring.apart import score_apart
from shadowgraph.scoring.attacking import Attacked, Attacking
from shadowgraph.scoring.leaves import leaf_findings
from shadowgraph.scoring.measuring import Measuring
from shadowgraph.scoring.replication import compare_with_replicas
from shadowgraph.scoring.scored import FlagsAndRisk, RunScores
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.scoring.shadow_sums import Gathered
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import Task
from shadowgraph.verdict.checks import reason_to_withhold_flags, shadows_set_a_fair_threshold
from shadowgraph.verdict.findings import WhatIf

# Past this, the what-ifs don't fit in memory together, and each reads the shadows for itself.
_MOST_OUTPUTS_FOR_ONE_PASS = 10_000_000


def score(
    subject: Subject,
    task: Task,
    shadows: ShadowSet,
    settings: ScoreSettings,
    starmap: Starmap = on_threads,
    target_digest: str = "",
    replicas: ShadowSet | None = None,
    are_clones: bool = False,
) -> RunScores:
    """A shadow whose file has `target_digest` is a copy of the target, and is left out."""
    whole = subject.in_order_of_ids()
    subject, apart = whole.apart()
    settings = settings.model_copy(update={"set_aside": 0}) if subject.no_non_members else settings
    attacking = Attacking(subject, shadows, settings, starmap, target_digest)
    counting, people = attacking.counting, attacking.counting.people
    what_ifs = task.what_ifs() if settings.what_if and (shadows or subject.truth) else []
    records = f"{len(subject.predictions):,}"
    log.info("Scoring %s records against %d shadows. Outputs: %s.", records, len(shadows), task.outputs)
    with threadpool_limits(1):
        gathered, (attacked, *cut_down) = _attack(attacking, task, what_ifs)
        seen = gathered.variants[0]
        evidence, noise = evidence_of(seen) if seen.held_out else None, noise_of(seen)
        each_record = judged = FlagsAndRisk.of(attacked.records, evidence, noise, counting.records_aside, settings.fpr)
        if people:
            evidence = evidence.mapped(people.describe) if evidence and not seen.on_pool else None
            judged = FlagsAndRisk.of(attacked.counted, evidence, noise, counting.aside, settings.fpr)
        replication = compare_with_replicas(subject, task, seen, replicas, starmap) if replicas else None
        is_faithful = replication is not None and replication.lets_shadows_stand_in(are_clones)
        known, stand_ins = attacking.known(attacked, is_faithful)
        measuring = Measuring(
            subject, task, seen, noise, counting, judged, known, settings, replication, are_clones, whole, stand_ins
        )
        findings = measuring.findings(each_record.flagged, gathered.held_out_records.labels)
    what_if = [
        WhatIf(variant.outputs, name, Leakage.of(scores.roc(name), measuring.rates))
        for variant, each in zip(what_ifs, cut_down, strict=True)
        if findings.attacks
        and (name := each.records.default) in (scores := attacking.known(each, is_faithful)[0]).scores
    ]
    risk = each_record.scores if each_record.risk is None else each_record.risk
    findings = replace(findings, leaves=leaf_findings(seen, subject.truth, settings.fpr))
    own = task.own_findings(subject, seen.target, np.lexsort((-each_record.scores, -risk)))
    findings = replace(findings, what_if=what_if, near_copies=findings.near_copies or shadows.near_copies, **own)
    scored = RunScores(subject, task, seen, each_record, people, judged, known, findings, gathered.digests)
    scored = scored if shadows_set_a_fair_threshold(findings) else _withheld(scored)
    if apart is None:
        return scored
    return replace(scored, apart=lambda: (apart, score_apart(apart, task, shadows, scored.records, settings.fpr)))


def _attack(attacking: Attacking, task: Task, what_ifs: Sequence[Task]) -> tuple[Gathered, list[Attacked]]:
    """The task's scores, and then each what-if's. A what-if gives only one figure, so a sample serves for it."""
    sample = attacking.sample() if what_ifs else None
    if sample is None and attacking.subject.predictions.size <= _MOST_OUTPUTS_FOR_ONE_PASS:
        return attacking.run([task, *what_ifs])
    other = (sample or attacking).of_answers()
    passes = [what_ifs] if other.subject.predictions.size <= _MOST_OUTPUTS_FOR_ONE_PASS else [[w] for w in what_ifs]
    cut_down = [each for tasks in passes for each in other.run(tasks)[1]]
    gathered, own = attacking.run([task])
    return gathered, own + cut_down


def _withheld(scored: RunScores) -> RunScores:
    """Without what rests on the shadows being like the target. Each `risk` stays, as it describes the shadows."""
    findings = replace(scored.findings, risk=None)
    records, counted = (replace(each, member_probability=None) for each in (scored.records, scored.counted))
    if reason := reason_to_withhold_flags(findings):
        by_class = [replace(row, flagged=None) for row in findings.by_class]
        findings = replace(findings, flagged=None, flags_withheld=reason, by_class=by_class)
        records, counted = replace(records, flagged=None), replace(counted, flagged=None)
    return replace(scored, records=records, counted=counted, findings=findings)
