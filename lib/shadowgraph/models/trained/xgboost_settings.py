"""How an XGBoost model was trained. Its file keeps the objective's parameters, and the trees show most others."""

import json
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from shadowgraph.errors import InputError
from shadowgraph.models.trained.wrappers import ByMargin

Tree = dict[str, Any]

SETTINGS_NOTE = "training_settings"
"""The attribute in which a stripped booster keeps what its trees no longer show."""

_WITHOUT_PROBABILITIES = ("binary:logitraw", "binary:hinge")
# They replace each leaf's value after the tree is grown.
_REFITTED_LEAVES = ("reg:absoluteerror", "reg:quantileerror")
_LARGEST_HESSIAN = {"reg:squarederror": 1.0, "binary:logistic": 0.25, "multi:softprob": 0.5, "multi:softmax": 0.5}
_OTHER_NAMES = {"eta": "learning_rate", "lambda": "reg_lambda", "alpha": "reg_alpha", "min_split_loss": "gamma"}
# Enough for four unknowns many times over.
_MOST_EQUATIONS = 2000
# So many trees must stop at one size before it is taken for a limit, and not for chance.
_FEWEST_AT_A_LIMIT = 5
# The first rounds' hessians fall too fast to show noise, and a variance needs about twenty more.
_STEEP_ROUNDS, _FEWEST_ROUNDS_FOR_NOISE = 8, 30


def saved_learner(booster: Any) -> dict[str, Any]:
    return dict(json.loads(booster.save_raw("json"))["learner"])


def trees_of(learner: dict[str, Any]) -> list[Tree]:
    booster = learner["gradient_booster"]
    return list(booster.get("gbtree", booster)["model"].get("trees", []))


def class_count(learner: dict[str, Any]) -> int:
    """0 for a regressor."""
    return 2 if learner["objective"]["name"].startswith("binary") else int(learner["learner_model_param"]["num_class"])


def estimator_like(booster: Any, rounds: int) -> Any:
    """None if it does not say enough, or needs more than a label for each record."""
    import xgboost

    learner = saved_learner(booster)
    objective, classes = learner["objective"]["name"], class_count(learner)
    settings = training_settings(booster, learner)
    if settings is None or objective.startswith(("rank", "survival:aft")):
        return None
    if not classes or objective != ("binary:logistic" if classes == 2 else "multi:softprob"):
        settings["objective"] = objective
    if objective.startswith("multi") and classes == 2:  # The estimator counts them only if there are more.
        settings["num_class"] = 2
    kind = xgboost.XGBClassifier if classes else xgboost.XGBRegressor
    estimator = kind(n_estimators=rounds, enable_categorical=True, **settings)
    return ByMargin(estimator) if objective in _WITHOUT_PROBABILITIES else estimator


def training_settings(booster: Any, learner: dict[str, Any]) -> dict[str, Any] | None:
    """Those that may not be the defaults. None if it does not say enough."""
    settings = _noted(booster) or _remembered(booster) or _shown(learner, booster.num_boosted_rounds())
    return None if settings is None else settings | _of_objective(learner)


def has_sums(trees: list[Tree]) -> bool:
    """False for a stripped file."""
    return any(tree["sum_hessian"][0] for tree in trees)


def _noted(booster: Any) -> dict[str, Any]:
    """A file is not trusted to name anything but a setting of the trees."""
    if (note := booster.attr(SETTINGS_NOTE)) is None:
        return {}
    known = {_OTHER_NAMES.get(name, name) for name, _ in _training_settings(booster)} | {"base_score", "booster"}
    try:
        noted = dict(json.loads(note))
    except (ValueError, TypeError):
        raise InputError(f"The XGBoost model's attribute {SETTINGS_NOTE} is damaged.") from None
    return {name: value for name, value in noted.items() if name in known and isinstance(value, int | float | str)}


def _remembered(booster: Any) -> dict[str, Any]:
    """A booster knows its settings until it is saved to a file, after which it reports the defaults."""
    import xgboost

    own, usual = (dict(_training_settings(each)) for each in (booster, xgboost.Booster(model_file=booster.save_raw())))
    changed = {_OTHER_NAMES.get(name, name): _value(text) for name, text in own.items() if text != usual.get(name)}
    if not changed:
        return {}
    config = json.loads(booster.save_config())["learner"]
    kind, parallel = config["gradient_booster"]["name"], int(own.get("num_parallel_tree", 1))
    changed |= {"booster": kind} if kind != "gbtree" else {}
    changed |= {"num_parallel_tree": parallel} if parallel > 1 else {}
    return changed | _own_start(saved_learner(booster))


