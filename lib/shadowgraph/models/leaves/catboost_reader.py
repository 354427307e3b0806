"""CatBoost's leaves store a weight and a value, and its tables count each combination of categories by class.

In training, a record takes a split on a category's statistics by the records before it in a random order, and so may
reach another leaf than it does later. Leaves that differ only by such splits are therefore read together, as a *cell*.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd
import scipy.special
from scipy.spatial.distance import cdist

from shadowgraph.attacks.leaf_sums import LeafSums, sum_by_leaf
from shadowgraph.models.leaves.boosting import wanted_outputs
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.trained import catboost_hashes
from shadowgraph.records import Floats, Rows

_LOSSES = ("Logloss", "CrossEntropy", "MultiClass", "RMSE")
_NO_KEY = np.iinfo(np.uint64).max  # An empty place in a table, which is exported with another's counts.
_USUAL = {"leaf_estimation_method": "Newton", "model_shrink_rate": 0, "langevin": False, "task_type": "CPU"}
# The variance of a member's gradient that the file does not let one work out, over its square. On Adult, most leaves
# are within these: the first where a leaf took several steps, and the second after splits on statistics.
_AFTER_SEVERAL_STEPS, _AFTER_STATISTICS = 0.02, 0.3


def read(model: Any, candidates: Candidates) -> Reading:
    used = model.get_all_params()
    has_texts = bool(model.get_text_feature_indices() or model.get_embedding_feature_indices())
    saved = None if has_texts else catboost_hashes.as_json(model)
    if factors := used.get("class_weights"):
        candidates = replace(candidates, weights=candidates.weights * np.array(factors)[candidates.labels])
    unusual = [name for name, usual in _USUAL.items() if used.get(name, usual) != usual]
    unusual += ["monotone_constraints"] * bool(used.get("monotone_constraints"))
    unusual += [f"loss {used['loss_function']}"] * (used["loss_function"] not in _LOSSES)
    trees = _trees(model, saved, candidates)
    sums = chain(_weights(model, trees, candidates), () if unusual else _steps(model, trees, candidates))
    tables = list(_tables(saved, candidates, len(model.classes_))) if saved else []
    unusual += ["statistics of texts or embeddings"] * has_texts
    unusual += ["uneven trees of categories"] * any(each.is_unread for each in trees)
    gap = f"CatBoost's {' and '.join(unusual)}" if unusual else None
    return Reading(chain(tables, sums), 2 * len(trees) + len(tables), gap=gap)


@dataclass(frozen=True)
class _Tree:
    leaf_N: Rows
    cell_L: Rows
    values_LC: Floats
    weights_L: Floats | None
    is_unread: bool
    """Whether its cells are not known, so that it is taken as one."""

    @property
    def cells(self) -> int:
        return int(self.cell_L.max()) + 1

    def sums(self, terms_NK: Floats, totals_LK: Floats, spread: float = 0.0) -> LeafSums:
        return LeafSums(self.cell_L[self.leaf_N], terms_NK, sum_by_leaf(self.cell_L, totals_LK, self.cells), spread)


def _trees(model: Any, saved: dict[str, Any] | None, candidates: Candidates) -> list[_Tree]:
    leaves_TN = candidates.leaves_by(lambda rows: model.calc_leaf_indexes(rows, thread_count=1))
    ends = np.cumsum(model.get_tree_leaf_counts())
    values = np.split(model.get_leaf_values().reshape(ends[-1], -1), ends[:-1])
    is_uneven = model.get_all_params()["grow_policy"] != "SymmetricTree"
    found = []
    parts = zip(
        leaves_TN, values, _leaf_weights(model, saved, values), _by_statistics(model, saved, candidates), strict=True
    )
    for leaf_N, values_LC, weights_L, by_statistics in parts:
        leaves = np.arange(len(values_LC))
        # In a symmetric tree, each split is one bit of a leaf's number.
        mask = -any(by_statistics) if is_uneven else sum(each << bit for bit, each in enumerate(by_statistics))
        cell_L = np.unique(leaves & ~mask, return_inverse=True)[1]
        found.append(_Tree(leaf_N, cell_L, values_LC, weights_L, is_uneven and any(by_statistics)))
    return found


def _leaf_weights(model: Any, saved: dict[str, Any] | None, values: list[Floats]) -> list[Any]:
    """The library's own method fails for a model of several outputs."""
    if values[0].shape[1] == 1:
        return np.split(model.get_leaf_weights(), np.cumsum([len(each) for each in values])[:-1])
    if saved is None:
        return [None] * len(values)
    if "oblivious_trees" in saved:
        return [np.array(tree["leaf_weights"], dtype=np.float64) for tree in saved["oblivious_trees"]]

    def of_tree(root: dict[str, Any], values_LC: Floats) -> Floats:
        """Its leaves are listed in another order, so they are known by their values."""
        for node in (nodes := [root]):
            nodes += [node[side] for side in ("left", "right") if side in node]
        leaves = [node for node in nodes if "weight" in node]
        nearest_L = cdist(values_LC, [leaf["value"] for leaf in leaves]).argmin(axis=1)
        return np.array([leaves[each]["weight"] for each in nearest_L], dtype=np.float64)

    return list(map(of_tree, saved["trees"], values))


