"""Attacks a model cheaply at first, and goes on only while it still might pass.

More shadows make the attacks stronger, and leave the records as few, so a figure seldom falls and its interval hardly
narrows. The first shadows are those of the whole audit, which loses none of their work.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.examining import TargetAudit
from shadowgraph.audits.results import summarise
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.metrics.intervals import Estimate
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Rows, has_both_sides
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.settings import GateSettings
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.sweep import Candidate

_ROUNDS = (1, 2)  # The learned attack comes near its full strength only with two.


def briefly(config: AuditConfig) -> AuditConfig:
    """Without what its gate does not read, and what takes a model that can be asked."""
    left_out: dict[str, Any] = {"what_if": False, "summary_only": True}
    if not (config.target.has_file and config.gate and config.gate.max_attribute_gain):
        left_out["sensitive"] = []
    if not config.target.has_file:
        left_out["secrets"] = []
    return config.model_copy(update={"score": config.score.model_copy(update=left_out)})


def by_its_loss(candidate: Candidate, ceiling: float) -> Candidate:
    if candidate.dropped or not candidate.tpr or candidate.tpr.low <= ceiling:
        return candidate
    reason = f"Its loss alone names at least {percent(candidate.tpr.low)} of the members."
    return replace(candidate, outcome="crossed", reason=reason, dropped="leaks")


def by_its_leaves(
    candidate: Candidate, shadow: pa.Table, bundles: Rows, classes: Iterable[Rows], fpr: float, ceiling: float
) -> Candidate:
    """`bundles` is -1 for a record that no shadow may train on. One record stands for each person."""
    if (scores := FileScores.in_table(shadow)) is None:
        return candidate
    members = shadow["member"].to_numpy()

    def named(among: Rows) -> Estimate | None:
        rows = among[bundles[among] >= 0]
        rows = rows[np.unique(bundles[rows], return_index=True)[1]]
        return Roc.of(scores.log_ratios[rows], members[rows]).at(fpr).figure if has_both_sides(members[rows]) else None

    overall = named(np.arange(len(bundles)))
    if not overall or (worst := max(each.low for each in (overall, *map(named, classes)) if each)) <= ceiling:
        return candidate
    whose = "its members" if overall.low > ceiling else "its members of one class"
    least = percent(overall.low if overall.low > ceiling else worst)
    reason = f"The file of one shadow alone names at least {least} of {whose}."
    return replace(candidate, tpr=replace(overall, high=1.0), reason=reason, dropped="leaks", shadows=1)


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
    own, of_shadows = (each.at(run.fpr).figure if each else None for each in (run.leading, run.shadows_leak))
    figures = [("", own, of_shadows.value if of_shadows else None)] if own else []
    figures += [(f" of {each}", each.tpr.found, each.tpr.in_shadows) for each in run.class_exposure if each.tpr]
    for whose, found, in_shadows in figures:
        is_borne_out = min(found.value, found.value if in_shadows is None else in_shadows) > (run.fpr + ceiling) / 2
        if found.low > ceiling or (found.high > ceiling and is_borne_out):
            named = f"{percent(found.value)} ({percent(found.low)} to {percent(found.high)}) of the members{whose}"
            return f"Just {run.shadows} shadows name {named}, so more would not show it to be under the ceiling."
    return None
