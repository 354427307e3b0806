"""Attacks a target's predictions with the shadows', and measures the result."""

from dataclasses import replace

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from shadowgraph.attacks.calibration import Calibration, calibrate
from shadowgraph.attacks.held_out import Observations
from shadowgraph.attacks.suite import Attacked, run_attacks
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.control import Control, run_control
from shadowgraph.metrics.leakage import Leakage, precision_at_prior
from shadowgraph.parallel import Starmap, on_threads
from shadowgraph.progress import log
from shadowgraph.records import Flags, Membership
from shadowgraph.scoring import assessment
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.scoring.resemblance import compare_with_shadows, count_useless
from shadowgraph.scoring.scored import Scored
from shadowgraph.scoring.shadow_sums import gather
from shadowgraph.settings import Settings
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks import Task
from shadowgraph.verdict.checks import reason_to_withhold_flags
from shadowgraph.verdict.findings import Findings, PrecisionAtPrior, Quality, WhatIf

_ALWAYS_REPORTED_FPRS = (0.001, 0.01)
_DELTA = 1e-5
# Past this, the what-ifs don't fit in memory together, and each reads the shadows for itself.
_MOST_OUTPUTS_FOR_ONE_PASS = 10_000_000


class ScoreSettings(Settings):
    fpr: float = Field(default=0.01, gt=0, lt=1)
    prior: float = Field(default=0.1, gt=0, lt=1)
    what_if: bool = True
    truth: str | None = None
    summary_only: bool = False

    @property
    def rates(self) -> list[float]:
        return sorted({*_ALWAYS_REPORTED_FPRS, self.fpr})


def score(
    subject: Subject,
    task: Task,
    shadows: ShadowSet,
    settings: ScoreSettings,
    starmap: Starmap = on_threads,
    target_digest: str = "",
) -> Scored:
    """A shadow whose file has `target_digest` is a copy of the target, and is left out."""
    # The attacks split records by position. In the order of their ids, a row's place changes nothing.
    subject = subject.take(np.lexsort((subject.predictions.ids, subject.ids_in_shadows)))
    what_ifs = task.what_ifs() if settings.what_if and (shadows or subject.truth) else []
    records = f"{len(subject.predictions):,}"
    log.info("Scoring %s records against %d shadows. Outputs: %s.", records, len(shadows), task.outputs)
    at_once = len(what_ifs) if subject.predictions.outputs_NC.size <= _MOST_OUTPUTS_FOR_ONE_PASS else 0
    with threadpool_limits(1):
        attacked = [
            run_attacks(gather(subject, [each], shadows.tables, target_digest, starmap).variants, starmap)[0]
            for each in what_ifs[at_once:]
        ]
        gathered = gather(subject, [task, *what_ifs[:at_once]], shadows.tables, target_digest, starmap)
        attacked = run_attacks(gathered.variants, starmap) + attacked
        labels = subject.predictions.labels, gathered.held_out_records.labels
        known = [assessment.known_scores(each, *labels, subject.truth) for each in attacked]
        calibration = calibrate(attacked[0].scores[attacked[0].default], attacked[0].members_HN, settings.fpr)
        findings = _measure(subject, task, gathered.variants[0], attacked[0], known[0], calibration, settings)
    cut_down = [
        WhatIf(variant.outputs, each.default, Leakage.of(scores.roc(each.default), settings.rates))
        for variant, each, scores in zip(what_ifs, attacked[1:], known[1:], strict=True)
        if findings.attacks and each.default in scores.scores
    ]
    findings = replace(findings, what_if=cut_down)
    if reason := reason_to_withhold_flags(findings):
        by_class = [replace(row, flagged=None) for row in findings.by_class]
        findings, calibration = replace(findings, flagged=None, flags_withheld=reason, by_class=by_class), None
    return Scored(subject, attacked[0], calibration, known[0], findings, gathered.digests)