def _training_settings(booster: Any) -> Iterator[tuple[str, str]]:
    outer = json.loads(booster.save_config())["learner"]["gradient_booster"]
    for part in (outer, outer.get("gbtree", {})):
        for group in (each for name, each in part.items() if name.endswith("_param")):
            yield from ((name, text) for name, text in group.items() if not name.startswith("updater"))


def _value(text: str) -> Any:
    """XGBoost writes every value as text, and numbers with float32's error."""
    try:
        number = float(f"{float(text.strip('[]')):.7g}")
    except ValueError:
        return text
    return int(number) if number.is_integer() else number


def _of_objective(learner: dict[str, Any]) -> dict[str, Any]:
    groups = (group for name, group in learner["objective"].items() if name != "name")
    found = {name: _value(text) for group in groups for name, text in group.items() if name != "num_class"}
    return {name: value for name, value in found.items() if (name, value) != ("scale_pos_weight", 1)}


def _own_start(learner: dict[str, Any]) -> dict[str, Any]:
    """By default it starts from the labels' mean, which each clone should work out anew."""
    model = learner["learner_model_param"]
    start = _value(model["base_score"])
    return {"base_score": start} if model["boost_from_average"] == "0" and not isinstance(start, str) else {}


def _shown(learner: dict[str, Any], rounds: int) -> dict[str, Any] | None:
    """Only for plain boosting: a forest, DART and a linear booster hide too much."""
    trees, per_round = trees_of(learner), max(int(learner["learner_model_param"]["num_class"]), 1)
    if learner["gradient_booster"]["name"] != "gbtree" or len(trees) != rounds * per_round:
        return None
    if not (grown := [tree for tree in trees if tree["left_children"][0] > 0]):
        return {}
    if not has_sums(grown):
        return None
    lightest = min(min(tree["sum_hessian"][node] for node in _levels(tree) if node) for tree in grown)
    leaves = "base_weights" if learner["objective"]["name"] in _REFITTED_LEAVES else "split_conditions"
    return {
        # Rounded down, so that a clone can make every split that the target made.
        "min_child_weight": math.floor(lightest) if lightest >= 1 else math.floor(100 * lightest) / 100,
        **_shrinkage(grown, leaves),
        **_sizes(grown),
        **_column_share(grown),
        **_row_share(learner["objective"]["name"], trees, rounds),
        **_own_start(learner),
    }


def _splits(tree: Tree) -> Iterator[tuple[int, int, int]]:
    """Each node that splits, and its children. Pruning may have left others in the lists."""
    waiting = [0]
    for node in waiting:
        if (left := tree["left_children"][node]) > 0:
            waiting += [left, tree["right_children"][node]]
            yield node, left, tree["right_children"][node]


def _levels(tree: Tree) -> dict[int, int]:
    levels = {0: 0}
    for node, left, right in _splits(tree):
        levels[left] = levels[right] = levels[node] + 1
    return levels


def _shrinkage(trees: list[Tree], leaf_values: str) -> dict[str, float]:
    """A node's gradient is -(weight * (hessian + lambda) + alpha * sign(weight)), and is the sum of its children's.

    A leaf holds its weight times the rate. So each split is a linear equation in lambda, alpha, 1 / rate and
    lambda / rate.
    """
    equations: list[Any] = []
    for tree in trees:
        for split in _splits(tree):
            terms, weights = np.zeros(5), []
            for node, side in zip(split, (1, -1, -1), strict=True):
                is_leaf = tree["left_children"][node] < 0
                weights.append(weight := tree[leaf_values if is_leaf else "base_weights"][node])
                terms[2 * is_leaf : 2 * is_leaf + 2] += side * weight * tree["sum_hessian"][node], side * weight
                terms[4] += side * np.sign(weight)
            if all(weights[1:]):  # Alpha hides the gradient of a node whose weight it cut to 0.
                equations.append(terms / np.abs(terms[:4]).max())
        if len(equations) >= _MOST_EQUATIONS:
            break
    if not equations:
        return {}
    kept = np.array(equations)
    for _ in range(6):  # A weight that a constraint clipped breaks its equations, so the worst are dropped.
        solution = np.linalg.lstsq(kept[:, 1:], -kept[:, 0])[0]
        errors = np.abs(kept[:, 1:] @ solution + kept[:, 0])
        kept = kept[errors <= np.quantile(errors, 0.8)]
    _, inverse_rate, shrunk_penalty, alpha = map(float, solution)
    if inverse_rate <= 0:
        return {}
    if all(len(tree["left_children"]) == 3 for tree in trees):  # A root's gradient is near 0, so stumps say little.
        return {"learning_rate": float(f"{1 / inverse_rate:.2g}")}
    found = {"learning_rate": _tidy(1 / inverse_rate)}
    penalties = {"reg_lambda": (shrunk_penalty / inverse_rate, 1), "reg_alpha": (alpha, 0)}
    return found | {name: _tidy(max(v, 0)) for name, (v, usual) in penalties.items() if abs(v - usual) > 0.005}


