import json
from pathlib import Path
from unittest.mock import Mock

import joblib
import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from sklearn import ensemble, neighbors, neural_network, svm
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import shadowgraph
from shadowgraph.audits.candidates import settings_to_try, workable_settings
from shadowgraph.cluster import session
from shadowgraph.data.formats.in_memory import as_examples
from shadowgraph.data.references.writing import keep
from shadowgraph.errors import InputError
from shadowgraph.models import estimator_settings
from shadowgraph.models.networks import recipe_changes
from shadowgraph.models.recipes import dense
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.storage.artifacts import Key
from tests.checks.support import FEATURES, people, pipeline, write_files
from tests.support import read_columns, read_summary


@pytest.mark.parametrize(
    ("learner", "name"),
    [
        (ensemble.RandomForestClassifier(), "min_samples_leaf"),
        (ensemble.HistGradientBoostingRegressor(), "max_iter"),
        (LGBMClassifier(), "num_leaves"),
        (XGBClassifier(), "max_depth"),
        (neighbors.KNeighborsClassifier(), "n_neighbors"),
        (svm.SVC(gamma=0.5), "gamma"),
        (CalibratedClassifierCV(svm.LinearSVC()), "C"),
        (LogisticRegression(), "C"),
        (neural_network.MLPClassifier(), "alpha"),
    ],
)
def test_it_knows_what_to_try_within_a_pipeline(learner, name):
    model = pipeline(learner)
    tunable = estimator_settings.tunable(model)
    current, *others = settings_to_try(tunable, {})
    assert name in current
    for settings in others:
        ((short, value),) = settings.items()
        assert (
            estimator_settings.changed(model, settings).get_params()[tunable.spelled[short]] == value != current[short]
        )


def test_more_neighbours_are_tried_only_with_equal_weights():
    _, *others = settings_to_try(estimator_settings.tunable(neighbors.KNeighborsClassifier(weights="distance")), {})
    assert [each["weights"] for each in others] == ["uniform"] * 4


def test_a_users_values_are_combined_and_the_present_ones_are_tried_once():
    tunable = estimator_settings.tunable(pipeline(DecisionTreeClassifier()))
    found = settings_to_try(tunable, {"min_samples_leaf": ["1", "5"], "max_depth": ["None", "3"]})
    assert [tuple(each.values()) for each in found] == [(1, None), (1, 3), (5, None), (5, 3)]
    with pytest.raises(InputError, match="Did you mean 'max_depth'"):
        settings_to_try(tunable, {"max_dept": [3]})
    with pytest.raises(InputError, match="100 combinations"):
        settings_to_try(tunable, {"max_depth": range(100)})


def test_a_torch_recipes_optimiser_can_be_changed():
    recipe = recipe_changes.changed(dense.recipe, {"weight_decay": 0.01, "epochs": 3})
    (group,) = recipe.optimizer(recipe.build((2,), 2).parameters()).param_groups
    assert (group["weight_decay"], group["lr"], recipe.epochs) == (0.01, 0.0005, 3)


def test_it_writes_a_model_that_check_passes_and_reuses_its_work(cli, local_ray, monkeypatch):
    monkeypatch.setattr(session, "connect", connect := Mock(side_effect=session.connect))
    train, test = people(2000)
    forest = ensemble.RandomForestClassifier(8, random_state=0, class_weight={"low": 1.2, "high": 1}, n_jobs=-1)
    joblib.dump(pipeline(forest).fit(train[FEATURES], train.band), "m.pkl")
    same = "--trust-pickle", *write_files(train, test), "--label", "band", "--release", "answers"
    same += "--shadows", 8, "--max-auc", 0.65, "--max-tpr", 0.15
    runs = []
    for _ in range(2):
        done = cli("sweep", "m.pkl", *same, "--try", "min_samples_leaf=1,30,200,1000", "--out", "out")
        assert done.code == 0, done.err
        assert connect.call_count == 1  # Its many audits share one start of Ray, and the rerun needs none.
        runs.append(json.loads(Path("out/sweep.json").read_text()))
    first, second = runs
    assert [each["dropped"] for each in first["candidates"]] == ["leaks", None, "beaten", "useless"]
    assert [each["outcome"] for each in first["candidates"][:2] + first["confirmations"]] == [
        "crossed",
        *["passed"] * 2,
    ]
    assert all(each["tpr"].keys() == {"value", "low", "high"} for each in first["candidates"])
    assert (first["recommended"], first["model"]) == ({"min_samples_leaf": 30}, "recommended/model.pkl")
    assert second == first | {"models_trained": 2}  # A store holds no pickle, so those two are fitted again.
    assert "set randomforestclassifier__min_samples_leaf=30" in done.out
    assert "train/" not in Path("out/report.html").read_text()

    model = joblib.load("out/recommended/model.pkl")
    assert (model[-1].class_weight, model[-1].n_jobs) == (forest.class_weight, -1)
    assert model.score(test[FEATURES], test.band) == pytest.approx(first["candidates"][1]["test_score"])
    checked = cli("check", "out/recommended/model.pkl", *same, "--out", "checked")
    own, again = read_summary(Path("out/recommended")), read_summary(Path("checked"))
    assert (checked.code, again["shadows_trained"], again["gate"]) == (0, 0, own["gate"])
    refused = cli("sweep", "out/recommended/model.pkl", *same, "--out", "out")
    assert (refused.code, "its own input" in refused.err) == (2, True)


