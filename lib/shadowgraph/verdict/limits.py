"""What a reader should not conclude from a run."""

from shadowgraph.verdict.checks import assumed_of_inheritance, percent, unseen_near_copies
from shadowgraph.verdict.findings import Findings


def limits_of(findings: Findings) -> list[str]:
    limits = [
        "A weak attack is no evidence of privacy. These figures are a floor: more shadows, more queries for each "
        "record or access to the weights may reveal more.",
        "They describe one model, and the records audited. A retrained model exposes other records.",
        f"Intervals treat {findings.unit} as independent draws, which those of one model are not quite. They leave out "
        "the variation from one training run to the next.",
    ]
    if findings.scored_apart:
        limits.append(
            f"{findings.scored_apart:,} validation or test records were kept from the shadows. They have scores, from "
            "the attacks that need no shadow to have trained on them, but no figure says how exposed they are."
        )
    if findings.basis == "held_out_shadows" and not findings.stand_ins:
        limits.append(
            "A held-out shadow is attacked with fewer references than the target is, so a target that is trained "
            "like the shadows tends to leak more than the estimate."
        )
    limits += filter(None, [unseen_near_copies(findings), assumed_of_inheritance(findings)])
    if findings.one_sided_truth:
        limits.append(
            "The true membership that was given can't measure the attacks, as it lacks members or non-members. "
            "An empty cell means unknown."
        )
    if findings.people and findings.straddling_share:
        limits.append(
            "Some people's records are on both sides of a shadow's split, which weakens the attack on people."
        )
    if not findings.labelled:
        limits.append(
            "The records have no labels, so only the attacks that need none ran. They use each model's confidence in "
            "its own answer, which reveals less than its loss."
        )
    limits += [*findings.remarks.limits, *findings.remarks.notes]
    if findings.remarks.tokens and findings.secrets is None:
        limits.append("The model was not tested for secrets. That needs its folder or its server, and not a table.")
    if findings.remarks.has_strong_attack and not findings.shadows:
        limits.append("With no shadows, no record has a risk, and the attacks that need them may find much more.")
    elif not (findings.shadows or findings.set_aside):
        limits.append(
            "With no shadows, only the weakest attacks ran, and no record has a flag or a probability. At low "
            "false-positive rates, shadows often find many times as much. So may the quantile attack, with set_aside."
        )
    if findings.resemblance and not findings.resemblance.resembles:
        limits.append(
            "The shadows don't resemble the target, so the attacks that use them are weaker than they could be."
        )
    if findings.classes and findings.outputs != "all probabilities":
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
