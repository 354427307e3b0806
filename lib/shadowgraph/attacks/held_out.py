"""Shadows that are attacked as if they were the target. Their splits are known, so attacks are tuned on them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from shadowgraph.attacks.network import Scorer, some_rows
from shadowgraph.attacks.signals import Signals
from shadowgraph.attacks.sums import Shadow, ShadowSignals, ShadowSums
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.parallel import Starmap, in_turn
from shadowgraph.records import Flags, Floats, Rows

Result = TypeVar("Result")

# Not a seed that anyone would pick: halves that equal a shadow's own split would teach that shadow's quirks.
_HALVES_SEED = 0x5AD0_6A9F_C205_5F17


class Fitted(dict[str, Any]):
    """What was fitted or chosen on the first block of records. The other blocks are scored with it."""

    def once(self, name: str, fit: Callable[[], Result]) -> Result:
        if name not in self:
            self[name] = fit()
        found: Result = self[name]
        return found

    def settled(self, name: str, sums: ShadowSums) -> ShadowSums:
        """With the first block's overall variance. An outlier would otherwise put its block on a scale of its own."""
        overall = self.once(name, lambda: [side.overall() for side in sums.sides])
        inside, outside = (replace(side, overall_2S=each) for side, each in zip(sums.sides, overall, strict=True))
        return replace(sums, inside=inside, outside=outside)


@dataclass(frozen=True)
class Scores:
    target: Floats
    held_out_HN: Floats | None = None
    """One row for each held-out shadow. None if the attack needs references, and no shadow is left to be one."""
    parts_PN: Floats | None = None
    """Where `target` is an average: its parts, each made exactly as a held-out shadow's scores were."""
    tuned: float | None = None
    """A setting of the attack that was chosen on the held-out shadows."""


@dataclass(frozen=True)
class HeldOut:
    shadows: ShadowSignals
    fitted: Fitted = field(default_factory=Fitted)

    @cached_property
    def groups(self) -> list[list[Shadow]]:
        return [
            [self.shadows.kept[at] for at in group]
            for group in self.fitted.once("groups", self.shadows.held_out_groups)
        ]

    @property
    def models(self) -> list[Shadow]:
        return [shadow for group in self.groups for shadow in group]

    @property
    def members_HN(self) -> Flags:
        return np.stack([shadow.members for shadow in self.models])

    @property
    def leaves_references(self) -> bool:
        return self.shadows.sums.models > len(self.groups[0])

    @cached_property
    def folds(self) -> list[tuple[list[Shadow], ShadowSums]]:
        sums = enumerate(map(self.shadows.sums_without, self.groups))
        return [(self.groups[number], self.fitted.settled(f"fold {number}", each)) for number, each in sums]


@dataclass(frozen=True)
class KnownNonMembers:
    """Records that the user set aside for the attacks to learn from. No figure counts them."""

    flags: Flags
    inputs_NF: Floats | None
    labels: NDArray[Any]
    """These two are of every record."""

    def take(self, rows: Rows) -> Self:
        return type(self)(self.flags[rows], None if self.inputs_NF is None else self.inputs_NF[rows], self.labels[rows])


@dataclass(frozen=True)
class Observations:
    """All that an attack is given."""

    target: Signals
    sums: ShadowSums | None = None
    """Of every shadow, on the target's records."""
    held_out: HeldOut | None = None
    on_pool: bool = False
    """Whether the shadows trained on none of the target's records, and so are held out on their own."""
    non_members: KnownNonMembers | None = None
    file: FileScores | None = None
    """The target's, if its file is released, and has trees or shows rare columns."""
    answers: Scores | None = None
    """Of the best attack on the answers, once those have run."""
    fitted: Fitted = field(default_factory=Fitted)
    is_what_if: bool = False
    further: Sequence[Callable[[], "Observations"]] = ()
    """More blocks of records, if this one has too few to learn from."""
    starmap: Starmap = in_turn
    """Runs an attack's independent parts, in this process."""


def halves(records: int) -> tuple[Rows, Rows]:
    first = np.random.default_rng(_HALVES_SEED).permutation(records) < records // 2
    return np.flatnonzero(first), np.flatnonzero(~first)


def fit_to_halves(
    blocks: Sequence[tuple[Sequence[Floats], Flags]],
    fit: Callable[[Floats, Flags, int], Scorer],
    starmap: Starmap = in_turn,
) -> list[Scorer]:
    """One scorer for each half of the records. A block has a matrix for each held-out shadow, and their splits."""

    def of_half(side: int) -> Scorer:
        chosen = [(*block, halves(block[1].shape[1])[side]) for block in blocks]
        features = np.vstack([some_rows(matrix, half) for matrices, _, half in chosen for matrix in matrices])
        return fit(features, np.concatenate([members_HN[:, half].ravel() for _, members_HN, half in chosen]), side)

    return list(starmap(of_half, [(0,), (1,)]))


def cross_fit(
    features: Sequence[Floats], members_HN: Flags, fit: Callable[[Floats, Flags, int], Scorer]
) -> tuple[list[Scorer], Floats]:
    """Fits one scorer to each half of the records, and tries each on the half that it did not see."""
    scorers = fit_to_halves([(features, members_HN)], fit)
    return scorers, cross_score(features, scorers)


def cross_score(features: Sequence[Floats], scorers: Sequence[Scorer]) -> Floats:
    """Each record by one scorer: the one that was not fitted to its half."""
    held_out_HN = np.zeros((len(features), len(features[0])))
    for scorer, other in zip(scorers, halves(held_out_HN.shape[1])[::-1], strict=True):
        if len(other):
            held_out_HN[:, other] = [scorer(some_rows(matrix, other)) for matrix in features]
    return held_out_HN
