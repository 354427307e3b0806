"""The findings in plain words. Levels follow the intervals, and thin evidence is never called "no leak"."""

from dataclasses import replace

from shadowgraph.attacks.table import title_of
from shadowgraph.verdict import checks
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.findings import Findings
from shadowgraph.verdict.summary import Verdict

_SERIOUS_TPR, _SERIOUS_AUC = 0.10, 0.8
_NEGLIGIBLE_TPR, _NEGLIGIBLE_AUC = 0.05, 0.6
_RATE_OF_THE_LEVELS = 0.01
_SHARE_THAT_IS_NO_MEMBERS = 0.15


def reach_verdict(findings: Findings) -> Verdict:
    """Whatever the level, the detail names each check that failed."""
    verdict = _reason_to_doubt(findings) or (_leak(findings) if findings.better_than_chance else _no_leak(findings))
    withheld = findings.flags_withheld and f"The flags are withheld: {findings.flags_withheld}."
    faults = checks.doubt_of_base(findings), checks.unlike_shadows(findings), withheld
    failed = [each for each in faults if each and each not in verdict.detail]
    return replace(verdict, detail=" ".join([verdict.detail, *failed]))


def _inconclusive(why: str, detail: str) -> Verdict:
    return Verdict("inconclusive", f"Inconclusive: {why}.", detail)


def _leak(findings: Findings) -> Verdict:
    leakage, estimated = findings.leading, findings.basis == "held_out_shadows"
    assert leakage
    at_one_percent = leakage.at(_RATE_OF_THE_LEVELS).figure
    serious = leakage.auc.low >= _SERIOUS_AUC or (at_one_percent is not None and at_one_percent.low >= _SERIOUS_TPR)
    opening = "Estimated from held-out shadows: an" if estimated else "An"
    attacker = f"{opening} attacker using the {title_of(findings.headline_attack)} attack"
    fpr, tpr = percent(findings.fpr), leakage.at(findings.fpr).figure
    if tpr is None or tpr.value <= findings.fpr:
        one = (
            "a person in the training data above another"
            if findings.people
            else "a training record above another record"
        )
        detail = f"{attacker} ranks {one} {percent(leakage.auc.value)} of the time."
    else:
        members = "people in the training data" if findings.people else "training records"
        detail = (
            f"{attacker} can name {percent(tpr.value)} of the {members} (95% interval {percent(tpr.low)} to "
            f"{percent(tpr.high)}), while wrongly naming {fpr} of the others. Guessing would name {fpr}."
        )
        # Where that share is too uncertain to bear the verdict, the AUC does.
        if tpr.low <= findings.fpr or (serious and not (at_one_percent and at_one_percent.low >= _SERIOUS_TPR)):
            detail += f" It ranks a member above a non-member {percent(leakage.auc.value)} of the time."
    if weak := checks.weak_attack(findings):
        detail += f" The leak may be larger. {weak}"
    return Verdict(
        "serious" if serious else "leak",
        f"This model {'probably ' if estimated else ''}leaks which {findings.unit} it was trained on"
        f"{', and the leak is serious' if serious else ''}.",
        detail,
    )


def _no_leak(findings: Findings) -> Verdict:
    # No shadow could add to what is known of a model that equals its base. The verdict says that, and no gate passes.
    weak = None if checks.is_untuned(findings) else checks.weak_attack(findings)
    if lack := weak or checks.missing_truth(findings):
        return _inconclusive("no leak was seen, but this audit could have missed one", lack)
    auc = max((leakage.auc for leakage in findings.attacks.values()), key=lambda each: each.high)
    tprs = [leakage.at(_RATE_OF_THE_LEVELS).figure for leakage in findings.attacks.values()]
    tpr = max(filter(None, tprs), key=lambda each: each.high, default=None)
    if tpr is None or tpr.high > _NEGLIGIBLE_TPR:
        could = f"the TPR at 1% FPR could be as high as {percent(tpr.high)}" if tpr else "1% FPR can't be resolved"
        advice = checks.records_to_add(findings, tpr, _RATE_OF_THE_LEVELS, _NEGLIGIBLE_TPR)
    elif auc.high > _NEGLIGIBLE_AUC:
        could = f"the AUC could be as high as {auc.high:.2f}"
        advice = checks.records_to_add(findings, auc, 0.5, _NEGLIGIBLE_AUC)
    else:
        untuned = ", in a model that is the same as its base" if checks.is_untuned(findings) else ""
        return Verdict(
            "none_found",
            f"These attacks found no leak{untuned}.",
            f"None told training records from others better than chance, and none can name more than "
            f"{percent(tpr.high)} of them at 1% FPR. That is not proof of privacy: a stronger attack may succeed.",
        )
    return _inconclusive(f"there are too few {findings.unit} to tell", f"No attack beat chance, but {could}. {advice}")


def _reason_to_doubt(findings: Findings) -> Verdict | None:
    if findings.leading is None:
        return Verdict(
            "not_measured",
            "The leak was not measured.",
            "The records are ranked from most to least like a training record, but nothing here says how "
            "good that ranking is. Give the true membership, or more shadows.",
        )
    if detail := checks.failed_control(findings):
        if checks.is_untuned(findings):
            return _inconclusive("the model is the same as its base", detail)
        return _inconclusive("the members and non-members differ, whatever the model does", detail)
    if detail := checks.worse_than_chance(findings):
        return _inconclusive("the attacks do worse than chance", detail)
    if findings.basis != "held_out_shadows":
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
