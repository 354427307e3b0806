"""Turns a plain scoring function into an attack, which scores the held-out shadows as it does the target."""

from collections.abc import Callable
from functools import partial

import numpy as np

from shadowgraph.attacks import published
from shadowgraph.attacks.held_out import HeldOut, Observations, Scores
from shadowgraph.attacks.signals import Signals
from shadowgraph.attacks.sums import ShadowSums
from shadowgraph.metrics.roc import Roc
from shadowgraph.records import Floats, has_both_sides

_RMIA_A_CHOICES, _RMIA_A_UNTUNED = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0), 0.5


def alone(score: Callable[[Signals], Floats]) -> Callable[[Observations], Scores]:
    """For a function of one model's signals."""

    def attack(seen: Observations) -> Scores:
        if seen.held_out is None:
            return Scores(score(seen.target))
        return Scores(score(seen.target), np.stack([score(shadow.signals) for shadow in seen.held_out.models]))

    return attack


def against_shadows(score: Callable[[Signals, ShadowSums], Floats]) -> Callable[[Observations], Scores]:
    """For a function of one model's signals and the sums of the other shadows'."""

    def attack(seen: Observations) -> Scores:
        assert seen.sums and seen.held_out
        if not seen.held_out.leaves_references:
            return Scores(score(seen.target, seen.sums))
        held_out = [score(shadow.signals, rest) for group, rest in seen.held_out.folds for shadow in group]
        return Scores(score(seen.target, seen.sums), np.stack(held_out))

    return attack


def tuned_rmia_offline(seen: Observations) -> Scores:
    a = seen.fitted.once("rmia_a", lambda: _best_rmia_a(seen.held_out))
    scores = against_shadows(partial(published.rmia_offline, a=a))(seen)
    return Scores(scores.target, scores.held_out_HN, tuned=a)


def _best_rmia_a(held_out: HeldOut | None) -> float:
    if not (held_out and held_out.leaves_references):
        return _RMIA_A_UNTUNED
    group, others = held_out.folds[0]
    members = np.concatenate([shadow.members for shadow in group])

    def strength(a: float) -> float:
        scores = np.concatenate([published.rmia_offline(shadow.signals, others, a) for shadow in group])
        return Roc.of(scores, members).strength()

    return max(_RMIA_A_CHOICES, key=strength) if has_both_sides(members) else _RMIA_A_UNTUNED
