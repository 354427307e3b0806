"""Limits on leakage, for pipelines that must stop on it. docs/gate.md gives the rules."""

from collections.abc import Iterator
from dataclasses import astuple, dataclass
from typing import Self

from pydantic import Field, field_validator, model_validator

from shadowgraph.attacks.table import ATTACKS, base_model
from shadowgraph.errors import did_you_mean
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.settings import Settings
from shadowgraph.verdict import checks
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.exposure import SMALLEST_GROUP, GroupLeakage
from shadowgraph.verdict.summary import ClaimTest, GateResult, RunSummary

_HOW_TO_ACCEPT = "To make a run the baseline, give it --set-baseline, or use `shadowgraph baseline`."
_MOST_NOISE = 0.1


class GateSettings(Settings):
    max_auc: float | None = Field(default=None, ge=0.5, le=1)
    max_tpr: float | None = Field(default=None, ge=0, le=1)
    """At the run's false-positive rate."""
    max_rise: float | None = Field(default=None, ge=0, le=1)
    """Since the baseline. Only a rise beyond noise counts."""
    max_group_tpr: float | None = Field(default=None, ge=0, le=1)
    """For the members of any one group."""
    attack: str | None = None
    """The one attack to judge by, however weak it is."""
    epsilon: float | None = Field(default=None, ge=0)
    """With `delta`, a claim that the shadows' recipe is differentially private."""
    delta: float = Field(default=1e-5, ge=0, lt=1)
    canaries: int | None = Field(default=None, ge=20)

    @field_validator("attack")
    @classmethod
    def _is_known(cls, attack: str | None) -> str | None:
        if attack is not None and attack not in ATTACKS:
            raise ValueError(f"there is no attack '{attack}'. {did_you_mean(attack, ATTACKS)}")
        return attack

    @model_validator(mode="after")
    def _sets_a_limit(self) -> Self:
        if self.epsilon is None and (self.canaries or "delta" in self.model_fields_set):
            raise ValueError("delta and canaries are for testing a claim, so set its epsilon too")
        if {self.max_auc, self.max_tpr, self.max_rise, self.max_group_tpr, self.epsilon} == {None}:
            raise ValueError("set max_auc, max_tpr, max_rise, max_group_tpr or epsilon")
        return self


@dataclass(frozen=True)
class _Ceiling:
    figure: str
    limit: float
    chance: float
    by_attack: dict[str, Estimate | None]

    def describe(self, attack: str, found: Estimate) -> str:
        show = "{:.3f}".format if self.figure == "AUC" else percent
        return f"{self.figure} is {show(found.value)} ({attack}, 95% interval {show(found.low)} to {show(found.high)})"

    def __str__(self) -> str:
        return f"the ceiling of {f'{self.limit:g}' if self.figure == 'AUC' else percent(self.limit)}"


def judge_gate(settings: GateSettings, run: RunSummary, sets_baseline: bool = False) -> GateResult:
    """Crossed if any limit is, and passed only if all are. A run that sets the baseline is not compared with one."""
    results = [_judge_ceiling(ceiling, settings.attack, run) for ceiling in _ceilings(settings, run)]
    if settings.max_group_tpr is not None:
        results.append(_judge_groups(settings.max_group_tpr, settings.attack, run))
    if run.claim:
        results.append(_judge_claim(run.claim, run))
    if settings.max_rise is not None:
        results.append(_judge_rise(settings.max_rise, settings.attack, run, sets_baseline))
    for outcome in ("crossed", "undecided"):
        if first := next((result for result in results if result.outcome == outcome), None):
            return first
    return GateResult("passed", " ".join(result.reason for result in results))


def _ceilings(settings: GateSettings, run: RunSummary) -> Iterator[_Ceiling]:
    attacks = {name: leakage for name, leakage in run.attacks.items() if settings.attack in (None, name)}
    if settings.max_tpr is not None:
        tprs = {name: leakage.at(run.fpr).figure for name, leakage in attacks.items()}
        yield _Ceiling(f"TPR at {percent(run.fpr)} FPR", settings.max_tpr, run.fpr, tprs)
    if settings.max_auc is not None:
        yield _Ceiling("AUC", settings.max_auc, 0.5, {name: leakage.auc for name, leakage in attacks.items()})


