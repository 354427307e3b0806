"""The findings in plain words. Levels follow the intervals, and thin evidence is never called "no leak"."""

from dataclasses import astuple, replace
from functools import partial

from shadowgraph.attacks.table import title_of
from shadowgraph.verdict import checks, margins
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.exposure import ClassExposure
from shadowgraph.verdict.findings import Findings
from shadowgraph.verdict.rules import faults
from shadowgraph.verdict.summary import Verdict

_SERIOUS_TPR, _SERIOUS_AUC = 0.10, 0.8
_NEGLIGIBLE_TPR, _NEGLIGIBLE_AUC = 0.05, 0.6
_RATE_OF_THE_LEVELS = 0.01
_SHARE_THAT_IS_NO_MEMBERS = 0.15


def reach_verdict(findings: Findings) -> Verdict:
    """Whatever the level, the detail names each check that failed."""
    leaks = findings.better_than_chance or findings.worst_class or _exposed_group(findings)
    verdict = _reason_to_doubt(findings) or (_leak(findings) if leaks else _no_leak(findings))
    withheld = findings.flags_withheld and f"The flags are withheld: {findings.flags_withheld}."
    unlike = checks.unlike_shadows(findings)
    if unlike and checks.why_unlike(findings) in verdict.detail and unlike not in verdict.detail:
        unlike = unlike.removesuffix(f" {checks.why_unlike(findings)}")
    failed = [
        each for each in (checks.doubt_of_base(findings), unlike, withheld) if each and each not in verdict.detail
    ]
    return replace(verdict, detail=" ".join([verdict.detail, *failed]))


def under_its_ceilings(verdict: Verdict) -> Verdict:
    """For a run whose gate passed a ceiling. The leak is as it was, but is no alarm."""
    if verdict.level not in ("leak", "serious") or verdict.tolerable:
        return verdict
    size = ", though it is serious" if verdict.level == "serious" else ""
    return replace(verdict, headline=f"The leak is within the limits that were set{size}.", tolerable=True)


def _inconclusive(why: str, detail: str) -> Verdict:
    return Verdict("inconclusive", f"Inconclusive: {why}.", detail)


def _at_one_percent(named: float, fpr: float) -> float:
    """At a higher rate, an attacker gets to 1% by keeping that share of the names."""
    return named * min(_RATE_OF_THE_LEVELS / fpr, 1)


def _leak(findings: Findings) -> Verdict:
    leakage, worst = findings.leading, findings.worst_class
    assert leakage
    at_one_percent = leakage.at(_RATE_OF_THE_LEVELS).figure
    many_named = at_one_percent is not None and at_one_percent.low >= _SERIOUS_TPR
    serious = many_named or leakage.auc.low >= _SERIOUS_AUC
    in_worst = _at_one_percent(worst.tpr.found.low, findings.fpr) if worst and worst.tpr else 0
    group, only = _exposed_group(findings), ""
    if not serious and (group or in_worst >= _SERIOUS_TPR or not findings.better_than_chance):
        only = " of one group" if group and in_worst < _SERIOUS_TPR else " of one class"
    overall = _what_an_attacker_can(findings, serious and not many_named)
    detail = " ".join(filter(None, [overall, exposed_class(findings), only and group]))
    weak = next((each.message for each in faults(findings, "no_rise")), None)
    if weak:
        detail += f" The leak may be larger. {weak}"
    serious |= in_worst >= _SERIOUS_TPR or bool(group)
    if not (serious or weak or checks.missing_truth(findings)):
        if _is_slight(findings):
            return Verdict("leak", "These attacks found only a slight leak.", detail, tolerable=True)
        if (
            at_one_percent
            and max(at_one_percent.value, in_worst) <= _NEGLIGIBLE_TPR
            and leakage.auc.value <= _NEGLIGIBLE_AUC
        ):
            return Verdict("leak", "These attacks found a leak that seems small, but its size is uncertain.", detail)
    return Verdict(
        "serious" if serious else "leak",
        f"This model {'probably ' if findings.basis == 'held_out_shadows' else ''}leaks which {findings.unit}"
        f"{only} it was trained on{', and the leak is serious' if serious else ''}.",
        detail,
    )


