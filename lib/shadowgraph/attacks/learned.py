"""The learned attack: a network that compares all of a record's outputs with the shadows'.

It is fitted to held-out shadows, with the other shadows as their references. The
target is then scored against each set of references in turn, and the scores are averaged.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import numpy as np

from shadowgraph.attacks.features import Comparison, plain_features
from shadowgraph.attacks.held_out import HeldOut, Observations, Scores, cross_score, fit_to_halves
from shadowgraph.attacks.learned_tokens import learned_on_tokens
from shadowgraph.attacks.neighbours import Neighbours
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.noise import noise_of
from shadowgraph.attacks.published import rmia_online
from shadowgraph.attacks.scale import on_one_scale, posterior
from shadowgraph.attacks.signals import Signals, Stat
from shadowgraph.attacks.sums import Moments, ShadowSums
from shadowgraph.records import Flags, Floats

Each = TypeVar("Each")

_WEIGHT_OF_RMIA = 0.5
# Of the target's distance from the references to a shadow's. Pairs won in each trial from 1.48, and lost up to 1.35.
_STRAYS_FROM = 1.4
_TWO_PAIRS = 4
_ROWS_SEEN = 1_000_000
_ROWS_SEEN_FOR_A_WHAT_IF = 400_000  # Outputs that are cut down teach less: more gains about half a point.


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


def learned(seen: Observations) -> Scores | None:
    held_out = seen.held_out
    assert held_out
    if seen.target.tokens:
        return learned_on_tokens(seen)
    if seen.on_pool and not held_out.leaves_references:
        return None
    of_shadows, of_target = _features(seen)

    rows = _ROWS_SEEN_FOR_A_WHAT_IF if seen.is_what_if else _ROWS_SEEN

    def fit() -> list[Scorer]:
        further = [] if seen.on_pool else [_examples(each()) for each in seen.further]
        return fit_to_halves([(of_shadows, held_out.members_HN), *further], partial(_fit, rows), seen.starmap)

    scorers = seen.fitted.once("learned", fit)
    parts_SFN = np.array([[scorer(each) for each in of_target] for scorer in scorers])
    means = parts_SFN.mean(axis=(0, 1))
    if not held_out.leaves_references:  # The network can't learn which of the two trained on a record. RMIA knows.
        means += _WEIGHT_OF_RMIA * np.arcsinh(4 * rmia_online(seen.target, held_out.shadows.sums))
    return on_one_scale(means, parts_SFN, cross_score(of_shadows, scorers), seen.fitted)


def _examples(seen: Observations) -> tuple[list[Floats], Flags]:
    assert seen.held_out
    return _features(seen, with_target=False)[0], seen.held_out.members_HN


def _features(seen: Observations, with_target: bool = True) -> tuple[list[Floats], list[Floats]]:
    """A matrix for each held-out shadow, and one for the target in each of its folds."""
    held_out, folds = seen.held_out, _folds(seen)
    assert held_out
    if not with_target:
        folds = [replace(fold, target=None) for fold in folds if fold.shadows]
    with_spreads = seen.fitted.once("spreads", lambda: folds[0].references.models > 2 and not seen.on_pool)
    if not seen.target.classes:
        plain = [[plain_features(each, fold.references, with_spreads) for each in fold.models] for fold in folds]
        return _of_shadows_and_target(folds, plain)
    compared = list(seen.starmap(Comparison.of_each, [(each.models, each.references, with_spreads) for each in folds]))
    first_guess = seen.fitted.once("first_guess", lambda: _fit_first_guess(folds, compared, held_out.members_HN))
    features = seen.starmap(_with_neighbours, [(*each, first_guess) for each in zip(folds, compared, strict=True)])
    return _of_shadows_and_target(folds, list(features))


def _folds(seen: Observations) -> list[_Fold]:
    target, held_out = seen.target, seen.held_out
    assert held_out and seen.sums
    if not held_out.leaves_references:
        return _of_one_pair(target, [each.signals for each in held_out.models], held_out.shadows.sums)
    if seen.fitted.once("by_pairs", lambda: _needs_few_references(seen)):
        return _by_pairs(target, held_out)
    folds = [_Fold(rest, [each.signals for each in group], target) for group, rest in held_out.folds]
    if not seen.on_pool:
        return folds
    # No shadow trained on the target's records. The fit, on others, ignores its IN references too.
    folds = [*(replace(fold, target=None) for fold in folds), _Fold(seen.sums, (), target)]
    return [replace(fold, references=replace(fold.references, inside=fold.references.outside)) for fold in folds]


def _needs_few_references(seen: Observations) -> bool:
    """Many references foretell a shadow so well that the network trusts them too far for a target unlike them."""
    held_out = seen.held_out
    assert held_out
    if held_out.shadows.sums.models <= _TWO_PAIRS or len(held_out.groups) < 2 or len(held_out.groups[0]) < 2:
        return False
    noise = seen.fitted.once("noise", lambda: noise_of(seen))
    return noise is not None and noise.record_ratio > _STRAYS_FROM


def _by_pairs(target: Signals, held_out: HeldOut) -> list[_Fold]:
    """Each pair has only the pair before it as references. The target also meets the shadows that were not kept."""
    groups, later = held_out.groups, held_out.shadows.later
    sums = [ShadowSums.of(first).plus(ShadowSums.of(second)) for first, second in groups] + ([later] if later else [])
    sums = [held_out.fitted.settled(f"pair {number}", each) for number, each in enumerate(sums)]
    folds = [_Fold(sums[(at - 1) % len(groups)], [s.signals for s in group], target) for at, group in enumerate(groups)]
    return folds + [_Fold(each, (), target) for each in sums[len(groups) :]]


def _of_one_pair(target: Signals, shadows: Sequence[Signals], both: ShadowSums) -> list[_Fold]:
    """With one pair, neither can be the other's reference, so the roles are swapped for fitting.

    The target serves as the shadows' reference, of unknown membership. The network learns what a model's
    output says beside one other model's. Then each shadow serves as the target's reference in the same way.
    """
    of_target = [_Fold(_unlabelled(each), (), target, _on_both_sides(each, both)) for each in shadows]
    return [_Fold(_unlabelled(target), shadows, None, _on_both_sides(target, both)), *of_target]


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
    return neighbours.features(compared, [posterior(first_guess(each.features_NF)) for each in compared])


def _fit(rows_seen: int, features: Floats, members: Flags, seed: int) -> Scorer:
    return fit_network(features, members, (64, 32), rows_seen, seed)
