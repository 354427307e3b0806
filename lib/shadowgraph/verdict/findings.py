"""Everything that a run found. It holds no single record."""

from dataclasses import dataclass, field
from typing import Literal

from shadowgraph.metrics.control import Control
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.replicas import Replication
from shadowgraph.metrics.resemblance import Resemblance
from shadowgraph.metrics.sanity import Accuracy
from shadowgraph.records import TruthMatch
from shadowgraph.tasks import TASKS
from shadowgraph.tasks.language_findings import LanguageFindings
from shadowgraph.tasks.task import Remarks
from shadowgraph.verdict.attributes import AttributeLeak
from shadowgraph.verdict.exposure import ClassExposure, GroupLeakage, RiskSpread
from shadowgraph.verdict.inheritance import Foresight, Inheritance
from shadowgraph.verdict.leaves import LeafFindings
from shadowgraph.verdict.secrets import SecretFindings
from shadowgraph.verdict.stand_ins import StandIns
from shadowgraph.verdict.stored import FileFindings

Basis = Literal["true_membership", "held_out_shadows", "none"]
Release = Literal["file", "answers"]

BASIS_IN_WORDS: dict[Basis, str] = {
    "true_membership": "The figures are measured against the target's true membership.",
    "held_out_shadows": "The figures are estimates from held-out shadows, not measurements of the target.",
    "none": "There are no figures: they need the target's true membership, or shadows to estimate them from.",
}


@dataclass(frozen=True)
class ClassLeakage:
    label: int
    name: str
    records: int
    flagged: int | None
    leakage: Leakage | None
    """None for a class that lacks members or non-members."""


@dataclass(frozen=True)
class WhatIf:
    outputs: str
    attack: str
    leakage: Leakage


@dataclass(frozen=True)
class PrecisionAtPrior:
    prior: float
    precision: Estimate | None


@dataclass(frozen=True)
class RunToRun:
    """Standard deviations among the held-out shadows: how far retraining alone moves a figure."""

    auc: dict[str, float]
    tpr: dict[str, float]
    flagged_share: float | None


@dataclass(frozen=True)
class Quality:
    """The target's usual test score, such as its accuracy."""

    name: str
    overall: float
    members: float | None
    non_members: float | None


