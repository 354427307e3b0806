"""Which records each model trains on, and with what seed."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

# Separate random streams, so that no choice of seeds gives a shadow the practice target's secret half.
_SHADOW_HALVES, _SHADOW_WEIGHTS, _PRACTICE_HALF, _PRACTICE_WEIGHTS, _INDEPENDENT_SPLITS, _FITTED, _FOLDS = range(7)


def shadow_members(groups: NDArray[np.intp], seed: int, shadow: int) -> NDArray[np.bool_]:
    """Shadows 2k and 2k + 1 take complementary halves, whatever the number of shadows.

    `groups` numbers the distinct inputs from 0. Copies of one input stay on one side, as a model
    that trained on one copy has seen them all.
    """
    half = _share(groups, np.random.default_rng([_SHADOW_HALVES, seed, shadow // 2]))
    return ~half if shadow % 2 else half


def independent_members(groups: NDArray[np.intp], seed: int, shadow: int, fraction: float) -> NDArray[np.bool_]:
    """For a fraction other than a half, where a partner's split would hint at a shadow's own."""
    return _share(groups, np.random.default_rng([_INDEPENDENT_SPLITS, seed, shadow]), fraction)


def fold_members(groups: NDArray[np.intp], seed: int, shadow: int, folds: int, left_out: int) -> NDArray[np.bool_]:
    """Each round of `folds` shadows leaves every record out of exactly `left_out` of them."""
    rng, count = np.random.default_rng([_FOLDS, seed, shadow // folds]), int(groups.max()) + 1
    choices = np.array([[fold in chosen for fold in range(folds)] for chosen in combinations(range(folds), left_out)])
    return np.asarray(~choices[rng.permutation(count) % len(choices), shadow % folds][groups])


def shadow_seed(seed: int, shadow: int) -> int:
    return int(np.random.default_rng([_SHADOW_WEIGHTS, seed, shadow]).integers(2**32))


def practice_members(groups: NDArray[np.intp], seed: int) -> NDArray[np.bool_]:
    return _share(groups, np.random.default_rng([_PRACTICE_HALF, seed]))


def practice_seed(seed: int) -> int:
    return int(np.random.default_rng([_PRACTICE_WEIGHTS, seed]).integers(2**32))


def held_out(groups: NDArray[np.intp], seed: int, share: float, draw: int = 0) -> NDArray[np.bool_]:
    """The records that a fitted model is kept from. Each `draw` is independent of the others."""
    return _share(groups, np.random.default_rng([_FITTED, seed, draw]), share)


def _share(groups: NDArray[np.intp], rng: np.random.Generator, fraction: float = 0.5) -> NDArray[np.bool_]:
    count = int(groups.max()) + 1
    return (rng.permutation(count) < max(1, int(count * fraction)))[groups]
