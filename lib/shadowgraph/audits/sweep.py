"""Retrains a model and its shadows under other settings, audits each, and recommends one.

An attacker adapts to a remedy, so each candidate is attacked with shadows that have the remedy too.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa

from shadowgraph.attacks.signals import Stat
from shadowgraph.audits.candidates import Tries, Variant, change_to_make, settings_of, workable_settings
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import TargetAudit, examine, score_stored
from shadowgraph.audits.preparation import InMemory
from shadowgraph.audits.readings import under_each_reading
from shadowgraph.audits.results import summarise
from shadowgraph.audits.run_files import REPORT
from shadowgraph.cluster.workers import Workers
from shadowgraph.data.formats.input_paths import places_among
from shadowgraph.data.subject import Subject
from shadowgraph.errors import InputError
from shadowgraph.metrics.intervals import Estimate, mean_of
from shadowgraph.progress import log
from shadowgraph.records import Flags, Floats, Membership, rows_of
from shadowgraph.report import figures, page
from shadowgraph.scoring.scored import RunScores
from shadowgraph.shadows import splits
from shadowgraph.shadows.chosen import train_together
from shadowgraph.shadows.count import with_count
from shadowgraph.shadows.spec import ShadowSpec
from shadowgraph.shadows.training import read_shadow
from shadowgraph.storage import parquet
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.storage.locations import open_store
from shadowgraph.storage.outputs import OutputFolder
from shadowgraph.storage.store import Store
from shadowgraph.verdict.gate import GateSettings
from shadowgraph.verdict.sweep import Candidate, Sweep, worth_confirming

SWEEP, DROPPED = "sweep.json", "dropped.parquet"
_MOST_CONFIRMATIONS = 3


def sweep(config: AuditConfig, tries: Tries, out: Store | None, given: InMemory | None = None) -> Sweep:
    """The config's gate says what a candidate must pass."""
    store, gate = open_store(config.store), config.gate
    assert gate and gate.max_tpr is not None
    folder = out and OutputFolder(out, "sweep", places_among(config.input_files()))
    if folder:
        folder.check([REPORT, SWEEP, DROPPED])
    wanted: list[dict[str, object]] = []

    def settle(spec: ShadowSpec) -> None:
        wanted[:] = workable_settings(store, spec, tries)

    with Workers() as workers:
        given = given or InMemory()
        examine_one = partial(examine, store=store, given=given, workers=workers, to_retrain=settle)
        worst, *_ = under_each_reading(
            config, store, given, workers, examine_one, lambda each: summarise(each.scored, each.context, None)
        )
        current = worst.found
        trials = _Trials(store, config, gate, current, workers)
        (now, *others), tunable = wanted, settings_of(trials.base)
        variants = [trials.variant(each) for each in others]
        candidates = [trials.as_it_is(now), *trials.run(variants, draw=0)]
        confirmations: list[Candidate] = []
        for draw, best in enumerate(worth_confirming(candidates)[:_MOST_CONFIRMATIONS], 1):
            log.info("Confirming %s on a fresh split.", best)
            variant = trials.variant({} if best.is_current else best.settings)
            confirmations.append(replace(*trials.run([variant], draw), settings=best.settings))
            if confirmations[-1].passed:
                break

    task, shadows = current.scored.task, current.scored.findings.shadows
    rates = config.score.fpr, gate.max_tpr
    found = Sweep(
        current.observed.name, task.quality_name, *rates, shadows, trials.trained, candidates, confirmations, None
    )
    files = {}
    if found.chosen and not found.chosen.is_current:
        found = replace(found, change=change_to_make(tunable, found.chosen.settings, DROPPED))
        if not variant.kept.all():
            ids = [id_ for id_, kept in zip(trials.subject.predictions.ids, variant.kept, strict=True) if not kept]
            files[DROPPED] = parquet.to_bytes(pa.table({"id": ids}))
    summary = summarise(current.scored, current.context, None)
    html = page.render_page("sweep.html", run=summary, sweep=found, chart=figures.sweep_chart(found))
    files |= {REPORT: html.encode(), SWEEP: found.to_json()}
    if folder:
        folder.write(files)
    return found