def _by_statistics(model: Any, saved: dict[str, Any] | None, candidates: Candidates) -> list[list[bool]]:
    """For each tree's splits, whether they are on statistics of a category or of a text."""
    if saved and "oblivious_trees" in saved:
        return [
            [each["split_type"] == "OnlineCtr" for each in tree["splits"] or ()] for tree in saved["oblivious_trees"]
        ]
    if saved:
        return [["OnlineCtr" in json.dumps(tree)] for tree in saved["trees"]]
    import catboost

    places = {
        f"{kind}_features": getattr(model, f"get_{kind}_feature_indices")() for kind in ("cat", "text", "embedding")
    }
    pool = catboost.Pool(candidates.inputs, **{name: each for name, each in places.items() if each})
    # Only what draws its trees shows the splits of a model with texts.
    described = (model._get_tree_splits(tree, pool) for tree in range(model.tree_count_))
    return [["counter_type=" in each or "calcer_id=" in each for each in splits] for splits in described]


def _weights(model: Any, trees: list[_Tree], candidates: Candidates) -> Iterator[LeafSums]:
    """They are of all the members, whatever sample a tree's splits were chosen on."""
    weights_N1, spread = candidates.weights[:, None], 0.0
    if _shuffles(model, candidates):  # Each member then adds the weight of whichever had its place before.
        weights_N1, spread = np.full_like(weights_N1, mean := weights_N1.mean()), float(weights_N1.var() / mean**2)
    for tree in trees:
        if tree.cells > 1 and tree.weights_L is not None:
            yield tree.sums(weights_N1, tree.weights_L[:, None], spread)


def _shuffles(model: Any, candidates: Candidates) -> bool:
    used, columns = model.get_all_params(), pd.DataFrame(candidates.inputs)
    sizes = (columns.iloc[:, place].nunique() for place in model.get_cat_feature_indices())
    has_statistics = any(size > used["one_hot_max_size"] for size in sizes)
    return not used.get("has_time") and (has_statistics or used["boosting_type"] == "Ordered")