def _what_an_attacker_can(findings: Findings, by_auc: bool) -> str:
    leakage, rate = findings.leading, findings.headline_fpr
    assert leakage
    opening = "Estimated from held-out shadows: an" if findings.basis == "held_out_shadows" else "An"
    attacker = f"{opening} attacker using the {title_of(findings.headline_attack)} attack"
    fpr, tpr = percent(rate), leakage.at(rate).figure
    if tpr is None or tpr.value <= rate:
        one = (
            "a person in the training data above another"
            if findings.people
            else "a training record above another record"
        )
        return f"{attacker} ranks {one} {percent(leakage.auc.value)} of the time."
    members = "people in the training data" if findings.people else "training records"
    detail = (
        f"{attacker} can name {percent(tpr.value)} of the {members} (95% interval {percent(tpr.low)} to "
        f"{percent(tpr.high)}), while wrongly naming {fpr} of the others. Guessing would name {fpr}."
    )
    if findings.resolvable_fpr:
        detail += f" The {leakage.non_members:,} others are too few to measure that well at {percent(findings.fpr)}."
    if tpr.low <= rate or by_auc:  # Where that share is too uncertain to bear the verdict, the AUC does.
        detail += f" It ranks a member above a non-member {percent(leakage.auc.value)} of the time."
    return detail


def exposed_class(findings: Findings) -> str | None:
    """The worst class, if it is worse than the average."""
    worst, overall = findings.worst_class, findings.leading and findings.leading.at(findings.fpr).figure
    if not (worst and worst.tpr) or (overall and worst.tpr.found.value <= overall.high):
        return None
    value, low, high = map(percent, astuple(worst.tpr.found))
    return (
        f"The most exposed are the {worst.members:,} members of {worst}: {value} of them can be named ({low} to "
        f"{high}), while wrongly naming {percent(findings.fpr)} of the others like them."
    )


def _exposed_group(findings: Findings) -> str | None:
    """The worst group, if its leak is serious."""
    worst = findings.worst_group
    if worst is None or _at_one_percent(worst.least_lead, findings.fpr) < _SERIOUS_TPR:
        return None
    value, low, high = map(percent, astuple(worst.tpr))
    return f"Where {worst}, {value} of the members can be named ({low} to {high})."


def _is_slight(findings: Findings) -> bool:
    tprs = [leakage.at(_RATE_OF_THE_LEVELS).figure for leakage in findings.attacks.values()]
    return (
        all(tpr and tpr.high <= _NEGLIGIBLE_TPR for tpr in tprs)
        and all(leakage.auc.high <= _NEGLIGIBLE_AUC for leakage in findings.attacks.values())
        and _unsettled_class(findings) is None
    )


def _unsettled_class(findings: Findings) -> ClassExposure | None:
    """One whose leak could be serious."""
    limit = _SERIOUS_TPR + max(findings.fpr - _RATE_OF_THE_LEVELS, 0)
    is_under = partial(
        margins.class_is_under, chance=findings.fpr, ceiling=limit, replicated=checks.is_vouched_for(findings)
    )
    return next((each for each in findings.class_exposure if not is_under(each.tpr)), None)


