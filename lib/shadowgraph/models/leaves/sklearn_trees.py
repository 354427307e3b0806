"""scikit-learn's trees, forests, bagged trees and AdaBoost."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import check_array

from shadowgraph.models.leaves.clues import EXACT, Odds, Splits, Thresholds
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.leaves.votes import Sample, VotingTree
from shadowgraph.models.leaves.weights import with_class_weights
from shadowgraph.records import Rows

_BY_VARIANCE = ("squared_error", "friedman_mse")


def as_tree_inputs(inputs: Any) -> Any:
    checked = check_array(inputs, accept_sparse="csr", dtype=np.float32, ensure_all_finite=False)
    if hasattr(checked, "indptr"):
        checked.indices, checked.indptr = checked.indices.astype(np.intc), checked.indptr.astype(np.intc)
    return checked


def has_counts(tree: Any) -> bool:
    return bool(tree.n_node_samples[0])


def splits_of(tree: Any, inputs: Any, columns: Rows | None = None) -> Splits:
    """`columns` are those that the tree was given, if not all."""
    leaf_N = tree.apply(inputs if columns is None else inputs[:, columns]).astype(np.min_scalar_type(-tree.node_count))
    feature = tree.feature if columns is None else np.where(tree.feature < 0, -1, columns[tree.feature.clip(0)])
    return Splits(tree.children_left, tree.children_right, feature, tree.threshold, leaf_N)


def read_tree(model: Any, candidates: Candidates) -> Reading:
    candidates, doubted = with_class_weights(model, candidates)
    return _read([model], [_whole(candidates, doubted)], candidates)


def read_forest(model: Any, candidates: Candidates) -> Reading:
    if model.bootstrap and model.class_weight == "balanced_subsample":
        drawn = Sample.bootstrap(candidates.weights, _draws_for_each(model.max_samples, candidates))
        factor_N = with_class_weights(model, candidates, by_weight=True)[0].weights / candidates.weights.clip(1e-300)
        sample = replace(drawn, weight=drawn.weight * factor_N)
    else:
        candidates, doubted = with_class_weights(model, candidates, by_weight=True)
        draws = _draws_for_each(model.max_samples, candidates)
        sample = Sample.bootstrap(candidates.weights, draws) if model.bootstrap else _whole(candidates, doubted)
    return _read(model.estimators_, [sample] * len(model.estimators_), candidates)


def read_bagging(model: Any, candidates: Candidates) -> Reading:
    draws, first = _draws_for_each(model.max_samples, candidates), model.estimators_[0]
    sample = (Sample.bootstrap if model.bootstrap else Sample.without_replacement)(candidates.weights, draws)
    own, doubted = with_class_weights(first, replace(candidates, weights=sample.weight))
    samples = [replace(sample, weight=own.weights, doubted_classes=doubted)] * len(model.estimators_)
    # A tree that gets every column gets them in their own order.
    every = not model.bootstrap_features and len(model.estimators_features_[0]) == model.n_features_in_
    return _read(model.estimators_, samples, candidates, None if every else model.estimators_features_)


def read_adaboost(model: Any, candidates: Candidates) -> Reading:
    samples = _reweighted(model, candidates) if is_classifier(model) else _redrawn(model, candidates)
    return _read(model.estimators_, list(samples), candidates)


def _whole(candidates: Candidates, doubted: int) -> Sample:
    return Sample(candidates.weights, 1.0 * (candidates.weights > 0), doubted_classes=doubted)


def _draws_for_each(most: float | None, candidates: Candidates) -> float:
    """`most` is a share of the members' total weight, or a count."""
    if isinstance(most, int | np.integer):
        return most / (candidates.member_share * len(candidates))
    return 1.0 if most is None else most * float(candidates.weights.mean())


def _reweighted(model: Any, candidates: Candidates) -> Iterator[Sample]:
    """The members' weights sum to 1 in each round, and its error says by how much they were scaled for that."""
    inputs, first = as_tree_inputs(candidates.inputs), model.estimators_[0]
    weights_N = candidates.weights / candidates.weights.mean() / max(first.tree_.n_node_samples[0], 1)
    for tree, vote, error in zip(model.estimators_, model.estimator_weights_, model.estimator_errors_, strict=False):
        own, doubted = with_class_weights(first, replace(candidates, weights=weights_N))
        is_estimate = doubted or np.ptp(candidates.weights) > 0
        yield Sample(own.weights, doubted_classes=len(model.classes_) if is_estimate else 0)
        is_wrong_N = tree.tree_.predict(inputs).argmax(axis=1) != candidates.labels
        weights_N = weights_N * np.exp(vote * is_wrong_N) / (1 + error * np.expm1(vote))


def _redrawn(model: Any, candidates: Candidates) -> Iterator[Sample]:
    """Each round scales its errors by the members' largest, for which the candidates' stands in."""
    inputs, weights_N = as_tree_inputs(candidates.inputs), candidates.weights
    for tree, vote in zip(model.estimators_, model.estimator_weights_, strict=False):
        yield Sample.bootstrap(weights_N)
        errors_N = np.abs(tree.tree_.predict(inputs).ravel() - candidates.labels)
        errors_N /= errors_N.max() or 1
        losses_N = {"linear": errors_N, "square": errors_N**2, "exponential": -np.expm1(-errors_N)}[model.loss]
        weights_N = weights_N * np.exp(-vote * (1 - losses_N))
        weights_N /= weights_N.mean()


def _read(
    learners: Sequence[Any], samples: Sequence[Sample], candidates: Candidates, columns: Sequence[Rows] | None = None
) -> Reading:
    first, inputs = learners[0], as_tree_inputs(candidates.inputs)
    splits = [splits_of(each.tree_, inputs, columns[at] if columns else None) for at, each in enumerate(learners)]
    is_stripped, criterion = not has_counts(first.tree_), first.criterion
    unusual = ["monotonic_cst"] * (first.monotonic_cst is not None) + [criterion] * (criterion == "absolute_error")

    def voting() -> Iterator[VotingTree]:
        for learner, own, sample in zip(learners, splits, samples, strict=True):
            tree = learner.tree_
            variances_L = tree.impurity if criterion in _BY_VARIANCE and tree.n_outputs == 1 else None
            stored = () if is_stripped else (tree.n_node_samples, tree.weighted_n_node_samples, variances_L)
            yield VotingTree(own.leaf_N.astype(np.intp), tree.value, sample, 1e-12, *stored)

    clues, unexplained = np.zeros(len(candidates)), 1.0  # No threshold that was drawn at random is explained.
    if first.splitter == "best":
        thresholds = Thresholds(inputs, np.concatenate([each.feature for each in splits]), EXACT)
        for own, sample in zip(splits, samples, strict=True):
            clues += thresholds.within_nodes([own], Odds(candidates.member_share, sample.drawn))
        unexplained = thresholds.unexplained
    if unusual:  # The values are medians, or were clipped.
        counts = (each.counts() for each in voting())
        return Reading(filter(None, counts), len(learners), clues, f"a tree's {' and '.join(unusual)}")
    clues += sum(each.clues(candidates) for each in voting())
    sums = chain.from_iterable(each.sums(candidates) for each in voting())
    empty = np.mean([each.unexplained(candidates, own.left < 0) for each, own in zip(voting(), splits, strict=True)])
    return Reading(sums, len(learners) * first.n_outputs_, clues, unexplained=unexplained + float(empty))
