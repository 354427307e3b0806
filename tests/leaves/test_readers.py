import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import xgboost
from sklearn import ensemble
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from shadowgraph.attacks.leaf_sums import Equations
from shadowgraph.models.leaves.readers import learners_in
from shadowgraph.models.leaves.stripping import stripped
from tests.leaves.tree_support import (
    CLASSIFIERS,
    IS_MEMBER,
    RECORDS,
    REGRESSORS,
    candidates,
    lightgbm_classifier,
    lightgbm_regressor,
    table,
    xgboost_classifier,
)

WEIGHTS = np.random.default_rng(1).uniform(0.5, 3, RECORDS)
OTHERS = np.roll(IS_MEMBER, 1)


def equations_of(model, listed):
    readings = [each.reader(each.model, each.candidates) for each in learners_in(model, listed)]
    assert readings and not any(each.gap for each in readings)
    return [Equations.of(each.sums, 10**7) for each in readings]


def errors(equations, members):
    """Squared, and less what any unknown constants explain."""
    off_M, unknowns_MU = equations.matrix_MN @ members.astype(float) - equations.totals_M, equations.unknowns_MU
    scale_M = (equations.rounding_M + 1e-8) ** -0.5
    return (off_M - unknowns_MU @ np.linalg.lstsq(unknowns_MU * scale_M[:, None], off_M * scale_M)[0]) ** 2


def assert_exact(model, listed, within=1e-7):  # The least noise that the solver ever assumes.
    for equations in equations_of(model, listed):
        assert (errors(equations, IS_MEMBER) < 100 * equations.rounding_M + within).all()
        assert np.median(errors(equations, OTHERS)) > 0.005


def fitted(model, inputs, labels, weights=None):
    more = {} if weights is None else {"sample_weight": weights[IS_MEMBER]}
    return clone(model).fit(inputs[IS_MEMBER], labels[IS_MEMBER], **more)


CASES = [(name, classes) for name in CLASSIFIERS for classes in (2, 3)] + [(name, 0) for name in REGRESSORS]


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(("name", "classes"), CASES)
def test_at_the_true_membership_only_rounding_is_left(name, classes, weights):
    model = (CLASSIFIERS | REGRESSORS)[name]
    inputs, labels = table(model, classes)
    model, listed = fitted(model, inputs, labels, weights), candidates(inputs, labels, weights)
    # AdaBoost scales by the members' total weight, which can only be estimated.
    assert_exact(model, listed, within=1e-3 if name == "AdaBoost" and weights is not None else 1e-7)
    assert_exact(stripped(model), listed)


@pytest.mark.parametrize(
    "model",
    [
        lightgbm_classifier(scale_pos_weight=3, sigmoid=2),
        lightgbm_classifier(class_weight={0: 1, 1: 4}),
        lightgbm_classifier(boost_from_average=False),
        xgboost_classifier(scale_pos_weight=3),
        xgboost_classifier(num_parallel_tree=2, learning_rate=0.2),
        ensemble.BaggingClassifier(DecisionTreeClassifier(max_depth=4), bootstrap=False, max_features=3),
        make_pipeline(StandardScaler(), SelectFromModel(DecisionTreeClassifier(max_depth=4)), lightgbm_classifier()),
        make_pipeline(RFE(DecisionTreeClassifier(max_depth=4)), LogisticRegression()),
        GridSearchCV(make_pipeline(StandardScaler(), xgboost_classifier()), {"xgbclassifier__max_depth": [3]}, cv=2),
        CalibratedClassifierCV(lightgbm_classifier(), ensemble=False, cv=2),
        ensemble.VotingClassifier([("a", lightgbm_classifier()), ("b", LogisticRegression())], voting="soft"),
        ensemble.StackingClassifier([("a", lightgbm_classifier()), ("b", xgboost_classifier())], cv=2),
        TransformedTargetRegressor(lightgbm_regressor(), func=np.log, inverse_func=np.exp),
    ],
    ids=lambda model: type(model).__name__,
)
def test_settings_and_wrappers_are_followed(model):
    inputs, labels = table(model)
    assert_exact(fitted(model, inputs, labels), candidates(inputs, labels))