def _no_leak(findings: Findings) -> Verdict:
    found = faults(findings, "small_leak")
    if checks.is_untuned(findings):  # No shadow could add to what is known. The verdict says that, and no gate passes.
        found = [each for each in found if each.rule.fault is checks.missing_truth]
    if found:
        return _inconclusive("no leak was seen, but this audit could have missed one", found[0].message)
    auc = max((leakage.auc for leakage in findings.attacks.values()), key=lambda each: each.high)
    tprs = [leakage.at(_RATE_OF_THE_LEVELS).figure for leakage in findings.attacks.values()]
    tpr = max(filter(None, tprs), key=lambda each: each.high, default=None)
    if tpr is None or tpr.high > _NEGLIGIBLE_TPR:
        could = f"the TPR at 1% FPR could be as high as {percent(tpr.high)}" if tpr else "1% FPR can't be resolved"
        advice = margins.records_to_add(findings, tpr, _RATE_OF_THE_LEVELS, _NEGLIGIBLE_TPR)
    elif auc.high > _NEGLIGIBLE_AUC:
        could = f"the AUC could be as high as {auc.high:.2f}"
        advice = margins.records_to_add(findings, auc, 0.5, _NEGLIGIBLE_AUC)
    elif unsettled := _unsettled_class(findings):
        could, advice = f"{unsettled} could hide a serious leak", f"Audit more {findings.unit} of that class."
    else:
        untuned = ", in a model that is the same as its base" if checks.is_untuned(findings) else ""
        return Verdict(
            "none_found",
            f"These attacks found no leak{untuned}.",
            f"None told training records from others better than chance, and none can name more than "
            f"{percent(tpr.high)} of them at 1% FPR. That is not proof of privacy: a stronger attack may succeed.",
        )
    return _inconclusive(f"there are too few {findings.unit} to tell", f"No attack beat chance, but {could}. {advice}")


def _shadows_leak_seriously(findings: Findings) -> bool:
    """Their splits are random, so they bear out a leak whatever else sets the user's two files apart."""
    tpr = findings.shadows_leak and findings.shadows_leak.at(_RATE_OF_THE_LEVELS).figure
    return bool(tpr and tpr.low >= _SERIOUS_TPR and findings.better_than_chance and not checks.unlike_shadows(findings))


def _reason_to_doubt(findings: Findings) -> Verdict | None:
    if findings.leading is None:
        return Verdict(
            "not_measured",
            "The leak was not measured.",
            "The records are ranked from most to least like a training record, but nothing here says how "
            "good that ranking is. Give the true membership, or more shadows.",
        )
    if (detail := checks.failed_control(findings)) and not _shadows_leak_seriously(findings):
        if checks.is_untuned(findings):
            return _inconclusive("the model is the same as its base", detail)
        return _inconclusive("the members and non-members differ, whatever the model does", detail)
    if detail := checks.worse_than_chance(findings):
        return _inconclusive("the attacks do worse than chance", detail)
    # To shadows that generalise worse than it does, all of a sound model's records look like members.
    if (detail := checks.unfaithful_stand_ins(findings)) and checks.unlike_shadows(findings):
        return _inconclusive("there are no non-members, and the shadows can't stand in for them", detail)
    if findings.measures_target:
        return None
    share, unlike = findings.estimated_member_share, checks.unlike_shadows(findings)
    if findings.exceeds_shadows and not unlike:
        return _inconclusive(
            "the target seems to leak more than the shadows do",
            "More of its records look like members than even the shadows' own training records do, so their figures "
            "are too low. Train them with a recipe nearer to the target's, or give the true membership.",
        )
    if (
        findings.better_than_chance
        and not unlike
        and share
        and share.value < _SHARE_THAT_IS_NO_MEMBERS
        and share.high < 0.5
    ):
        return Verdict(
            "no_members_seen",
            "These records look like non-members, so no leak is claimed.",
            "The target treats them as the shadows treat records that they never saw, so the shadows' figures "
            "do not describe it. This is not proof of privacy: a model that trained on only a few of them, or that "
            "remembers less than the shadows do, looks the same. The true membership would settle it.",
        )
    if unlike:
        return _inconclusive(
            "the shadows don't resemble the target",
            f"The shadows {'leak' if findings.better_than_chance else 'show no leak'}, but the target may leak "
            f"more or less than they do. {unlike} The true membership would measure the target itself.",
        )
    return None
