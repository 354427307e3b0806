"""Every model that an audit trains gets the target's weights, and they say nothing of who is a member."""

import json
from pathlib import Path

import joblib
import lightgbm
import numpy as np
import pandas as pd
import pytest
import sklearn
import xgboost
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import shadowgraph
from shadowgraph.data.features.expected import Expected
from shadowgraph.data.formats.in_memory import Weighted
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import InputError
from shadowgraph.models.weighted_fit import fit_weighted, takes_sample_weights
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.shadows.chosen import ChosenSplits
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.shadows.spec import specify_shadows
from shadowgraph.targets.predictions_target import PredictionsTarget

RNG, MEMBERS = np.random.default_rng(3), 400
RECORDS = pd.DataFrame({"x": RNG.normal(size=600), "y": RNG.normal(size=600), "site": RNG.integers(0, 3, 600)})
RECORDS = RECORDS.assign(label=(RECORDS.x + RNG.normal(size=600) > 0.5).astype(int), id=np.arange(1000, 1600))
FEATURES, RANDOM = ["x", "y", "site"], RNG.exponential(size=600) + 10 * RECORDS.label.to_numpy()


@pytest.fixture
def read(store, tmp_path):
    def read(weights, of_test=None, expected=None, **saved):
        train, test = RECORDS[:MEMBERS].assign(w=weights[:MEMBERS]), RECORDS[MEMBERS:]
        train.to_csv(tmp_path / "train.csv", index=False, **saved)
        settings = ReferenceSettings(dataset="given", id="id", weight="w")
        test = test if of_test is None else test.assign(w=of_test)
        return ingest(store, settings, train=tmp_path / "train.csv", test=test, expected=expected)

    return read


RULES = {
    "the label": np.where(RECORDS.label, 7.5, 0.6),
    "a column": 1.0 + RECORDS.site.to_numpy(),
    "both": np.where(RECORDS.label, 7.5, 0.6) * (1 + RECORDS.site.to_numpy()),
    "a trend": 2 + RECORDS.y.clip(-1, 1).to_numpy(),
}


@pytest.mark.parametrize("rule", RULES)
def test_weights_that_follow_a_rule_are_derived(read, rule):
    examples = read(RULES[rule], sep=";", decimal=",").load().examples
    assert examples.column_names == FEATURES
    # A trend is known only at the members' values, so between two of those it may be out by their difference.
    slack = np.diff(np.sort(RULES[rule][:MEMBERS])).max() if rule == "a trend" else 0
    np.testing.assert_allclose(examples.weights, RULES[rule], atol=slack)


@pytest.mark.parametrize("of_test", [None, 1, 0, np.nan, RANDOM[MEMBERS:] / 200])
def test_other_weights_are_drawn_from_members_of_the_class(read, of_test):
    examples = read(RANDOM, of_test).load().examples
    np.testing.assert_allclose(examples.weights[:MEMBERS], RANDOM[:MEMBERS])
    for label in (0, 1):
        ours, theirs = (examples.weights[rows][examples.labels[rows] == label] for rows in np.s_[:MEMBERS, MEMBERS:])
        assert set(theirs) <= set(ours)
        assert abs(theirs.mean() - ours.mean()) < 0.4
    assert np.array_equal(examples.weights, read(RANDOM).load().examples.weights)


def test_a_test_files_own_weights_are_kept(read):
    np.testing.assert_allclose(read(RANDOM, RANDOM[MEMBERS:]).load().examples.weights, RANDOM)


@pytest.mark.parametrize(
    ("expected", "names"),
    [
        (Expected(feature_count=3), FEATURES),
        (Expected(feature_count=4), [*FEATURES, "w"]),
        (Expected(["w", "x"]), ["w", "x"]),
    ],
)
def test_the_weight_is_a_feature_only_if_the_model_takes_it(read, expected, names):
    assert read(RANDOM, RANDOM[MEMBERS:], expected).column_names == names


@pytest.mark.parametrize(
    ("cell", "message"),
    [
        (-1, "row 3 of 'w' holds -1"),
        ("inf", "holds inf"),
        ("", "row 3 has no weight"),
        ("heavy", "row 3 of 'w'.*heavy"),
    ],
)
def test_a_bad_weight_is_named(read, cell, message):
    with pytest.raises(InputError, match=f"train.csv.*{message}"):
        read([1, 2, cell, *RANDOM[3:]])


