"""Everything that a run found. It holds no single record, and is written out as summary.json."""

from dataclasses import dataclass
from typing import Any, Literal

from shadowgraph.metrics.control import Control
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.metrics.resemblance import Resemblance
from shadowgraph.metrics.sanity import Accuracy

Basis = Literal["true_membership", "held_out_shadows", "none"]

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
class Findings:
    basis: Basis
    records: int
    classes: int
    shadows: int
    outputs: str
    target_accuracy: Accuracy
    default_attack: str
    attacks_run: list[str]
    rmia_a: float | None
    fpr: float
    flagged: int | None
    flags_resolvable: bool | None
    estimated_member_share: Estimate | None
    exceeds_shadows: bool
    one_sided_truth: bool
    records_never_in: int
    records_never_out: int

    attacks: dict[str, Leakage]
    better_than_chance: list[str]
    precision_at_prior: list[PrecisionAtPrior]
    epsilon_lower_bound: float | None
    delta: float
    flags_true_fpr: Estimate | None
    by_class: list[ClassLeakage]
    what_if: list[WhatIf]
    control: Control | None
    resemblance: Resemblance | None
    run_to_run: RunToRun | None = None

    @property
    def headline(self) -> Leakage | None:
        return self.attacks.get(self.default_attack)


Summary = dict[str, Any]
