"""How far a figure could still move, and what it would take to settle it."""

import math

from shadowgraph.metrics.classes import ClassFigure
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.verdict.findings import Findings

ENOUGH_SHADOWS, _GAIN_FROM_MORE_SHADOWS = 16, 0.1
_GAIN_FOR_SIGNED_ERRORS = 0.3  # Their attacks need each record's own spread, which few shadows don't give.
_GAIN_FROM_VIEWS = 0.5
_MOST_FROM_RUN_TO_RUN = 0.02
_FAR_MORE_RECORDS = 5
_NON_MEMBERS_OVER_THRESHOLD = 15  # The upper limit of a sound model's TPR is then about three times the rate.


def class_is_under(figure: ClassFigure | None, chance: float, ceiling: float, replicated: bool) -> bool:
    """A small class's interval is wide even if nothing leaks. The shadows, who count it several times, can vouch.

    Against a figure that beats guessing, they can do so only if they are `replicated`: shown to be the target's like.
    """
    if figure is None:
        return False
    found, well_under = figure.found, figure.in_shadows is not None and figure.in_shadows <= (chance + ceiling) / 2
    return found.high <= ceiling or (well_under and found.value <= ceiling and (replicated or found.low <= chance))


def with_more_shadows(figure: Estimate, chance: float, findings: Findings) -> float:
    """How high the upper limit could go with plenty of shadows. docs/methods.md has the gains that were measured."""
    # Only in the tail, and so not the AUC.
    is_steep = "lira_student" in findings.attacks_run and chance == findings.fpr
    gain = _GAIN_FOR_SIGNED_ERRORS if is_steep else _GAIN_FROM_MORE_SHADOWS
    gain *= max(ENOUGH_SHADOWS / findings.shadows - 1, 0)
    return min(figure.high + gain * max(figure.value - chance, 0) * (1 - figure.value), 1)


def in_another_run(figure: float, chance: float) -> float:
    """How high a recipe's figure could be in one of its models. A small leak varies by half, and a large one less."""
    return figure + min(max(figure - chance, 0) / 2, _MOST_FROM_RUN_TO_RUN)


def with_views(figure: Estimate, chance: float) -> float:
    """How high the upper limit could go if a model that trained on views were asked about them."""
    return min(figure.high + _GAIN_FROM_VIEWS * max(figure.value - chance, 0), 1)


def records_to_add(findings: Findings, figure: Estimate | None, chance: float, ceiling: float) -> str:
    """Advice for a figure whose interval spans the ceiling. It narrows with the root of the records."""
    assert findings.leading
    known, non_members = findings.leading.members + findings.leading.non_members, findings.leading.non_members
    if ceiling <= chance:
        return f"Guessing alone gives {chance:g}, so no model can be shown to be under this ceiling. Raise it."
    times = _NON_MEMBERS_OVER_THRESHOLD / (findings.fpr * non_members) if figure is None else 1.0
    if figure is not None:
        value = max(figure.value, chance)
        reach = value - figure.low if value > ceiling else max(figure.high - value, 0)
        times = 1.2 * (reach / max(abs(ceiling - value), 0.1 * (ceiling - chance))) ** 2
    # Where non-members are the few, nearly all the uncertainty is theirs.
    only_others = 3 * non_members < known
    which = " that it did not train on" if only_others else ", with the same share of non-members,"
    if findings.stand_ins:  # Each member is counted as a non-member too.
        known, which, only_others = findings.leading.members, " to train on", False
    more = max(100, (non_members if only_others else known) * (times - 1))
    advice = f"About {round(more, 1 - int(math.log10(more))):,.0f} more {findings.unit}{which} should settle it."
    if only_others and findings.replication and findings.replication.is_replicated:
        advice += " Or give no test records, so that shadows stand in for them."
    return advice + " So would a model that remembers less." * (times > _FAR_MORE_RECORDS)
