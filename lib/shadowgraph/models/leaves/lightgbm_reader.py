"""LightGBM's leaves store a count, a hessian and a value. Its file lists every parameter."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from shadowgraph.models.leaves import boosting
from shadowgraph.models.leaves.boosting import BoostedTree, Boosting, Loss, in_rounds
from shadowgraph.models.leaves.clues import EXACT, Odds, Thresholds
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.leaves.weights import with_class_weights
from shadowgraph.models.trained.lightgbm_settings import saved_parameters
from shadowgraph.models.trained.tree_checks import lightgbm_fields
from shadowgraph.records import Floats

# Each makes a leaf's value something other than a Newton step, or its sample depend on the gradients.
_USUAL = {
    **{"boosting": "gbdt", "data_sample_strategy": "bagging", "pos_bagging_fraction": 1, "neg_bagging_fraction": 1},
    **dict.fromkeys(("linear_tree", "path_smooth", "max_delta_step", "use_quantized_grad", "reg_sqrt"), 0),
}


def read(model: Any, candidates: Candidates) -> Reading:
    booster = getattr(model, "booster_", model)
    saved, (head, *trees) = saved_parameters(booster), lightgbm_fields(booster.model_to_string())
    outputs, loss = int(head["num_tree_per_iteration"]), _loss(saved)
    unusual = [name for name, usual in _USUAL.items() if saved.get(name, usual) != usual]
    unusual += ["monotone_constraints"] * any(saved.get("monotone_constraints") or ())
    unusual += [f"objective {saved['objective']}"] * (loss is None)
    candidates, doubted = _weighted(saved, *with_class_weights(model, candidates))
    is_stripped = not has_counts(booster)
    leaves_TN = candidates.leaves_by(partial(booster.predict, pred_leaf=True, num_threads=1))

    def boosted(number: int) -> BoostedTree:
        tree, is_first = trees[number], number < outputs
        stored = {} if is_stripped else {"counts_L": "leaf_count", "hessians_L": "leaf_weight"}
        return BoostedTree(
            leaves_TN[number],
            _numbers(tree, "leaf_value"),
            number % outputs,
            # The first round's values include the start, which the file doesn't keep apart.
            None if is_first and saved["boost_from_average"] else float(tree["shrinkage"]),
            _penalties(tree, head, saved),
            saved["lambda_l1"],
            **{field: _numbers(tree, name) for field, name in stored.items()},
        )

    sampled = saved["bagging_fraction"] if saved["bagging_freq"] else 1.0
    start_NC = np.zeros((len(candidates), outputs))
    fit = Boosting(candidates, None if unusual else loss, start_NC, sampled, doubted_classes=doubted)
    features, cuts, kinds = (
        np.concatenate([_numbers(tree, name) for tree in trees])
        for name in ("split_feature", "threshold", "decision_type")
    )
    features = np.where(kinds % 2, -1, features).astype(np.intp)  # The lowest bit marks a split by category.
    thresholds = Thresholds(candidates.inputs, features, EXACT, np.float64)
    return Reading(
        fit.sums(in_rounds([*map(boosted, range(len(trees)))], outputs)),
        len(trees),
        thresholds.of_bins(features, cuts, Odds(candidates.member_share)),
        f"LightGBM's {' and '.join(unusual)}" if unusual else None,
    )


def has_counts(booster: Any) -> bool:
    return _numbers(lightgbm_fields(booster.model_to_string(num_iteration=1))[-1], "leaf_count").any().item()


def _numbers(tree: dict[str, str], name: str) -> Floats:
    return np.array(tree.get(name, "").split(), dtype=np.float64)


def _loss(saved: dict[str, Any]) -> Loss | None:
    classes, sigmoid = saved["num_class"], partial(boosting.logistic, slope=saved["sigmoid"])
    losses: dict[str, Loss] = {
        "regression": boosting.squared,
        "binary": sigmoid,
        "cross_entropy": boosting.logistic,
        "multiclass": partial(boosting.softmax, factor=classes / max(classes - 1, 1)),
        "poisson": partial(boosting.poisson, caution=saved["poisson_max_delta_step"]),
        "gamma": partial(boosting.tweedie, power=2),
        "tweedie": partial(boosting.tweedie, power=saved["tweedie_variance_power"]),
        "huber": lambda wanted, raw: ((raw - wanted).clip(-saved["alpha"], saved["alpha"]), np.ones_like(raw)),
    }
    if not saved["is_unbalance"] and saved["scale_pos_weight"] == 1:
        losses["multiclassova"] = sigmoid
    return losses.get(saved["objective"])


def _weighted(saved: dict[str, Any], candidates: Candidates, doubted: int) -> tuple[Candidates, int]:
    if saved["objective"] != "binary":
        return candidates, doubted
    factors = np.array([1.0, saved["scale_pos_weight"]])
    if saved["is_unbalance"]:
        counts = np.bincount(candidates.labels, minlength=2).clip(1)
        factors, doubted = factors * counts.max() / counts, 2
    return replace(candidates, weights=candidates.weights * factors[candidates.labels]), doubted


def _penalties(tree: dict[str, str], head: dict[str, str], saved: dict[str, Any]) -> Floats:
    """A split between sets of categories adds a penalty of its own to its two leaves."""
    penalties_L = np.full(int(tree["num_leaves"]), float(saved["lambda_l2"]))
    if int(tree["num_cat"]):
        bins = np.array([each.count(":") + 1 for each in head["feature_infos"].split()])
        has_many = bins[_numbers(tree, "split_feature").astype(int)] > saved["max_cat_to_onehot"]
        by_sets = has_many & (_numbers(tree, "decision_type") % 2 == 1)
        children = np.concatenate([_numbers(tree, side)[by_sets] for side in ("left_child", "right_child")])
        penalties_L[-1 - children[children < 0].astype(int)] += saved["cat_l2"]
    return penalties_L
