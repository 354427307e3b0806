"""The ceiling on how much a model helps to guess a sensitive column. A pass needs an attack that could fail it."""

from shadowgraph.verdict import checks
from shadowgraph.verdict.attributes import AttributeLeak, in_points, points
from shadowgraph.verdict.ceilings import lack_of_evidence
from shadowgraph.verdict.summary import GateResult, RunSummary

# A ranker learns from half of these. With fewer, it finds too little of a leak that is there.
_FEWEST_MEMBERS = 300


def judge_attribute(limit: float, leak: AttributeLeak, run: RunSummary) -> GateResult:
    gains = {
        "": leak.gain,
        " with each value counted equally": leak.even_gain,
        " by its confidence alone": leak.gain_by_confidence,
    }
    said = {how: f"The model's gain on '{leak.column}'{how} is {in_points(each)}" for how, each in gains.items()}
    ceiling = f"the ceiling of {points(limit)} points"
    # The same members are guessed with the model and without, so this holds whatever the shadows and the test file are.
    for how, gain in gains.items():
        if gain.low > limit:
            return GateResult("crossed", f"{said[how]}, over {ceiling}.")
    if lack := lack_of_evidence("small_leak", None, run):
        return lack
    if doubt := _weak_attack(leak, run.unit):
        return GateResult("undecided", doubt)
    how = max(gains, key=lambda how: gains[how].high)
    if gains[how].high > limit:
        return GateResult("undecided", f"{said[how]}, which may be over {ceiling}. Audit more {run.unit}, or raise it.")
    if leak.gain.high + leak.untried > limit:
        untried = f"{checks.percent(leak.untried)} of the members have a value that is too rare to be tried"
        return GateResult("undecided", f"{said['']}, but {untried}, so it may be over {ceiling}.")
    if leak.gain_in_shadows.value > limit and not checks.is_exact(run):
        theirs = f"the shadows' own is {points(leak.gain_in_shadows.value)}, so a model like them is over {ceiling}"
        return GateResult("undecided", f"{said['']}, but {theirs}. {checks.why_unlike(run)}")
    return GateResult("passed", f"{said['']}, and every upper limit from its answers is under {ceiling}.")


def _weak_attack(leak: AttributeLeak, unit: str) -> str | None:
    if leak.is_given_away:
        return (
            f"Nearly everyone's '{leak.column}' is guessed without the model, so no gain could show. If another "
            f"column implies it, hide both from the attacker, as in --sensitive '{leak.column}+OTHER'."
        )
    if leak.members_asked < _FEWEST_MEMBERS:
        return (
            f"The attack on '{leak.column}' had only {leak.members_asked:,} members, and could miss a leak. It needs "
            f"{_FEWEST_MEMBERS}: audit more {unit}, or if the table is very wide, name a column of fewer values."
        )
    return None
