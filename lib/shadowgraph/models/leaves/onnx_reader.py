"""Trees in ONNX keep their leaves' values and their thresholds, and nothing of how they were trained."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np

from shadowgraph.data.labels.classes import positions
from shadowgraph.models.leaves import boosting
from shadowgraph.models.leaves.boosting import BoostedTree, Boosting, in_rounds
from shadowgraph.models.leaves.clues import FLOAT32, Odds, Splits, Thresholds
from shadowgraph.models.leaves.likely_steps import with_likely_steps
from shadowgraph.models.leaves.listing import among
from shadowgraph.models.leaves.reading import Candidates, Reading
from shadowgraph.models.leaves.votes import Sample, VotingTree
from shadowgraph.models.trained.onnx_files import tree_nodes, tree_shape
from shadowgraph.models.trained.onnx_models import OnnxModel
from shadowgraph.records import Floats, Rows

_SHARES_ROUNDING = 1e-5  # A leaf's shares are kept in float32, and some as 1 less the others.
_NOT_NUMERIC = (b"LEAF", b"BRANCH_EQ", b"BRANCH_NEQ", b"BRANCH_MEMBER")


@dataclass(frozen=True)
class _Tree:
    splits: Splits
    values_LC: Floats
    output: int


def read(model: OnnxModel, candidates: Candidates) -> Reading:
    """The candidates' inputs are `Examples`, which the model feeds to its graph."""
    import onnx

    (node, *_), shape = tree_nodes(model.proto), tree_shape(model.proto)
    if shape is None or node not in model.proto.graph.node:
        return Reading((), 0, gap="several ensembles of trees in one ONNX graph, or one in its newest form")
    given = {each.name.removesuffix("_as_tensor"): onnx.helper.get_attribute_value(each) for each in node.attribute}
    given = {name: onnx.numpy_helper.to_array(each) if hasattr(each, "dims") else each for name, each in given.items()}
    role = "class" if "class_ids" in given else "target"
    if classes := [*map(bytes.decode, given.get("classlabels_strings", ())), *given.get("classlabels_int64s", ())]:
        known = positions(classes, candidates.inputs.class_names)
        candidates = replace(candidates, labels=among(known, candidates.labels)) if known.min() >= 0 else candidates
    inputs_NF, leaves_NT = _asked(model, node, given, candidates)
    trees = list(_trees(given, role, leaves_NT))
    features, cuts = (
        np.concatenate([getattr(each.splits, name) for each in trees]) for name in ("feature", "threshold")
    )
    thresholds, share = Thresholds(inputs_NF, features, FLOAT32), candidates.member_share

    if not shape.is_boosted:
        weights = candidates.weights
        sample = Sample.bootstrap(weights) if len(trees) > 1 else Sample(weights)
        votes = [_voting(each, len(trees), given, role, sample) for each in trees]
        clues = thresholds.within_nodes((each.splits for each in trees), Odds(share, sample.drawn))
        clues += sum(each.clues(candidates) for each in votes)
        empty = np.mean(
            [each.unexplained(candidates, own.splits.left < 0) for each, own in zip(votes, trees, strict=True)]
        )
        sums = chain.from_iterable(each.sums(candidates) for each in votes)
        return Reading(sums, len(trees), clues, unexplained=thresholds.unexplained + float(empty))

    outputs = len({each.output for each in trees})
    loss = boosting.squared if role == "target" else boosting.logistic if outputs == 1 else boosting.softmax
    start_C = np.resize(np.asarray(given.get("base_values", [0.0]))[-outputs:], outputs)
    every = [
        BoostedTree(each.splits.leaf_N, each.values_LC[:, each.output], each.output if outputs > 1 else 0)
        for each in trees
    ]
    fit = Boosting(candidates, loss, np.tile(start_C, (len(candidates), 1)), rounding=_SHARES_ROUNDING)
    # The file doesn't name its library, but only XGBoost asks whether a value is less than the threshold.
    is_xgboost = b"BRANCH_LT" in given["nodes_modes"]
    clues = thresholds.of_bins(features, cuts, Odds(share), at_a_value=is_xgboost)
    if not is_xgboost:
        clues = np.maximum(clues, thresholds.within_nodes((each.splits for each in trees), Odds(share)))
    return with_likely_steps(Reading((), len(trees), clues), fit, in_rounds(every, outputs))


