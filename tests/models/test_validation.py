"""Shadows and replicas use the validation records as the target did."""

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier, early_stopping
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

from shadowgraph.data.examples import Examples
from shadowgraph.data.references.ingest import ingest
from shadowgraph.data.settings import ReferenceSettings
from shadowgraph.inputs import Numbers
from shadowgraph.models.estimators import EstimatorTrainer
from shadowgraph.models.jobs import Job
from shadowgraph.models.trained.clones import clone_recipe
from shadowgraph.models.trained.validated_clones import as_validated

pytestmark = pytest.mark.filterwarnings("ignore:.*eval_set.*deprecated", "ignore:X does not have valid feature names")

X = np.random.default_rng(0).normal(size=(600, 4)).astype(np.float32)
Y = (X[:, 0] + np.random.default_rng(1).normal(size=600) > 0).astype(np.int64)
MEMBERS = np.arange(600) < 400
TRAIN, VALIDATION = (X[MEMBERS], Y[MEMBERS]), (X[~MEMBERS], Y[~MEMBERS])
QUIET = {"logging_level": "Silent", "allow_writing_files": False, "thread_count": 1}


def replica(recipe, labels=Y, validation=~MEMBERS):
    names = [str(each) for each in range(labels.max() + 1)]
    examples = Examples([*map(str, range(600))], Numbers(X), labels, names, validation=validation)
    (trained,) = EstimatorTrainer(recipe, X, examples, threads=1).train([Job("replica", MEMBERS, 0)])
    return trained.outputs_NC


@pytest.mark.parametrize(
    ("recipe", "given"),
    [
        (LGBMClassifier(early_stopping_round=3, verbose=-1), {"eval_set": [VALIDATION]}),
        (XGBClassifier(early_stopping_rounds=3), {"eval_set": [VALIDATION], "verbose": False}),
        (
            CatBoostClassifier(n_estimators=60, learning_rate=0.5, early_stopping_rounds=3, random_state=0, **QUIET),
            {"eval_set": [VALIDATION]},
        ),
        (HistGradientBoostingClassifier(early_stopping=True), dict(zip(("X_val", "y_val"), VALIDATION, strict=True))),
    ],
    ids=["LightGBM", "XGBoost", "CatBoost", "scikit-learn"],
)
def test_a_recipe_that_stops_early_and_a_clone_both_stop_where_the_target_did(recipe, given):
    target = clone(recipe).fit(*TRAIN, **given)
    assert np.allclose(replica(recipe), target.predict_proba(X), atol=1e-5)
    own = as_validated(clone_recipe(target), target, 400).recipe
    assert np.allclose(replica(own), target.predict_proba(X), atol=1e-5)


def test_a_clone_stops_where_a_callback_stopped_the_target():
    stop = [early_stopping(3, verbose=False)]
    target = LGBMClassifier(verbose=-1).fit(*TRAIN, eval_set=[VALIDATION], callbacks=stop)
    assert target.best_iteration_ < 50
    assert np.allclose(replica(clone_recipe(target).recipe), target.predict_proba(X), atol=1e-5)


def test_a_pipeline_transforms_the_validation_records_too():
    booster = XGBClassifier(early_stopping_rounds=3)
    moved = MinMaxScaler().fit(TRAIN[0]).transform
    target = clone(booster).fit(moved(TRAIN[0]), TRAIN[1], eval_set=[(moved(VALIDATION[0]), VALIDATION[1])], verbose=0)
    assert np.allclose(replica(make_pipeline(MinMaxScaler(), booster)), target.predict_proba(moved(X)), atol=1e-5)


def test_a_clone_is_calibrated_on_the_validation_records():
    tree = DecisionTreeClassifier(max_depth=3, random_state=0).fit(*TRAIN)
    target = CalibratedClassifierCV(FrozenEstimator(tree), method="isotonic").fit(*VALIDATION)
    plain = clone_recipe(target)
    assert not np.allclose(replica(plain.recipe), target.predict_proba(X), atol=0.01)
    own = as_validated(clone_recipe(target), target, 400)
    assert np.allclose(replica(own.recipe), target.predict_proba(X), atol=1e-5)
    assert own.identity != plain.identity


def test_boosting_that_held_out_its_own_share_is_left_to_do_so():
    target = HistGradientBoostingClassifier(early_stopping=True).fit(*TRAIN)
    own = as_validated(clone_recipe(target), target, 400).recipe
    assert np.array_equal(replica(own), replica(own, validation=None))
    assert own.early_stopping is True


def test_a_class_that_only_validation_records_have_is_no_obstacle():
    labels = np.where(np.arange(600) >= 595, 1, 2 * Y)
    assert replica(XGBClassifier(early_stopping_rounds=3), labels).shape == (600, 3)


@pytest.mark.parametrize("named", [None, "name"])
def test_validation_records_and_their_copies_are_no_non_members(store, named):
    rows = pd.DataFrame(X, columns=list("abcd")).assign(label=Y, name=[f"row {each}" for each in range(600)])
    settings = ReferenceSettings(dataset="train", id=named, ignore=[] if named else ["name"])
    reference = ingest(store, settings, train=rows[:400], test=rows[400:550], validation=rows[500:])
    truth, validation = reference.membership(), reference.load().examples.validation
    assert (truth.member.sum(), (truth.known & ~truth.member).sum(), validation.sum()) == (400, 100, 100)
    assert not (truth.known & validation).any()
