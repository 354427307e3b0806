"""From the options of `score` to a run."""

from typing import Any

from shadowgraph.audits.results import Run
from shadowgraph.audits.score_tables import score_tables
from shadowgraph.audits.settings import RunSettings
from shadowgraph.data.discretion import discreet
from shadowgraph.data.membership.truth import Truth, read_truth
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.options import Chosen
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.verdict.settings import GateSettings


def score_as_chosen(target: TableSource, shadows: ShadowSet, truth: Truth | None, chosen: Chosen, **more: Any) -> Run:
    """`truth` is for one that is not in a file. `more` goes to `score_tables`."""
    settings, reading = chosen.settings(ScoreSettings), chosen.settings(ReferenceSettings, dataset=target.where)
    gate = chosen.settings(GateSettings) if chosen.values(GateSettings) else None
    more |= {"task": reading.task, "traits": reading.trait_columns, "sign_off": chosen.values(RunSettings)}
    with discreet(settings.summary_only):
        known = read_truth(settings.truth) if settings.truth else truth
        return score_tables(target, shadows, known, settings, reading.classes, gate, **more)