def _tidy(value: float) -> float:
    """Five digits are what float32's sums leave."""
    return float(f"{value:.3g}") if math.isclose(value, float(f"{value:.3g}"), rel_tol=2e-4) else float(f"{value:.5g}")


def _sizes(trees: list[Tree]) -> dict[str, Any]:
    levels = [_levels(tree) for tree in trees]
    depth, leaves = max(max(each.values()) for each in levels), [(len(each) + 1) // 2 for each in levels]
    found: dict[str, Any] = {"max_depth": depth}
    if max(leaves) < 2**depth and leaves.count(max(leaves)) >= max(_FEWEST_AT_A_LIMIT, len(trees) / 2):
        return found | {"max_leaves": max(leaves), "grow_policy": "lossguide"}
    # Gains thin out towards 0, unless gamma cut them off: then the smallest crowd together, and trees stop short.
    gains = sorted(tree["loss_changes"][node] for tree in trees for node, _, _ in _splits(tree))
    if len(gains) > 10 and gains[10] < 1.3 * gains[0] and gains[0] > 0.01 and np.median(leaves) < 2**depth:
        step = 10 ** (math.floor(math.log10(gains[0])) - 1)
        found["gamma"] = _tidy(step * math.floor(gains[0] / step))
    return found


def _column_share(trees: list[Tree]) -> dict[str, float]:
    """Many large trees that use the same number of features, and never more, were each offered that many."""
    used = [[tree["split_indices"][node] for node, _, _ in _splits(tree)] for tree in trees]
    most, in_all = max(len(set(each)) for each in used), len({feature for each in used for feature in each})
    at_limit = sum(len(set(each)) == most and len(each) >= 2 * most for each in used)
    if most == in_all or at_limit < max(_FEWEST_AT_A_LIMIT, len(trees) / 4):
        return {}
    # XGBoost rounds the number of features down.
    return {"colsample_bytree": round((most + 0.5) / int(trees[0]["tree_param"]["num_feature"]), 4)}


def _row_share(objective: str, trees: list[Tree], rounds: int) -> dict[str, float]:
    """An estimate, which errs upwards. If trees draw a share s of the rows, a root's hessian H varies by (1 - s) H h.

    Here h is a typical record's hessian, and differences between rounds remove the trend.
    """
    largest, first = _LARGEST_HESSIAN.get(objective), np.abs(trees[0]["base_weights"])
    roots_RC = np.reshape([tree["sum_hessian"][0] for tree in trees], (rounds, -1))
    if largest is None or rounds < _FEWEST_ROUNDS_FOR_NOISE or roots_RC.min() <= 0:
        return {}
    if first[0] < 1e-5 * first.max():  # The start is the mean of all the rows, so their gradients sum to 0.
        return {}
    later_RC = roots_RC[_STEEP_ROUNDS:]
    variance_RC = np.diff(later_RC, 4, axis=0) ** 2 / math.comb(8, 4)
    typical_RC = largest * np.sqrt(later_RC[2:-2] / roots_RC[0])
    share = 1 - float((variance_RC / later_RC[2:-2] / typical_RC).mean())
    # Uneven weights on the records can inflate the variance without limit, and few people go below a half.
    return {"subsample": max(round(share, 1), 0.5)} if share < 0.95 else {}