@pytest.mark.slow
def test_dropping_the_riskiest_lists_them_and_exposes_the_next(local_ray, tmp_path):
    train, test = people(2400)
    forest = pipeline(ensemble.RandomForestClassifier(30, random_state=0)).fit(train[FEATURES], train.band)
    options = {"tries": {"drop_riskiest": [0.1]}, "shadows": 8, "store": tmp_path / "store", "out": tmp_path / "out"}
    options |= {"release": "answers"}
    found = shadowgraph.sweep(forest, train, test, "band", max_tpr=0.011, **options)
    before, after = (each["tpr"]["value"] for each in found["candidates"])
    assert (found["recommended"], before > after > 0.03) == (None, True)
    found = shadowgraph.sweep(forest, train, test, "band", max_auc=0.8, max_tpr=0.5, **options)
    assert found["recommended"] == {"drop_riskiest": 0.1}
    assert len(np.unique(read_columns(tmp_path / "out/dropped.parquet")["id"])) == 240


def test_a_model_with_no_recipe_is_refused_before_anything_trains():
    train, test = people(200)
    with pytest.raises(InputError, match="doesn't say how it was trained"):
        shadowgraph.sweep(lambda rows: np.full(len(rows), 0.5), train, test, "band")


def test_a_value_that_a_network_refuses_is_refused_before_anything_trains(cli):
    table = pd.DataFrame(np.random.default_rng(0).random((200, 3)), columns=[*"abc"]).assign(label=[0, 1] * 100)
    table[:100].to_parquet("train.parquet")
    table[100:].to_parquet("test.parquet")
    torch.save(dense.recipe.build((3,), 2).state_dict(), "model.pt")
    files = "--train", "train.parquet", "--test", "test.parquet", "--store", "store", "--out", "out"
    done = cli("sweep", "model.pt", "--recipe", "dense", *files, "--try", "weight_decay=0.1,-1")
    assert (done.code, "weight_decay" in done.err, "Starting Ray" in done.err) == (2, True, False)


@pytest.mark.parametrize(
    ("learner", "tries", "refused", "reason"),
    [
        (ensemble.RandomForestClassifier(3), {"max_depth": [4, 8, 0]}, "max_depth=0", "must be an int in the range"),
        (LogisticRegression(), {"solver": ["saga", "lbfgs"], "l1_ratio": [1]}, "solver=lbfgs, l1_ratio=1", "supports"),
        (neighbors.KNeighborsClassifier(), {"n_neighbors": [300, 5000]}, "n_neighbors=5000", "n_samples_fit"),
        (XGBClassifier(n_estimators=3), {"subsample": [0.5, 2]}, "subsample=2", "exceed bound"),
        (XGBClassifier(n_estimators=3), {"max_depth": [2, "deep"]}, "max_depth=deep", "expect int"),
        (LGBMClassifier(n_estimators=3), {"num_leaves": [4, 1]}, "num_leaves=1", "num_leaves"),
    ],
)
def test_a_value_that_an_estimator_refuses_is_refused_before_any_shadow_trains(
    tmp_path, learner, tries, refused, reason
):
    train, test = (each.assign(band=(each.band == "high").astype(int)) for each in people(800))
    model = pipeline(learner).fit(train[FEATURES], train.band)
    with pytest.raises(InputError, match=f"(?s)can't be trained with {refused}\\. .*{reason}") as caught:
        shadowgraph.sweep(model, train, test, "band", tries=tries, store=tmp_path)
    assert "Stack trace" not in str(caught.value)
    assert not list(tmp_path.glob("shadows/*/manifest.json"))


def test_a_value_of_our_own_that_the_model_refuses_is_left_out(store):
    examples = as_examples(np.random.default_rng(0).random((100, 3)), [0, 1] * 50, None, None)
    reference, recipe = keep(store, Key("datasets", {}), examples), LiveRecipe(neighbors.KNeighborsClassifier())
    spec = specify_shadows(store, reference, ShadowSettings(count=2), None, recipe)
    assert [each["n_neighbors"] for each in workable_settings(store, spec, {})] == [5, 15, 35]  # A shadow has only 50.
