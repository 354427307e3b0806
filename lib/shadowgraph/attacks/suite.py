"""Runs every attack that the shadows allow, and picks the default by how it does on held-out shadows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks import published
from shadowgraph.attacks.held_out import HeldOut, Scores
from shadowgraph.attacks.learned import learned, learned_offline
from shadowgraph.attacks.shadow_network import shadow_network
from shadowgraph.attacks.signals import Signals
from shadowgraph.attacks.sums import ShadowSignals, ShadowSums
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Flags, Floats, has_both_sides

ATTACK_TITLES = {
    "loss": "Loss",
    "modified_entropy": "Modified entropy",
    "shadow_network": "Shadow network",
    "lira_online": "LiRA online",
    "lira_offline": "LiRA offline",
    "rmia_online": "RMIA online",
    "rmia_offline": "RMIA offline",
    "learned": "Learned",
}

_FEWEST_RECORDS_TO_LEARN = 4
_RMIA_A_CHOICES, _RMIA_A_UNTUNED = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), 0.5
# The learned attack copes best with a target unlike the shadows, which no rehearsal can show.
_HEAD_START = {"learned": 1.05}


@dataclass(frozen=True)
class Attacked:
    scores: dict[str, Scores]
    default: str
    stand_in_members_HN: Flags | None = None
    stand_in_labels: NDArray[np.int64] | None = None
    rmia_a: float | None = None


def run_attacks(
    target: Signals, shadows: ShadowSignals | None, pool: ShadowSignals | None = None, only_contenders: bool = False
) -> Attacked:
    """`pool` is the same shadows on the records that they trained on, if those are none of the target's.

    `only_contenders` saves time by leaving out the attacks that are only there for comparison.
    """
    simple = {"loss": published.loss}
    if not only_contenders:
        simple["modified_entropy"] = published.modified_entropy
    if shadows is None:
        return Attacked({name: Scores(attack(target)) for name, attack in simple.items()}, "loss")

    rehearsal = HeldOut(pool or shadows)
    members_HN = rehearsal.members_HN
    has_both = has_both_sides(members_HN)
    scores = {
        name: Scores(attack(target), np.stack([attack(shadow.signals) for shadow in rehearsal.stand_ins]))
        for name, attack in simple.items()
    }
    rmia_a = None
    if shadows.references.outside.count.any():
        rmia_a = _tune_rmia(rehearsal) if has_both and rehearsal.leaves_references else _RMIA_A_UNTUNED
        with_references: dict[str, Callable[[Signals, ShadowSums], Floats]] = {
            "lira_offline": published.lira_offline,
            "rmia_offline": partial(published.rmia_offline, a=rmia_a),
        }
        if shadows.references.inside.count.any():
            with_references |= {"lira_online": published.lira_online, "rmia_online": published.rmia_online}
        for name, attack in with_references.items():
            scores[name] = Scores(attack(target, shadows.references), _rehearse(attack, rehearsal))
    if has_both and len(target.labels) >= _FEWEST_RECORDS_TO_LEARN:
        if not only_contenders:
            scores["shadow_network"] = shadow_network(target, rehearsal)
        if pool is None:
            scores["learned"] = learned(target, rehearsal)
        elif rehearsal.leaves_references:
            scores["learned"] = learned_offline(target, shadows.references, rehearsal)

    fallback = "rmia_offline" if rmia_a is not None else "loss"
    # On a pool, a lone pair leaves the offline attacks unrehearsed, though they beat all that can be rehearsed.
    can_choose = has_both and (pool is None or rehearsal.leaves_references)
    default = _strongest(scores, members_HN) if can_choose else fallback
    return Attacked(
        {name: scores[name] for name in ATTACK_TITLES if name in scores},
        default,
        members_HN,
        rehearsal.stand_ins[0].signals.labels,
        rmia_a,
    )


def _rehearse(attack: Callable[[Signals, ShadowSums], Floats], rehearsal: HeldOut) -> Floats | None:
    if not rehearsal.leaves_references:
        return None
    return np.stack([attack(shadow.signals, rest) for group, rest in rehearsal.folds for shadow in group])


def _tune_rmia(rehearsal: HeldOut) -> float:
    group, references = rehearsal.folds[0]
    members = np.concatenate([shadow.members for shadow in group])
    if not has_both_sides(members):
        return _RMIA_A_UNTUNED

    def strength(a: float) -> float:
        scores = np.concatenate([published.rmia_offline(shadow.signals, references, a) for shadow in group])
        return Roc.of(scores, members).strength()

    return max(_RMIA_A_CHOICES, key=strength)


def _strongest(scores: dict[str, Scores], members_HN: Flags) -> str:
    curves = {
        name: Roc.of(each.rehearsed_HN.ravel(), members_HN.ravel())
        for name, each in scores.items()
        if each.rehearsed_HN is not None
    }
    best = max(curves, key=lambda name: curves[name].strength() * _HEAD_START.get(name, 1))
    # Shadows that leak nothing can teach nothing, and the target may leak all the same.
    return best if curves[best].beats_chance(tries=len(curves)) else "loss"
