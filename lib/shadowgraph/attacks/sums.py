"""The shadows' signals, as running sums.

Sums keep memory the same for 4 shadows or 256. A held-out shadow is never subtracted from a sum: the rounding
that it left behind would break ties in favour of its own members.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain
from typing import Self

import numpy as np
import scipy.sparse.csgraph
from numpy.typing import NDArray

from shadowgraph.attacks.signals import Signals
from shadowgraph.data.outputs.file_scores import FileScores
from shadowgraph.records import Flags, Floats, Rows

_ROWS_TO_LEARN_FROM = 160_000
_MOST_HELD_OUT, _MOST_FOLDS = 32, 10
_PAIRED = 0.9  # Two shadows that disagree on more of the records than this are complementary.


@dataclass(frozen=True)
class Shadow:
    signals: Signals
    members: Flags
    file: FileScores | None = None


@dataclass(frozen=True)
class Moments:
    """Of each record's stats, over the shadows on one side of it: IN or OUT."""

    count: Floats
    total_NS: Floats
    squares_NS: Floats
    total_T: Floats | float = 0.0
    """Of a language model's log-probability for each token."""
    overall_2S: Floats | None = None
    """The mean and the variance of all values, if another block of records has settled them."""

    @classmethod
    def of(cls, signals: Signals, counted: Flags) -> Self:
        stats_NS = signals.stats_NS * counted[:, None]
        own = signals.tokens and signals.tokens.own
        return cls(counted.astype(np.float64), stats_NS, stats_NS**2, own.own_T * counted[own.record_T] if own else 0.0)

    def plus(self, other: Self) -> Self:
        return type(self)(
            self.count + other.count,
            self.total_NS + other.total_NS,
            self.squares_NS + other.squares_NS,
            self.total_T + other.total_T,
        )

    def overall(self) -> Floats:
        if self.overall_2S is not None:
            return self.overall_2S
        means, squares = (each.sum(axis=0) / max(self.count.sum(), 1) for each in (self.total_NS, self.squares_NS))
        return np.stack([means, np.maximum(squares - means**2, 0)])

    def overall_mean(self, stat: int) -> float:
        return float(self.overall()[0, stat])

    def overall_variance(self, stat: int) -> float:
        return float(self.overall()[1, stat])

    def mean(self, stat: int) -> Floats:
        """A record with no shadow on this side takes the mean of all records."""
        return self._means_NS[:, stat]

    @cached_property
    def _means_NS(self) -> Floats:
        means_NS: Floats = self.total_NS / np.maximum(self.count, 1)[:, None]
        means_NS[self.count == 0] = self.overall()[0]
        means_NS.flags.writeable = False
        return means_NS

    def token_means(self, record_T: Rows, otherwise_T: Floats) -> Floats:
        count_T = self.count[record_T]
        return np.where(count_T > 0, self.total_T / np.maximum(count_T, 1), otherwise_T)

    def scatter(self, stat: int) -> Floats:
        """The sum of squared differences from the record's mean."""
        return np.maximum(self.squares_NS[:, stat] - self.count * self.mean(stat) ** 2, 0)


@dataclass(frozen=True)
class ShadowSums:
    models: int
    inside: Moments
    outside: Moments
    wrong_total_NC: NDArray[np.float32]

    @classmethod
    def of(cls, shadow: Shadow, left_out: Flags | None = None) -> Self:
        signals, members = shadow.signals, shadow.members
        used = np.ones(len(members), dtype=bool) if left_out is None else ~left_out
        inside, outside = Moments.of(signals, used & members), Moments.of(signals, used & ~members)
        return cls(1, inside, outside, signals.wrong_NC if left_out is None else signals.wrong_NC * used[:, None])

    @property
    def sides(self) -> tuple[Moments, Moments]:
        return self.inside, self.outside

    @cached_property
    def mean_wrong_NC(self) -> Floats:
        return self.wrong_total_NC / self.models

    def plus(self, other: Self) -> Self:
        return type(self)(
            self.models + other.models,
            self.inside.plus(other.inside),
            self.outside.plus(other.outside),
            self.wrong_total_NC + other.wrong_total_NC,
        )


