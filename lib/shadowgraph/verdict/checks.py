"""What a run's figures can be trusted for. A pass, and a verdict of no leak, are claims that need evidence."""

import math

from shadowgraph.metrics.control import FIT_OF_BASE
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.resemblance import MOST_EXTRA_AUC
from shadowgraph.verdict.exposure import POOLED, SMALLEST_GROUP
from shadowgraph.verdict.findings import Findings

FEWEST_SHADOWS = 4

_MOST_UNCOVERED = _MOST_POOLED = 0.1
_AUC_NEAR_CHANCE = 0.02
_FLAGS_OFF_BY, _FLAGS_NEAR_ENOUGH = 1.5, 2
ENOUGH_SHADOWS, _GAIN_FROM_MORE_SHADOWS = 16, 0.1
_GAIN_FROM_VIEWS = 0.5
_NON_MEMBERS_OVER_THRESHOLD = 15  # The upper limit of a sound model's TPR is then about three times the rate.
_RETRAIN = (
    "Train them with the target's own recipe, on about as many records. Check that it saw no non-member. If both hold, "
    "train more shadows, as models of one recipe differ too."
)
_UNLIKE = {
    "learned_nothing": "they have learned nothing",
    "other_confidence": "their confidence is distributed differently",
    "other_records": "they are sure of other records than it is",
    "remembers_more": "it remembers its training records more than they do",
}


def percent(fraction: float) -> str:
    return f"{round(100 * fraction, 4):.3g}%"


def failed_control(findings: Findings) -> str | None:
    if (control := findings.control) is None or control.passed:
        return None
    return (
        f"A classifier that sees only {control.sees} tells members from non-members with AUC {control.auc.value:.2f}, "
        "and the figures mix that with any leak. Draw both from one source."
        + (" If they are, the base has seen the members: give an earlier one." if control.sees == FIT_OF_BASE else "")
    )


def worse_than_chance(findings: Findings) -> str | None:
    aucs = [leakage.auc for leakage in findings.attacks.values()]
    if not (aucs and min(auc.high for auc in aucs) < 0.5 - _AUC_NEAR_CHANCE < 1 - max(auc.low for auc in aucs)):
        return None
    return (
        "Non-members score above members, and an attacker could turn that around. Check whether the membership is "
        "inverted."
    )


def unlike_shadows(findings: Findings) -> str | None:
    if (alike := findings.resemblance) is None or alike.resembles:
        return None
    return f"The shadows don't resemble the target: {_UNLIKE[alike.fault or 'other_confidence']}. {_RETRAIN}"


def _is_off(found: Estimate | None, fpr: float) -> bool:
    return found is not None and found.low > _FLAGS_OFF_BY * fpr


def _rate_by_shadows(findings: Findings) -> Estimate | None:
    """Older runs have one rate, as their flags were the shadows' own."""
    return findings.shadows_true_fpr or (None if findings.set_aside else findings.flags_true_fpr)


def other_training(findings: Findings) -> str | None:
    """A sign that the target was trained with less privacy than the shadows."""
    if (alike := findings.resemblance) is None:
        return None
    if alike.steadier:
        return "It is steadier than the recipe's own models, as it would be with less noise."
    # A noisy model is often sure of other records than its shadows are, and one with less noise seldom is.
    only_noisier = alike.fault == "other_records" and (alike.extra_auc or 0) <= MOST_EXTRA_AUC
    return None if only_noisier else unlike_shadows(findings)


def is_untuned(findings: Findings) -> bool:
    return findings.language is not None and findings.language.same_as_base


def doubt_of_base(findings: Findings) -> str | None:
    if is_untuned(findings):
        return (
            "The target gives the same outputs as its base, so it shows no fine-tuning at all. If it was fine-tuned, "
            "this audit is void: give the model from before that as the base."
        )
    if findings.language and findings.language.gain is not None and findings.language.gain <= 0:
        return (
            "The target fits these records no better than its base does. Check that it was fine-tuned from that base, "
            "and that the records are written as training wrote them."
        )
    return None


