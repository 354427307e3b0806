"""What an ONNX file shows without being run: the files that hold its weights, and the shape of its trees."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np

from shadowgraph.data.features.expected import TreeShape
from shadowgraph.errors import InputError


def external_files(model: Any, where: str) -> list[str]:
    """Their paths, from the model's folder."""
    tensors = (each for each in messages(model, "TensorProto") if each.data_location == each.EXTERNAL)
    names = sorted({entry.value for each in tensors for entry in each.external_data if entry.key == "location"})
    for name in names:
        if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
            raise InputError(f"{where} keeps weights in '{name}', outside its own folder. Save them beside it.")
    return names


def messages(message: Any, kind: str) -> Iterator[Any]:
    """At any depth, as a branch or a function has nodes and tensors of its own."""
    if message.DESCRIPTOR.name == kind:
        yield message
        return
    for field, value in message.ListFields():
        if field.message_type:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from messages(each, kind)


def is_network(model: Any) -> bool:
    layers = ("Attention", "Conv", "Gemm", "GRU", "LSTM", "MatMul")
    # scikit-learn's converter also multiplies matrices, for kernels and projections.
    return model.producer_name != "skl2onnx" and any(node.op_type in layers for node in messages(model, "NodeProto"))


def tree_nodes(model: Any) -> list[Any]:
    return [node for node in messages(model, "NodeProto") if node.op_type.startswith("TreeEnsemble")]


def tree_shape(model: Any) -> TreeShape | None:
    """None unless it holds exactly one ensemble of trees."""
    import onnx

    kinds = ("TreeEnsembleClassifier", "TreeEnsembleRegressor")
    found = [node for node in messages(model, "NodeProto") if node.op_type in kinds]
    if len(found) != 1:
        return None
    given = {each.name: onnx.helper.get_attribute_value(each) for each in found[0].attribute}
    children: dict[int, dict[int, tuple[int, ...]]] = defaultdict(dict)
    lists = (given[f"nodes_{name}"] for name in ("treeids", "nodeids", "modes", "truenodeids", "falsenodeids"))
    for tree, node, mode, *both in zip(*lists, strict=True):
        children[tree][node] = () if mode == b"LEAF" else tuple(both)
    depths = [_depth(nodes) for nodes in children.values()]
    leaves = [(len(nodes) + 1) // 2 for nodes in children.values()]

    role = "class" if found[0].op_type == kinds[0] else "target"
    outputs = defaultdict(set)
    for tree, output in zip(given[f"{role}_treeids"], given[f"{role}_ids"], strict=True):
        outputs[tree].add(output)
    # A boosted classifier has a tree for each class in each round.
    per_round = len(set(given[f"{role}_ids"])) if all(len(each) == 1 for each in outputs.values()) else 1
    # A forest's trees vote, and boosting's add to a start, or pass through a link.
    is_boosted = given.get("post_transform", b"NONE") != b"NONE" or any(
        name.startswith("base_values") for name in given
    )
    is_boosted = is_boosted or _leaves_shrink(given, role)
    # Boosting always has some limit, though its later trees may stop short of it.
    depth = max(*depths, 1) if is_boosted and not _limit(leaves) else _limit(depths)
    return TreeShape(is_boosted, max(len(children) // per_round, 1), depth, _limit(leaves))


def _depth(children: dict[int, tuple[int, ...]]) -> int:
    level, depth = {next(iter(children))}, 0
    while (level := {child for node in level for child in children[node]}) and depth < len(children):
        depth += 1
    return depth


def _limit(sizes: list[int]) -> int | None:
    """The largest, if so many trees stop there that it must have been set."""
    return max(*sizes, 1) if sizes.count(max(sizes)) >= len(sizes) / 2 else None


def _leaves_shrink(given: dict[str, Any], role: str) -> bool:
    """LightGBM's regressors keep their start in the first tree. A forest's first and last trees are alike."""
    trees, values = np.array(given[f"{role}_treeids"]), np.abs(given.get(f"{role}_weights", ()))
    return len(values) > 0 and bool(values[trees == trees[-1]].mean() < values[trees == trees[0]].mean() / 2)
