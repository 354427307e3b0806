"""Each way in to a sweep ends in a model that `check` passes."""

import json
from pathlib import Path

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import torch
import xgboost
from skl2onnx import to_onnx
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import shadowgraph
from shadowgraph.models.recipes import dense

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("local_ray"), pytest.mark.timeout(1800)]

FEATURES, FILES = [*"abc"], ("--train", "train.csv", "--test", "test.csv", "--label", "label")


def records(count=2400):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(count, 3)).round(2), columns=FEATURES)
    return table.assign(label=1 * (table.a + rng.normal(size=count) > 0))


def halves(table):
    train, test = table[: len(table) // 2], table[len(table) // 2 :]
    train.to_csv("train.csv", index=False)
    test.to_csv("test.csv", index=False)
    return train, test


def swept(cli, *arguments):
    done = cli("sweep", *arguments, "--out", "out")
    assert done.code == 0, done.err
    return json.loads(Path("out/sweep.json").read_text())


def test_an_encoder_that_lists_accounts_is_mended(cli):
    # In no order, as numbers that rise with the rows would make the test file a later period's.
    table = records().assign(account=[f"AC-{7919 * n}" for n in np.random.default_rng(1).permutation(2400)])
    train, _ = halves(table)
    encoder = make_column_transformer((OneHotEncoder(handle_unknown="ignore"), ["account"]), remainder="passthrough")
    skops.io.dump(make_pipeline(encoder, LogisticRegression()).fit(train.drop(columns="label"), train.label), "m.skops")
    found = swept(cli, "m.skops", *FILES, "--shadows", 4)
    assert (found["candidates"][0]["outcome"], found["recommended"]["min_frequency"]) == ("crossed", 10)
    assert b"AC-" in Path("m.skops").read_bytes()
    assert b"AC-" not in Path("out", found["model"]).read_bytes()
    assert cli("check", f"out/{found['model']}", *FILES, "--shadows", 4, "--max-tpr", 0.1, "--out", "again").code == 0


def test_a_booster_with_validation_records_and_no_test_file(tmp_path):
    table = records().assign(label=lambda rows: rows.a + rows.b * rows.c + np.random.default_rng(1).normal(size=2400))
    train, validation = table[:2000], table[2000:]
    model = lightgbm.LGBMRegressor(num_leaves=64, min_child_samples=2, early_stopping_rounds=30, verbose=-1)
    model.fit(train[FEATURES], train.label, eval_set=[(validation[FEATURES], validation.label)])
    options = {"validation": validation, "label": "label", "max_tpr": 0.1, "store": tmp_path, "release": "answers"}
    tries = {"num_leaves": [4], "min_child_samples": [50]}
    found = shadowgraph.sweep(model, train, tries=tries, scorer="neg_mean_absolute_error", **options)
    assert (found["recommended"]["num_leaves"], found.audit.summary["stand_ins"]["cause"]) == (4, "no_test_records")
    assert -1.3 < found["candidates"][0]["test_score"] < -0.8  # The noise alone gives -0.8, and its members far less.
    assert isinstance(found.model, lightgbm.LGBMRegressor)
    shadowgraph.check(found.model, train, **options).check_gate()


def test_xgboosts_own_file_with_validation_records_and_a_test_file(cli):
    table = records(3000)
    train, _ = halves(table[:2400])
    table[2400:].to_csv("validation.csv", index=False)
    xgboost.XGBClassifier(n_estimators=30).fit(train[FEATURES], train.label).save_model("m.json")
    same = *FILES, "--validation", "validation.csv", "--max-tpr", 0.2, "--shadows", 8
    found = swept(cli, "m.json", *same, "--try", "max_depth=1")
    assert (found["model"], found["confirmations"][0]["outcome"]) == ("recommended/model.json", "passed")
    assert cli("check", f"out/{found['model']}", *same, "--out", "again").code == 0


def test_onnx_gives_way_to_a_pickle_and_says_so(cli):
    train, _ = halves(records().assign(label=lambda rows: np.where(rows.label, "yes", "no")))
    model = DecisionTreeClassifier().fit(train[FEATURES].to_numpy(), train.label)
    Path("m.onnx").write_bytes(to_onnx(model, np.zeros((1, 3), np.float32)).SerializeToString())
    Path("tree.py").write_text("from sklearn.tree import DecisionTreeClassifier\ntree = DecisionTreeClassifier()")
    same = *FILES, "--recipe", "tree.py:tree", "--release", "answers", "--shadows", 8, "--max-tpr", 0.1
    found = swept(cli, "m.onnx", *same, "--try", "max_depth=2")
    format_note, flags = found["notes"]
    assert ("so it is model.joblib" in format_note, "--change max_depth=2" in flags) == (True, True)
    told = "--trust-pickle", "--change", "max_depth=2"
    assert cli("check", f"out/{found['model']}", *same, *told, "--out", "again").code == 0


def test_a_networks_weights(cli):
    # On digits, networks of one recipe agree on which records are hard, as a pass needs them to.
    pixels, labels = load_digits(return_X_y=True)
    halves(pd.DataFrame(pixels / 16).add_prefix("x").assign(label=labels).sample(frac=1, random_state=0))
    torch.manual_seed(0)
    network = dense.recipe.build((64,), 10)
    optimiser = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(5):  # Too briefly to score well, and so it is never the one to keep.
        optimiser.zero_grad()
        torch.nn.functional.cross_entropy(network(torch.tensor(pixels / 16).float()), torch.tensor(labels)).backward()
        optimiser.step()
    torch.save(network.state_dict(), "m.pt")
    same = *FILES, "--recipe", "dense", "--shadows", 8, "--max-tpr", 0.4
    found = swept(cli, "m.pt", *same, "--try", "epochs=30")
    assert (found["recommended"], found["model"]) == ({"epochs": 30}, "recommended/model.pt")
    assert cli("check", f"out/{found['model']}", *same, "--change", "epochs=30", "--out", "again").code == 0