def weak_attack(findings: Findings) -> str | None:
    """Why the attacks that ran could have missed a leak, and what would settle it."""
    wanted = f"at least {FEWEST_SHADOWS} shadows that are trained as the target was"
    if not findings.labelled:
        return f"Without labels only weak attacks can run. Give each record's label, and {wanted}."
    if doubt := doubt_of_base(findings):
        return doubt
    if findings.shadows < FEWEST_SHADOWS:
        have = f"only {findings.shadows} shadows" if findings.shadows else "no shadows"
        return f"With {have}, the attacks can miss most of a leak. Give {wanted}."
    if unlike := unlike_shadows(findings):
        return unlike
    # As when shadows train on a sample, and the target on much more.
    if _is_off(_rate_by_shadows(findings), findings.fpr):
        return f"The shadows misjudge how the target treats non-members. {_RETRAIN}"
    if findings.uncovered_share > _MOST_UNCOVERED:
        return (
            f"For {percent(findings.uncovered_share)} of the records, no shadow trained on the record or none left it "
            "out, so the strongest attacks can't judge them. Train more shadows, on the audited records."
        )
    if findings.straddling_share > _MOST_UNCOVERED:
        return (
            f"The shadows split the records of {percent(findings.straddling_share)} of the people, so they can't show "
            "how a model treats someone whom it never saw. Train them with `person` too."
        )
    if findings.shadows - findings.useless_shadows < FEWEST_SHADOWS:
        return (
            f"{findings.useless_shadows} of the shadows repeat another's split, train on all the records or none, or "
            f"have learned nothing. Give {wanted}, each on its own random part of the records."
        )
    return None


def missing_truth(findings: Findings) -> str | None:
    if findings.basis == "true_membership":
        return None
    return (
        "Without the true membership, the figures describe only the shadows, and the target may leak more than they "
        "do. Say which records are members and which are not."
    )


def too_fine_to_compare(findings: Findings) -> str | None:
    for group in findings.by_group:
        is_pool = group.value == POOLED and group.column in findings.group_columns
        if (
            is_pool
            and findings.leading
            and group.members > max(SMALLEST_GROUP, _MOST_POOLED * findings.leading.members)
        ):
            return (
                f"{group.members:,} members are in groups too small to compare, each with fewer than {SMALLEST_GROUP}. "
                f"Merge a column's rare values, or audit more {findings.unit}."
            )
    return None


def _keeps_to_its_rate(found: Estimate | None, findings: Findings) -> bool:
    if not findings.flags_resolvable:
        return True
    confirmed = found is not None and found.high <= _FLAGS_NEAR_ENOUGH * findings.fpr
    return not _is_off(found, findings.fpr) and (confirmed or not unlike_shadows(findings))


def shadows_set_a_fair_threshold(findings: Findings) -> bool:
    """It can be far off for a target unlike them, and so can their probabilities."""
    return _keeps_to_its_rate(_rate_by_shadows(findings), findings) and not reason_to_withhold_flags(findings)


def reason_to_withhold_flags(findings: Findings) -> str | None:
    asked, found = percent(findings.fpr), findings.flags_true_fpr
    if findings.set_aside or _keeps_to_its_rate(found, findings):
        return None
    if found and _is_off(found, findings.fpr):
        return f"they would name {percent(found.value)} of the known non-members, where {asked} was asked"
    return f"with these shadows, nothing shows that they would keep to {asked} of the non-members"


def with_more_shadows(figure: Estimate, chance: float, shadows: int) -> float:
    """How high the upper limit could go with plenty of shadows. docs/methods.md has the gains that were measured."""
    gain = _GAIN_FROM_MORE_SHADOWS * max(ENOUGH_SHADOWS / shadows - 1, 0)
    return min(figure.high + gain * max(figure.value - chance, 0) * (1 - figure.value), 1)


def with_views(figure: Estimate, chance: float) -> float:
    """How high the upper limit could go if a model that trained on views were asked about them."""
    return min(figure.high + _GAIN_FROM_VIEWS * max(figure.value - chance, 0), 1)


def records_to_add(findings: Findings, figure: Estimate | None, chance: float, ceiling: float) -> str:
    """Advice for a figure whose interval reaches over the ceiling. It narrows with the root of the records."""
    assert findings.leading
    known, non_members = findings.leading.members + findings.leading.non_members, findings.leading.non_members
    if ceiling <= chance:
        return f"Guessing alone gives {chance:g}, so no model can be shown to be under this ceiling. Raise it."
    times = _NON_MEMBERS_OVER_THRESHOLD / (findings.fpr * non_members) if figure is None else 1.0
    if figure is not None:
        value = max(figure.value, chance)
        times = 1.2 * (max(figure.high - value, 0) / max(ceiling - value, 0.1 * (ceiling - chance))) ** 2
    more = max(100, known * (times - 1))
    rounded = round(more, 1 - int(math.log10(more)))
    return f"About {rounded:,.0f} more {findings.unit}, with the same share of non-members, should settle it."
