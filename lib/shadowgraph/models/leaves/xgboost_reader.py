"""XGBoost's leaves store a hessian and a value. Its trees show the rate and the penalties that its file leaves out."""

from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from shadowgraph.models.leaves import boosting
from shadowgraph.models.leaves.boosting import BoostedTree, Boosting, Loss
from shadowgraph.models.leaves.clues import EXACT, Odds, Thresholds
from shadowgraph.models.leaves.likely_steps import with_likely_steps
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.trained.xgboost_settings import has_sums, saved_learner, training_settings, trees_of
from shadowgraph.records import Floats

_USUAL = {"learning_rate": 0.3, "reg_lambda": 1.0, "reg_alpha": 0.0, "subsample": 1.0}
# Each makes a leaf's value something other than a Newton step, or its sample depend on the gradients.
_UNUSUAL = ("monotone_constraints", "max_delta_step", "sampling_method")
_ROUNDING = 3e-6  # It works in float32, and a rate that was read from the trees has five digits.


def read(model: Any, candidates: Candidates) -> Reading:
    import xgboost

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    learner = saved_learner(booster)
    if not (trees := trees_of(learner)):  # A linear booster.
        return Reading((), 0)
    if learner["gradient_booster"]["name"] != "gbtree" or int(trees[0]["tree_param"]["size_leaf_vector"]) > 1:
        return Reading((), 0, gap="XGBoost's DART, or its trees of several outputs")
    known, layout = training_settings(booster, learner), learner["gradient_booster"]["model"]
    objective, settings = learner["objective"]["name"], _USUAL | (known or {})
    loss, is_stripped = _loss(objective, settings), not has_sums(trees)
    unusual = [name for name in _UNUSUAL if name in settings]
    unusual += [f"objective {objective}"] * (loss is None)
    if objective.startswith(("binary", "reg")):
        loss = loss and partial(_favouring_ones, loss, settings.get("scale_pos_weight", 1))

    def predict(inputs: Any, **wanted: bool) -> Any:
        matrix = xgboost.DMatrix(inputs, missing=getattr(model, "missing", None), enable_categorical=True)
        return booster.predict(matrix, validate_features=False, **wanted)

    leaves_TN, side_by_side = candidates.leaves_by(partial(predict, pred_leaf=True)), layout["iteration_indptr"]
    rate = settings["learning_rate"] / int(layout["gbtree_model_param"]["num_parallel_tree"])
    every = [
        BoostedTree(
            leaf_N,
            np.array(tree["split_conditions"]),
            output,
            rate,
            settings["reg_lambda"],
            settings["reg_alpha"],
            hessians_L=None if is_stripped else np.array(tree["sum_hessian"]),
        )
        for tree, leaf_N, output in zip(trees, leaves_TN, layout["tree_info"], strict=True)
    ]
    rounds = [every[start:end] for start, end in pairwise(side_by_side)]
    start_C = predict(candidates.take(np.arange(1)).inputs, output_margin=True).astype(np.float64).ravel()
    for tree in every:
        start_C[tree.output] -= tree.values_L[tree.leaf_N[0]]
    start_NC = np.tile(start_C, (len(candidates), 1))
    fit = Boosting(candidates, None if unusual else loss, start_NC, settings["subsample"], _ROUNDING)

    features, cuts, left, kinds = (
        np.concatenate([tree[name] for tree in trees])
        for name in ("split_indices", "split_conditions", "left_children", "split_type")
    )
    features, cuts = np.where((left > 0) & (kinds == 0), features, -1), cuts.astype(np.float32).astype(np.float64)
    thresholds = Thresholds(candidates.inputs, features, EXACT)
    clues = thresholds.of_bins(features, cuts, Odds(candidates.member_share), at_a_value=True)
    gap = f"XGBoost's {' and '.join(unusual)}" if unusual else None
    reading = Reading(fit.sums(rounds), len(trees), clues, gap)
    return with_likely_steps(reading, fit, rounds) if known is None else reading


def _loss(objective: str, settings: dict[str, Any]) -> Loss | None:
    losses: dict[str, Loss] = {
        "reg:squarederror": boosting.squared,
        "reg:gamma": partial(boosting.tweedie, power=2),
        "reg:tweedie": partial(boosting.tweedie, power=settings.get("tweedie_variance_power", 1.5)),
        **dict.fromkeys(("binary:logistic", "binary:logitraw", "reg:logistic"), boosting.logistic),
        **dict.fromkeys(("multi:softprob", "multi:softmax"), partial(boosting.softmax, factor=2)),
    }
    return losses.get(objective)


def _favouring_ones(loss: Loss, factor: float, wanted_NC: Floats, raw_NC: Floats) -> tuple[Floats, Floats]:
    (gradients_NC, hessians_NC), weights_NC = loss(wanted_NC, raw_NC), np.where(wanted_NC == 1, factor, 1)
    return weights_NC * gradients_NC, weights_NC * hessians_NC
