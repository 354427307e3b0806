"""A ceiling on leakage, for pipelines that must stop on it."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from pydantic import Field, model_validator

from shadowgraph.errors import AuditError, GateCrossedError
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.roc import OperatingPoint
from shadowgraph.settings import Settings
from shadowgraph.verdict.change import Change
from shadowgraph.verdict.findings import Findings
from shadowgraph.verdict.verdict import Verdict, percent

_HOW_TO_ACCEPT = "To accept this as the new baseline, run once with --set gate.max_rise=1."


class GateSettings(Settings):
    max_auc: float | None = Field(default=None, ge=0.5, le=1)
    max_tpr: float | None = Field(default=None, ge=0, le=1)
    """At the run's false-positive rate."""
    max_rise: float | None = Field(default=None, ge=0, le=1)
    """Since the previous run. Only a rise beyond noise counts."""

    @model_validator(mode="after")
    def _sets_a_ceiling(self) -> Self:
        if self.max_auc is None and self.max_tpr is None and self.max_rise is None:
            raise ValueError("set max_auc, max_tpr or max_rise")
        return self


@dataclass(frozen=True)
class GateResult:
    outcome: Literal["passed", "crossed", "undecided"]
    reason: str

    def enforce(self) -> None:
        if self.outcome == "crossed":
            raise GateCrossedError(f"The leakage gate was crossed: {self.reason}")
        if self.outcome == "undecided":  # A gate that can't be judged must not look as if it passed.
            raise AuditError(f"The leakage gate can't be judged: {self.reason}")


def _attainable(point: OperatingPoint) -> Estimate | None:
    """A large tie makes the reported TPR 0, however large the leak."""
    return point.tpr and replace(point.tpr, value=point.tpr_splitting_ties or 0.0)


def judge_gate(
    settings: GateSettings, findings: Findings, verdict: Verdict, change: Change | None, past_may_be_lost: bool
) -> GateResult:
    attacks = findings.attacks
    ceilings: list[tuple[str, float | None, dict[str, Estimate | None]]] = [
        ("AUC", settings.max_auc, {name: leakage.auc for name, leakage in attacks.items()}),
        (
            f"TPR at {percent(findings.fpr)} FPR",
            settings.max_tpr,
            {name: _attainable(leakage.at(findings.fpr)) for name, leakage in attacks.items()},
        ),
    ]
    crossed, unresolved = [], []
    for figure, ceiling, by_attack in ceilings:
        for name, estimate in by_attack.items() if ceiling is not None else ():
            is_default = name == findings.default_attack
            if estimate is None:
                unresolved.append(f"there are too few non-members to resolve the {figure}.")
            # The best of several attacks is high by luck, so the others count by their lower limits.
            elif (estimate.value if is_default else estimate.low) > (ceiling or 0):
                reason = f"{figure} is {estimate.value:.3f} ({name}), over the ceiling of {ceiling:g}."
                crossed.append((not is_default, reason))
    if crossed and (verdict.figures_hold or findings.basis == "true_membership"):
        return GateResult("crossed", min(crossed)[1])
    if settings.max_rise is not None and settings.max_rise < 1:
        # These figures describe the target itself, so a rise counts even where the shadows no longer fit it.
        for each in change.differences if change else ():
            if each.rise > max(each.noise, settings.max_rise):
                return GateResult("crossed", f"the leak has grown. {each} {_HOW_TO_ACCEPT}")
        if findings.basis != "true_membership" and not findings.flags_resolvable:
            unresolved.append("no figure of the target can be followed. Audit more records, or give the truth.")
        elif change and change.outcome == "incomparable":
            unresolved.append(f"{change.sentence} {_HOW_TO_ACCEPT}")
        elif past_may_be_lost:
            unresolved.append(f"no earlier run was found, but the store holds one that can't be read. {_HOW_TO_ACCEPT}")
    if unresolved or not verdict.figures_hold:
        return GateResult("undecided", unresolved[0] if unresolved else verdict.headline)
    reasons = ["the leakage is within the ceiling"] if (settings.max_auc, settings.max_tpr) != (None, None) else []
    if settings.max_rise is not None:
        reasons.append("no rise is over the limit" if change else "there is no earlier run to compare with")
    return GateResult("passed", f"{', and '.join(reasons)}.")