def _measure(
    subject: Subject,
    task: Task,
    seen: Observations,
    attacked: Attacked,
    known: KnownScores,
    calibration: Calibration | None,
    settings: ScoreSettings,
) -> Findings:
    curves = {name: known.roc(name) for name in known.scores}
    attacks = {name: Leakage.of(roc, settings.rates) for name, roc in curves.items()}
    labels, truth = subject.predictions.labels, subject.truth
    flags = calibration.flagged if calibration else None
    flagged = None if flags is None else int(flags.sum())
    quality = _quality(subject, task)
    held_out = seen.held_out
    has_classes = subject.labelled and bool(subject.class_names)
    findings = Findings(
        task=task.name,
        basis=known.basis,
        records=len(labels),
        classes=len(subject.class_names),
        labelled=subject.labelled,
        shadows=seen.sums.models if seen.sums else 0,
        outputs=task.outputs,
        target_accuracy=task.accuracy,
        quality=quality if subject.labelled else None,
        truth_match=subject.truth_match,
        default_attack=attacked.default,
        attacks_run=list(attacked.scores),
        rmia_a=attacked.scores["rmia_offline"].tuned if "rmia_offline" in attacked.scores else None,
        fpr=settings.fpr,
        flagged=flagged,
        over_threshold=flagged,
        flags_resolvable=calibration.resolvable if calibration else None,
        estimated_member_share=calibration.member_share if calibration else None,
        exceeds_shadows=bool(calibration and calibration.exceeds_shadows),
        one_sided_truth=truth is not None and known.basis != "true_membership",
        records_never_in=int((seen.sums.inside.count == 0).sum()) if seen.sums else 0,
        records_never_out=int((seen.sums.outside.count == 0).sum()) if seen.sums else 0,
        uncovered_share=_uncovered_share(seen.sums, truth if known.basis == "true_membership" else None)
        if seen.sums
        else 0.0,
        useless_shadows=count_useless(seen.target, held_out.shadows.kept) if held_out and not seen.on_pool else 0,
        attacks=attacks,
        better_than_chance=[name for name, roc in curves.items() if roc.beats_chance(tries=len(curves))],
        precision_at_prior=[],
        epsilon_lower_bound=None,
        delta=_DELTA,
        flags_true_fpr=assessment.true_fpr(calibration, truth),
        by_class=[],
        what_if=[],
        control=_control(subject, known) if known.basis == "true_membership" else None,
        resemblance=compare_with_shadows(seen.target, held_out.shadows, truth, seen.on_pool, quality)
        if held_out
        else None,
        run_to_run=assessment.run_to_run(attacked, settings.fpr),
    )
    attack, leading = findings.headline_attack, findings.leading
    if has_classes:
        by_class = assessment.by_class(known, attack, labels, subject.class_names, flags, settings.fpr)
        findings = replace(findings, by_class=by_class)
    if leading is None:
        return findings
    priors = sorted({0.5, settings.prior}, reverse=True)
    precision = [PrecisionAtPrior(prior, precision_at_prior(leading.at(settings.fpr), prior)) for prior in priors]
    return replace(findings, precision_at_prior=precision, epsilon_lower_bound=curves[attack].epsilon(_DELTA))


def _uncovered_share(sums: ShadowSums, truth: Membership | None) -> float:
    uncovered = (sums.inside.count == 0) | (sums.outside.count == 0)
    return float(uncovered[truth.known].mean() if truth else uncovered.mean())


def _control(subject: Subject, known: KnownScores) -> Control | None:
    assert subject.truth
    inputs = subject.inputs and subject.inputs.take(np.flatnonzero(subject.truth.known))
    if not subject.labelled:  # Its labels are the model's answers, which the control must not see.
        return None
    return run_control(known.labels, inputs.rough_features() if inputs else None, known.members)


def _quality(subject: Subject, task: Task) -> Quality:
    def on(rows: Flags) -> float | None:
        return task.quality(subject.predictions.take(np.flatnonzero(rows))) if rows.any() else None

    truth = subject.truth
    members, others = (on(truth.member), on(truth.known & ~truth.member)) if truth else (None, None)
    return Quality(task.quality_name, task.quality(subject.predictions), members, others)
