"""Audits a model with its first few shadows, and goes on only while it still might pass.

More shadows make the attacks stronger, and leave the records as few, so a figure seldom falls and its interval hardly
narrows. The first shadows are those of the whole audit, which loses none of their work.
"""

from collections.abc import Callable

from shadowgraph.audits.examining import TargetAudit
from shadowgraph.audits.results import summarise
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.settings import GateSettings
from shadowgraph.verdict.summary import RunSummary

_ROUNDS = (1, 2)  # The learned attack comes near its full strength only with two.


def in_stages(
    examine: Callable[[int | None], TargetAudit], gate: GateSettings, gives_up: Callable[[RunSummary], object]
) -> TargetAudit:
    """`examine` takes a number of rounds of shadows, or None for them all."""
    for rounds in _ROUNDS:
        found = examine(rounds)
        if not found.is_partial or gives_up(summarise(found.scored, found.context, gate)):
            return found
    return examine(None)


def is_crossed(run: RunSummary) -> bool:
    return run.gate is not None and run.gate.outcome == "crossed"


def why_hopeless(run: RunSummary, ceiling: float) -> str | None:
    """A pass needs an upper limit under the ceiling, or for a class a leak in the shadows that is well under it."""
    if run.gate and is_crossed(run):
        return run.gate.reason
    own, of_shadows = (each and each.at(run.fpr).figure for each in (run.leading, run.shadows_leak))
    figures: list[tuple[str, Estimate, float | None]] = [("", own, of_shadows and of_shadows.value)] if own else []
    figures += [(f" of {each}", each.tpr.found, each.tpr.in_shadows) for each in run.class_exposure if each.tpr]
    for whose, found, in_shadows in figures:
        is_borne_out = min(found.value, found.value if in_shadows is None else in_shadows) > (run.fpr + ceiling) / 2
        if found.low > ceiling or (found.high > ceiling and is_borne_out):
            named = f"{percent(found.value)} ({percent(found.low)} to {percent(found.high)}) of the members{whose}"
            return f"Just {run.shadows} shadows name {named}, so more would not show it to be under the ceiling."
    return None
