"""What a fitted CatBoost estimator takes, and how it was trained. It keeps few of scikit-learn's conventions."""

from dataclasses import replace
from typing import Any

from shadowgraph.data.features.expected import Expected
from shadowgraph.models.trained.wrappers import FittedWith

# CatBoost chooses these from the number of rounds, which early stopping changes, or of records.
_CHOSEN_IN_FIT = ("learning_rate", "leaf_estimation_iterations", "max_ctr_complexity")
_NOT_CLONED = (
    *("iterations", "num_boost_round", "num_trees", "eta", "early_stopping_rounds", "od_type", "od_wait", "od_pval"),
    *("use_best_model", "best_model_min_trees", "random_seed", "class_names", "task_type", "devices", "callback"),
    *("verbose", "silent", "logging_level", "metric_period", "train_dir", "save_snapshot", "snapshot_file"),
    *("cat_features", "text_features", "embedding_features"),
)


def is_catboost(model: Any) -> bool:
    return hasattr(model, "get_cat_feature_indices")


def with_its_columns(expected: Expected, model: Any) -> Expected:
    names = list(model.feature_names_)
    spelled = [names[place] for place in (*model.get_cat_feature_indices(), *model.get_text_feature_indices())]
    if names == [str(place) for place in range(len(names))]:  # Made up, for an array.
        return replace(expected, columns=None, feature_count=len(names), text_columns=spelled)
    return replace(expected, columns=names, feature_count=None, text_columns=spelled)


def estimator_like(fitted: Any) -> FittedWith:
    given, used = fitted.get_params(), fitted.get_all_params()
    parameters = {name: value for name, value in given.items() if name not in _NOT_CLONED}
    parameters |= {name: used[name] for name in _CHOSEN_IN_FIT if name in used}
    if "class_weights" in given:  # As a list, since shadows get their labels as positions.
        parameters["class_weights"] = used["class_weights"]
    parameters |= {"n_estimators": fitted.tree_count_, "random_state": 0, "thread_count": -1}
    parameters |= {"logging_level": "Silent", "allow_writing_files": False}
    lists = {name: value for name, value in parameters.items() if not isinstance(value, int | float | str)}
    columns = {
        "cat_features": fitted.get_cat_feature_indices(),
        "text_features": fitted.get_text_feature_indices(),
        "embedding_features": fitted.get_embedding_feature_indices(),
    }
    estimator = type(fitted)(**{name: value for name, value in parameters.items() if name not in lists})
    return FittedWith(estimator, {name: places for name, places in columns.items() if places}, lists)
