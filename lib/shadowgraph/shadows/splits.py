"""Which records each model trains on, and with what seed."""

from itertools import combinations

import numpy as np
from numpy.typing import NDArray

# Separate random streams, so that no choice of seeds gives a shadow the practice target's secret half.
_SHADOW_HALVES, _SHADOW_WEIGHTS, _PRACTICE_HALF, _PRACTICE_WEIGHTS, _INDEPENDENT_SPLITS, _FITTED, _FOLDS = range(7)
_FRESH_SPLITS, _CANARIES, _REPLICAS = range(7, 10)


def shadow_members(bundles: NDArray[np.intp], seed: int, shadow: int) -> NDArray[np.bool_]:
    """Shadows 2k and 2k + 1 take complementary halves, whatever the number of shadows.

    `bundles` numbers, from 0, the sets of records that stay on one side: one person's, and copies of one input, as
    a model that trained on one copy has seen them all.
    """
    half = _share(bundles, np.random.default_rng([_SHADOW_HALVES, seed, shadow // 2]))
    return ~half if shadow % 2 else half


def independent_members(bundles: NDArray[np.intp], seed: int, shadow: int, fraction: float) -> NDArray[np.bool_]:
    """For a fraction other than a half, where a partner's split would hint at a shadow's own."""
    return _share(bundles, np.random.default_rng([_INDEPENDENT_SPLITS, seed, shadow]), fraction)


def fold_members(bundles: NDArray[np.intp], seed: int, shadow: int, folds: int, left_out: int) -> NDArray[np.bool_]:
    """Each round of `folds` shadows leaves every record out of exactly `left_out` of them."""
    rng, count = np.random.default_rng([_FOLDS, seed, shadow // folds]), int(bundles.max()) + 1
    choices = np.array([[fold in chosen for fold in range(folds)] for chosen in combinations(range(folds), left_out)])
    return np.asarray(~choices[rng.permutation(count) % len(choices), shadow % folds][bundles])


def shadow_seed(seed: int, shadow: int) -> int:
    return int(np.random.default_rng([_SHADOW_WEIGHTS, seed, shadow]).integers(2**32))


def replica_seed(seed: int, replica: int) -> int:
    return int(np.random.default_rng([_REPLICAS, seed, replica]).integers(2**32))


def practice_members(bundles: NDArray[np.intp], seed: int) -> NDArray[np.bool_]:
    return _share(bundles, np.random.default_rng([_PRACTICE_HALF, seed]))


def practice_seed(seed: int) -> int:
    return int(np.random.default_rng([_PRACTICE_WEIGHTS, seed]).integers(2**32))


def fresh_members(bundles: NDArray[np.intp], seed: int, draw: int, fraction: float) -> NDArray[np.bool_]:
    """For a model that stands in for the target."""
    return _share(bundles, np.random.default_rng([_FRESH_SPLITS, seed, draw]), fraction)


def fresh_seed(seed: int, draw: int) -> int:
    return int(np.random.default_rng([_FRESH_SPLITS, seed, draw, 1]).integers(2**32))


def for_canaries(seed: int) -> np.random.Generator:
    return np.random.default_rng([_CANARIES, seed])


def held_out(bundles: NDArray[np.intp], seed: int, share: float, draw: int = 0) -> NDArray[np.bool_]:
    """The records that a fitted model is kept from. Each `draw` is independent of the others."""
    return _share(bundles, np.random.default_rng([_FITTED, seed, draw]), share)


def _share(bundles: NDArray[np.intp], rng: np.random.Generator, fraction: float = 0.5) -> NDArray[np.bool_]:
    count = int(bundles.max()) + 1
    return (rng.permutation(count) < max(1, int(count * fraction)))[bundles]
