"""What a run's figures can be trusted for. rules.py says which claims need each check."""

from shadowgraph.metrics.control import FIT_OF_BASE
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.resemblance import MOST_EXTRA_AUC
from shadowgraph.verdict.exposure import POOLED, SMALLEST_GROUP
from shadowgraph.verdict.findings import Findings

FEWEST_SHADOWS = 4

_MOST_UNCOVERED = _MOST_POOLED = 0.1
_AUC_NEAR_CHANCE = 0.02
_FLAGS_OFF_BY, _FLAGS_NEAR_ENOUGH = 1.5, 2
# Up to about a tenth of true strangers count as near copies, where their labels follow closely from their inputs.
_MOST_NEAR_COPIES = 0.15
_MOST_LIKE_MEMBERS = 0.25  # Shadows of a slightly different recipe put strangers a little of the way there too.
_LEAST_SEPARATION = 0.6  # A target with twice the shadows' records may remember each about this much as well.
# As shares of the distance between shadows. A fit to nine tenths of the file, or with mild weights, comes to about
# half. Other recipes differ by more with no harm, and so may one replica by its seed alone.
_FAR_FOR_CLONES, _FAR_FOR_OTHERS, _FAR_FOR_ONE_REPLICA = 0.5, 0.9, 1.3
_LEAK_TO_HIDE = 2.5  # Times guessing. Linear models and shallow trees stay under it.
_WANTED = f"at least {FEWEST_SHADOWS} shadows that are trained as the target was"
_IN_STAGES = "A network may also have had frozen layers, or trained in stages: give a recipe with every stage."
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
        "and the figures mix that with any leak. Draw both from one source, and give a resampled row only once."
        + (" If they are, the base has seen the members: give an earlier one." if control.sees == FIT_OF_BASE else "")
    )


def worse_than_chance(findings: Findings) -> str | None:
    if findings.stand_ins:  # No membership was given that could be inverted.
        return None
    aucs = [leakage.auc for leakage in findings.attacks.values()]
    if not (aucs and min(auc.high for auc in aucs) < 0.5 - _AUC_NEAR_CHANCE < 1 - max(auc.low for auc in aucs)):
        return None
    return (
        "Non-members score above members, and an attacker could turn that around. Check whether the membership is "
        "inverted, or the model's outputs are, as a log-likelihood is when it is given as a loss."
    )


def why_unlike(findings: Findings) -> str:
    """Advice for shadows that don't behave as the target does."""
    if findings.shadows_are_brief:
        return "--quick shortened their recipe. Leave it out, or give --minutes enough for the whole recipe."
    if is_exact(findings):
        return (
            "Replicas show that they have its recipe, so the cause is their size or chance. Train them on about as "
            "many records as it had, which may need more shadows or a larger test file."
        )
    stages = f" {_IN_STAGES}" if findings.shadows_are_networks else ""
    if findings.shadows_are_clones and findings.remarks.takes_sample_weights:
        return (
            "The likely causes are sample weights or repeated rows (give each row once, and its weight or count with "
            "--weight), a fit on only part of the training file (give exactly the rows that it trained on), and a "
            f"parameter that its file doesn't record (give a recipe that has it).{stages}"
        )
    weights = " and any sample weights (--weight)" if findings.remarks.takes_sample_weights else ""
    return (
        f"Train them with the target's own recipe and parameters{weights}, on about as many records. Check that it "
        "trained on every member and not on only part of them, and that it saw no non-member. If all that holds, "
        f"train more shadows, as models of one recipe differ too.{stages}"
    )


def unlike_shadows(findings: Findings) -> str | None:
    if (alike := findings.resemblance) is None or alike.resembles:
        return None
    fault = _UNLIKE[alike.fault or "other_confidence"]
    return f"The shadows don't resemble the target: {fault}. {why_unlike(findings)}"


def members_like_strangers(findings: Findings) -> str | None:
    if (share := findings.separation) is None or share.high >= _LEAST_SEPARATION or is_exact(findings):
        return None
    return (
        f"The target sets its members apart only {share.value:.0%} as much as the shadows do, as it would if it had "
        f"trained on only some of them. {why_unlike(findings)}"
    )


def is_exact(findings: Findings) -> bool:
    return findings.replication is not None and findings.replication.is_exact


def is_vouched_for(findings: Findings) -> bool:
    if findings.stand_ins:
        return findings.stand_ins.is_faithful
    return findings.replication is not None and findings.replication.vouches_for(findings.shadows_are_clones)


def small_folds(findings: Findings) -> str | None:
    if not (findings.stand_ins and (found := findings.replication)) or found.has_like_sized_shadows:
        return None
    return (
        f"Each shadow has only {found.shadows_size:.0%} of the training records, which is too few to stand in for the "
        "target. Give at least 8 shadows, and in a config set shadows.match_size."
    )


def inherited_members(findings: Findings) -> str | None:
    """Replicas can't show this, as they inherit the same."""
    if findings.foresight:
        return str(findings.foresight)
    return findings.inheritance.fault if findings.inheritance else None


def assumed_of_inheritance(findings: Findings) -> str | None:
    return findings.inheritance.assumed if findings.inheritance else None


def unfaithful_stand_ins(findings: Findings) -> str | None:
    """With no non-members of its own, the target can't show what any difference from its replicas would hide."""
    if (found := findings.stand_ins) is None or found.is_faithful:
        return None
    tprs = [each and each.at(findings.fpr).figure for each in (found.on_target, findings.shadows_leak)]
    own, theirs = (percent(each.value) if each else "none" for each in tprs)
    advice = why_unlike(findings) if findings.replication else "Audit more records."
    return (
        "Shadows can stand in for non-members only if they are trained as the target was, and replicas don't show "
        f"that. The attack names {own} of its members, and {theirs} of theirs. {advice} Or give test records from "
        "the same source as the training records."
    )


