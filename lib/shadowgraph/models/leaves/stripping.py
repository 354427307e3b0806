"""Takes from a fitted tree model what prediction does not need. The leaves' values and the thresholds stay."""

import copy
import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from shadowgraph.models.trained import xgboost_settings
from shadowgraph.models.trained.parts import by_class, parts_of

# Each record's out-of-bag values and weights, each round's loss, and the seeds that give each tree's sample.
_NOT_NEEDED = (
    *("oob_score_", "oob_decision_function_", "oob_prediction_", "oob_improvement_", "oob_scores_"),
    *("train_score_", "validation_score_", "_sample_weight", "_seeds", "_rng", "_random_seed"),
    *("_feature_subsample_rng", "_n_samples", "_n_samples_bootstrap", "_max_samples"),
)
_LIGHTGBM_SUMS = re.compile(r"^(split_gain|leaf_weight|leaf_count|internal_\w+)=(.*)$", re.MULTILINE)


def stripped(model: Any) -> Any | None:
    """A copy with the very same predictions, of an estimator with all that it holds, or of a booster.

    None if it holds no tree that can be stripped. Feature importances and SHAP values need the original.
    """
    if not any(by_class(_STRIPPERS, part) not in (None, _forget) for part in parts_of(model)):
        return None
    own = copy.deepcopy(model)
    parts = parts_of(own)
    # A selector works out its columns from its trees' importances each time that it is used.
    needed = {id(each) for part in parts if type(part).__name__ == "SelectFromModel" for each in parts_of(part)}
    for part in parts:
        if id(part) not in needed and (strip := by_class(_STRIPPERS, part)):
            strip(part)
    return own


def _forget(model: Any) -> None:
    for name in _NOT_NEEDED:
        vars(model).pop(name, None)
    model.random_state = None


def _strip_tree(model: Any) -> None:
    _forget(model)
    if tree := getattr(model, "tree_", None):
        state = tree.__getstate__()
        nodes, values = state["nodes"].copy(), state["values"].copy()
        for name in ("impurity", "n_node_samples", "weighted_n_node_samples"):
            nodes[name] = 0
        values[nodes["left_child"] > 0] = 0
        tree.__setstate__(state | {"nodes": nodes, "values": values})


def _strip_histograms(model: Any) -> None:
    _forget(model)
    if not hasattr(model, "_predictors"):
        return
    for nodes in (tree.nodes for trees in model._predictors for tree in trees):
        nodes["count"] = nodes["gain"] = nodes["bin_threshold"] = 0
        nodes["value"][nodes["is_leaf"] == 0] = 0
    mapper = model._bin_mapper  # Its edges are members' values, and a tree has its own copy of those that it uses.
    edges = zip(mapper.bin_thresholds_, mapper.is_categorical_, strict=True)
    mapper.bin_thresholds_, mapper.random_state = [each if is_kind else np.zeros(0) for each, is_kind in edges], None


def _strip_lightgbm(booster: Any) -> None:
    text = _LIGHTGBM_SUMS.sub(
        lambda found: f"{found[1]}={' '.join('0' * len(found[2].split()))}", booster.model_to_string()
    )
    text = re.sub(r"^tree_sizes=.*\n", "", text, flags=re.MULTILINE)  # Without their lengths it reads them in turn.
    text = re.sub(r"^(\[\w*seed: ).*\]$", r"\g<1>0]", text, flags=re.MULTILINE)
    # Each feature's least and greatest value is some member's.
    text = re.sub(r"^feature_infos=.*$", lambda found: re.sub(r"\[.*?\]", "[0:0]", found[0]), text, flags=re.MULTILINE)
    booster.model_from_string(text)
    booster.params = {name: value for name, value in booster.params.items() if not name.endswith(("seed", "_state"))}
    booster.train_set, booster.valid_sets, booster.best_score = None, [], {}


def _strip_xgboost(booster: Any) -> None:
    saved = json.loads(booster.save_raw("json"))
    if (settings := xgboost_settings.training_settings(booster, saved["learner"])) is not None:
        saved["learner"]["attributes"][xgboost_settings.SETTINGS_NOTE] = json.dumps({"learning_rate": 0.3} | settings)
    for tree in xgboost_settings.trees_of(saved["learner"]):
        has_one_output = int(tree["tree_param"]["size_leaf_vector"]) <= 1  # Otherwise the weights are its values.
        for name in ("loss_changes", "sum_hessian", *["base_weights"] * has_one_output):
            tree[name] = [0.0] * len(tree[name])
    booster.load_model(bytearray(json.dumps(saved), "utf-8"))
    booster.set_param({"seed": 0, "random_state": 0})


_STRIPPERS: dict[str, Callable[[Any], None]] = {
    "sklearn.BaseDecisionTree": _strip_tree,
    "sklearn.BaseHistGradientBoosting": _strip_histograms,
    "lightgbm.Booster": _strip_lightgbm,
    "xgboost.Booster": _strip_xgboost,
    **dict.fromkeys(("sklearn.BaseEnsemble", "lightgbm.LGBMModel", "xgboost.XGBModel"), _forget),
}
