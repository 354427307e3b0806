"""`check` from end to end, with shadows on real Ray."""

from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import skops.io
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

import shadowgraph
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.splits import fold_members
from tests.checks.support import FEATURES, NUMBERS, people, pipeline, write_files
from tests.support import read_columns, read_summary


def test_a_pipeline_needs_no_recipe_and_a_retrained_one_reuses_its_shadows(cli, no_ray):
    train, test = people(1200)
    files = write_files(train, pd.concat([test, train[:7]]))
    for seed in (0, 1):
        forest = pipeline(RandomForestClassifier(20, random_state=seed, class_weight={"high": 2, "low": 1}))
        skops.io.dump(forest.fit(train[FEATURES], train.band), "model.skops")
        done = cli("check", "model.skops", *files, "--label", "band", "--out", "out", "--max-tpr", 0.03, "--no-what-if")
        summary = read_summary("out")
        assert (done.code, summary["shadows_trained"] > 0) == (3, seed == 0), done.err
    assert summary["shadows"] >= 8
    assert summary["shadows"] % 4 == 0
    assert (summary["records_never_in"], summary["records_never_out"], summary["records_in_both"]) == (0, 0, 7)
    assert (summary["attacks"]["loss"]["members"], summary["attacks"]["loss"]["non_members"]) == (900, 300)
    assert summary["resemblance"]["resembles"]
    assert summary["headline"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] + 0.05
    assert summary["quality"]["non_members"] == pytest.approx(forest.score(test[FEATURES], test.band))
    assert "7 test rows are training rows too" in done.out
    assert {"train/0", "test/0"} <= set(read_columns("out/scores.parquet")["id"])
    assert len(cli("history", "shadowgraph-store").out.splitlines()) == 4


def test_a_regressor_from_python(no_ray, tmp_path):
    train, test = people(800)
    forest = pipeline(RandomForestRegressor(15, random_state=0)).fit(train[FEATURES], train.pay)
    result = shadowgraph.check(forest, train, test, label="pay", shadows=8, out=tmp_path, max_auc=0.6)
    summary = read_summary(tmp_path)
    assert (summary["task"], summary["shadows"], summary["gate"]["outcome"]) == ("regression", 8, "crossed")
    assert summary["headline"]["auc"]["value"] > summary["attacks"]["loss"]["auc"]["value"] + 0.05
    assert "R² on test data" in result.report


def test_a_function_gets_the_stock_learner_that_is_most_like_it(no_ray):
    train, test = people(800)
    forest = pipeline(RandomForestClassifier(random_state=0)).fit(train[FEATURES], train.band)
    result = shadowgraph.check(forest.predict_proba, train, test, "band", ignore=["pay"], shadows=4, what_if=False)
    assert result.summary["shadow_recipe"].startswith("a random forest (the stock learner")
    assert "stock learner" in result.report


def test_shadows_take_mixed_tables_sparse_matrices_and_columns_by_name(no_ray):
    train, _ = people(200)
    by_name = pipeline(LogisticRegression(max_iter=500))
    numeric = train[FEATURES].fillna(40).assign(job=train.job.factorize()[0], owner=train.owner * 1)
    sparse = scipy.sparse.csr_matrix(numeric.to_numpy())
    for recipe, inputs in ((by_name, numeric), (LogisticRegression(max_iter=500), sparse)):
        shadow = shadowgraph.train_shadows(recipe, inputs, train.band, count=2)[0].to_pydict()
        assert (np.argmax(shadow["prediction"], axis=1) == shadow["label"]).mean() > 0.7


def test_a_file_that_can_run_code_needs_trust(cli):
    train, test = people()
    arguments = *write_files(train, test), "--label", "band", "--out", "out", "--shadows", 0, "--no-what-if"
    model = pipeline(make_pipeline(FunctionTransformer(np.nan_to_num), LogisticRegression(max_iter=500)))
    joblib.dump(model.fit(train[FEATURES], train.band), "model.joblib")
    skops.io.dump(model, "model.skops")
    for name in ("model.joblib", "model.skops"):
        refused = cli("check", name, *arguments)
        assert (refused.code, "--trust-pickle" in refused.err) == (2, True)
        assert cli("check", name, *arguments, "--trust-pickle").code == 0


@pytest.mark.parametrize(
    ("model", "change", "message"),
    [
        ("model.joblib", {"--label": "wage"}, "wage"),
        ("model.joblib", {"--test": "short.csv"}, "hours"),
        ("model.joblib", {"--test": "train.csv"}, "no non-member"),
        ("unfitted.joblib", {}, "has not been fitted"),
        ("broken.joblib", {}, "can't be loaded"),
        ("broken.json", {}, "not a model that XGBoost"),
        ("absent.onnx", {}, "does not exist"),
        ("broken.pt", {}, "--recipe"),
    ],
)
def test_bad_input_names_its_cause(cli, model, change, message):
    train, test = people(200)
    files = write_files(train, test)
    test.drop(columns=NUMBERS[1]).to_csv("short.csv", index=False)
    joblib.dump(pipeline(LogisticRegression(max_iter=500)).fit(train[FEATURES], train.band), "model.joblib")
    joblib.dump(LogisticRegression(), "unfitted.joblib")
    for suffix in ("joblib", "json", "pt"):
        Path(f"broken.{suffix}").write_text("{}")
    options = dict(zip(files[::2], files[1::2], strict=True)) | {"--label": "band", "--out": "out"} | change
    done = cli("check", model, *(part for pair in options.items() for part in pair), "--trust-pickle")
    assert (done.code, message in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("share", "count", "trains_on"),
    [(0.8, None, 0.8), (0.67, None, 2 / 3), (0.95, 20, 0.8), (0.75, 8, 0.75), (0.8, 5, 0.6), (0.3, None, 1 / 3)],
)
def test_folds_are_of_the_targets_size_and_put_every_record_on_each_side_twice(share, count, trains_on):
    settings = ShadowSettings(count=count).sized_like(share)
    shadows = range(count or settings.usual_count(3000, is_network=True))
    members = np.stack([fold_members(np.arange(3000), 0, each, settings.folds, settings.left_out) for each in shadows])
    assert members.mean(axis=1) == pytest.approx(trains_on, abs=0.01)
    assert min(members.sum(axis=0).min(), (~members).sum(axis=0).min()) >= 2
    assert len(set(members.sum(axis=0))) == 1


def test_clones_are_trained_again_when_a_file_that_their_own_step_reads_changes(cli, no_ray, tmp_path, monkeypatch):
    train, test = people(200)
    options = *write_files(train, test), "--label", "band", "--out", "out", "--shadows", 2, "--no-what-if"
    unit = tmp_path / "unit.txt"
    Path("own_scale.py").write_text(f"def scale(rows):\n    return rows / float(open({str(unit)!r}).read())\n")
    monkeypatch.syspath_prepend(tmp_path)
    trained = []
    for size in ("2", "2", "30"):
        if not unit.exists() or unit.read_text() != size:
            unit.write_text(size)
        model = pipeline(
            make_pipeline(FunctionTransformer(__import__("own_scale").scale), LogisticRegression(max_iter=500))
        )
        joblib.dump(model.fit(train[FEATURES], train.band), "model.joblib")
        done = cli("check", "model.joblib", "--trust-pickle", *options)
        assert done.code == 0, done.err
        trained.append(read_summary("out")["shadows_trained"])
    assert trained == [2, 0, 2]
