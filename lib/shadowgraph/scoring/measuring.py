"""Puts a run's figures and checks together."""

from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from shadowgraph.data.membership.traits import Words
from shadowgraph.data.outputs.views import each_view
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.groups import Naming
from shadowgraph.metrics.intervals import Estimate, proportion
from shadowgraph.metrics.leakage import Leakage, precision_at_prior
from shadowgraph.metrics.replicas import Replication
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Rows, has_both_sides
from shadowgraph.scoring import assessment
from shadowgraph.scoring.assessment import KnownScores
from shadowgraph.scoring.by_class import class_exposure
from shadowgraph.scoring.by_group import by_group, in_bands
from shadowgraph.scoring.counting import Counting
from shadowgraph.scoring.fits import ShadowFits
from shadowgraph.scoring.one_block import Attacked, FirstBlock
from shadowgraph.scoring.resemblance import compare_with_shadows, count_useless
from shadowgraph.scoring.risk_spread import spread_of
from shadowgraph.scoring.scored import FlagsAndRisk
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.scoring.stand_ins import StandInScores
from shadowgraph.scoring.strangers import beside_shadows
from shadowgraph.tasks import Task
from shadowgraph.tasks.task import KnownRecords
from shadowgraph.verdict.checks import unlike_shadows
from shadowgraph.verdict.exposure import SMALLEST_GROUP, RiskSpread
from shadowgraph.verdict.findings import ClassLeakage, Findings, PrecisionAtPrior, Quality
from shadowgraph.verdict.stand_ins import StandIns

_DELTA = 1e-5
_ROUND_RATES = (0.01, 0.02, 0.05, 0.1, 0.2)
_FEWEST_WRONGLY_NAMED = 5  # With fewer, the true threshold may well lie above every non-member.


