"""Runs every attack that can run, and picks the default by how it does on held-out shadows."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from shadowgraph.attacks.held_out import Observations, Scores
from shadowgraph.attacks.table import ATTACKS
from shadowgraph.errors import AuditError
from shadowgraph.metrics.roc import Roc
from shadowgraph.parallel import Starmap
from shadowgraph.records import Flags, has_both_sides


@dataclass(frozen=True)
class AttackScores:
    scores: dict[str, Scores]
    default: str
    members_HN: Flags | None = None
    """The held-out shadows' splits."""


def run_attacks(variants: Sequence[Observations], starmap: Starmap = itertools.starmap) -> list[AttackScores]:
    """Each attack on each variant of the outputs is one job."""
    # The table ends with its slowest attacks, and those should start first.
    jobs = [
        (number, name)
        for name, attack in reversed(ATTACKS.items())
        for number, seen in enumerate(variants)
        if all(need(seen) for need in attack.needs)
    ]
    results = dict(zip(jobs, starmap(_run, [(variants[number], name) for number, name in jobs]), strict=True))
    attacked = []
    for number, seen in enumerate(variants):
        scores = {name: found for name in ATTACKS if (found := results.get((number, name)))}
        attacked.append(
            AttackScores(scores, _default(scores, seen), seen.held_out.members_HN if seen.held_out else None)
        )
    return attacked


def _run(seen: Observations, name: str) -> Scores | None:
    scores = ATTACKS[name].run(seen)
    if scores and not np.isfinite(scores.target).all():  # They would all tie, which reads as no leak.
        raise AuditError(f"The {name} attack gave scores that are not finite.")
    return scores


def _default(scores: dict[str, Scores], seen: Observations) -> str:
    held_out = seen.held_out
    # On a pool, a lone pair leaves the offline attacks untried, though they beat all that can be tried.
    if not (held_out and has_both_sides(held_out.members_HN)) or (seen.on_pool and not held_out.leaves_references):
        return next(name for name in ("ez_mia", "rmia_offline", "quantile", "loss") if name in scores)
    members = held_out.members_HN.ravel()
    curves = {
        name: Roc.of(each.held_out_HN.ravel(), members) for name, each in scores.items() if each.held_out_HN is not None
    }
    best = max(curves, key=lambda name: curves[name].strength() * ATTACKS[name].head_start)
    # Shadows that leak nothing can teach nothing, and the target may leak all the same.
    return best if curves[best].beats_chance(tries=len(curves)) else "ez_mia" if "ez_mia" in scores else "loss"
