"""Ceilings on the leak: over everyone, in the worst class, and in the worst group. Each outcome needs evidence."""

from collections.abc import Callable, Iterator
from dataclasses import astuple, dataclass
from operator import attrgetter

from shadowgraph.metrics.classes import ClassFigure
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.leakage import Leakage
from shadowgraph.verdict import checks, margins
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.exposure import SMALLEST_GROUP, ClassExposure, GroupLeakage
from shadowgraph.verdict.rules import Claim, faults
from shadowgraph.verdict.summary import GateResult, RunSummary


@dataclass(frozen=True)
class Ceiling:
    figure: str
    limit: float
    chance: float
    of_attack: Callable[[Leakage], Estimate | None]
    of_class: Callable[[ClassExposure], ClassFigure | None]

    def show(self, value: float) -> str:
        return f"{value:.3f}" if self.figure == "AUC" else percent(value)

    def describe(self, attack: str, found: Estimate, among: ClassExposure | None = None) -> str:
        value, low, high = map(self.show, astuple(found))
        whose = f" for the {among.members:,} members of {among}" if among else ""
        return f"{self.figure} is {value}{whose} ({attack}, 95% interval {low} to {high})"

    def __str__(self) -> str:
        return f"the ceiling of {f'{self.limit:g}' if self.figure == 'AUC' else percent(self.limit)}"


def ceilings(max_tpr: float | None, max_auc: float | None, run: RunSummary) -> Iterator[Ceiling]:
    if max_tpr is not None:
        title = f"TPR at {percent(run.fpr)} FPR"
        yield Ceiling(title, max_tpr, run.fpr, lambda leakage: leakage.at(run.fpr).figure, attrgetter("tpr"))
    if max_auc is not None:
        yield Ceiling("AUC", max_auc, 0.5, attrgetter("auc"), attrgetter("auc"))


def lack_of_evidence(claim: Claim, named: str | None, run: RunSummary) -> GateResult | None:
    if found := faults(run, claim):
        return GateResult("undecided", found[0].message, found[0].rule.wants_shadows)
    if named is not None and named not in run.attacks:
        advice = " It needs known non-members: see `set_aside`." if named == "quantile" else ""
        return GateResult(
            "undecided", f"The {named} attack has no figures.{advice} These have: {', '.join(run.attacks)}."
        )
    return None


def _counts_against_the_target(in_shadows: float | None, limit: float, run: RunSummary) -> bool:
    """The shadows' splits are random, so their leak bears out one that the user's split casts doubt on."""
    if not run.measures_target:
        return run.verdict.figures_hold
    return not faults(run, "large_leak") or (not checks.unlike_shadows(run) and (in_shadows or 0) > limit)


def _stronger_attack(
    opening: str, figures: list[Estimate], chance: float, limit: float, run: RunSummary
) -> GateResult | None:
    """What could still take a figure over the limit, and how to find out."""
    if run.shadows_use_views and run.views == 1 and any(margins.with_views(each, chance) > limit for each in figures):
        how = "asking about more views of each record could cross it. Set `views`, or give a table's view columns."
        return GateResult("undecided", f"{opening} that {how}")
    if any(margins.with_more_shadows(each, chance, run) > limit for each in figures):
        how = f"more shadows could cross it. Give {margins.ENOUGH_SHADOWS} shadows, in place of {run.shadows}."
        return GateResult("undecided", f"{opening} that {how}", wants_shadows=True)
    return None


def judge_ceiling(ceiling: Ceiling, named: str | None, run: RunSummary) -> GateResult:
    leading, limit = run.headline_attack, ceiling.limit
    names = [name for name in (leading, *run.attacks) if name in run.attacks]
    found = {name: each for name in names if (each := ceiling.of_attack(run.attacks[name]))}
    of_shadows = ceiling.of_attack(run.shadows_leak) if run.shadows_leak else None
    in_shadows = of_shadows.value if of_shadows else None
    for name, each in found.items():
        if each.low > limit and _counts_against_the_target(in_shadows, limit, run):
            return GateResult("crossed", f"{ceiling.describe(name, each)}, over {ceiling}.")
    classes = [(each, figure) for each in run.class_exposure if (figure := ceiling.of_class(each))]
    for among, figure in sorted(classes, key=lambda pair: -pair[1].found.low):
        if figure.found.low > limit and _counts_against_the_target(figure.in_shadows, limit, run):
            return GateResult("crossed", f"{ceiling.describe(leading, figure.found, among)}, over {ceiling}.")

    if lack := lack_of_evidence("small_leak", named, run):
        return lack
    if not found:
        advice = margins.records_to_add(run, None, ceiling.chance, limit)
        return GateResult("undecided", f"There are too few non-members to resolve the {ceiling.figure}. {advice}")
    name, highest = max(found.items(), key=lambda item: item[1].high)
    if highest.high > limit:
        advice = margins.records_to_add(run, highest, ceiling.chance, limit)
        return GateResult("undecided", f"{ceiling.describe(name, highest)}, which may be over {ceiling}. {advice}")
    own = ceiling.describe(leading, found[leading])
    if doubt := _over_in_shadows(own, in_shadows, ceiling, run):
        return doubt
    near = _stronger_attack(f"{own}, so near {ceiling}", [found[leading]], ceiling.chance, limit, run)
    if unsettled := _unsettled_class(ceiling, run) or near:
        return unsettled
    covers = " It holds for every class too." if run.class_exposure else ""
    if ceiling.chance == run.fpr and (group := run.worst_group) and group.tpr.low > limit:
        covers += f" It does not hold where {group}, which only --max-group-tpr would judge."
    passed = f"{own}, and every attack's upper limit is under {ceiling}.{covers}"
    return GateResult("passed", " ".join(filter(None, [passed, checks.unseen_near_copies(run)])))


