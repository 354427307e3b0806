"""Whether the shadows' recipe made the target: replicas are that recipe fitted to exactly the target's members."""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from shadowgraph.metrics.intervals import Estimate, Z
from shadowgraph.records import Flags, Floats, has_both_sides

_MOST_COMPARED = 8
_FEWEST_RECORDS = 20
_ROUNDING, _EXACT = 0.001, 0.005  # Of a rank. Files, devices and solvers round outputs differently.
_LEAST_LUCK = 1.1
_MOST_EXTRA_FIT = 0.04  # Honest fits of forests, boosting and small networks come within 0.03.
# Five folds come within a quarter of any target that has a fifth of the records. Whole people make folds uneven.
_MOST_OFF_IN_SIZE = 0.27
_NEAREST_FOR_A_RECIPE = 0.9  # Of the distance between replicas. A target with half their noise comes to 0.8.


@dataclass(frozen=True)
class Compared:
    """One number for each record."""

    models_MN: Floats
    """The target's, and then each replica's."""
    shadows_HN: Floats


@dataclass(frozen=True)
class Replication:
    """Distances are root mean squares over members, of ranks among the shadows' outputs."""

    replicas: int
    distance: float
    """From the target to the nearest replica."""
    between_replicas: float | None
    between_shadows: float
    """The most that two shadows differ on the records that both trained on, which is what the attacks allow for."""
    luck: float
    """The ratio of that to the least, which shows how far a distance between honest fits varies."""
    shadows_size: float
    """Their records, as a share of the target's."""
    extra_fit: Estimate
    """How much better than the replicas the target fits its members, beyond any others, over `between_shadows`."""

    @property
    def is_exact(self) -> bool:
        """Whether a replica gives the target's own outputs, which proves both its recipe and its members."""
        return self.distance <= _EXACT

    @property
    def is_replicated(self) -> bool:
        """Whether the target is as near to the replicas as they are to each other, and fits its members as they do."""
        is_near = self.distance <= max(self.luck, _LEAST_LUCK) * (self.between_replicas or 0)
        return self.is_exact or (is_near and not (self.fits_more or self.fits_less))

    @property
    def fits_more(self) -> bool:
        return self.extra_fit.low > _MOST_EXTRA_FIT

    @property
    def fits_less(self) -> bool:
        """One replica can't show how much that varies with the seed."""
        return self.replicas > 1 and self.extra_fit.high < -_MOST_EXTRA_FIT

    def vouches_for(self, are_clones: bool) -> bool:
        """Whether the shadows are shown to be the target's like, so that any other sign of a difference is luck.

        A noisy recipe's replicas are far apart, and a target that had less noise is near enough to both.
        """
        is_its_recipe = self.is_exact or (are_clones and self.is_replicated)
        return is_its_recipe and self.has_like_sized_shadows

    @property
    def has_like_sized_shadows(self) -> bool:
        return abs(self.shadows_size - 1) <= _MOST_OFF_IN_SIZE

    def lets_shadows_stand_in(self, are_clones: bool) -> bool:
        """Any recipe but the target's own must be no noisier, which would put the target between its replicas."""
        is_as_noisy = self.distance >= _NEAREST_FOR_A_RECIPE * (self.between_replicas or 0)
        return self.has_like_sized_shadows and (self.is_exact or (self.is_replicated and (are_clones or is_as_noisy)))

    @classmethod
    def of(cls, outputs: Compared, fit: Compared, members: Flags, others: Flags, members_HN: Flags) -> Self | None:
        """`outputs` are what the attacks model, and `fit` is the confidence. There may be no `others`."""
        shadows_HN = outputs.shadows_HN
        pairs = list(itertools.combinations(range(min(len(shadows_HN), _MOST_COMPARED)), 2))
        pairs = [(a, b) for a, b in pairs if (members_HN[a] & members_HN[b]).sum() >= _FEWEST_RECORDS]
        if not pairs or members.sum() < _FEWEST_RECORDS or 0 < others.sum() < _FEWEST_RECORDS:
            return None
        (target, *replicas), shadows_HN = _ranks(outputs.models_MN, shadows_HN), _ranks(shadows_HN, shadows_HN)
        apart = [_size((shadows_HN[a] - shadows_HN[b])[members_HN[a] & members_HN[b]]) for a, b in pairs]
        distance = min(_size((target - each)[members]) for each in replicas)
        between = _size((replicas[0] - replicas[1])[members]) if len(replicas) > 1 else None
        own, *theirs = _ranks(fit.models_MN, fit.models_MN[1:]) / max(apart)
        fit_HN = _ranks(fit.shadows_HN, fit.models_MN[1:]) / max(apart)
        lead, variance = _lead(own - np.mean(theirs, axis=0), members, others)
        by_seed = _from_seed_to_seed(fit_HN, members_HN, ~members_HN & others.any())
        reach = Z * math.sqrt(variance + by_seed * (1 + 1 / len(replicas)))
        extra_fit = Estimate(lead, lead - reach, lead + reach)
        size = float(members_HN.sum(axis=1).mean() / members.sum())
        return cls(len(replicas), distance, between, max(apart), max(apart) / min(apart), size, extra_fit)


def _ranks(values_MN: Floats, among_HN: Floats) -> Floats:
    """From 0 to 1. One map serves every model, so a shift still shows, but no outlier rules."""
    scale, counts = np.unique(among_HN[:_MOST_COMPARED].round(3), return_counts=True)
    return np.asarray(np.interp(values_MN, scale, (counts.cumsum() - counts / 2) / counts.sum()))


def _size(differences: Floats) -> float:
    return max(float(np.sqrt((differences**2).mean())), _ROUNDING)


def _lead(values: Floats, members: Flags, others: Flags) -> tuple[float, float]:
    """Of the members' mean over that of any others, and its variance from the records being a sample."""
    variance = sum(values[side].var() / side.sum() for side in (members, others) if side.any())
    return float(values[members].mean() - (values[others].mean() if others.any() else 0)), float(variance)


def _from_seed_to_seed(fit_HN: Floats, members_HN: Flags, others_HN: Flags) -> float:
    """The variance of that lead among the shadows, beyond sampling. One run of a network learns more than another."""
    usual_HN = np.zeros_like(fit_HN)
    for side_HN in (members_HN, ~members_HN):
        count = side_HN.sum(axis=0)
        rest_HN = ((fit_HN * side_HN).sum(axis=0) - fit_HN) / np.maximum(count - 1, 1)
        usual_HN += side_HN * np.where(count > 1, rest_HN, fit_HN)
    shadows = zip(fit_HN - usual_HN, members_HN, others_HN, strict=True)
    leads = [_lead(own, members, others) for own, members, others in shadows if has_both_sides(members)]
    if len(leads) < 2:
        return 0.0
    values, variances = zip(*leads, strict=True)
    return max(float(np.var(values, ddof=1) - np.mean(variances)), 0.0)
