"""Attacks a target's predictions with the shadows', and measures the result."""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from shadowgraph.attacks.held_out import KnownNonMembers, Observations
from shadowgraph.attacks.noise import noise_of
from shadowgraph.attacks.risk import evidence_of
from shadowgraph.attacks.suite import AttackScores, run_attacks
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.parallel import Starmap, on_threads
from shadowgraph.progress import log
from shadowgraph.scoring.apart import score_apart
from shadowgraph.scoring.assessment import known_scores
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.leaves import leaf_findings
from shadowgraph.scoring.measuring import Measuring
from shadowgraph.scoring.replication import compare_with_replicas
from shadowgraph.scoring.scored import FlagsAndRisk, RunScores
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.scoring.shadow_sums import gather
from shadowgraph.scoring.stand_ins import StandInScores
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
    counting = Counting.of(subject, settings)
    what_ifs = task.what_ifs() if settings.what_if and (shadows or subject.truth) else []
    records = f"{len(subject.predictions):,}"
    log.info("Scoring %s records against %d shadows. Outputs: %s.", records, len(shadows), task.outputs)
    at_once = len(what_ifs) if subject.predictions.size <= _MOST_OUTPUTS_FOR_ONE_PASS else 0
    with threadpool_limits(1):
        aside = _known_non_members(subject, counting)

        def attack(variants: list[Observations]) -> list[AttackScores]:
            return run_attacks([replace(each, non_members=aside) for each in variants], starmap)

        attacked = [
            attack(gather(replace(subject, file=None), [each], shadows.tables, target_digest, starmap).variants)[0]
            for each in what_ifs[at_once:]
        ]
        gathered = gather(subject, [task, *what_ifs[:at_once]], shadows.tables, target_digest, starmap)
        attacked, seen, people = attack(gathered.variants) + attacked, gathered.variants[0], counting.people
        counted = [people.attacked(each, seen.on_pool) for each in attacked] if people else attacked

        evidence, noise = evidence_of(seen) if seen.held_out else None, noise_of(seen)
        each_record = judged = FlagsAndRisk.of(attacked[0], evidence, noise, counting.records_aside, settings.fpr)
        if people:
            evidence = evidence.mapped(people.describe) if evidence and not seen.on_pool else None
            judged = FlagsAndRisk.of(counted[0], evidence, noise, counting.aside, settings.fpr)
        replication = compare_with_replicas(subject, task, seen, replicas, starmap) if replicas else None
        is_faithful = replication is not None and replication.lets_shadows_stand_in(are_clones)
        stand_ins = [
            StandInScores.of(each, counting.of_record, is_faithful, settings.fpr) if subject.no_non_members else None
            for each in counted
        ]
        known = [
            theirs.known if theirs else known_scores(each, counting.truth, counting.of_record, seen.on_pool)
            for each, theirs in zip(counted, stand_ins, strict=True)
        ]
        measuring = Measuring(
            subject,
            task,
            seen,
            noise,
            counting,
            judged,
            known[0],
            settings,
            replication,
            are_clones,
            whole,
            stand_ins[0],
        )
        findings = measuring.findings(each_record.flagged, gathered.held_out_records.labels)
    cut_down = [
        WhatIf(variant.outputs, each.default, Leakage.of(scores.roc(each.default), measuring.rates))
        for variant, each, scores in zip(what_ifs, attacked[1:], known[1:], strict=True)
        if findings.attacks and each.default in scores.scores
    ]
    risk = each_record.scores if each_record.risk is None else each_record.risk
    findings = replace(findings, leaves=leaf_findings(seen, subject.truth, settings.fpr))
    own = task.own_findings(subject, seen.target, np.lexsort((-each_record.scores, -risk)))
    findings = replace(findings, what_if=cut_down, near_copies=findings.near_copies or shadows.near_copies, **own)
    scored = RunScores(subject, task, seen, each_record, people, judged, known[0], findings, gathered.digests)
    scored = scored if shadows_set_a_fair_threshold(findings) else _withheld(scored)
    if apart is None:
        return scored
    with threadpool_limits(1):
        return replace(scored, apart=(apart, score_apart(apart, task, shadows, scored.records, settings.fpr, starmap)))


def _known_non_members(subject: Subject, counting: Counting) -> KnownNonMembers | None:
    if (aside := counting.records_aside) is None:
        return None
    return KnownNonMembers(
        aside, subject.inputs.rough_features() if subject.inputs else None, subject.predictions.labels
    )


def _withheld(scored: RunScores) -> RunScores:
    """Without what rests on the shadows being like the target. Each `risk` stays, as it describes the shadows."""
    findings = replace(scored.findings, risk=None)
    records, counted = (replace(each, member_probability=None) for each in (scored.records, scored.counted))
    if reason := reason_to_withhold_flags(findings):
        by_class = [replace(row, flagged=None) for row in findings.by_class]
        findings = replace(findings, flagged=None, flags_withheld=reason, by_class=by_class)
        records, counted = replace(records, flagged=None), replace(counted, flagged=None)
    return replace(scored, records=records, counted=counted, findings=findings)
