"""What the formats hold that keep their state outside Python: ONNX, XGBoost, LightGBM and CatBoost."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from shadowgraph.files.catboost_parts import HashedTexts
from shadowgraph.models.trained.known_columns import known_categories
from shadowgraph.models.trained.onnx_files import messages

_CATBOOSTS_OWN_NOTES = ("params", "training", "output_options", "catboost_version_info")


@dataclass(frozen=True)
class Shown:
    parts: list[tuple[str, Any]]
    """Each by its name. The nodes of trees are left out."""
    has_trees: bool
    hashed: HashedTexts | None = None
    unread: str | None = None
    """A part that can't be seen into."""


def shown(value: Any) -> Shown | None:
    readers = (_READERS.get((each.__module__.partition(".")[0], each.__name__)) for each in type(value).__mro__)
    read = next(filter(None, readers), None)
    return read(value) if read else None


def _of_xgboost(booster: Any) -> Shown:
    categories = list(known_categories(booster, booster.feature_names or []).values())
    parts = [("categories", categories), ("feature_names", booster.feature_names), ("attributes", booster.attributes())]
    return Shown(parts, has_trees='"gblinear"' not in booster.save_config())


def _of_lightgbm(booster: Any) -> Shown:
    infos = re.search(r"^feature_infos=(.*)$", booster.model_to_string(num_iteration=1), re.MULTILINE)
    # A quantity has its range in brackets, and a column of categories has each of its codes.
    codes = [each.split(":") for each in (infos[1].split() if infos else ()) if re.fullmatch(r"[-\d:]+", each)]
    parts = [
        ("pandas_categorical", booster.pandas_categorical),
        ("feature_infos", [np.array(each, dtype=np.int64) for each in codes]),
        ("feature_names", booster.feature_name()),
    ]
    return Shown(parts, has_trees=True)


def _of_catboost(model: Any) -> Shown:
    """For embeddings it may keep the members' own, to find a record's neighbours among them."""
    if not model.is_fitted():  # As a search or an ensemble keeps its pattern.
        return Shown([], has_trees=False)
    notes = {name: each for name, each in dict(model.get_metadata()).items() if name not in _CATBOOSTS_OWN_NOTES}
    parts = [("feature_names", model.feature_names_), ("classes", model.classes_), ("metadata", notes)]
    return Shown(parts, True, HashedTexts(model), "embeddings" if model.get_embedding_feature_indices() else None)


def _of_onnx(model: Any) -> Shown:
    nodes = list(messages(model, "NodeProto"))
    for node in nodes:  # A loop or a branch has nodes of its own, which join the list.
        nodes += [inner for each in node.attribute for inner in messages(each, "NodeProto")]
    others = [node for node in nodes if not node.op_type.startswith("TreeEnsemble")]
    notes = [model.doc_string, model.graph.doc_string, *(each.value for each in model.metadata_props)]
    names = [each.name for each in model.graph.input]
    return Shown([*_tensors(model, others), ("metadata", notes), ("input", names)], len(others) < len(nodes))


def _tensors(model: Any, nodes: list[Any]) -> Iterator[tuple[str, Any]]:
    import onnx

    initializers = [(each.name, each) for each in model.graph.initializer]
    initializers += [(each.values.name, each) for each in model.graph.sparse_initializer]
    attributes = [(f"{node.op_type}.{each.name}", each) for node in nodes for each in node.attribute]
    for name, message in [*initializers, *attributes]:
        yield from ((name, onnx.numpy_helper.to_array(each)) for each in messages(message, "TensorProto"))
    for name, each in attributes:
        yield name, np.array(each.floats, dtype=np.float32)
        yield name, np.array(each.ints, dtype=np.int64)
        yield name, [text.decode(errors="replace") for text in (each.s, *each.strings) if text]


_READERS: dict[tuple[str, str], Callable[[Any], Shown]] = {
    ("xgboost", "Booster"): _of_xgboost,
    ("lightgbm", "Booster"): _of_lightgbm,
    ("catboost", "CatBoost"): _of_catboost,
    ("onnx", "ModelProto"): _of_onnx,
}
"""By library and class, so that none of them is imported for another's model."""
