"""Attacks a target's predictions with the shadows', and measures the result. Never cached: it is cheap."""

from collections.abc import Iterator, Sequence

import numpy as np
from pydantic import Field

from shadowgraph.attacks.calibration import calibrate
from shadowgraph.attacks.suite import run_attacks
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.control import run_control
from shadowgraph.metrics.leakage import Leakage, precision_at_prior
from shadowgraph.metrics.sanity import check_accuracy
from shadowgraph.progress import log
from shadowgraph.scoring import assessment
from shadowgraph.scoring.scored import Scored
from shadowgraph.scoring.shadow_tables import ShadowSource, read_signals
from shadowgraph.settings import Settings
from shadowgraph.tasks.output_formats import OutputFormat, recognise
from shadowgraph.verdict.findings import Findings, PrecisionAtPrior, WhatIf

_ALWAYS_REPORTED_FPRS = (0.001, 0.01)
_DELTA = 1e-5
_WHAT_IFS = (OutputFormat(decimals=2), OutputFormat(top=5), OutputFormat(label_only=True))


class ScoreSettings(Settings):
    fpr: float = Field(default=0.01, gt=0, lt=1)
    prior: float = Field(default=0.1, gt=0, lt=1)
    what_if: bool = True
    truth: str | None = None
    summary_only: bool = False


def score(subject: Subject, sources: Sequence[ShadowSource], settings: ScoreSettings) -> Scored:
    # The attacks split records by position. In the order of their ids, a row's place changes nothing.
    subject = subject.take(np.lexsort((subject.predictions.ids, subject.ids_in_shadows)))
    output_format = recognise(subject.predictions)
    log.info(
        "Scoring %s records against %d shadows. Outputs: %s.",
        f"{len(subject.predictions):,}",
        len(sources),
        output_format,
    )
    target, shadows, pool = read_signals(subject, sources, output_format)
    attacked = run_attacks(target, shadows, pool)
    calibration = calibrate(attacked.scores[attacked.default], attacked.stand_in_members_HN, settings.fpr)

    evidence = assessment.gather_evidence(attacked, subject.predictions.labels, subject.truth)
    rates = sorted({*_ALWAYS_REPORTED_FPRS, settings.fpr})
    curves = {name: evidence.roc(name) for name in evidence.scores}
    attacks = {name: Leakage.of(roc, rates) for name, roc in curves.items()}
    labels, flagged = subject.predictions.labels, calibration.flagged if calibration else None
    control = None
    if subject.truth and evidence.basis == "true_membership":
        inputs = None if subject.inputs is None else subject.inputs.take(np.flatnonzero(subject.truth.known))
        control = run_control(evidence.labels, None if inputs is None else inputs.rough_features(), evidence.members)
    resemblance = shadows and assessment.resemblance(target, pool or shadows, subject.truth)
    never_in, never_out = (
        [int((side.count == 0).sum()) for side in (shadows.references.inside, shadows.references.outside)]
        if shadows
        else (0, 0)
    )
    del target, shadows, pool

    headline = attacks.get(attacked.default)
    findings = Findings(
        basis=evidence.basis,
        records=len(labels),
        classes=subject.predictions.classes,
        shadows=len(sources),
        outputs=str(output_format),
        target_accuracy=check_accuracy(subject.predictions),
        default_attack=attacked.default,
        attacks_run=list(attacked.scores),
        rmia_a=attacked.rmia_a,
        fpr=settings.fpr,
        flagged=None if flagged is None else int(flagged.sum()),
        flags_resolvable=calibration.resolvable if calibration else None,
        estimated_member_share=calibration.member_share if calibration else None,
        exceeds_shadows=bool(calibration and calibration.exceeds_shadows),
        one_sided_truth=subject.truth is not None and evidence.basis != "true_membership",
        records_never_in=never_in,
        records_never_out=never_out,
        attacks=attacks,
        better_than_chance=[name for name, roc in curves.items() if roc.beats_chance(tries=len(curves))],
        precision_at_prior=[
            PrecisionAtPrior(prior, precision_at_prior(headline.at(settings.fpr), prior))
            for prior in sorted({0.5, settings.prior}, reverse=True)
            if headline
        ],
        epsilon_lower_bound=curves[attacked.default].epsilon(_DELTA) if headline else None,
        delta=_DELTA,
        flags_true_fpr=assessment.true_fpr(calibration, subject.truth),
        by_class=assessment.by_class(evidence, attacked.default, labels, subject.class_names, flagged, settings.fpr),
        what_if=list(_what_ifs(subject, sources, output_format, rates)) if settings.what_if and headline else [],
        control=control,
        resemblance=resemblance or None,
        run_to_run=assessment.run_to_run(attacked, settings.fpr),
    )
    return Scored(subject, attacked, calibration, evidence, findings)


def _what_ifs(
    subject: Subject, sources: Sequence[ShadowSource], actual: OutputFormat, rates: list[float]
) -> Iterator[WhatIf]:
    """The whole attack again for each further cut to the outputs, by an attacker who knows of it."""
    for cut in _WHAT_IFS:
        output_format = actual.cut_further(cut, subject.predictions.classes)
        if output_format == actual:
            continue
        log.info("What if the target returned %s?", output_format)
        attacked = run_attacks(*read_signals(subject, sources, output_format), only_contenders=True)
        evidence = assessment.gather_evidence(attacked, subject.predictions.labels, subject.truth)
        if attacked.default in evidence.scores:
            yield WhatIf(str(output_format), attacked.default, Leakage.of(evidence.roc(attacked.default), rates))