def _lack_of_evidence(named: str | None, run: RunSummary) -> str | None:
    if failed := checks.failed_control(run) or checks.worse_than_chance(run) or checks.doubt_of_base(run):
        return failed
    if named is None:
        weak = checks.weak_attack(run)
        return weak and f"{weak} To judge by a weak attack anyway, name it in gate.attack, or with --gate-attack."
    if named not in run.attacks:
        advice = " It needs known non-members: see `set_aside`." if named == "quantile" else ""
        return f"The {named} attack has no figures.{advice} These have: {', '.join(run.attacks)}."
    on_trust = base_model in ATTACKS[named].needs and run.language and not run.language.base_is_proven
    if on_trust and (weak := checks.weak_attack(run)):
        return f"The {named} attack fails with a wrong base, and only weights or shadows can confirm one. {weak}"
    return None


def _stronger_attack(figures: list[Estimate], chance: float, limit: float, run: RunSummary) -> str | None:
    """What could still take a figure over the limit, and how to find out."""
    if run.shadows_use_views and run.views == 1 and any(checks.with_views(each, chance) > limit for each in figures):
        return "asking about more views of each record could cross it. Set `views`, or give a table's view columns."
    if any(checks.with_more_shadows(each, chance, run.shadows) > limit for each in figures):
        return f"more shadows could cross it. Give {checks.ENOUGH_SHADOWS} shadows, in place of {run.shadows}."
    return None


def _judge_ceiling(ceiling: _Ceiling, named: str | None, run: RunSummary) -> GateResult:
    leading = named or run.headline_attack
    found = {name: each for name in (leading, *ceiling.by_attack) if (each := ceiling.by_attack.get(name))}
    if run.basis == "true_membership" or run.verdict.figures_hold:
        for name, estimate in found.items():
            # The best of several attacks is high by luck, so the others count by their lower limits.
            if (estimate.value if name == leading else estimate.low) > ceiling.limit:
                return GateResult("crossed", f"{ceiling.describe(name, estimate)}, over {ceiling}.")
    if lack := checks.missing_truth(run) or _lack_of_evidence(named, run):
        return GateResult("undecided", lack)
    if not found:
        advice = checks.records_to_add(run, None, ceiling.chance, ceiling.limit)
        return GateResult("undecided", f"There are too few non-members to resolve the {ceiling.figure}. {advice}")
    name, highest = max(found.items(), key=lambda item: item[1].high)
    if highest.high > ceiling.limit:
        advice = checks.records_to_add(run, highest, ceiling.chance, ceiling.limit)
        return GateResult("undecided", f"{ceiling.describe(name, highest)}, which may be over {ceiling}. {advice}")
    own = found[leading]
    if not named and (stronger := _stronger_attack([own], ceiling.chance, ceiling.limit, run)):
        return GateResult("undecided", f"{ceiling.describe(leading, own)}, so near {ceiling} that {stronger}")
    whose = "its" if named else "every attack's"
    return GateResult("passed", f"{ceiling.describe(leading, own)}, and {whose} upper limit is under {ceiling}.")


def _judge_groups(limit: float, named: str | None, run: RunSummary) -> GateResult:
    def describe(group: GroupLeakage) -> str:
        value, low, high = map(percent, astuple(group.tpr))
        members = f"the {group.members:,} members whose {group}"
        return f"TPR at {percent(run.fpr)} FPR is {value} ({low} to {high}) for {members}"

    ceiling, groups = f"the groups' ceiling of {percent(limit)}", run.by_group
    # The worst of many groups is high by luck, so it counts by its lower limit.
    worst = max(groups, key=lambda group: group.tpr.low, default=None)
    if worst and worst.tpr.low > limit and (run.basis == "true_membership" or run.verdict.figures_hold):
        return GateResult("crossed", f"{describe(worst)}, over {ceiling}.")
    if lack := checks.missing_truth(run) or _lack_of_evidence(named, run) or checks.too_fine_to_compare(run):
        return GateResult("undecided", lack)
    # A handful who are left over from pooling could never pass, so they count by their figure.
    judged = [group for group in groups if group.members >= SMALLEST_GROUP or group.tpr.value > limit]
    if not judged:
        return GateResult("undecided", f"There are too few {run.unit} to measure any group. Audit more.")
    highest = max(judged, key=lambda group: group.tpr.high)
    if highest.tpr.high > limit:
        advice = "Audit more of that group, or merge it with another."
        return GateResult("undecided", f"{describe(highest)}, which may be over {ceiling}. {advice}")
    if not named and (stronger := _stronger_attack([each.tpr for each in judged], run.fpr, limit, run)):
        return GateResult("undecided", f"{describe(highest)}, so near {ceiling} that {stronger}")
    return GateResult("passed", f"{describe(highest)}, and no group's upper limit is over {ceiling}.")