def _steps(model: Any, trees: list[_Tree], candidates: Candidates) -> Iterator[LeafSums]:
    """One Newton step leaves its members' gradients, to first order, at what the penalty holds back."""
    used, (scale, start) = model.get_all_params(), model.get_scale_and_bias()
    weights_N1, steps, loss = candidates.weights[:, None], used["leaf_estimation_iterations"], used["loss_function"]
    raw_NC = np.zeros((len(candidates), trees[0].values_LC.shape[1])) + start
    wanted_NC, penalty = wanted_outputs(candidates.labels, raw_NC.shape[1]), used["l2_leaf_reg"] * weights_N1.mean()
    spread = _AFTER_SEVERAL_STEPS if steps > 1 or np.ptp(weights_N1) else 0.0
    for tree in trees:
        spread = _AFTER_STATISTICS if tree.cells < len(tree.cell_L) else spread
        step_LC = tree.values_LC / used["learning_rate"]
        step_NC = step_LC[tree.leaf_N]
        fit_NC = _fitted(loss, raw_NC + step_NC * (steps > 1))
        bend_NC = np.ones_like(fit_NC) if loss == "RMSE" else fit_NC * (1 - fit_NC)
        if steps == 1:
            shared_NC = fit_NC * (fit_NC * step_NC).sum(axis=1, keepdims=True)
            moved_NC = fit_NC * step_NC - shared_NC if loss == "MultiClass" else bend_NC * step_NC
            sums = tree.sums(weights_N1 * (fit_NC - wanted_NC + moved_NC), -penalty * step_LC, spread)
        else:  # Each further step leaves a share of the gradient, which is small unless the leaf is.
            bend_LC = candidates.member_share * sum_by_leaf(tree.leaf_N, weights_N1 * bend_NC, len(step_LC)) + 1e-9
            left_LC = (penalty / (bend_LC + penalty)) ** steps
            sums = tree.sums(weights_N1 * (fit_NC - wanted_NC), -step_LC * bend_LC * left_LC / (1 - left_LC), spread)
        if spread:  # In a small cell the estimates are too rough.
            bends = candidates.member_share * np.bincount(sums.leaf_N, (weights_N1 * bend_NC).sum(axis=1), tree.cells)
            sums = replace(sums, leaf_N=np.where(bends[sums.leaf_N] > 2 * penalty, sums.leaf_N, -1))
        if tree.cells > 1 and (sums.leaf_N >= 0).any():
            yield sums
        raw_NC += scale * tree.values_LC[tree.leaf_N]


def _fitted(loss: str, raw_NC: Floats) -> Floats:
    if loss == "RMSE":
        return raw_NC
    return np.asarray(scipy.special.softmax(raw_NC, axis=1) if loss == "MultiClass" else scipy.special.expit(raw_NC))


def _tables(saved: dict[str, Any], candidates: Candidates, classes: int) -> Iterator[LeafSums]:
    """A combination that a table lacks had no member, unless the tables were cut to a size."""
    columns, features = pd.DataFrame(candidates.inputs), saved["features_info"]
    hashes = [
        catboost_hashes.of_categories(columns.iloc[:, each["flat_feature_index"]])
        for each in features.get("categorical_features", ())
    ]
    limit = saved["model_info"]["params"]["cat_feature_params"]["ctr_leaf_count_limit"]

    def part(element: dict[str, Any]) -> Any:
        if "float_feature_index" not in element:
            own = hashes[element["cat_feature_index"]]
            return own == element["value"] if "value" in element else own
        feature = features["float_features"][element["float_feature_index"]]
        values = columns.iloc[:, feature["flat_feature_index"]].to_numpy(np.float32, na_value=np.nan)
        return (values > np.float32(element["border"])) | (
            np.isnan(values) & (feature["nan_value_treatment"] == "AsTrue")
        )

    for name, table in saved.get("ctr_data", {}).items():
        described, listed, stride = json.loads(name), table["hash_map"], table["hash_stride"]
        if described["type"] not in ("Borders", "Buckets", "Counter", "FeatureFreq"):
            continue  # It holds the labels' sums, beside a table of the same counts.
        keys = pd.Index(np.array(list(map(int, listed[::stride])), dtype=np.uint64))
        counts_LK = np.column_stack([listed[place::stride] for place in range(1, stride)]).astype(np.float64)
        keys, counts_LK = keys[keys != _NO_KEY], counts_LK[keys != _NO_KEY]
        row_N = keys.get_indexer(catboost_hashes.of_combination([part(each) for each in described["identifier"]]))
        if len(keys) < limit:
            row_N, counts_LK = np.where(row_N < 0, len(keys), row_N), np.pad(counts_LK, ((0, 1), (0, 0)))
        if counts_LK.shape[1] == classes:
            yield LeafSums(row_N, wanted_outputs(candidates.labels, classes), counts_LK)
        else:
            yield LeafSums(row_N, np.ones((len(row_N), 1)), counts_LK.sum(axis=1, keepdims=True))
