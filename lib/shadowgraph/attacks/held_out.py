"""Shadows standing in for the target. Their membership is known, so attacks are tuned and chosen on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from shadowgraph.attacks.network import Scorer
from shadowgraph.attacks.sums import Shadow, ShadowSignals, ShadowSums
from shadowgraph.records import Flags, Floats

# Not a seed that anyone would pick: halves that equal a shadow's own split would teach that shadow's quirks.
_HALVES_SEED = 0x5AD0_6A9F_C205_5F17


@dataclass(frozen=True)
class Scores:
    target: Floats
    rehearsed_HN: Floats | None = None
    """One row for each stand-in. None if the attack needs references, and no shadow is left to be one."""
    views_VN: Floats | None = None
    """Where `target` is an average: its parts, each made exactly as a stand-in's scores were."""


@dataclass(frozen=True)
class HeldOut:
    shadows: ShadowSignals

    @cached_property
    def groups(self) -> list[list[Shadow]]:
        return self.shadows.held_out_groups()

    @property
    def stand_ins(self) -> list[Shadow]:
        return [shadow for group in self.groups for shadow in group]

    @property
    def members_HN(self) -> Flags:
        return np.stack([shadow.members for shadow in self.stand_ins])

    @property
    def leaves_references(self) -> bool:
        return self.shadows.references.models > len(self.groups[0])

    @cached_property
    def folds(self) -> list[tuple[list[Shadow], ShadowSums]]:
        return [(group, self.shadows.references_for(group)) for group in self.groups]


def cross_fit(
    features: Sequence[Floats], members_HN: Flags, fit: Callable[[Floats, Flags, int], Scorer]
) -> tuple[list[Scorer], Floats]:
    """Fits one scorer to each half of the records, and rehearses each on the half that it did not see.

    `features` has one matrix for each stand-in.
    """
    count = members_HN.shape[1]
    first = np.random.default_rng(_HALVES_SEED).permutation(count) < count // 2
    scorers, rehearsed_HN = [], np.zeros(members_HN.shape)
    for seed, half in enumerate((first, ~first)):
        scorer = fit(np.vstack([matrix[half] for matrix in features]), members_HN[:, half].ravel(), seed)
        if not half.all():
            rehearsed_HN[:, ~half] = [scorer(matrix[~half]) for matrix in features]
        scorers.append(scorer)
    return scorers, rehearsed_HN
