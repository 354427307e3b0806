"""How well the target and its shadows fit each record: all that is kept of the signals once the attacks have run."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from shadowgraph.attacks.held_out import Observations
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.records import Flags, Floats


@dataclass(frozen=True)
class ShadowFits:
    """H counts the shadows that were kept whole. On a pool, what ends in HN is of the pool's records."""

    count: int
    members_HN: Flags
    confidence_HN: Floats
    modelled_HN: Floats | None
    has_in: Flags
    has_out: Flags
    """Whether some shadow trained on the record, and whether some did not."""
    confidence_out: Floats
    quality_out: Floats
    """These two are the OUT shadows' means."""


@dataclass(frozen=True)
class Fits:
    confidence: Floats
    modelled: Floats | None
    """The column that the attacks model, unless that is the confidence."""
    shadows: ShadowFits | None = None

    @classmethod
    def of_one(cls, model: Signals) -> Self:
        stat = model.modelled
        return cls(model[Stat.CONFIDENCE].copy(), None if stat == Stat.CONFIDENCE else model[stat].copy())

    @classmethod
    def of(cls, seen: Observations) -> Self:
        own = cls.of_one(seen.target)
        if not (seen.sums and seen.held_out):
            return own
        kept, (inside, outside) = seen.held_out.shadows.kept, seen.sums.sides
        shadows = ShadowFits(
            seen.sums.models,
            np.stack([each.members for each in kept]),
            np.stack([each.signals[Stat.CONFIDENCE] for each in kept]),
            None if own.modelled is None else np.stack([each.signals[seen.target.modelled] for each in kept]),
            inside.count > 0,
            outside.count > 0,
            outside.mean(Stat.CONFIDENCE),
            outside.mean(Stat.QUALITY),
        )
        return replace(own, shadows=shadows)