@dataclass
class _Trials:
    store: Store
    config: AuditConfig
    gate: GateSettings
    current: TargetAudit
    workers: Workers

    def __post_init__(self) -> None:
        spec, scored = self.current.spec, self.current.scored
        self.subject = self.current.observed.subject  # In the reference's order, as every model's table is.
        assert spec and self.subject.truth
        self.base = with_count(spec, scored.findings.shadows)
        self.trained, self._truth = self.current.context.shadows_trained, self.subject.truth
        self._bundles = spec.training.reference.load().bundles
        rows = rows_of(self.subject.predictions.ids, scored.subject.predictions.ids)
        self._risk = None if scored.records.risk is None else scored.records.risk[rows]

    def variant(self, settings: dict[str, object]) -> Variant:
        return Variant.of(self.store, self.base, settings, self._bundles, self._risk)

    def as_it_is(self, settings: dict[str, object]) -> Candidate:
        return replace(self._candidate(settings, self.subject, self.current.scored, paired=True), is_current=True)

    def run(self, variants: Sequence[Variant], draw: int) -> list[Candidate]:
        """Draw 0 is the user's own split, and each other is a fresh one of the same size."""
        truth = self._truth
        if draw:
            members = splits.fresh_members(self._bundles, self.base.settings.seed, draw, float(truth.member.mean()))
            truth = Membership(members, np.ones(len(members), dtype=bool))
        specs = [spec for each in variants for spec in (each.model(self.store, truth.member, draw), each.shadows)]
        models, trained = train_together(self.store, specs, self.workers.train_each)
        self.trained += trained
        return [
            self._audit(variant, truth, model, shadows, paired=not draw)
            for variant, (model,), shadows in zip(variants, models[::2], models[1::2], strict=True)
        ]

    def _audit(
        self, variant: Variant, truth: Membership, model: Artifact, shadows: list[Artifact], paired: bool
    ) -> Candidate:
        task, names = self.current.scored.task, self.subject.class_names
        answers = task.read(read_shadow(model, names), model.folder, names).predictions
        whole = replace(self.subject, predictions=answers, truth=truth)
        # Dropped records count on neither side, as they are no fair sample. The test score has them all.
        subject, settings = whole.take(np.flatnonzero(variant.kept)), self.config.score
        try:
            own_task = type(task).of(subject)
        except InputError:  # Its outputs are known to belong to the labels, so it is only a bad model.
            return self._candidate(variant.settings, whole, None, paired)
        scored = score_stored(subject, own_task, shadows, settings, variant.shadows, self.workers)
        return self._candidate(variant.settings, whole, scored, paired)

    def _candidate(
        self, settings: dict[str, object], whole: Subject, scored: RunScores | None, paired: bool
    ) -> Candidate:
        assert whole.truth
        task, tested = self.current.scored.task, whole.truth.known & ~whole.truth.member
        value, own = task.quality(whole.predictions.take(np.flatnonzero(tested))), self._each_quality(whole, tested)
        change = mean_of(own - self._each_quality(self.subject, tested), self._bundles[tested]) if paired else None
        spread = mean_of(own, self._bundles[tested])
        scores = value, Estimate(value, value + spread.low - spread.value, value + spread.high - spread.value), change
        if scored is None:
            return Candidate(settings, *scores, None, "undecided", "This model is no better than guessing.")
        run = summarise(scored, self.current.context, self.gate)
        assert run.gate
        return Candidate(
            settings,
            *scores,
            run.leading.at(run.fpr).figure if run.leading else None,
            run.gate.outcome,
            run.gate.reason,
        )

    def _each_quality(self, subject: Subject, tested: Flags) -> Floats:
        return self.current.scored.task.at_full_precision().signals(subject.predictions)[Stat.QUALITY][tested]
