"""The learned attack: a network that compares all of a record's outputs with the shadows'.

It is fitted to held-out shadows, with the other shadows as their references. The
target is then scored against each set of references in turn, and the scores are averaged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Self, TypeVar

import numpy as np

from shadowgraph.attacks.features import Comparison, plain_features
from shadowgraph.attacks.held_out import HeldOut, Observations, Scores, cross_fit, cross_score
from shadowgraph.attacks.learned_tokens import learned_on_tokens
from shadowgraph.attacks.neighbours import Neighbours
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.published import rmia_online
from shadowgraph.attacks.scale import on_one_scale, posterior
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.sums import Moments, ShadowSums
from shadowgraph.records import Flags, Floats, Rows

Each = TypeVar("Each")

_WEIGHT_OF_RMIA = 0.5
_BLOCK = 100_000  # Even half of it, in four held-out shadows, is more than the networks need to learn from.
_BLOCKS_SEED = 0x1EA2_B10C


@dataclass(frozen=True)
class _Fold:
    """Some references, and the models that are set against them."""

    references: ShadowSums
    shadows: Sequence[Signals] = ()
    target: Signals | None = None
    for_neighbours: ShadowSums | None = None
    """In place of the references."""

    @property
    def models(self) -> list[Signals]:
        return [*self.shadows, *filter(None, [self.target])]

    def take(self, rows: Rows) -> Self:
        if len(rows) == len(self.models[0]):
            return self
        return type(self)(
            self.references.take(rows),
            [each.take(rows) for each in self.shadows],
            self.target and self.target.take(rows),
            self.for_neighbours and self.for_neighbours.take(rows),
        )


def learned(seen: Observations) -> Scores | None:
    target, held_out = seen.target, seen.held_out
    assert held_out and seen.sums
    if target.tokens:
        return learned_on_tokens(seen)
    if not held_out.leaves_references:
        return None if seen.on_pool else _from_one_pair(target, held_out)
    folds = [_Fold(rest, [each.signals for each in group], target) for group, rest in held_out.folds]
    with_spreads = folds[0].references.models > 2 and not seen.on_pool
    if seen.on_pool:  # No shadow trained on the target's records. The fit, on others, ignores its IN references too.
        folds = [*(replace(fold, target=None) for fold in folds), _Fold(seen.sums, (), target)]
        folds = [replace(fold, references=replace(fold.references, inside=fold.references.outside)) for fold in folds]
    parts_SFN, held_out_HN = _fit_and_score(folds, held_out.members_HN, with_spreads)
    return on_one_scale(parts_SFN.mean(axis=(0, 1)), parts_SFN, held_out_HN)


def _from_one_pair(target: Signals, held_out: HeldOut) -> Scores:
    """With one pair, neither can be the other's reference, so the roles are swapped for fitting.

    The target serves as the shadows' reference, of unknown membership. The network learns what a model's
    output says beside one other model's. Then each shadow serves as the target's reference in the same way.
    """
    shadows, both, members_HN = [each.signals for each in held_out.models], held_out.shadows.sums, held_out.members_HN
    folds = [_Fold(_unlabelled(target), shadows, None, _on_both_sides(target, both))]
    folds += [_Fold(_unlabelled(each), (), target, _on_both_sides(each, both)) for each in shadows]
    parts_SFN, held_out_HN = _fit_and_score(folds, members_HN, with_spreads=False)
    # The network can't learn which of the two trained on a record, and RMIA knows.
    scores = parts_SFN.mean(axis=(0, 1)) + _WEIGHT_OF_RMIA * np.arcsinh(4 * rmia_online(target, both))
    return on_one_scale(scores, parts_SFN, held_out_HN)


def _on_both_sides(model: Signals, shadows: ShadowSums) -> ShadowSums:
    """One model's values as if it had, and had not, trained on each record.

    What neighbours say would otherwise depend on how many of them are members, which for the target is unknown.
    """
    gap_S = np.subtract(*(side.total_NS.sum(axis=0) / max(side.count.sum(), 1) for side in shadows.sides))
    lead = model[Stat.QUALITY].mean() - shadows.outside.overall_mean(Stat.QUALITY)
    share = np.clip(lead / gap_S[Stat.QUALITY], 0, 1) if gap_S[Stat.QUALITY] > 0 else 0.5
    outside_NS, everyone = model.stats_NS - share * gap_S, np.ones(len(model), dtype=bool)
    inside, outside = (Moments.of(replace(model, stats_NS=each), everyone) for each in (outside_NS + gap_S, outside_NS))
    return ShadowSums(1, inside, outside, model.wrong_NC)


def _unlabelled(model: Signals) -> ShadowSums:
    moments = Moments.of(model, np.ones(len(model), dtype=bool))
    return ShadowSums(1, moments, moments, model.wrong_NC)


def _fit_and_score(folds: Sequence[_Fold], members_HN: Flags, with_spreads: bool) -> tuple[Floats, Floats]:
    """The target's scores by each scorer in each of its folds, and the held-out shadows'.

    Many records are taken in random blocks, so that only one block's features are in memory. The first is fitted to.
    """
    of_target = [fold for fold in folds if fold.target]
    parts_SFN = np.zeros((2, len(of_target), len(of_target[0].references.inside.count)))
    held_out_HN, first_guess, scorers = np.zeros(members_HN.shape), None, None
    # A pool's records are not the target's, so each has blocks of its own.
    for held_out, own in zip_longest(_blocks(members_HN.shape[1]), _blocks(parts_SFN.shape[2])):
        block = [fold.take(rows) for fold in folds if (rows := held_out if fold.shadows else own) is not None]
        if folds[0].shadows[0].classes:
            compared = [[Comparison.of(each, fold.references, with_spreads) for each in fold.models] for fold in block]
            first_guess = first_guess or _fit_first_guess(block, compared, members_HN[:, held_out])
            features = [_with_neighbours(*each, first_guess) for each in zip(block, compared, strict=True)]
        else:
            features = [[plain_features(each, fold.references, with_spreads) for each in fold.models] for fold in block]
        of_shadows, of_target_NF = _of_shadows_and_target(block, features)
        if scorers is None:
            scorers, held_out_HN[:, held_out] = cross_fit(of_shadows, members_HN[:, held_out], _fit)
        elif of_shadows:
            held_out_HN[:, held_out] = cross_score(of_shadows, scorers)
        if of_target_NF:
            parts_SFN[..., own] = [[scorer(each) for each in of_target_NF] for scorer in scorers]
    return parts_SFN, held_out_HN


def _blocks(records: int) -> list[Rows]:
    shuffled = np.random.default_rng(_BLOCKS_SEED).permutation(records)
    return [np.sort(block) for block in np.array_split(shuffled, -(-records // _BLOCK))]


def _of_shadows_and_target(folds: Sequence[_Fold], found: Sequence[list[Each]]) -> tuple[list[Each], list[Each]]:
    """Parts what was found for each fold's models."""
    parted = [(some[: len(fold.shadows)], some[len(fold.shadows) :]) for fold, some in zip(folds, found, strict=True)]
    return [each for some, _ in parted for each in some], [each for _, some in parted for each in some]


def _fit_first_guess(folds: Sequence[_Fold], compared: Sequence[list[Comparison]], members_HN: Flags) -> Scorer:
    """What neighbours say depends on whether they are members, so a smaller network first guesses that."""
    features = np.vstack([each.features_NF for each in _of_shadows_and_target(folds, compared)[0]])
    return fit_network(features, members_HN.ravel(), (16,), 400_000, seed=0)


def _with_neighbours(fold: _Fold, compared: list[Comparison], first_guess: Scorer) -> list[Floats]:
    classes = compared[0].model.classes
    assert classes
    neighbours = Neighbours(classes.labels, fold.for_neighbours or fold.references)
    return [neighbours.features(each, posterior(first_guess(each.features_NF))) for each in compared]


def _fit(features: Floats, members: Flags, seed: int) -> Scorer:
    return fit_network(features, members, (64, 32), 1_000_000, seed)
