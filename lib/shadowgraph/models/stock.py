"""Stock learners, for a target that doesn't say how it was trained."""

import math
from typing import Any

from sklearn import ensemble, linear_model, neighbors, neural_network, tree
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, MaxAbsScaler, OneHotEncoder, StandardScaler

from shadowgraph.data.features.expected import TreeShape
from shadowgraph.inputs import KINDS

_MOST_CATEGORIES = 100
# What no file shows. Each is two or three times the last, which is about as much as the choice can tell apart.
_LEAF_SIZES, _RATES = (1, 3, 8, 20, 50), (0.02, 0.05, 0.1, 0.3)
# Boosting without bins is slow, and deeper trees mostly come from libraries that use them.
_DEEPEST_EXACT = 5


def stock_learners(kind: str, role: str) -> dict[str, Any]:
    """By their descriptions. `kind` is the kind of input, and `role` a task's `estimator_role`."""
    inputs, regression, sparse = KINDS[kind], role == "Regressor", _is_sparse_once_encoded(kind)
    forest, boosting = (getattr(ensemble, name + role) for name in ("RandomForest", "HistGradientBoosting"))
    single = getattr(tree, f"DecisionTree{role}")
    network = getattr(neural_network, f"MLP{role}")(max_iter=60, batch_size=128)
    trees = {
        "a random forest": forest(),
        "a random forest with leaves of 5": forest(min_samples_leaf=5),
        "a random forest of depth 6": forest(max_depth=6),
        "a decision tree": single(),
        **{f"a decision tree of depth {depth}": single(max_depth=depth) for depth in (3, 6)},
    }
    if not sparse:
        trees |= {f"{n} rounds of boosting": boosting(max_iter=n, early_stopping=False) for n in (100, 250)}
        trees["100 rounds of boosting at depth 3"] = boosting(max_depth=3, early_stopping=False)
    scaled = {
        "a linear model": linear_model.Ridge() if regression else linear_model.LogisticRegression(max_iter=300),
        "5 nearest neighbours": getattr(neighbors, f"KNeighbors{role}")(),
        "a small network": TransformedTargetRegressor(network, transformer=StandardScaler()) if regression else network,
    }
    scaler = "passthrough" if inputs.holds_text or inputs.has_pixels else MaxAbsScaler() if sparse else StandardScaler()
    return {name: make_pipeline(stock_encoder(kind), learner) for name, learner in trees.items()} | {
        name: make_pipeline(stock_encoder(kind), scaler, learner) for name, learner in scaled.items()
    }


def learners_of_shape(shape: TreeShape, kind: str, role: str) -> dict[str, Any]:
    """Stock learners that grow such trees. They differ in what the shape leaves open."""
    # A limit on the leaves makes a tree grow best first, so it is not set for trees that merely fill their depth.
    is_full = shape.depth is not None and (shape.leaves or 0) >= 2**shape.depth
    limits = {"max_depth": shape.depth, "max_leaf_nodes": None if is_full or shape.leaves == 1 else shape.leaves}
    depth = f"a depth of {shape.depth}" if shape.depth else "any depth"
    size = f"up to {shape.leaves} leaves" if limits["max_leaf_nodes"] else depth
    learners = {}
    if shape.is_boosted:
        exact, binned = (getattr(ensemble, f"{name}GradientBoosting{role}") for name in ("", "Hist"))
        for rate in _RATES:
            name = f"{shape.rounds} rounds of boosting with {size}, a rate of {rate}"
            usual = {"max_iter": shape.rounds, "learning_rate": rate, "early_stopping": False, **limits}
            learners[f"{name} and leaves of 20"] = binned(**usual)
            if _is_sparse_once_encoded(kind) or (shape.depth or math.inf) <= _DEEPEST_EXACT:
                learners[f"{name} and leaves of 1"] = exact(n_estimators=shape.rounds, learning_rate=rate, **limits)
            else:
                learners[f"{name} and leaves of 3"] = binned(min_samples_leaf=3, l2_regularization=1, **usual)
    elif shape.rounds == 1:
        single = getattr(tree, f"DecisionTree{role}")
        learners[f"a decision tree with {size}"] = single(**limits)
        if 2 * (shape.leaves or 0) <= 2 ** (shape.depth or 0):  # One that fills most of its depth was stopped by it.
            learners |= {f"a decision tree with leaves of {n}": single(min_samples_leaf=n) for n in _LEAF_SIZES}
    else:
        for name, title in (("RandomForest", "a random forest"), ("ExtraTrees", "an extra-trees forest")):
            for least in _LEAF_SIZES:
                forest = getattr(ensemble, name + role)(shape.rounds, min_samples_leaf=least, **limits)
                learners[f"{title} of {shape.rounds} trees with {size} and leaves of {least}"] = forest
    return {name: make_pipeline(stock_encoder(kind), learner) for name, learner in learners.items()}


def _is_sparse_once_encoded(kind: str) -> bool:
    return KINDS[kind].holds_text or KINDS[kind].is_sparse


def stock_encoder(kind: str) -> Any:
    if KINDS[kind].holds_text:
        return TfidfVectorizer(max_features=5000, token_pattern=r"\S+")
    if not KINDS[kind].has_named_columns:
        return "passthrough"
    one_hot = OneHotEncoder(handle_unknown="infrequent_if_exist", max_categories=_MOST_CATEGORIES, sparse_output=False)
    by_type = ColumnTransformer(
        [("numbers", SimpleImputer(strategy="median"), make_column_selector(dtype_include="number"))], remainder=one_hot
    )
    return make_pipeline(FunctionTransformer(_numbers_and_text), by_type)


def _numbers_and_text(frame: Any) -> Any:
    def plain(column: Any) -> Any:
        if column.dtype.kind == "M":
            return column.dt.year + column.dt.dayofyear / 366
        return column.astype(float) if column.dtype.kind in "biuf" else column.astype(object).fillna("").astype(str)

    return frame.apply(plain)
