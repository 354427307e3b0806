"""scikit-learn's two kinds of gradient boosting."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from shadowgraph.attacks.leaf_sums import LeafSums
from shadowgraph.models.leaves import boosting
from shadowgraph.models.leaves.boosting import BoostedTree, Boosting, Loss, in_rounds
from shadowgraph.models.leaves.clues import EXACT, Odds, Thresholds
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.leaves.sklearn_trees import as_tree_inputs, has_counts, splits_of
from shadowgraph.models.leaves.weights import with_class_weights
from shadowgraph.records import Floats, Rows

_LOSSES: dict[str, Loss] = {
    "squared_error": boosting.squared,
    "poisson": boosting.poisson,
    "gamma": partial(boosting.tweedie, power=2),
}


def _loss(model: Any, factor: float) -> Loss | None:
    if model.loss != "log_loss":
        return _LOSSES.get(model.loss)
    return boosting.logistic if model.n_trees_per_iteration_ == 1 else partial(boosting.softmax, factor=factor)


def read_exact(model: Any, candidates: Candidates) -> Reading:
    """Its leaves store a count and a step, and its other nodes the gradients' mean and variance."""
    inputs, outputs, rate = as_tree_inputs(candidates.inputs), model.n_trees_per_iteration_, model.learning_rate
    trees = [each.tree_ for each in model.estimators_.flat]
    splits, is_stripped = [splits_of(tree, inputs) for tree in trees], not has_counts(trees[0])
    every = [
        BoostedTree(
            own.leaf_N,
            rate * tree.value[:, 0, 0],
            number % outputs,
            rate,
            counts_L=None if is_stripped else tree.n_node_samples,
        )
        for number, (tree, own) in enumerate(zip(trees, splits, strict=True))
    ]
    loss = _loss(model, outputs / max(outputs - 1, 1))
    fit = Boosting(candidates, loss, model._raw_predict_init(inputs), model.subsample)
    rounds = in_rounds(every, outputs)

    def sums() -> Iterator[LeafSums | None]:
        for tree, (boosted, gradient_N, hessian_N) in zip(trees, fit.derivatives(rounds), strict=True):
            yield fit.of_tree(boosted, gradient_N, hessian_N)
            if loss and not is_stripped and tree.node_count > 1:
                yield fit.drawn(*_moments(tree, boosted.leaf_N.astype(np.intp), -gradient_N, candidates.weights))

    thresholds = Thresholds(inputs, np.concatenate([tree.feature for tree in trees]), EXACT)
    clues = thresholds.within_nodes(splits, Odds(candidates.member_share, model.subsample))
    gap = None if loss else f"gradient boosting's loss {model.loss}"
    return Reading(filter(None, sums()), 2 * len(trees), clues, gap)


def _moments(tree: Any, leaf_N: Rows, weighted_N: Floats, weights_N: Floats) -> tuple[Rows, Floats, Floats]:
    """A leaf's mean gives way to its step, so these sums are of the one or two leaves that hang from each node."""
    mean, inner = tree.value[:, 0, 0], np.flatnonzero(tree.children_left > 0)
    moments_LK = tree.weighted_n_node_samples[:, None] * np.column_stack([mean, tree.impurity + mean**2])
    moments_LK[tree.children_left < 0] = 0
    totals_LK, parent = moments_LK.copy(), np.zeros(tree.node_count, dtype=np.intp)
    for children in (tree.children_left[inner], tree.children_right[inner]):
        totals_LK[inner] -= moments_LK[children]
        parent[children] = inner
    return parent[leaf_N], np.column_stack([weighted_N, weighted_N**2 / weights_N.clip(1e-300)]), totals_LK


def read_binned(model: Any, candidates: Candidates) -> Reading:
    """Its leaves store a count and a step, and it keeps the edges of all its bins."""
    candidates, doubted = with_class_weights(model, candidates)
    inputs, mapper = model._preprocess_X(candidates.inputs, reset=False), model._bin_mapper
    categories, is_stripped = mapper.make_known_categories_bitsets(), not model._predictors[0][0].nodes["count"].any()

    def boosted(output: int, tree: Any) -> BoostedTree:
        numbered = tree.nodes.copy()
        numbered["value"] = np.arange(len(numbered))
        asked = type(tree)(numbered, tree.binned_left_cat_bitsets, tree.raw_left_cat_bitsets)
        leaf_N = asked.predict(inputs, *categories, n_threads=1).astype(np.intp)
        counts_L = None if is_stripped else tree.nodes["count"].astype(np.float64)
        step = model.learning_rate, model.l2_regularization
        return BoostedTree(leaf_N, tree.nodes["value"], output, *step, counts_L=counts_L)

    loss = _loss(model, 1) if model.monotonic_cst is None else None
    start_NC = np.tile(model._baseline_prediction, (len(candidates), 1))
    fit = Boosting(candidates, loss, start_NC, doubted_classes=doubted)
    edges = [
        () if is_kind else each for each, is_kind in zip(mapper.bin_thresholds_, mapper.is_categorical_, strict=True)
    ]
    nodes = np.concatenate([tree.nodes for trees in model._predictors for tree in trees])
    nodes = nodes[(nodes["is_leaf"] == 0) & (nodes["is_categorical"] == 0)]
    features = np.concatenate([nodes["feature_idx"], np.repeat(np.arange(len(edges)), [*map(len, edges)])])
    cuts, odds = np.concatenate([nodes["num_threshold"], *edges]), Odds(candidates.member_share)
    thresholds = Thresholds(inputs, features, EXACT, np.float64)
    return Reading(
        fit.sums([boosted(*each) for each in enumerate(trees)] for trees in model._predictors),
        model.n_iter_ * model.n_trees_per_iteration_,
        # A percentile falls on a member's value, or halfway between two.
        sum(thresholds.of_bins(features, cuts, odds, at_a_value) for at_a_value in (False, True)),
        None if loss else f"histogram boosting's {'monotonic_cst' if _loss(model, 1) else f'loss {model.loss}'}",
    )