def _over_in_shadows(own: str, in_shadows: float | None, ceiling: Ceiling, run: RunSummary) -> GateResult | None:
    """A target that leaks less than models of its recipe do may only be measured on the wrong records."""
    if (
        in_shadows is None
        or margins.in_another_run(in_shadows, ceiling.chance) <= ceiling.limit
        or (checks.is_exact(run) and not run.stand_ins)
    ):
        return None
    doubt = f"{own}, but the shadows' own is {ceiling.show(in_shadows)}, so a model like them may be over {ceiling}."
    advice = "Make it remember a little less." if checks.is_vouched_for(run) else checks.why_unlike(run)
    return GateResult("undecided", f"{doubt} {advice}")


def _unsettled_class(ceiling: Ceiling, run: RunSummary) -> GateResult | None:
    worst = run.worst_class
    for among in sorted(run.class_exposure, key=lambda each: each is not worst):
        advice = f"Audit more {run.unit} of that class."
        if (figure := ceiling.of_class(among)) is None:
            return GateResult("undecided", f"There is no non-member of {among} to compare its members with. {advice}")
        found = ceiling.describe(run.headline_attack, figure.found, among)
        if not margins.class_is_under(figure, ceiling.chance, ceiling.limit, checks.is_vouched_for(run)):
            # Shadows lend a small class their non-members.
            few = run.shadows < margins.ENOUGH_SHADOWS
            advice = (
                f"Give {margins.ENOUGH_SHADOWS} shadows, or audit more {run.unit} of that class." if few else advice
            )
            advice += " A model that remembers less would settle it too, and `sweep` looks for one."
            return GateResult("undecided", f"{found}, which may be over {ceiling}. {advice}", few)
        if doubt := _over_in_shadows(found, figure.in_shadows, ceiling, run):
            return doubt
        opening = f"{found}, so near {ceiling}"
        leaking = [figure.found] if ceiling.chance < figure.found.low <= figure.found.high <= ceiling.limit else []
        if stronger := _stronger_attack(opening, leaking, ceiling.chance, ceiling.limit, run):
            return stronger
    return None


def judge_groups(limit: float, named: str | None, run: RunSummary) -> GateResult:
    def describe(group: GroupLeakage) -> str:
        value, low, high = map(percent, astuple(group.tpr))
        members = f"the {group.members:,} members whose {group}"
        return f"TPR at {percent(run.fpr)} FPR is {value} ({low} to {high}) for {members}"

    ceiling, groups = f"the groups' ceiling of {percent(limit)}", run.by_group
    worst = max(groups, key=lambda group: group.tpr.low, default=None)
    if worst and worst.tpr.low > limit and _counts_against_the_target(None, limit, run):
        return GateResult("crossed", f"{describe(worst)}, over {ceiling}.")
    if lack := lack_of_evidence("small_leak", named, run):
        return lack
    if too_fine := checks.too_fine_to_compare(run):
        return GateResult("undecided", too_fine)
    # A handful who are left over from pooling could never pass, so they count by their figure.
    judged = [group for group in groups if group.members >= SMALLEST_GROUP or group.tpr.value > limit]
    if not judged:
        return GateResult("undecided", f"There are too few {run.unit} to measure any group. Audit more.")
    highest = max(judged, key=lambda group: group.tpr.high)
    if highest.tpr.high > limit:
        advice = "Audit more of that group, or merge it with another."
        return GateResult("undecided", f"{describe(highest)}, which may be over {ceiling}. {advice}")
    near = _stronger_attack(
        f"{describe(highest)}, so near {ceiling}", [each.tpr for each in judged], run.fpr, limit, run
    )
    return near or GateResult("passed", f"{describe(highest)}, and no group's upper limit is over {ceiling}.")