@dataclass(frozen=True)
class ShadowSignals:
    sums: ShadowSums
    kept: list[Shadow]
    """The first few in full. Each is held out in turn, and attacked as if it were the target."""
    later: ShadowSums | None
    """The sum of those that were not kept."""

    @classmethod
    def of(cls, kept: list[Shadow], later: ShadowSums | None = None) -> Self:
        return cls(_total(map(ShadowSums.of, kept), later), kept, later)

    def held_out_groups(self) -> list[list[int]]:
        """By their places. Complementary shadows are held out together, or the one left would give the answer away."""
        groups: list[list[int]] = []
        for place, shadow in enumerate(self.kept):
            alone = (group for group in groups if len(group) == 1)
            partner = next((group for group in alone if _disagreement(self.kept[group[0]], shadow) > _PAIRED), None)
            if partner is None:
                groups.append([place])
            else:
                partner.append(place)
        return [group for group in groups if len(group) == 2] or groups

    def sums_without(self, group: list[Shadow]) -> ShadowSums:
        """The other shadows, such that their number on each side of a record says nothing of the group's side.

        In a balanced design every record is IN for the same number of shadows, so holding out one leaves a
        telltale gap. Each record then also loses a reference from the opposite side.
        """
        others = [shadow for shadow in self.kept if not any(shadow is each for each in group)]
        own = group[0].members
        count = np.sum([each.members for each in others], axis=0) + (self.later.inside.count if self.later else 0)
        if len(group) > 1 or not _is_opposed(own, count):
            return _total(map(ShadowSums.of, others), self.later)
        others.sort(key=lambda other: -_disagreement(group[0], other))
        thinned = _total(map(ShadowSums.of, others, _first_opposed(own, others)), self.later)
        return replace(thinned, models=max(1, thinned.models - 1))


def _total(parts: Iterable[ShadowSums], later: ShadowSums | None) -> ShadowSums:
    return reduce(ShadowSums.plus, chain(parts, [later] if later else []))


def _first_opposed(members: Flags, others: Sequence[Shadow]) -> Iterator[Flags]:
    """For each, the records that it is the first to have on the other side."""
    waiting = np.ones(len(members), dtype=bool)
    for other in others:
        yield (first := waiting & (other.members != members))
        waiting &= ~first


def _disagreement(first: Shadow, second: Shadow) -> float:
    return float((first.members != second.members).mean())


def is_part_of_a_round(kept: list[Flags]) -> bool:
    """Whether these splits are folds, and the next must be kept too, as some record is on one side in them all.

    Such a record could lose no reference from the other side, which would give a held-out shadow's split away.
    """
    members_HN = np.stack(kept)
    first, second = members_HN[0], members_HN[min(1, len(kept) - 1)]
    if len(kept) >= _MOST_FOLDS or not _is_opposed(first, second):
        return False
    return bool((members_HN == first).all(axis=0).any())


def _is_opposed(members: Flags, others: Flags | Floats) -> bool:
    """Whether they are negatively correlated, beyond chance."""
    return bool(members.std() and others.std() and np.corrcoef(members, others)[0, 1] <= -4 / np.sqrt(len(members)))


def in_rounds(splits: Sequence[Flags]) -> list[int]:
    """An order for the shadows in which each pair, or round of folds, is together, whatever their files are named.

    A held-out shadow whose partner was among the summed references would have its split given away.
    """
    centred_KN = np.array(splits) - np.mean(splits, axis=1, keepdims=True)
    units_KN = centred_KN / (np.linalg.norm(centred_KN, axis=1, keepdims=True) + 1e-9)
    are_opposed_KK = units_KN @ units_KN.T <= -5 / np.sqrt(centred_KN.shape[1])
    rounds = scipy.sparse.csgraph.connected_components(are_opposed_KK, directed=False)[1]
    return [int(each) for each in np.argsort(rounds, kind="stable")]


def number_to_keep(records: int) -> int:
    """How many shadows to hold out. Small datasets need more of them to learn from."""
    return 2 * int(np.clip(_ROWS_TO_LEARN_FROM // (2 * records), 2, _MOST_HELD_OUT // 2))