def test_a_member_of_no_weight_is_left_out(read, tmp_path):
    reference = read(np.r_[np.zeros(50), RANDOM[50:]])
    assert (reference.weightless, reference.membership().member.sum()) == (50, MEMBERS - 50)
    assert reference.load().examples.weights.min() > 0
    RECORDS[["id", "label"]].assign(prediction=0.2 + 0.6 * RECORDS.label).to_csv(tmp_path / "p.csv", index=False)
    subject = PredictionsTarget(str(tmp_path / "p.csv"), 1, None).observe(reference).subject
    assert subject.predictions.ids == list(map(str, RECORDS.id[50:]))
    with pytest.raises(InputError, match="Every training record has a weight of 0"):
        read(np.zeros(600))


def test_a_dataset_with_a_member_column_and_an_array_of_weights(store, read, tmp_path):
    member = np.arange(600) < MEMBERS
    RECORDS.assign(member=member, W=np.where(member, RANDOM, np.nan)).to_parquet(tmp_path / "all.parquet")
    whole = ingest(store, ReferenceSettings(dataset=str(tmp_path / "all.parquet"), weight="w"))
    sides = Weighted(RECORDS[member], RANDOM[member]), RECORDS[~member]
    apart = ingest(store, ReferenceSettings(dataset="given", id="id"), train=sides[0], test=sides[1])
    assert whole.column_names == apart.column_names == FEATURES
    assert whole.weights_digest == apart.weights_digest == read(RANDOM).weights_digest
    with pytest.raises(InputError, match="no column 'mass'"):
        ingest(store, ReferenceSettings(dataset=str(tmp_path / "all.parquet"), weight="mass"))


def spec_of(store, reference, recipe):
    return specify_shadows(store, reference, ShadowSettings(recipe="r"), None, LiveRecipe(recipe, identity={"a": "b"}))


def test_shadows_train_with_the_weights_and_are_keyed_by_them(store, read):
    settings = ReferenceSettings(dataset="given", id="id")
    plain = ingest(store, settings, train=RECORDS[:MEMBERS], test=RECORDS[MEMBERS:])
    specs = [spec_of(store, each, LogisticRegression()) for each in (read(RANDOM), read(2 * RANDOM), plain)]
    examples, bundles = specs[0].records()
    job = specs[0].job(0, bundles, 600)
    keys = [each.key(0) for spec in specs for each in (spec, ChosenSplits.like(spec, store, [job]))]
    assert len({key.digest for key in keys}) == 6
    assert keys[4].payload == {name: value for name, value in keys[0].payload.items() if name != "weights"}

    (trained,) = specs[0].training.trainer(examples).train([job])
    inputs, rows = RECORDS[FEATURES].to_numpy(), job.members
    wanted = LogisticRegression().fit(inputs[rows], RECORDS.label[rows], examples.weights[rows])
    np.testing.assert_allclose(trained.outputs_NC, wanted.predict_proba(inputs), atol=1e-4)


def scaled(learner):
    return make_pipeline(StandardScaler(), learner)


LINEAR, NEIGHBOURS = LogisticRegression(), KNeighborsClassifier()
TAKERS = {
    "nested pipelines": make_pipeline(StandardScaler(), scaled(LINEAR)),
    "a search": GridSearchCV(scaled(LINEAR), {"logisticregression__C": [1, 2]}, scoring="roc_auc", cv=2),
    "a calibrated pipeline": CalibratedClassifierCV(scaled(LINEAR), cv=2),
    "a vote": ensemble.VotingClassifier([("a", scaled(LINEAR)), ("b", LINEAR)], voting="soft"),
    "a stack": ensemble.StackingClassifier([("a", LINEAR)], cv=2),
    "bagging": ensemble.BaggingClassifier(LINEAR, 3, random_state=0),
    "AdaBoost": scaled(ensemble.AdaBoostClassifier(n_estimators=5)),
    "one against the rest": OneVsRestClassifier(LINEAR),
    "a threshold": FixedThresholdClassifier(scaled(LINEAR)),
    "a changed target": TransformedTargetRegressor(scaled(Ridge()), transformer=StandardScaler()),
    "XGBoost": scaled(xgboost.XGBClassifier(n_estimators=10, n_jobs=1)),
    "LightGBM": lightgbm.LGBMClassifier(n_estimators=20, n_jobs=1, verbose=-1),
}


