"""Estimates the rate and the penalty of boosted trees whose file gives neither, as ONNX does not."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import islice

import numpy as np

from shadowgraph.attacks.leaf_sums import sum_by_leaf
from shadowgraph.models.leaves.boosting import Boosting, Rounds
from shadowgraph.models.leaves.reading import Reading
from shadowgraph.records import Floats

_EARLY_ROUNDS = 3  # Later ones fit more of the members' own noise, which the other candidates don't share.
# How far off the rate may be in each reading. Each gives likelier members, and they give a closer rate.
_DOUBTS = (0.05, 0.005, 0.0002)
_REFITS = 8


def with_likely_steps(
    reading: Reading, fit: Boosting, rounds: Rounds, chances: Floats | None = None, doubts: Sequence[float] = _DOUBTS
) -> Reading:
    """The first round is left out, as its values may include the start."""
    if len(rounds) < 2:
        return reading
    inverse_rate, l2 = (_first_guess(fit, rounds), 0.0) if chances is None else _refitted(fit, rounds, chances)
    if not inverse_rate > 0:
        return replace(reading, sums=(), gap="the loss that its trees were boosted on")
    changed = [
        [replace(tree, rate=1 / inverse_rate if number else None, l2=l2, l1=0) for tree in trees]
        for number, trees in enumerate(rounds)
    ]
    again = partial(with_likely_steps, reading, fit, rounds, doubts=doubts[1:]) if doubts[1:] else None
    return replace(reading, sums=replace(fit, doubt_of_rate=doubts[0]).sums(changed), again=again)


def _by_leaf(fit: Boosting, rounds: Rounds, chances: Floats) -> Floats:
    """Rows of each leaf's value, its likely members' gradient and hessian, and the variance of that gradient."""
    found = []
    for tree, gradient_N, hessian_N in islice(fit.derivatives(rounds), len(rounds[0]), None):
        terms_NK = np.column_stack([gradient_N, hessian_N, (1.001 - chances) * gradient_N**2]) * chances[:, None]
        totals_LK = sum_by_leaf(tree.leaf_N.astype(np.intp), terms_NK, len(tree.values_L))
        found.append(np.column_stack([tree.values_L, totals_LK])[totals_LK[:, 2] > 0])
    return np.vstack(found).T


def _first_guess(fit: Boosting, rounds: Rounds) -> float:
    """In early rounds and large leaves, all the candidates would take about the members' step."""
    value, gradient, hessian, _ = _by_leaf(fit, rounds[: 1 + _EARLY_ROUNDS], np.ones(len(fit.candidates)))
    return float(-(value * hessian) @ gradient / max(np.sum((value * hessian) ** 2), 1e-300))


def _refitted(fit: Boosting, rounds: Rounds, chances: Floats) -> tuple[float, float]:
    """Least squares that discounts outliers, on gradient + value * (hessian + l2) / rate = 0."""
    value, gradient, hessian, variance = _by_leaf(fit, rounds, chances)
    scale = variance**-0.5
    columns, wanted = np.column_stack([value * hessian, value]) * scale[:, None], -gradient * scale
    weights = np.ones(len(wanted))
    for _ in range(_REFITS):
        solution = np.linalg.lstsq(columns * weights[:, None], wanted * weights)[0]
        off = np.abs(columns @ solution - wanted)
        weights = 1 / np.hypot(off, np.median(off) + 1e-12)
    return float(solution[0]), float(solution[1] / solution[0]) if solution[0] else 0.0
