"""What a fitted model remembers of its columns. Many take a category that is spelt another way for an unknown one."""

import functools
import itertools
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from shadowgraph.data.features.categories import LOST, are_text

Categories = dict[str, list[object]]


def feature_names(estimator: Any) -> list[str] | None:
    names = [str(name) for name in getattr(estimator, "feature_names_in_", ())]
    made_up = names == [f"Column_{number}" for number in range(len(names))]  # By LightGBM, for an array.
    return None if made_up else names


def category_columns(model: Any, names: list[str]) -> list[str]:
    """Those that had pandas' category type. A fitted model may take them without it, though a new fit would differ."""
    model = _booster_or(model)
    if steps := getattr(model, "steps", None):
        return category_columns(steps[0][1], names)
    if hasattr(model, "transformers_"):
        pairs = zip(model.transformers, model.transformers_, strict=False)
        return [name for asked, found in pairs if _selects_only_categories(asked[2]) for name in found[2]]
    if wrapped := _wrapped(model):
        return list(dict.fromkeys(name for part in wrapped for name in category_columns(part, names)))
    if getattr(model, "pandas_categorical", None):  # LightGBM lists their places in its text.
        places = re.search(r"\[categorical_feature: ([\d,]*)\]", model.model_to_string(num_iteration=1))
        flags = [str(place) in (places[1].split(",") if places else ()) for place in range(len(names))]
        if sum(flags) > len(model.pandas_categorical):  # Some were plain codes, and it does not say which.
            return []
    elif str(getattr(model, "categorical_features", None)) == "from_dtype":
        flags = [] if model.is_categorical_ is None else model.is_categorical_
    else:
        flags = [kind == "c" for kind in getattr(model, "feature_types", None) or ()]
    return [name for name, flag in zip(names, flags, strict=False) if flag]


def known_categories(model: Any, names: list[str]) -> Categories:
    """From the encoders within it, and from a learner that gets the columns as they are."""
    return _merged([*_of_encoders(model), *(each for part in _first_steps(model) for each in _of_learner(part, names))])


def possible_categories(model: Any) -> Categories:
    """From the learners that come after other steps, which may have changed a column and kept its name."""
    return _merged([each for part in _all_parts(model) for each in _of_learner(part, feature_names(part) or [])])


def _merged(found: list[tuple[str, list[object]]]) -> Categories:
    """The models of an ensemble may each have seen only some of a column's values."""
    merged: Categories = {}
    for name, values in found:
        first = merged.setdefault(name, values)
        if first is not values and are_text(first) and are_text(values):
            listed = set(first)
            merged[name] = first + [each for each in values if isinstance(each, str) and each not in listed]
    return merged


def _booster_or(model: Any) -> Any:
    return model.get_booster() if hasattr(model, "get_booster") else getattr(model, "booster_", model)


def _wrapped(model: Any) -> list[Any]:
    """The fitted models that get this one's columns unchanged."""
    parts = [getattr(model, name, None) for name in ("regressor_", "best_estimator_", "estimator_")]
    parts += [each.estimator for each in getattr(model, "calibrated_classifiers_", ())]
    parts += [*getattr(model, "estimators_", ()), *(part for _, part in getattr(model, "transformer_list", ()))]
    return [part for part in parts if feature_names(part)]


def _all_parts(model: Any) -> Iterator[Any]:
    yield model
    named = [*getattr(model, "steps", ()), *getattr(model, "transformers_", ())]
    for part in [*(part for _, part, *_ in named), *_wrapped(model)]:
        yield from _all_parts(part)


def _first_steps(model: Any) -> Iterator[Any]:
    yield model
    for part in [*(step for _, step in getattr(model, "steps", ())[:1]), *_wrapped(model)]:
        yield from _first_steps(part)


def _selects_only_categories(selector: Any) -> bool:
    included = np.atleast_1d(np.array(getattr(selector, "dtype_include", None), dtype=object))
    return list(map(str, included)) == ["category"]


def _of_encoders(model: Any) -> Iterator[tuple[str, list[object]]]:
    for part in _all_parts(model):
        if names := feature_names(part):
            for step in [step for _, step in getattr(part, "steps", ())] or [part]:
                # After an imputer, an encoder sees the same columns without their names.
                own = feature_names(step) or names
                if isinstance(found := getattr(step, "categories_", None), list) and len(found) == len(own):
                    listed = enumerate(zip(own, found, strict=True))
                    yield from (
                        (name, values.tolist()) for n, (name, values) in listed if not _may_lack_numbers(step, n)
                    )


def _may_lack_numbers(encoder: Any, column: int) -> bool:
    """Stripping leaves one made-up number in place of a column's rare ones, and nothing marks it as that."""
    rare = getattr(encoder, "_infrequent_indices", None)
    has_one = rare and rare[column] is not None and len(rare[column]) == 1
    return bool(has_one) and encoder.categories_[column].dtype.kind in "iuf"


def _of_learner(model: Any, names: list[str]) -> Iterator[tuple[str, list[object]]]:
    """LightGBM, XGBoost and scikit-learn's histogram boosting encode categories themselves."""
    booster = _booster_or(model)
    if lists := getattr(booster, "pandas_categorical", None):
        if len(listed := category_columns(booster, names)) == len(lists):
            yield from zip(listed, map(list, lists), strict=True)
    elif hasattr(booster, "get_categories") and "c" in (booster.feature_types or ()):
        found = booster.get_categories(export_to_arrow=True).to_arrow() or []
        yield from ((name, _xgboost_values(values)) for name, values in found if values is not None)
    elif getattr(model, "is_categorical_", None) is not None:
        yield from _of_encoders(getattr(model, "_preprocessor", None))


def _xgboost_values(values: pa.Array) -> list[Any]:
    if not pa.types.is_string(values.type) or not _xgboost_cuts_text():
        return list(values.to_pylist())
    _, offsets, data = values.buffers()
    text, ends = data.to_pybytes().decode(errors="ignore"), np.frombuffer(offsets, np.int32, len(values) + 1)
    return [text[start:end].ljust(end - start, LOST) for start, end in itertools.pairwise(ends)]


@functools.cache
def _xgboost_cuts_text() -> bool:
    """Some versions count characters and store that many bytes, so an accent costs a list of values its last letter."""
    import xgboost

    matrix = xgboost.DMatrix(pd.DataFrame({"probe": pd.Categorical(["\u00e9"])}), enable_categorical=True)
    found: Any = matrix.get_categories(export_to_arrow=True).to_arrow()
    return bool(found[0][1].buffers()[-1].size == 1)