def _judge_claim(claim: ClaimTest, run: RunSummary) -> GateResult:
    claimed = f"the claim of {claim.epsilon:g}"
    if claim.lower_bound > claim.epsilon:
        return GateResult("crossed", f"{claim} That refutes {claimed}.")
    if claim.highest_bound <= claim.epsilon:
        reach = f"Even with no privacy at all, they could show only {claim.highest_bound:.2f}"
        advice = "Test the same code with a smaller epsilon, such as 1."
        return GateResult("undecided", f"{claim} {reach}, so they can't test {claimed}. {advice}")
    if (control := claim.bound_without_noise) is None:
        lack = "No noise from Opacus was found to turn off, so nothing shows that this test could have refuted"
        return GateResult("undecided", f"{claim} {lack} {claimed}.")
    if control <= claim.epsilon:
        weak = f"Even with the noise turned off it showed only {control:.2f}, as this model remembers too few canaries"
        return GateResult("undecided", f"{claim} {weak}. So it can't test {claimed}.")
    # The canaries test the recipe. Only the shadows can show that the target was not trained by it.
    if doubt := checks.other_training(run):
        return GateResult("undecided", f"{claim} But the target may not have been trained by that recipe. {doubt}")
    if run.basis == "true_membership" and (run.epsilon_lower_bound or 0) > claim.epsilon:
        found = f"the attack on the target itself suggests {run.epsilon_lower_bound:.2f}, over {claimed}"
        return GateResult("undecided", f"{claim} But {found}. Check that the target was trained by this recipe.")
    stands = f"So {claimed} stands for the recipe, though no test can prove it."
    return GateResult("passed", f"{claim} With the noise turned off it is {control:.2f}. {stands}")


def _judge_rise(limit: float, named: str | None, run: RunSummary, sets_baseline: bool) -> GateResult:
    change = run.change if run.change and run.change.since_baseline and not sets_baseline else None
    # These figures describe the target itself, so a rise counts even where the shadows no longer fit it.
    for each in change.differences if change else ():
        counts = named is None or run.basis != "true_membership" or f"({named})" in each.figure
        if counts and each.rise > max(each.noise, limit):
            return GateResult("crossed", f"The leak has grown since the baseline. {each} {_HOW_TO_ACCEPT}")
    sees_no_members = run.verdict.level == "no_members_seen"
    if run.basis != "true_membership" and not run.flags_resolvable:
        return GateResult("undecided", "No figure of the target can be followed. Give shadows, or the true membership.")
    if lack := _lack_of_evidence(named, run):
        return GateResult("undecided", lack)
    if run.basis != "true_membership" and (run.exceeds_shadows or checks.unlike_shadows(run) or sees_no_members):
        return GateResult("undecided", f"{run.verdict.headline} {run.verdict.detail}")
    if sets_baseline:
        return GateResult("passed", "This run is now the baseline.")
    if change is None:
        return GateResult("undecided", f"This audit has no baseline in the store. {_HOW_TO_ACCEPT}")
    if change.outcome == "incomparable":
        return GateResult("undecided", f"{change.sentence} Run it as that one was run. {_HOW_TO_ACCEPT}")
    attack = named or run.headline_attack
    if run.basis == "true_membership" and not any(f"({attack})" in each.figure for each in change.differences):
        return GateResult("undecided", f"The baseline has no figures of the {attack} attack. {_HOW_TO_ACCEPT}")
    if (noise := min(each.noise for each in change.differences)) > max(limit, _MOST_NOISE):
        times = (noise / max(limit, _MOST_NOISE)) ** 2
        advice = f"Audit about {1.2 * times:.1f} times as many records, in the baseline too."
        return GateResult("undecided", f"A rise of {noise:.2f} could pass for noise. {advice}")
    return GateResult("passed", f"No figure has risen since the baseline by more than its noise and {limit:g}.")
