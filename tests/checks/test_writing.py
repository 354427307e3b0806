"""A new model is written as the audited one was, and its own library reads it without shadowgraph."""

import gzip
import io
import pickle
from pathlib import Path

import catboost
import joblib
import lightgbm
import numpy as np
import pytest
import skops.io
import torch
import xgboost
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from shadowgraph.models.networks.weights import load_weights
from shadowgraph.models.trained.loading import from_location, from_object
from shadowgraph.models.trained.model import Loading
from shadowgraph.models.trained.writing import write_like
from tests.checks.mlflow_support import flavour, in_mlflow, signature_of
from tests.checks.support import NUMBERS, people

TRAIN = people(200)[0].fillna(40.0)
ROWS, LABELS = TRAIN[NUMBERS].astype(float), (TRAIN.band == "low").astype(int)
MODELS = {
    "sklearn": lambda: LogisticRegression(),
    "lightgbm": lambda: lightgbm.LGBMClassifier(n_estimators=3, verbose=-1, n_jobs=1),
    "xgboost": lambda: xgboost.XGBClassifier(n_estimators=3, n_jobs=1),
    "catboost": lambda: catboost.CatBoostClassifier(3, verbose=0, allow_writing_files=False, thread_count=1),
}


def in_gzip(model, path):
    Path(path).write_bytes(gzip.compress(pickle.dumps(model)))


def loaded_into(name):
    def load(path):
        (model := MODELS[name]()).load_model(path)
        return model

    return load


FILES = {
    "old.skops": ("sklearn", skops.io.dump, skops.io.load),
    "old.joblib": ("catboost", joblib.dump, joblib.load),
    "old.pkl.gz": ("sklearn", in_gzip, lambda path: pickle.loads(gzip.decompress(Path(path).read_bytes()))),
    "old.txt": ("lightgbm", lambda m, p: m.booster_.save_model(p), lambda path: lightgbm.Booster(model_file=path)),
    "old.json": ("xgboost", lambda model, path: model.save_model(path), loaded_into("xgboost")),
    "old.ubj": ("xgboost", lambda model, path: model.save_model(path), loaded_into("xgboost")),
    "old.cbm": ("catboost", lambda model, path: model.save_model(path), loaded_into("catboost")),
}


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def rewritten(location):
    """The new model learns the opposite labels, so that it can't be taken for the old."""
    target = from_location(location, Loading(trust_pickle=True))[0]
    new = clone(target.own_recipe().recipe).fit(ROWS, 1 - LABELS)
    written = write_like(location, target, new)
    for path, data in written.files.items():
        assert b"shadowgraph" not in data
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(data)
    return written.name, new.predict_proba(ROWS)[:, 1]


def share_of(model):
    return model.predict_proba(ROWS)[:, 1] if hasattr(model, "predict_proba") else model.predict(ROWS)


@pytest.mark.parametrize("path", FILES)
def test_a_file(path):
    library, save, load = FILES[path]
    save(MODELS[library]().fit(ROWS, LABELS), path)
    name, expected = rewritten(path)
    assert name == path.replace("old", "model")
    np.testing.assert_allclose(share_of(load(name)), expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("library", "how"), [*((name, {}) for name in MODELS), ("sklearn", {"serialization_format": "cloudpickle"})]
)
def test_an_mlflow_folder_keeps_its_flavour_and_signature_but_not_its_example_records(library, how):
    example = ROWS[:3].assign(hours=41.234567)
    old = in_mlflow(
        library, MODELS[library]().fit(ROWS, LABELS), signature=signature_of(ROWS), input_example=example, **how
    )
    name, expected = rewritten(old)
    np.testing.assert_allclose(share_of(flavour(library).load_model(name)), expected, rtol=1e-6)
    served = flavour("pyfunc").load_model(name)
    assert served.metadata.signature == signature_of(ROWS) and len(served.predict(ROWS)) == len(ROWS)
    holding = [any(b"41.234567" in each.read_bytes() for each in Path(folder).iterdir()) for folder in (old, name)]
    assert holding == [True, False]


def test_a_wrapper_is_taken_off_within_a_pipeline_that_holds_a_lambda():
    target = from_object(make_pipeline(FunctionTransformer(lambda rows: rows), MODELS["catboost"]()).fit(ROWS, LABELS))
    new = target.own_recipe().recipe.fit(ROWS, LABELS)
    (data,) = write_like(None, target, new).files.values()
    assert isinstance(joblib.load(io.BytesIO(data))[-1], catboost.CatBoostClassifier)


def test_a_format_that_cannot_hold_the_model_gives_way():
    assert write_like("old.onnx", None, LogisticRegression().fit(ROWS, LABELS)).name == "model.joblib"


@pytest.mark.parametrize("path", ["old.pt", "old.safetensors"])
def test_weights(path):
    weights = torch.nn.Linear(2, 3).state_dict()
    ((name, data),) = write_like(path, None, weights).files.items()
    assert name == path.replace("old", "model")
    torch.testing.assert_close(load_weights(data, name), dict(weights))