@pytest.mark.parametrize("name", TAKERS)
def test_weights_reach_the_learner(name):
    """The label is noise, so only the weights can lift the predictions from a half."""
    model, inputs, labels = clone(TAKERS[name]), RECORDS[["y"]], np.arange(600) % 2
    assert takes_sample_weights(model)
    fit_weighted(model, inputs, labels, np.where(labels, 9.0, 1.0))
    outputs = model.predict_proba(inputs)[:, 1] if hasattr(model, "predict_proba") else model.predict(inputs)
    assert outputs.mean() > 0.7


def test_the_parts_that_ask_for_weights_get_them():
    with sklearn.config_context(enable_metadata_routing=True):
        steps = (each.set_fit_request(sample_weight=True) for each in (StandardScaler(), LogisticRegression()))
        model = clone(make_pipeline(*steps))
    fit_weighted(model, RECORDS[["x"]], RECORDS.label, RANDOM)
    assert model[0].mean_[0] == pytest.approx(np.average(RECORDS.x, weights=RANDOM))


@pytest.mark.parametrize("recipe", [NEIGHBOURS, scaled(NEIGHBOURS), OneVsRestClassifier(NEIGHBOURS), "dense"], ids=str)
def test_a_recipe_that_cannot_take_weights_is_refused(store, read, recipe):
    named, live = (recipe, None) if isinstance(recipe, str) else ("mine", LiveRecipe(recipe))
    with pytest.raises(InputError, match=r"recipe \(\w+\) can't take them"):
        specify_shadows(store, read(RANDOM), ShadowSettings(recipe=named), None, live)


def test_a_sweep_trains_its_candidates_with_the_weights(cli, local_ray):
    """These weights cost a model much of its accuracy, which a candidate without them would keep."""
    records = RECORDS.drop(columns="id").assign(w=np.where(RECORDS.label, 8.0, 1))
    records[:MEMBERS].to_csv("train.csv", index=False)
    records[MEMBERS:].drop(columns="w").to_csv("test.csv", index=False)
    model = LogisticRegression().fit(records[FEATURES][:MEMBERS], records.label[:MEMBERS], records.w[:MEMBERS])
    joblib.dump(model, "model.pkl")
    files = "model.pkl", "--trust-pickle", "--train", "train.csv", "--test", "test.csv", "--out", "out"
    done = cli("sweep", *files, "--weight", "w", "--shadows", 2, "--try", "C=2")
    assert done.code == 0, done.err
    _, tried = json.loads(Path("out/sweep.json").read_text())["candidates"]
    model.set_params(C=2).fit(records[FEATURES][:MEMBERS], records.label[:MEMBERS], records.w[:MEMBERS])
    test = records[MEMBERS:]
    assert tried["test_score"] == pytest.approx(model.score(test[FEATURES], test.label, test.w))


def test_a_check_with_the_weights_finds_more_than_one_without(local_ray):
    rng = np.random.default_rng(0)
    records = pd.DataFrame(rng.normal(size=(1600, 6))).add_prefix("x")
    records["label"] = (records.x0 + 1.5 * rng.normal(size=1600) > 0).astype(int)
    train, test, weights = records[:800], records[800:], np.full(800, 30.0)
    model = xgboost.XGBClassifier(n_estimators=30, min_child_weight=30, n_jobs=1)
    model.fit(train.drop(columns="label"), train.label, sample_weight=weights)
    given, left_out = (
        shadowgraph.check(model, train, test, shadows=4, what_if=False, weight=each).summary for each in (weights, None)
    )
    assert given["resemblance"]["resembles"]
    assert given["attacks"]["lira_online"]["auc"]["value"] > left_out["attacks"]["lira_online"]["auc"]["value"] + 0.05
