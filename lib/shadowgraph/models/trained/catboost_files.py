"""CatBoost's own file, and its general model. Each is read as the classifier or the regressor that it amounts to."""

import tempfile
from pathlib import Path
from typing import Any

from shadowgraph.errors import InputError, optional_library

_MAGIC = b"CBM1"
_CLASSIFYING = ("Logloss", "CrossEntropy", "MultiClass", "MultiLogloss", "MultiCrossEntropy", "Focal")
_RANKING = ("Query", "Pair", "Rank", "Stochastic", "LambdaMart")


def read(data: bytes, where: str) -> Any:
    if not data.startswith(_MAGIC):
        raise InputError(f"{where} is not in CatBoost's own format. Save the model with save_model(format='cbm').")
    catboost = optional_library("catboost", where, "catboost")
    general = catboost.CatBoost().load_model(blob=data)
    if "params" not in general.get_metadata():
        raise InputError(f"{where} does not say which loss it was trained with. Save it with its metadata.")
    loss = general.get_all_params().get("loss_function", "")
    if any(mark in loss for mark in _RANKING):
        raise InputError(f"{where} is a CatBoost ranker. Only classifiers and regressors can be audited.")
    is_classifier = loss.startswith(_CLASSIFYING) or len(general.classes_) > 0
    kind = catboost.CatBoostClassifier if is_classifier else catboost.CatBoostRegressor
    with tempfile.TemporaryDirectory() as folder:  # Only from a file does it take up its parameters too.
        (path := Path(folder, "model.cbm")).write_bytes(data)
        return kind().load_model(str(path))


def as_bytes(model: Any) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        model.save_model(str(path := Path(folder, "model.cbm")))
        return path.read_bytes()


def as_estimator(model: Any, where: str) -> Any:
    """What `catboost.train` returns has no `predict_proba`. Any other model is left as it is."""
    is_general = type(model).__module__.startswith("catboost.") and type(model).__name__.endswith(("Boost", "Ranker"))
    return read(as_bytes(model), where) if is_general and model.is_fitted() else model