@dataclass(frozen=True, kw_only=True)
class Findings:
    """Stored runs must stay readable, so a field that is added has a default."""

    task: str = "classification"
    release: Release = "answers"
    """What others will get of the model, and so what the verdict and the gate cover."""
    file: FileFindings | None = None
    """If that is its file."""
    basis: Basis
    records: int
    scored_apart: int = 0
    """Further records, which no shadow may train on. They have scores, but are in no figure of the leak."""
    people: int | None = None
    """If this is known, the figures and the counts of flags are of people."""
    set_aside: int = 0
    """Known non-members that fixed the flags' threshold, and are in no figure."""
    classes: int
    shadows: int
    outputs: str
    target_accuracy: Accuracy | None
    quality: Quality | None = None
    labelled: bool = True
    views: int = 1
    """Of each record, that the target was asked about."""
    truth_match: TruthMatch | None = None
    default_attack: str
    attacks_run: list[str]
    rmia_a: float | None
    fpr: float
    flagged: int | None
    over_threshold: int | None = None
    """What reruns follow, even if the flags are withheld. It makes no allowance for noise, which grows with a leak."""
    flags_withheld: str | None = None
    """Why, if they were."""
    flags_resolvable: bool | None
    estimated_member_share: Estimate | None
    exceeds_shadows: bool
    one_sided_truth: bool
    records_never_in: int
    records_never_out: int
    uncovered_share: float = 0.0
    """Of the records that the figures are measured on, those that lack an IN or an OUT shadow."""
    useless_shadows: int = 0
    """Those that repeat another's split, train on all the records or none, or have learned nothing."""
    straddling_share: float = 0.0
    """Of the people, those whom a shadow has some records of, but not all."""

    attacks: dict[str, Leakage]
    better_than_chance: list[str]
    precision_at_prior: list[PrecisionAtPrior]
    epsilon_lower_bound: float | None
    delta: float
    flags_true_fpr: Estimate | None
    shadows_true_fpr: Estimate | None = None
    """At the held-out shadows' own threshold, before the target's noise or known non-members moved it."""
    by_class: list[ClassLeakage]
    group_columns: list[str] = field(default_factory=list)
    by_group: list[GroupLeakage] = field(default_factory=list)
    leaves: LeafFindings | None = None
    """If a released file has trees, or shows which rare columns training saw."""
    attributes: list[AttributeLeak] = field(default_factory=list)
    """One for each column that was named as sensitive."""
    risk: RiskSpread | None = None
    what_if: list[WhatIf]
    control: Control | None
    resemblance: Resemblance | None
    run_to_run: RunToRun | None = None
    language: LanguageFindings | None = None
    secrets: SecretFindings | None = None
    class_exposure: list[ClassExposure] = field(default_factory=list)
    shadows_leak: Leakage | None = None
    """The headline attack's figures on the held-out shadows, where the others are of the target."""
    stand_ins: StandIns | None = None
    """If the members are known, but held-out shadows' non-members stand in for the target's."""
    shadows_are_clones: bool = False
    shadows_are_networks: bool = False
    shadows_are_brief: bool = False
    """Whether `quick` shortened their recipe."""
    inheritance: Inheritance | None = None
    """If every shadow starts with fitted state, such as frozen layers."""
    foresight: Foresight | None = None
    replication: Replication | None = None
    near_copies: Estimate | None = None
    """The share of the non-members that are near copies of members."""
    people_in_both: str | None = None
    """A column that seems to name people, many of whom have rows on both sides, though it was not given as `person`."""
    like_members: Estimate | None = None
    """The share of the non-members that the target treats as the shadows treat their members."""
    separation: Estimate | None = None
    """How far the target's members score above its non-members, as a share of how far the shadows' do."""
    resolvable_fpr: float | None = None
    """A higher rate that the attacks are measured at too, if the non-members are too few for `fpr`."""

    @property
    def remarks(self) -> Remarks:
        """A newer run may name a task that is not in the table."""
        return TASKS[self.task].remarks(self) if self.task in TASKS else Remarks()

    @property
    def measures_target(self) -> bool:
        """Whether the figures rest on the target's own members, and don't only describe the shadows."""
        return self.basis == "true_membership" or self.stand_ins is not None

    @property
    def stored_in_file(self) -> FileFindings | None:
        return self.file if self.file and self.file.stored else None

    @property
    def counted(self) -> int:
        return self.people or self.records

    @property
    def unit(self) -> str:
        """What the figures count, in the plural."""
        return "people" if self.people else "records"

    @property
    def headline_fpr(self) -> float:
        return self.resolvable_fpr or self.fpr

    @property
    def worst_class(self) -> ClassExposure | None:
        """The one that is most clearly exposed, if any is beyond guessing."""
        lows = {place: each.tpr.found.low for place, each in enumerate(self.class_exposure) if each.tpr}
        worst = max(lows, key=lows.__getitem__, default=None)
        return None if worst is None or lows[worst] <= self.fpr else self.class_exposure[worst]

    @property
    def worst_group(self) -> GroupLeakage | None:
        """Of those that are more exposed than the rest, the one that is most clearly so."""
        more = (each for each in self.by_group if each.differs == "more")
        return max(more, key=lambda each: each.least_lead, default=None)

    @property
    def headline_attack(self) -> str:
        """Whose figures lead every report. The default is chosen blind, so a clearly better attack takes its place."""
        default = self.attacks.get(self.default_attack)
        if default is None or not self.better_than_chance:
            return self.default_attack
        tprs = {name: tpr for name in self.better_than_chance if (tpr := self.attacks[name].at(self.fpr).figure)}
        own = default.at(self.fpr).figure
        if own and tprs and tprs[best := max(tprs, key=lambda name: tprs[name].low)].low > own.high:
            return best
        best = max(self.better_than_chance, key=lambda name: self.attacks[name].auc.low)
        beaten = self.attacks[best].auc.low >= default.auc.high and (not own or tprs[best].value >= own.low)
        return best if beaten or self.default_attack not in self.better_than_chance else self.default_attack

    @property
    def leading(self) -> Leakage | None:
        """The headline attack's figures."""
        return self.attacks.get(self.headline_attack)
