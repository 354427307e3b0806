"""The learned attack: a network that compares all of a record's outputs with the shadows'.

It is fitted to held-out shadows, with the other shadows as their references. The
target is then scored against each set of references in turn, and the scores are averaged.
"""

from dataclasses import replace

import numpy as np
import scipy.special

from shadowgraph.attacks.features import Comparison, NeighbourSmoother, plain_features
from shadowgraph.attacks.held_out import HeldOut, Observations, Scores, cross_fit
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.signals import Signals
from shadowgraph.attacks.sums import Moments, ShadowSums
from shadowgraph.records import Flags, Floats


def learned(seen: Observations) -> Scores | None:
    target, held_out = seen.target, seen.held_out
    assert held_out and seen.sums
    if not held_out.leaves_references:
        return None if seen.on_pool else _learned_from_one_pair(target, held_out)
    if seen.on_pool:
        return _learned_offline(target, seen.sums, held_out)

    with_spreads = held_out.folds[0][1].models > 2
    if target.classes is None:
        of_shadows = [
            plain_features(each.signals, rest, with_spreads) for group, rest in held_out.folds for each in group
        ]
        scorers, held_out_HN = cross_fit(of_shadows, held_out.members_HN, _fit)
        return _averaged(
            scorers, [plain_features(target, rest, with_spreads) for _, rest in held_out.folds], held_out_HN
        )

    folds = [
        [Comparison.of(model, references, with_spreads) for model in (*(shadow.signals for shadow in group), target)]
        for group, references in held_out.folds
    ]
    first_features = np.vstack([comparison.features_NF for fold in folds for comparison in fold[:-1]])
    first_guess = fit_network(first_features, held_out.members_HN.ravel(), (16,), 400_000, seed=0)

    shadow_features: list[Floats] = []
    target_features: list[Floats] = []
    for fold in folds:
        smoother = NeighbourSmoother(target.classes.labels, fold[0].references)
        *of_shadows, of_target = (c.with_neighbours(_posterior(first_guess(c.features_NF)), smoother) for c in fold)
        shadow_features += of_shadows
        target_features.append(of_target)
    scorers, held_out_HN = cross_fit(shadow_features, held_out.members_HN, _fit)
    return _averaged(scorers, target_features, held_out_HN)


def _learned_offline(target: Signals, references: ShadowSums, held_out: HeldOut) -> Scores:
    """For records that no shadow trained on. The fit, on other records, ignores its IN references too."""

    def features(model: Signals, references: ShadowSums) -> Floats:
        return _features(model, replace(references, inside=references.outside))

    of_shadows = [features(shadow.signals, rest) for group, rest in held_out.folds for shadow in group]
    scorers, held_out_HN = cross_fit(of_shadows, held_out.members_HN, _fit)
    return _averaged(scorers, [features(target, references)], held_out_HN)


def _learned_from_one_pair(target: Signals, held_out: HeldOut) -> Scores:
    """With one pair, neither can be the other's reference, so the roles are swapped for fitting.

    The target serves as the shadows' reference, of unknown membership. The network learns what a model's
    output says beside one other model's. Then each shadow serves as the target's reference in the same way.
    """
    models = [shadow.signals for shadow in held_out.models]
    features = [_features(model, _unlabelled(target)) for model in models]
    scorers, held_out_HN = cross_fit(features, held_out.members_HN, _fit)
    both = held_out.shadows.sums
    references = [replace(_unlabelled(m), models=both.models, wrong_total_NC=both.wrong_total_NC) for m in models]
    return _averaged(scorers, [_features(target, each) for each in references], held_out_HN)


def _features(model: Signals, references: ShadowSums) -> Floats:
    return (
        Comparison.of(model, references, False).features_NF
        if model.classes
        else plain_features(model, references, False)
    )


def _unlabelled(model: Signals) -> ShadowSums:
    moments = Moments.of(model, np.ones(len(model), dtype=bool))
    return ShadowSums(1, moments, moments, model.wrong_NC)


def _fit(features: Floats, members: Flags, seed: int) -> Scorer:
    return fit_network(features, members, (64, 32), 1_000_000, seed)


def _averaged(scorers: list[Scorer], target_features: list[Floats], held_out_HN: Floats) -> Scores:
    """The mean of the target's views, put back on the scale of a single view.

    A held-out shadow is seen through one network and one set of references. Averaging several views narrows the
    non-members' scores, so a threshold from those would flag too few. Each mean is therefore
    replaced by the single-view score that has as many expected non-members above it. No order changes.
    """
    views_VN = np.stack([scorer(features) for scorer in scorers for features in target_features])
    means = views_VN.mean(axis=0)
    non_member = 1 - _posterior(means)

    order = np.argsort(-views_VN, axis=None)
    above_view = np.cumsum(non_member[order % len(means)]) / len(views_VN)
    _, rank = np.unique(-means, return_inverse=True)
    weight = np.bincount(rank, non_member)
    above_mean = np.cumsum(weight) - weight / 2
    rescaled = np.interp(above_mean, above_view, views_VN.ravel()[order])[rank]
    # A trace of the mean keeps records apart where the single views tie.
    return Scores(rescaled + 1e-6 * means, held_out_HN, views_VN)


def _posterior(log_ratios: Floats) -> Floats:
    """Membership probabilities, with the share of members estimated along with them."""
    share = 0.5
    for _ in range(30):
        probabilities: Floats = scipy.special.expit(log_ratios + scipy.special.logit(share))
        share = float(np.clip(probabilities.mean(), 0.01, 0.99))
    return probabilities