def _asked(model: OnnxModel, node: Any, given: dict[str, Any], candidates: Candidates) -> tuple[Floats, Floats]:
    """Each candidate's features and leaves. The runtime finds them, in trees whose leaves have their ids as values."""
    import onnx

    is_leaf = np.array(given["nodes_modes"]) == b"LEAF"
    trees, leaves = (np.array(given[f"nodes_{name}"])[is_leaf] for name in ("treeids", "nodeids"))
    distinct, places = np.unique(trees, return_inverse=True)
    numbering = onnx.helper.make_node(
        "TreeEnsembleRegressor",
        node.input,
        ["shadowgraph_leaves"],
        domain=node.domain,
        n_targets=len(distinct),
        target_treeids=trees.tolist(),
        target_nodeids=leaves.tolist(),
        target_ids=places.tolist(),
        target_weights=leaves.astype(float).tolist(),
    )
    numbering.attribute.extend(each for each in node.attribute if each.name.startswith("nodes_"))
    copying = onnx.helper.make_node("Identity", node.input, ["shadowgraph_features"])
    changed = onnx.ModelProto()
    changed.CopyFrom(model.proto)
    graph, place = changed.graph, list(model.proto.graph.node).index(node)
    del graph.node[place:], graph.output[:], graph.value_info[:]
    graph.node.extend([copying, numbering])
    graph.output.extend(onnx.ValueInfoProto(name=name) for name in (*copying.output, *numbering.output))
    if not any(each.domain in ("", "ai.onnx") for each in changed.opset_import):
        changed.opset_import.add(domain="", version=13)
    inputs_NF, leaves_NT = model.outputs_of(changed, candidates.inputs)
    return inputs_NF, leaves_NT


def _trees(given: dict[str, Any], role: str, leaves_NT: Floats) -> Iterator[_Tree]:
    def rows_by_tree(ids: Any) -> list[Rows]:
        order = np.argsort(ids, kind="stable")
        return np.split(order, np.flatnonzero(np.diff(np.asarray(ids)[order])) + 1)

    ids, left, right, feature = (
        np.array(given[f"nodes_{name}"]) for name in ("nodeids", "truenodeids", "falsenodeids", "featureids")
    )
    modes, cuts = np.array(given["nodes_modes"]), np.array(given["nodes_values"], dtype=np.float64)
    left, feature = np.where(modes == b"LEAF", -1, left), np.where(np.isin(modes, _NOT_NUMERIC), -1, feature)
    leaves, outputs, weights = (np.array(given[f"{role}_{name}"]) for name in ("nodeids", "ids", "weights"))
    by_tree = rows_by_tree(given["nodes_treeids"]), rows_by_tree(given[f"{role}_treeids"]), leaves_NT.T
    for nodes, held, leaf_N in zip(*by_tree, strict=True):
        row = np.full(ids[nodes].max() + 1, nodes[0])  # An id that no node has is never reached.
        row[ids[nodes]] = nodes
        values_LC = np.zeros((len(row), outputs.max() + 1))
        np.add.at(values_LC, (leaves[held], outputs[held]), weights[held])
        own_left = np.where(np.isin(np.arange(len(row)), ids[nodes]), left[row], -1)
        splits = Splits(own_left, right[row], feature[row], cuts[row], leaf_N.astype(np.intp))
        yield _Tree(splits, values_LC, int(outputs[held[0]]))


def _voting(tree: _Tree, trees: int, given: dict[str, Any], role: str, sample: Sample) -> VotingTree:
    values_LC = tree.values_LC * (1 if given.get("aggregate_function") == b"AVERAGE" else trees)
    if role == "class":
        values_LC = np.column_stack([1 - values_LC, values_LC]) if values_LC.shape[1] == 1 else values_LC
        values_LC = np.where(values_LC < _SHARES_ROUNDING, 0, np.where(values_LC > 1 - _SHARES_ROUNDING, 1, values_LC))
    return VotingTree(tree.splits.leaf_N, values_LC[:, None, :], sample, 2 * FLOAT32)