@pytest.mark.parametrize(
    "model",
    [
        lightgbm_classifier(is_unbalance=True),
        lightgbm_classifier(class_weight="balanced"),
        ensemble.HistGradientBoostingClassifier(max_iter=8, class_weight="balanced"),
        ensemble.ExtraTreesClassifier(4, min_samples_leaf=5, class_weight="balanced"),
    ],
    ids=lambda model: type(model).__name__,
)
def test_weights_that_followed_from_the_members_are_allowed_for(model):
    inputs, labels = table(model)
    (equations,) = equations_of(fitted(model, inputs, labels), candidates(inputs, labels))
    assert np.median(errors(equations, IS_MEMBER)) < np.median(errors(equations, OTHERS)) / 300


@pytest.mark.parametrize("wrap", [OneVsRestClassifier, MultiOutputClassifier, ClassifierChain, lambda model: model])
def test_several_labels(wrap):
    model = ensemble.ExtraTreesClassifier(4, min_samples_leaf=5)
    inputs, first = table(model)
    labels = np.column_stack([first, inputs[:, 3] + inputs[:, 4] > 0])
    assert_exact(fitted(wrap(model), inputs, labels), candidates(inputs, labels))


@pytest.mark.parametrize(
    "model",
    [
        lightgbm_classifier(min_data_per_group=5),
        xgboost_classifier(enable_categorical=True),
        ensemble.HistGradientBoostingClassifier(max_iter=8),
    ],
    ids=lambda model: type(model).__name__,
)
def test_categories_and_missing_values(model):
    inputs, labels = table(model)
    frame = pd.DataFrame(np.where(inputs > 1.5, np.nan, inputs), columns=list("abcde"))
    frame = frame.assign(
        a=pd.Categorical((3 * inputs[:, 0]).astype(int).astype(str)), b=pd.Categorical(labels * (inputs[:, 1] > 1))
    )
    assert_exact(fitted(model, frame, labels), candidates(frame, labels))


@pytest.mark.parametrize("name", ["LightGBM", "XGBoost", "extra trees", "gradient boosting"])
def test_sparse_records(name):
    inputs, labels = table(CLASSIFIERS[name])
    inputs = scipy.sparse.csr_matrix(inputs.clip(0))
    assert_exact(fitted(CLASSIFIERS[name], inputs, labels), candidates(inputs, labels))


def test_xgboosts_own_file_shows_the_settings_that_it_leaves_out():
    inputs, labels = table(model := CLASSIFIERS["XGBoost"])
    booster = xgboost.Booster(model_file=fitted(model, inputs, labels).get_booster().save_raw())
    assert_exact(booster, candidates(inputs, labels))
    assert_exact(stripped(booster), candidates(inputs, labels))


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
@pytest.mark.parametrize(
    "model",
    [
        ensemble.RandomForestClassifier(20, min_samples_leaf=10),
        ensemble.RandomForestClassifier(20, min_samples_leaf=10, max_samples=0.5, class_weight="balanced"),
        ensemble.RandomForestRegressor(20, min_samples_leaf=10),
        ensemble.BaggingClassifier(DecisionTreeClassifier(min_samples_leaf=10), 20, max_features=3),
        ensemble.GradientBoostingClassifier(n_estimators=20, subsample=0.7),
        lightgbm_classifier(subsample=0.7, subsample_freq=1),
        xgboost_classifier(subsample=0.7),
    ],
    ids=lambda model: type(model).__name__,
)
def test_a_sample_leaves_the_noise_that_the_reader_expects(model, weights):
    inputs, labels = table(model)
    model = fitted(clone(model).set_params(random_state=0), inputs, labels, weights)
    (equations,) = equations_of(model, candidates(inputs, labels, weights))
    # Splits are chosen where the sample is unusual, which adds a little.
    assert 0.6 < errors(equations, IS_MEMBER).mean() / (IS_MEMBER.mean() * equations.sampling_M.mean()) < 2
