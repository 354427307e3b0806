"""Runs every attack that can run, and picks the default by how it does on held-out shadows."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, cast

import numpy as np

from shadowgraph.attacks.held_out import Observations, Scores
from shadowgraph.attacks.on_file import shadows_with_files
from shadowgraph.attacks.table import ATTACKS, read_file
from shadowgraph.errors import AuditError
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, has_both_sides


@dataclass(frozen=True)
class AttackScores:
    scores: dict[str, Scores]
    default: str
    members_HN: Flags | None = None
    """The held-out shadows' splits."""
    risk: Floats | None = None
    """The chance that the default attack flags each one, if a model trains on it."""


def held_out_scores(blocks: Sequence[AttackScores], attack: str) -> tuple[Floats, Flags] | None:
    """One attack's scores of the held-out shadows on some blocks of records, and those shadows' splits."""
    scores, members = [each.scores[attack].held_out_HN for each in blocks], [each.members_HN for each in blocks]
    if scores[0] is None or members[0] is None:
        return None
    return (
        (scores[0], members[0]) if len(blocks) == 1 else (np.hstack(cast(Any, scores)), np.hstack(cast(Any, members)))
    )


def default_of(blocks: Sequence[AttackScores]) -> str:
    """The strongest on these blocks' held-out shadows, of the attacks that beat chance there.

    Strength alone would not do, as a leak in a few records adds next to none.
    """
    first = blocks[0]
    tried = {name: found for name in first.scores if (found := held_out_scores(blocks, name))}
    if first.members_HN is None or not has_both_sides(np.hstack(cast(Any, [each.members_HN for each in blocks]))):
        return first.default
    strengths = {}
    for name, (scores_HN, members_HN) in tried.items():
        roc = Roc.of(scores_HN.ravel(), members_HN.ravel())
        if roc.beats_chance(tries=len(tried)):
            strengths[name] = roc.strength() * ATTACKS[name].head_start
    return max(strengths, key=strengths.__getitem__, default=fallback(first.scores))


def run_attacks(seen: Observations) -> AttackScores:
    # The table ends with its slowest attacks, and those should start first.
    names = [
        name for name in reversed(ATTACKS) if seen.fitted.once(f"runs {name}", partial(ATTACKS[name].can_run, seen))
    ]
    results = dict(zip(names, seen.starmap(_run, [(seen, name) for name in names]), strict=True))
    scores = {name: found for name in ATTACKS if (found := results.get(name))}
    members_HN = seen.held_out.members_HN if seen.held_out else None
    default = seen.fitted.once("default", partial(_default, scores, seen, members_HN))
    return _with_file(AttackScores(scores, default, members_HN), seen)


def _with_file(found: AttackScores, seen: Observations) -> AttackScores:
    """Attacks are compared on the same held-out shadows, so only those whose file was attacked stay."""
    if not read_file(seen := replace(seen, answers=found.scores[found.default])):
        return found
    on_file = [name for name, attack in ATTACKS.items() if read_file in attack.needs and attack.can_run(seen)]
    added = {name: _run(seen, name) for name in on_file}
    scores, count = found.scores | {name: each for name, each in added.items() if each}, len(shadows_with_files(seen))
    if not count or found.members_HN is None:
        return replace(found, scores=scores, default=found.default if seen.held_out else "file")
    for name, each in scores.items():
        scores[name] = each if each.held_out_HN is None else replace(each, held_out_HN=each.held_out_HN[:count])
    default = seen.fitted.once("default with the file", partial(_default, scores, seen, found.members_HN[:count]))
    return AttackScores(scores, default, found.members_HN[:count])


def _run(seen: Observations, name: str) -> Scores | None:
    scores = ATTACKS[name].run(seen)
    if scores and not np.isfinite(scores.target).all():  # They would all tie, which reads as no leak.
        raise AuditError(f"The {name} attack gave scores that are not finite.")
    return scores


def _default(scores: dict[str, Scores], seen: Observations, members_HN: Flags | None) -> str:
    # On a pool, a lone pair leaves the offline attacks untried, though they beat all that can be tried.
    is_lone_pair = seen.on_pool and not (seen.held_out and seen.held_out.leaves_references)
    if members_HN is None or not has_both_sides(members_HN) or is_lone_pair:
        return next(name for name in ("ez_mia", "rmia_offline", "continuation", "quantile", "loss") if name in scores)
    return default_of([AttackScores(scores, fallback(scores), members_HN)])


def fallback(attacks: Container[str]) -> str:
    """Shadows that leak nothing can teach nothing, and the target may leak all the same."""
    return "ez_mia" if "ez_mia" in attacks else "loss"