@dataclass(frozen=True)
class Measuring:
    subject: Subject
    task: Task
    attacked: Attacked
    counting: Counting
    judged: FlagsAndRisk
    """Of what is counted."""
    known: KnownScores
    settings: ScoreSettings
    replication: Replication | None
    are_clones: bool
    whole: Subject
    """With the records that are scored apart, which give the test score."""
    stand_ins: StandInScores | None

    def findings(self, records_flagged: Flags | None) -> Findings:
        findings, fpr = self._of_every_attack(), self.settings.fpr
        attack, leading = findings.headline_attack, findings.leading
        by_class = self._by_class(attack, records_flagged)
        each_group = partial(by_group, self.subject, self._labels, attack=attack, fpr=fpr)
        groups = self.stand_ins.groups(each_group) if self.stand_ins else each_group(self.known)
        findings = replace(findings, by_class=by_class, by_group=groups, risk=self._risk(attack))
        if self.known.basis == "true_membership":
            findings = self._with_evidence(findings)
        elif self.stand_ins:
            findings = self._with_stand_ins(findings, self.stand_ins)
        if leading is None:
            return findings
        priors = sorted({0.5, self.settings.prior}, reverse=True)
        precision = [PrecisionAtPrior(prior, precision_at_prior(leading.at(fpr), prior)) for prior in priors]
        return replace(
            findings, precision_at_prior=precision, epsilon_lower_bound=self.known.roc(attack).epsilon(_DELTA)
        )

    @cached_property
    def rates(self) -> list[float]:
        return [*self.settings.rates, *({self._resolvable_fpr or self.settings.fpr} - {*self.settings.rates})]

    @property
    def _first(self) -> FirstBlock:
        assert self.attacked.first
        return self.attacked.first

    @property
    def _shadows(self) -> ShadowFits | None:
        return self.attacked.fits.shadows if self.attacked.fits else None

    @cached_property
    def _resolvable_fpr(self) -> float | None:
        non_members, fpr = int((~self.known.members).sum()), self.settings.fpr
        rates = (rate for rate in (fpr, *_ROUND_RATES) if rate >= fpr and rate * non_members >= _FEWEST_WRONGLY_NAMED)
        return None if (rate := next(rates, fpr)) == fpr else rate

    def _with_evidence(self, findings: Findings) -> Findings:
        """What a ceiling is judged on, besides the attacks' own figures."""
        known, attacked, truth = self.known, self.judged.attacked, self.counting.truth
        assert truth
        attack, records = findings.headline_attack, self._known_records
        findings = replace(findings, near_copies=self.task.near_copies(records) if records else None)
        members_HN, scores_HN = attacked.members_HN, attacked.scores[attack].held_out_HN
        if own_shadows := not self.attacked.on_pool and members_HN is not None and has_both_sides(members_HN):
            like_members, separation = beside_shadows(attacked, truth) or (None, None)
            findings = replace(findings, like_members=like_members, separation=separation)
            if members_HN is not None and scores_HN is not None:
                pooled = assessment.of_shadows(scores_HN, members_HN)
                findings = replace(findings, shadows_leak=Leakage.of(pooled, self.rates))
        lenders = attacked if own_shadows and not unlike_shadows(findings) else None
        exposure = class_exposure(self._named_classes, known, truth.known, lenders, attack, self.settings)
        return replace(findings, class_exposure=exposure)

    def _with_stand_ins(self, findings: Findings, stand_ins: StandInScores) -> Findings:
        """The same, where held-out shadows' non-members stand in for the target's."""
        subject, attack, members_HN = self.subject, findings.headline_attack, stand_ins.attacked.members_HN
        assert subject.no_non_members and members_HN is not None
        on_target, on_shadows = (Leakage.of(each.roc(attack), self.rates) for each in stand_ins.readings)
        # If a shadow's own non-members are no strangers to it, none of them shows a leak.
        split = KnownRecords(subject, np.arange(len(subject.predictions)), members_HN[0], self.counting.of_record)
        return replace(
            findings,
            stand_ins=StandIns(subject.no_non_members, stand_ins.is_faithful, on_target),
            shadows_leak=on_shadows,
            near_copies=self.task.near_copies(split) or self._as_good_as_copies(split),
            class_exposure=stand_ins.classes(self._named_classes, attack, self.settings),
        )

    @staticmethod
    def _as_good_as_copies(split: KnownRecords) -> Estimate | None:
        """Test records of this kind are set aside when they are read, but training records can't be."""
        members = split.members[split.person]
        copies = split.inputs.as_good_as_copies(members, ~members).sum() if split.inputs else 0
        return proportion(copies, (~members).sum()) if copies else None

    @cached_property
    def _named_classes(self) -> dict[str, Rows]:
        names = self.subject.class_names
        return {names[label]: records for label, records in self._classes.items()} if len(names) > 1 else {}

    @cached_property
    def _known_records(self) -> KnownRecords | None:
        """None without labels: the model's answers then stand in for them, and a control must not see those."""
        if self.known.basis != "true_membership" or not self.subject.labelled:
            return None
        rows = np.flatnonzero(self.known.place >= 0)
        return KnownRecords(self.subject, rows, self.known.members, self.known.place[rows])

    @cached_property
    def _labels(self) -> dict[str, Words]:
        columns = self.task.label_columns(self.subject)
        return {name: in_bands(each) if each.dtype.kind == "f" else each for name, each in columns.items()}

    @cached_property
    def _classes(self) -> dict[int, Rows]:
        return self.task.classes(self.subject.predictions.labels)

    def _of_every_attack(self) -> Findings:
        subject, task, shadows, known, judged = self.subject, self.task, self._shadows, self.known, self.judged
        attacked, fits, quality = judged.attacked, self.attacked.fits, self._quality()
        leakages, better_than_chance = {}, []
        for name in known.scores:  # One curve at a time, as each is larger than its scores.
            roc = known.roc(name)
            leakages[name] = self._leakage(name, roc)
            better_than_chance += [name] * roc.beats_chance(tries=len(known.scores))
        people, truth, aside = self.counting.people, self.counting.truth, self.counting.aside
        held_out_HN = self.attacked.records.members_HN
        own = None if self.attacked.on_pool else shadows
        followed = judged.flagged_by_shadows if aside is None else judged.flagged
        flagged, over_threshold = (None if each is None else int(each.sum()) for each in (judged.flagged, followed))
        vouched = self.replication is not None and self.replication.vouches_for(self.are_clones)
        vouched |= self.stand_ins is not None and self.stand_ins.is_faithful
        return Findings(
            task=task.name,
            basis=known.basis,
            records=len(subject.predictions),
            scored_apart=len(self.whole.predictions) - len(subject.predictions),
            people=len(people.names) if people else None,
            set_aside=0 if aside is None else int(aside.sum()),
            classes=len(subject.class_names),
            labelled=subject.labelled,
            views=len(each_view(subject.predictions)),
            shadows=shadows.count if shadows else 0,
            outputs=task.outputs,
            target_accuracy=task.accuracy,
            quality=quality if subject.labelled else None,
            truth_match=subject.truth_match,
            default_attack=attacked.default,
            attacks_run=list(attacked.scores),
            rmia_a=attacked.scores["rmia_offline"].tuned if "rmia_offline" in attacked.scores else None,
            fpr=self.settings.fpr,
            resolvable_fpr=self._resolvable_fpr,
            flagged=flagged,
            over_threshold=over_threshold,
            flags_resolvable=judged.resolvable,
            estimated_member_share=judged.member_share,
            exceeds_shadows=judged.exceeds_shadows,
            one_sided_truth=truth is not None and known.basis != "true_membership" and not self.stand_ins,
            people_in_both=subject.people_in_both,
            records_never_in=int((~shadows.has_in).sum()) if shadows else 0,
            records_never_out=int((~shadows.has_out).sum()) if shadows else 0,
            uncovered_share=self._uncovered_share(),
            useless_shadows=count_useless(fits) if fits and own else 0,
            straddling_share=people.straddling(held_out_HN) if people and own and held_out_HN is not None else 0.0,
            attacks=leakages,
            better_than_chance=better_than_chance,
            precision_at_prior=[],
            epsilon_lower_bound=None,
            delta=_DELTA,
            flags_true_fpr=assessment.true_fpr(judged.flagged, truth),
            shadows_true_fpr=assessment.true_fpr(judged.flagged_by_shadows, truth),
            by_class=[],
            group_columns=list(subject.traits.groups),
            what_if=[],
            control=task.control(self._known_records, self._first.target) if self._known_records else None,
            resemblance=compare_with_shadows(self.attacked, subject.truth, quality, vouched) if shadows else None,
            replication=self.replication,
            shadows_are_clones=self.are_clones,
            run_to_run=assessment.run_to_run(attacked, self.settings.fpr),
        )

    def _leakage(self, attack: str, roc: Roc) -> Leakage:
        leakage = Leakage.of(roc, self.rates)
        return replace(leakage, auc=self.stand_ins.auc(attack)) if self.stand_ins else leakage

    def _by_class(self, attack: str, flagged: Flags | None) -> list[ClassLeakage]:
        if not (classes := self._classes):
            return []
        pool_labels = self._first.pool_labels
        measured = self.task.classes(pool_labels) if self.known.on_pool and pool_labels is not None else classes
        names, fpr = self.subject.class_names, self.settings.fpr
        rows = assessment.by_class(self.known, attack, names, classes, measured, flagged, fpr)
        if not self.settings.summary_only:
            return rows
        # A class may be a person, or one of a group column's values.
        of_record = self.counting.of_record
        return [row for row in rows if len(np.unique(of_record[classes[row.label]])) >= SMALLEST_GROUP]

    def _risk(self, attack: str) -> RiskSpread | None:
        judged, truth = self.judged, self.counting.truth
        if judged.risk is None or judged.flagged is None or self._shadows is None:
            return None
        members = named = None
        if truth and self.known.basis == "true_membership":
            members = truth.member
            if naming := Naming.at(self.settings.fpr, self.known.scores[attack], self.known.members):
                named = np.zeros(len(members))
                named[truth.known] = naming.named
        return spread_of(
            judged.risk,
            judged.flagged,
            members,
            named,
            self.subject,
            self._labels,
            self._shadows,
            self.counting.of_record,
        )

    def _uncovered_share(self) -> float:
        if (shadows := self._shadows) is None:
            return 0.0
        uncovered = ~(shadows.has_in & shadows.has_out)
        return float(
            uncovered[self.known.place >= 0].mean() if self.known.basis == "true_membership" else uncovered.mean()
        )

    def _quality(self) -> Quality:
        predictions, truth = self.whole.predictions, self.whole.truth

        def on(rows: Flags) -> float | None:
            return self.task.quality(predictions.take(np.flatnonzero(rows))) if rows.any() else None

        members, others = (on(truth.member), on(truth.known & ~truth.member)) if truth else (None, None)
        return Quality(self.task.quality_name, self.task.quality(predictions), members, others)
