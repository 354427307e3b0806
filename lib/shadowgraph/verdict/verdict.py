"""The findings in plain words. Where the evidence is thin, it says so rather than "no leak"."""

from dataclasses import dataclass
from typing import Literal

from shadowgraph.attacks.suite import ATTACK_TITLES
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.verdict.findings import Findings

Level = Literal["serious", "leak", "none_found", "no_members_seen", "inconclusive", "not_measured"]

_SERIOUS_TPR_AT_ONE_PERCENT, _SERIOUS_AUC = 0.10, 0.8
_SHARE_THAT_IS_NO_MEMBERS = 0.15
_AUC_THAT_RULES_OUT_A_LEAK = 0.6
_AUC_NEAR_CHANCE = 0.02


@dataclass(frozen=True)
class Verdict:
    level: Level
    headline: str
    detail: str

    @property
    def figures_hold(self) -> bool:
        return self.level in ("serious", "leak", "none_found")


def percent(fraction: float) -> str:
    return f"{100 * fraction:.3g}%"


def reach_verdict(findings: Findings) -> Verdict:
    headline = findings.headline
    if headline is None:
        return Verdict(
            "not_measured",
            "The leak was not measured.",
            "The records are ranked from most to least like a training record, but nothing here says how "
            "good that ranking is. Give the true membership, or more shadows.",
        )
    if doubt := _reason_to_doubt(findings):
        return doubt

    estimated = findings.basis == "held_out_shadows"
    if not findings.better_than_chance:
        if headline.auc.high > _AUC_THAT_RULES_OUT_A_LEAK:
            return Verdict(
                "inconclusive",
                "Inconclusive: there are too few records to tell.",
                f"No attack beat chance, but the AUC could be as high as {headline.auc.high:.2f}. Audit more records.",
            )
        return Verdict(
            "none_found",
            f"These attacks found no leak{' in shadows of this model' if estimated else ''}.",
            "None told training records from others better than chance. That is not proof of privacy: a weak "
            "attack is no evidence, and a stronger one may succeed.",
        )

    # The default is chosen blind. If another attack clearly does better, the verdict must not hide that.
    name = max(findings.better_than_chance, key=lambda name: findings.attacks[name].auc.low)
    if findings.default_attack in findings.better_than_chance and findings.attacks[name].auc.low < headline.auc.high:
        name = findings.default_attack
    leakage = findings.attacks[name]
    tpr = leakage.at(0.01).tpr
    serious = leakage.auc.value >= _SERIOUS_AUC or (tpr is not None and tpr.value >= _SERIOUS_TPR_AT_ONE_PERCENT)
    return Verdict(
        "serious" if serious else "leak",
        f"This model {'probably ' if estimated else ''}leaks which records it was trained on"
        f"{', and the leak is serious' if serious else ''}.",
        _what_an_attacker_gets(name, leakage, findings.fpr, estimated),
    )


def _what_an_attacker_gets(attack: str, leakage: Leakage, fpr: float, estimated: bool) -> str:
    opening = "Estimated from held-out shadows: an" if estimated else "An"
    attacker = f"{opening} attacker using the {ATTACK_TITLES[attack]} attack"
    if (tpr := leakage.at(fpr).tpr) is None or tpr.value <= fpr:
        return f"{attacker} ranks a training record above another record {percent(leakage.auc.value)} of the time."
    return (
        f"{attacker} can name {percent(tpr.value)} of the training records (95% interval {percent(tpr.low)} to "
        f"{percent(tpr.high)}), while wrongly naming {percent(fpr)} of the others. Guessing would name {percent(fpr)}."
    )


def _reason_to_doubt(findings: Findings) -> Verdict | None:
    if findings.control and not findings.control.passed:
        return Verdict(
            "inconclusive",
            "Inconclusive: the members and non-members differ, whatever the model does.",
            f"A classifier that sees only {findings.control.sees} tells them apart with AUC "
            f"{findings.control.auc.value:.2f}. The figures below mix that with any leak. Draw both from one source.",
        )
    aucs = [leakage.auc for leakage in findings.attacks.values()]
    if min(auc.high for auc in aucs) < 0.5 - _AUC_NEAR_CHANCE < 1 - max(auc.low for auc in aucs):
        return Verdict(
            "inconclusive",
            "Inconclusive: the attacks do worse than chance.",
            "Non-members score above members, and an attacker could turn that around. Check whether the "
            "membership is inverted.",
        )
    if findings.basis != "held_out_shadows":
        return None
    share = findings.estimated_member_share
    resembles = findings.resemblance and findings.resemblance.resembles
    if findings.exceeds_shadows and resembles:
        return Verdict(
            "inconclusive",
            "Inconclusive: the target seems to leak more than the shadows do.",
            "More of its records look like members than even the shadows' own training records do, so their figures "
            "are too low. Train them with a recipe nearer to the target's, or give the true membership.",
        )
    if findings.better_than_chance and share and share.value < _SHARE_THAT_IS_NO_MEMBERS and share.high < 0.5:
        return Verdict(
            "no_members_seen",
            "These records look like non-members, so no leak is claimed.",
            "The target treats them as the shadows treat records that they never saw, so the shadows' figures "
            "below do not describe it. This is not proof of privacy: a model that trained on only a few of "
            "them, or that remembers less than the shadows do, looks the same. "
            + ("" if resembles else "Indeed, the shadows don't resemble the target. ")
            + "The true membership would settle it.",
        )
    if not resembles:
        return Verdict(
            "inconclusive",
            "Inconclusive: the shadows don't resemble the target.",
            f"The shadows {'leak' if findings.better_than_chance else 'show no leak'}, but the target may leak "
            "more or less than they do. Train them with a recipe nearer to the target's, or give the true membership.",
        )
    return None


def limits_of(findings: Findings) -> list[str]:
    limits = [
        "A weak attack is no evidence of privacy. These figures are a floor: more shadows, more queries for each "
        "record or access to the weights may reveal more.",
        "They describe one model, and the records audited. A retrained model exposes other records.",
        "Intervals treat records as independent draws, which records of one model are not quite. They leave out "
        "the variation from one training run to the next.",
    ]
    if findings.basis == "held_out_shadows":
        limits.append(
            "A held-out shadow is attacked with fewer references than the target is, so a target that is trained "
            "like the shadows tends to leak more than the estimate."
        )
    if findings.one_sided_truth:
        limits.append(
            "The true membership that was given can't measure the attacks, as it lacks members or non-members. "
            "An empty cell means unknown."
        )
    if not findings.shadows:
        limits.append(
            "With no shadows, only the two weakest attacks ran, and no record has a flag or a probability. At low "
            "false-positive rates, shadows often find many times as much."
        )
    if findings.resemblance and not findings.resemblance.resembles:
        limits.append(
            "The shadows don't resemble the target, so the attacks that use them are weaker than they could be, "
            "and the flags may miss the false-positive rate asked for."
        )
    if findings.outputs != "all probabilities":
        attack = "the label-only attack" if findings.outputs == "labels only" else "an attack that expects this"
        limits.append(f"The target returns {findings.outputs}, so {attack} ran, with any shadows reduced alike.")
    if findings.flags_resolvable is False:
        limits.append(
            f"The shadows have too few non-members to resolve {percent(findings.fpr)}, so nothing is flagged."
        )
    for count, side in ((findings.records_never_in, "trained on"), (findings.records_never_out, "left out")):
        if count:
            offline = count == findings.records and side == "trained on"
            consequence = "Only offline attacks ran." if offline else "Those are compared with the average record."
            limits.append(f"No shadow {side} {count:,} of the records. {consequence}")
    return limits
