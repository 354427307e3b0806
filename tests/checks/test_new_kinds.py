"""Whole audits and sweeps of CatBoost, Keras and torch models, with their shadows on Ray."""

from pathlib import Path

import catboost
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import shadowgraph
from shadowgraph.verdict.checks import unlike_replicas
from shadowgraph.verdict.summary import RunSummary
from tests.checks.mlflow_support import flavour, in_mlflow
from tests.checks.networks import fitted, keras, network, train

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("local_ray")]

RNG = np.random.default_rng(0)
ROWS = RNG.normal(size=(1500, 20)).astype(np.float32)
LABELS = (ROWS[:, 0] + RNG.normal(size=1500) > 0).astype(int)
TABLE = pd.DataFrame(ROWS[:, :4], columns=list("abcd")).assign(town=RNG.choice(list("uvwxyz"), 1500))


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def sides(rows):
    return [(rows[part], LABELS[part]) for part in (slice(1000), slice(1000, None))]


def in_catboost():
    model = catboost.CatBoostClassifier(40, 0.5, verbose=0, allow_writing_files=False, cat_features=["town"])
    return in_mlflow("catboost", model.fit(*sides(TABLE)[0])), TABLE, {}


def in_keras():
    keras.utils.set_random_seed(1)
    model = network((1, "sigmoid"), "binary_crossentropy", width=128, shape=(20,))
    fitted(model, *sides(ROWS)[0], epochs=100, batch_size=500).save("old.keras")
    return "old.keras", ROWS, {"epochs": 100}


def in_torch():
    torch.manual_seed(1)
    model = nn.Sequential(nn.Linear(20, 64), nn.ReLU(), nn.Linear(64, 1), nn.Sigmoid())
    train(model, *map(torch.tensor, sides(ROWS)[0]))
    return model, ROWS, {"recipe": train}


@pytest.mark.parametrize("make", [in_catboost, in_keras, in_torch])
def test_its_replicas_bear_its_shadows_out_and_its_file_is_read(make):
    model, rows, more = make()
    run = RunSummary.from_dict(shadowgraph.check(model, *sides(rows), shadows=9, **more).summary)
    assert run.replication.replicas == 2 and unlike_replicas(run) is None
    assert not run.file.unread and not run.file.stored
    assert not (run.leaves and run.leaves.fault)
    assert not Path("catboost_info").exists()


@pytest.mark.parametrize(
    ("make", "tries", "load"),
    [
        (
            in_catboost,
            {"max_depth": [1]},
            lambda: flavour("catboost").load_model("out/recommended/model").predict_proba(TABLE),
        ),
        (
            in_keras,
            {"epochs": [4]},
            lambda: keras.saving.load_model("out/recommended/model.keras").predict(ROWS, verbose=0),
        ),
    ],
    ids=["catboost", "keras"],
)
def test_a_sweep_writes_a_model_that_its_library_loads(make, tries, load):
    model, rows, more = make()
    shadowgraph.sweep(model, *sides(rows), tries=tries, shadows=9, max_tpr=0.15, out="out", **more)
    assert ((load()[:, -1] > 0.5) == LABELS)[1000:].mean() > 0.65, Path("out/sweep.json").read_text()