def unlike_replicas(findings: Findings) -> str | None:
    """A difference is a fault only if it could hide a leak."""
    if (found := findings.replication) is None or found.is_replicated or findings.stand_ins:
        return None
    far = _FAR_FOR_CLONES if findings.shadows_are_clones else _FAR_FOR_OTHERS
    is_far = found.distance > (far if found.between_replicas else _FAR_FOR_ONE_REPLICA) * found.between_shadows
    leak = findings.shadows_leak and findings.shadows_leak.at(findings.fpr).figure
    advice = why_unlike(findings)
    if found.fits_more:
        how = "it fits its training records better than they do"
    elif found.fits_less and findings.shadows_are_clones:
        how = "it sets its training records apart from the test records less than they do"
        advice = f"If it trained on test rows too, give test records that it never saw. {advice}"
    # Clones have the target's parameters, so it must have had other records or weights, and its leak is unmeasured.
    elif is_far and (findings.shadows_are_clones or not leak or leak.value > _LEAK_TO_HIDE * findings.fpr):
        how = "it is further from them than honest fits are from each other"
    else:
        return None
    return (
        f"The target is not what the shadows' recipe gives on its training file. Replicas were fitted to that file, "
        f"and {how}, which could hide a leak. {advice}"
    )


def near_copies(findings: Findings) -> str | None:
    if (share := findings.near_copies) is None or share.low <= _MOST_NEAR_COPIES:
        return None
    advice = (
        "Check that --person names whose each row is, and that no one has two names."
        if findings.people
        else "If one person has several rows, name that column with --person, for the shadows too."
    )
    if findings.stand_ins:
        return (
            f"About {share.value:.0%} of the records that a shadow left out are near copies of its members, so a leak "
            f"has nothing to show against. {advice}"
        )
    return (
        f"About {share.value:.0%} of the non-members are near copies of members, so they are no strangers to the "
        f"model, and a leak has nothing to show against. {advice} Give test records of people whom it never saw."
    )


def people_in_both(findings: Findings) -> str | None:
    if (column := findings.people_in_both) is None:
        return None
    if findings.stand_ins:
        return (
            f"By the column {column}, many people have several training rows, and the shadows must leave each person "
            f"out whole. Give --person {column}."
        )
    return (
        f"By the column {column}, many test rows are of people who have training rows too, and a person's rows give "
        f"more away together than each does alone. Give --person {column}."
    )


def unseen_near_copies(findings: Findings) -> str | None:
    """What a pass does not cover."""
    if not findings.measures_target or findings.near_copies or findings.remarks.counts_near_copies:
        return None
    return (
        "This assumes that no one has similar rows on both sides. That could not be checked, as it needs the inputs "
        "of enough records, or shadows from `shadowgraph train`."
    )


def non_members_like_members(findings: Findings) -> str | None:
    if (share := findings.like_members) is None or share.low <= _MOST_LIKE_MEMBERS or is_exact(findings):
        return None
    return (
        f"To the target, about {share.value:.0%} of the non-members look like members, so they are no strangers to "
        "it. Give records that had no part in its training. If one person has several rows, give those of people "
        "whom it never saw, and name that column with --person."
    )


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
    return findings.remarks.is_untuned


def doubt_of_base(findings: Findings) -> str | None:
    return findings.remarks.doubt_of_base


def doubt_of_tokens(findings: Findings) -> str | None:
    return findings.remarks.doubt_of_tokens


def text_alone(findings: Findings) -> str | None:
    if not findings.remarks.is_of_text_alone:
        return None
    return (
        "An attack on sampled text can miss most of a leak. Audit the model's folder, or a server that gives "
        "log-probabilities."
    )


def missing_labels(findings: Findings) -> str | None:
    if findings.labelled:
        return None
    return f"Without labels only weak attacks can run. Give each record's label, and {_WANTED}."


def too_few_shadows(findings: Findings) -> str | None:
    if findings.shadows >= FEWEST_SHADOWS:
        return None
    have = f"only {findings.shadows} shadows" if findings.shadows else "no shadows"
    return f"With {have}, the attacks can miss most of a leak. Give {_WANTED}."


def misjudged_non_members(findings: Findings) -> str | None:
    """As when shadows train on a sample, and the target on much more."""
    if is_vouched_for(findings) or not _is_off(_rate_by_shadows(findings), findings.fpr):
        return None
    return f"The shadows misjudge how the target treats non-members. {why_unlike(findings)}"


def uncovered_records(findings: Findings) -> str | None:
    if findings.uncovered_share <= _MOST_UNCOVERED:
        return None
    return (
        f"For {percent(findings.uncovered_share)} of the records, no shadow trained on the record or none left it "
        "out, so the strongest attacks can't judge them. Train more shadows, on the audited records."
    )


def split_people(findings: Findings) -> str | None:
    if findings.straddling_share <= _MOST_UNCOVERED:
        return None
    return (
        f"The shadows split the records of {percent(findings.straddling_share)} of the people, so they can't show "
        "how a model treats someone whom it never saw. Train them with `person` too."
    )


def useless_shadows(findings: Findings) -> str | None:
    if not findings.useless_shadows or findings.shadows - findings.useless_shadows >= FEWEST_SHADOWS:
        return None
    return (
        f"{findings.useless_shadows} of the shadows repeat another's split, train on all the records or none, or "
        f"have learned nothing. Give {_WANTED}, each on its own random part of the records."
    )


def missing_truth(findings: Findings) -> str | None:
    if findings.measures_target:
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
