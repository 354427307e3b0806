"""CatBoost keeps categories and words as hashes. They hide nothing from someone who can guess, and hash the guess."""

import json
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]

_FOLD = np.uint64(0x4906BA494954CB65)
_MURMUR, _MURMUR_SHIFT, _LOW_64 = 0xC6A4A7935BD1E995, 47, 2**64 - 1


def as_json(model: Any, pool: Any = None) -> dict[str, Any]:
    """CatBoost refuses for a model with texts or embeddings."""
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.json")), format="json", pool=pool)
        return dict(json.loads(path.read_bytes()))


def of_categories(cells: Any) -> NDArray[np.int32]:
    """The library gives its hashes only with a model that it exports."""
    import catboost

    codes, distinct = pd.factorize(pd.Series(cells).astype(object), use_na_sentinel=False)
    texts = [str(each) for each in distinct]
    listed = as_json(_any_model(), catboost.Pool([[each] for each in texts], cat_features=[0]))
    known = {each["value"]: each["hash"] for each in listed["features_info"]["cat_features_hash"]}
    # Of two values with one hash it lists one. The other then matches nothing.
    return np.array([known.get(each, 0) for each in texts], dtype=np.uint32).view(np.int32)[codes]


@cache
def _any_model() -> Any:
    import catboost

    model = catboost.CatBoostRegressor(1, logging_level="Silent", allow_writing_files=False, thread_count=1)
    return model.fit([["a"], ["b"]], [0, 1], cat_features=[0])


def of_combination(parts: Sequence[NDArray[Any]]) -> Hashes:
    """A table's key for each record. `parts` are its categories' hashes, and then the sides of its splits."""
    keys = np.zeros(len(parts[0]), dtype=np.uint64)
    for part in parts:
        keys = _FOLD * (keys + _FOLD * part.astype(np.int64).view(np.uint64))
    return keys


def of_words(words: Sequence[str]) -> Hashes:
    """MurmurHash64A, from the seed of 0 that a dictionary has unless its table overflowed."""
    return np.array([_murmur(word.encode(errors="replace")) for word in words], dtype=np.uint64)


def _murmur(data: bytes) -> int:
    value, whole = len(data) * _MURMUR & _LOW_64, len(data) - len(data) % 8
    for start in range(0, whole, 8):
        block = int.from_bytes(data[start : start + 8], "little") * _MURMUR & _LOW_64
        value = (value ^ (block ^ block >> _MURMUR_SHIFT) * _MURMUR) * _MURMUR & _LOW_64
    if whole < len(data):
        value = (value ^ int.from_bytes(data[whole:], "little")) * _MURMUR & _LOW_64
    value = (value ^ value >> _MURMUR_SHIFT) * _MURMUR & _LOW_64
    return value ^ value >> _MURMUR_SHIFT
