"""Compiled code follows a tree's node arrays without checking them, so a damaged file could read any memory."""

import io
import json
import re
import zipfile
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from shadowgraph.models.trained.parts import visit_parts
from shadowgraph.models.trained.xgboost_settings import saved_learner, trees_of

# A set of up to 256 categories, in 32-bit words.
_BITSET_WORDS = 8


class DamagedTreeError(ValueError):
    pass


def check_trees(model: Any) -> None:
    """Of any object, with all that it holds."""
    visit_parts(model, _check_part)


def _check_part(part: Any) -> None:
    for kind in type(part).__mro__:
        if check := _CHECKS.get(kind.__name__):
            check(part)


def _need(holds: Any, fault: str) -> None:
    if not np.all(holds):
        raise DamagedTreeError(f"one of its trees {fault}.")


def _within(values: ArrayLike, limit: int, what: str) -> None:
    _need((np.asarray(values) >= 0) & (np.asarray(values) < limit), f"names {what} that does not exist")


def _check_nodes(splits: Any, left: Any, right: Any, features: Any, width: int) -> None:
    """No path from the root can loop, if no node has two parents and the root has none."""
    _need(len(splits) > 0, "is empty")
    children = np.concatenate([np.asarray(left)[splits], np.asarray(right)[splits]])
    _within(children, len(splits), "a node")
    _need(children.all() and len(np.unique(children)) == len(children), "has a loop")
    _within(np.asarray(features)[splits], width, "a feature")


def _check_tree(tree: Any, width: int | None = None) -> None:
    _need(0 < tree.node_count <= tree.capacity and tree.n_outputs > 0 and tree.max_n_classes > 0, "is empty")
    splits = tree.children_left != -1
    _check_nodes(splits, tree.children_left, tree.children_right, tree.feature, width or tree.n_features)
    _within(np.flatnonzero(splits), np.minimum(tree.children_left, tree.children_right)[splits], "a node")
    _need(tree.compute_node_depths().max() <= tree.max_depth + 1, "is deeper than it says")


def _check_owners(owners: Iterable[Any], width: int | None) -> None:
    """It is the owner that checks the records' width, whatever the tree says of its own."""
    for owner in owners:
        if hasattr(owner, "tree_"):
            _need(bool(width) and getattr(owner, "n_features_in_", None) == width, "has another number of features")
            _check_tree(owner.tree_, width)


def _check_boosting(model: Any) -> None:
    if hasattr(model, "estimators_"):
        _need(model.estimators_.shape[1] == model.n_trees_per_iteration_, "is for a class that does not exist")
        _need([hasattr(each, "tree_") for each in model.estimators_.flat], "is empty")
        _check_owners(model.estimators_.flat, getattr(model, "n_features_in_", None))


def _check_histogram_boosting(model: Any) -> None:
    for tree in (tree for trees in getattr(model, "_predictors", ()) for tree in trees):
        nodes, is_category = tree.nodes, np.asarray(model._bin_mapper.is_categorical_, dtype=bool)
        _need(len(is_category) == model.n_features_in_, "has another number of features")
        splits = nodes["is_leaf"] == 0
        _check_nodes(splits, nodes["left"], nodes["right"], nodes["feature_idx"], model.n_features_in_)
        by_category = nodes[splits & (nodes["is_categorical"] != 0)]
        _need(is_category[by_category["feature_idx"]], "takes a number for a category")
        for sets in (tree.raw_left_cat_bitsets, tree.binned_left_cat_bitsets):
            _within(by_category["bitset_idx"], len(sets) * (sets.shape[1:] == (_BITSET_WORDS,)), "a set of categories")


def _check_neighbours(tree: Any) -> None:
    """A k-d tree or a ball tree. The children of node i are 2i + 1 and 2i + 2."""
    rows, order, nodes, bounds = (np.asarray(each) for each in tree.get_arrays())
    sides = 2 if "KD" in type(tree).__name__ else 1
    _need(len(nodes) > 0 and bounds.shape == (sides, len(nodes), rows.shape[1]), "has bounds of the wrong shape")
    _within(order, len(rows), "a record")
    _within([nodes["idx_start"], nodes["idx_end"]], len(order) + 1, "a record")
    _within(2 * np.flatnonzero(nodes["is_leaf"] == 0) + 2, len(nodes), "a node")


def check_xgboost(booster: Any) -> None:
    learner = saved_learner(booster)
    for tree in trees_of(learner):
        left, right = np.array(tree["left_children"]), tree["right_children"]
        _check_nodes(left != -1, left, right, tree["split_indices"], booster.num_features())


def check_lightgbm_text(model: str) -> None:
    """Before LightGBM has it, as even saving a model counts the splits on each feature."""
    head, *trees = lightgbm_fields(model)
    width = int(head["max_feature_idx"]) + 1
    for fields in trees:
        if count := int(fields["num_leaves"]) - 1:
            lists = [np.array(fields[name].split(), int) for name in ("left_child", "right_child", "split_feature")]
            _need([len(each) == count for each in lists], "has lists of the wrong length")
            _within(np.maximum(lists[0], lists[1]).clip(0), count, "a node")
            # The lists hold only the nodes that split, and name leaf i as -1 - i.
            lists[:2] = [np.where(each < 0, count - 1 - each, each) for each in lists[:2]]
            left, right, features = (np.pad(each, (0, count + 1)) for each in lists)
            _check_nodes(np.arange(2 * count + 1) < count, left, right, features, width)


def lightgbm_fields(model: str) -> list[dict[str, str]]:
    """Those of the text's head, and then of each tree."""
    parts = model.partition("end of trees")[0].split("\nTree=")
    return [dict(re.findall(r"^(\w+)=(.*?)\r?$", text, re.MULTILINE)) for text in parts]


def check_skops_texts(data: bytes) -> None:
    """The LightGBM models within a skops file, which holds each as a string."""

    def check(node: dict[str, Any]) -> None:
        is_value = node.get("__loader__") == "JsonNode"
        if is_value and isinstance(text := json.loads(node["content"]), str) and "\nTree=" in text:
            check_lightgbm_text(text)

    json.loads(zipfile.ZipFile(io.BytesIO(data)).read("schema.json"), object_hook=check)


_CHECKS: dict[str, Any] = {
    "Tree": _check_tree,
    "BaseDecisionTree": lambda model: _check_owners([model], getattr(model, "n_features_in_", None)),
    "BaseGradientBoosting": _check_boosting,
    "BaseHistGradientBoosting": _check_histogram_boosting,
    "BinaryTree32": _check_neighbours,
    "BinaryTree64": _check_neighbours,
    "Booster": lambda booster: check_xgboost(booster) if hasattr(booster, "save_raw") else None,
}
