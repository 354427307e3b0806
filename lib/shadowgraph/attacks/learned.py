"""The learned attack: a network that compares all of a record's outputs with the shadows'.

It is fitted to shadows that stand in for the target, with the other shadows as their references. The
target is then scored against each set of references in turn, and the scores are averaged.
"""

from dataclasses import replace

import numpy as np
import scipy.special

from shadowgraph.attacks.features import Comparison, NeighbourSmoother
from shadowgraph.attacks.held_out import HeldOut, Scores, cross_fit
from shadowgraph.attacks.network import Scorer, fit_network
from shadowgraph.attacks.signals import Signals
from shadowgraph.attacks.sums import Moments, ShadowSums
from shadowgraph.records import Flags, Floats


def learned(target: Signals, rehearsal: HeldOut) -> Scores:
    if not rehearsal.leaves_references:
        return _learned_from_one_pair(target, rehearsal)

    with_spreads = rehearsal.folds[0][1].models > 2
    first_features = [
        Comparison.of(shadow.signals, references, with_spreads).features_NF
        for group, references in rehearsal.folds
        for shadow in group
    ]
    first_guess = fit_network(np.vstack(first_features), rehearsal.members_HN.ravel(), (16,), 400_000, seed=0)
    del first_features

    stand_in_features: list[Floats] = []
    target_features: list[Floats] = []
    for group, references in rehearsal.folds:
        smoother = NeighbourSmoother(target.labels, references)
        for model in (*(shadow.signals for shadow in group), target):
            comparison = Comparison.of(model, references, with_spreads)
            features = comparison.with_neighbours(_posterior(first_guess(comparison.features_NF)), smoother)
            (target_features if model is target else stand_in_features).append(features)
    scorers, rehearsed_HN = cross_fit(stand_in_features, rehearsal.members_HN, _fit)
    return _averaged(scorers, target_features, rehearsed_HN)


def learned_offline(target: Signals, references: ShadowSums, rehearsal: HeldOut) -> Scores:
    """For records that no shadow trained on. The rehearsal, on other records, ignores its IN references too."""

    def features(model: Signals, references: ShadowSums) -> Floats:
        return Comparison.of(model, replace(references, inside=references.outside), False).features_NF

    stand_ins = [features(shadow.signals, rest) for group, rest in rehearsal.folds for shadow in group]
    scorers, rehearsed_HN = cross_fit(stand_ins, rehearsal.members_HN, _fit)
    return _averaged(scorers, [features(target, references)], rehearsed_HN)


def _learned_from_one_pair(target: Signals, rehearsal: HeldOut) -> Scores:
    """With one pair, neither can be the other's reference, so the roles are swapped for fitting.

    The target serves as the shadows' reference, of unknown membership. The network learns what a model's
    output says beside one other model's. Then each shadow serves as the target's reference in the same way.
    """
    stand_ins = [shadow.signals for shadow in rehearsal.stand_ins]
    features = [Comparison.of(model, _unlabelled(target), False).features_NF for model in stand_ins]
    scorers, rehearsed_HN = cross_fit(features, rehearsal.members_HN, _fit)
    both = rehearsal.shadows.references
    references = [replace(_unlabelled(m), models=both.models, wrong_total_NC=both.wrong_total_NC) for m in stand_ins]
    return _averaged(scorers, [Comparison.of(target, each, False).features_NF for each in references], rehearsed_HN)


def _unlabelled(model: Signals) -> ShadowSums:
    moments = Moments.of(model, np.ones(len(model.labels), dtype=bool))
    return ShadowSums(1, moments, moments, model.wrong_NC)


def _fit(features: Floats, members: Flags, seed: int) -> Scorer:
    return fit_network(features, members, (64, 32), 1_000_000, seed)


def _averaged(scorers: list[Scorer], target_features: list[Floats], rehearsed_HN: Floats) -> Scores:
    """The mean of the target's views, put back on the scale of a single view.

    A stand-in is seen through one network and one set of references. Averaging several views narrows the
    non-members' scores, so a threshold from the stand-ins would flag too few. Each mean is therefore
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
    return Scores(rescaled + 1e-6 * means, rehearsed_HN, views_VN)


def _posterior(log_ratios: Floats) -> Floats:
    """Membership probabilities, with the share of members estimated along with them."""
    share = 0.5
    for _ in range(30):
        probabilities: Floats = scipy.special.expit(log_ratios + scipy.special.logit(share))
        share = float(np.clip(probabilities.mean(), 0.01, 0.99))
    return probabilities
