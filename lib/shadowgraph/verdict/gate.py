"""Limits on leakage, for pipelines that must stop on it. docs/gate.md gives the rules."""

from shadowgraph.verdict import checks
from shadowgraph.verdict.attribute_ceiling import judge_attribute
from shadowgraph.verdict.ceilings import ceilings, judge_ceiling, judge_groups, lack_of_evidence
from shadowgraph.verdict.change import RELEASE
from shadowgraph.verdict.file_verdict import judge_file, with_remedy
from shadowgraph.verdict.secret_verdict import judge_secrets
from shadowgraph.verdict.settings import GateSettings
from shadowgraph.verdict.summary import ClaimTest, GateResult, RunSummary

_HOW_TO_ACCEPT = "To make a run the baseline, give it --set-baseline, or use `shadowgraph baseline`."
_OF_ANSWERS = "That is of the answers, as the baseline has no figure of the file. Set a new one to follow that too."
_MOST_NOISE = 0.1


def judge_gate(settings: GateSettings, run: RunSummary, sets_baseline: bool = False) -> GateResult:
    """Crossed if any limit is, and passed only if all are. A run that sets the baseline is not compared with one."""
    results = judge_secrets(settings.max_secrets, run)
    results += [judge_ceiling(each, settings.attack, run) for each in ceilings(settings.max_tpr, settings.max_auc, run)]
    if settings.max_group_tpr is not None:
        results.append(judge_groups(settings.max_group_tpr, settings.attack, run))
    if settings.max_attribute_gain is not None:
        results += [judge_attribute(settings.max_attribute_gain, each, run) for each in run.attributes]
    if run.claim and run.claim.epsilon is not None:
        results.append(_judge_claim(run.claim, run))
    if settings.max_rise is not None:
        results.append(_judge_rise(settings.max_rise, settings.attack, run, sets_baseline))
    # Stored data is told first. A doubt of the file is told last, after whatever caused it.
    results = [*judge_file(run), *results] if run.stored_in_file else [*results, *judge_file(run)]
    for outcome in ("crossed", "undecided"):
        if first := next((result for result in results if result.outcome == outcome), None):
            return with_remedy(first, run)
    reasons = [*(result.reason for result in results), checks.assumed_of_inheritance(run)]
    return GateResult("passed", " ".join(filter(None, reasons)))


def _judge_claim(claim: ClaimTest, run: RunSummary) -> GateResult:
    assert claim.epsilon is not None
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
        counts = named is None or not run.measures_target or each.attack == named
        if counts and each.rise > max(each.noise, limit):
            return GateResult("crossed", f"The leak has grown since the baseline. {each} {_HOW_TO_ACCEPT}")
    sees_no_members = run.verdict.level == "no_members_seen"
    if not run.measures_target and not run.flags_resolvable:
        return GateResult("undecided", "No figure of the target can be followed. Give shadows, or the true membership.")
    if lack := lack_of_evidence("no_rise", named, run):
        return lack
    if not run.measures_target and (run.exceeds_shadows or checks.unlike_shadows(run) or sees_no_members):
        return GateResult("undecided", f"{run.verdict.headline} {run.verdict.detail}")
    if sets_baseline:
        return GateResult("passed", "This run is now the baseline.")
    if change is None:
        return GateResult("undecided", f"This audit has no baseline in the store. {_HOW_TO_ACCEPT}")
    if change.outcome == "incomparable":
        return GateResult("undecided", f"{change.sentence} Run it as that one was run. {_HOW_TO_ACCEPT}")
    attack = named or change.attack or run.headline_attack
    if run.measures_target and not any(each.attack == attack for each in change.differences):
        return GateResult("undecided", f"The baseline has no figures of the {attack} attack. {_HOW_TO_ACCEPT}")
    if (noise := min(each.noise for each in change.differences)) > max(limit, _MOST_NOISE):
        times = (noise / max(limit, _MOST_NOISE)) ** 2
        advice = f"Audit about {1.2 * times:.1f} times as many records, in the baseline too."
        return GateResult("undecided", f"A rise of {noise:.2f} could pass for noise. {advice}")
    is_of_answers = "file" in run.attacks and RELEASE in change.also_changed
    passed = f"No figure has risen since the baseline by more than its noise and {limit:g}."
    return GateResult("passed", f"{passed} {_OF_ANSWERS}" if is_of_answers else passed)
